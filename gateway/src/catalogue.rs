//! Sales and the time, from short caches.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};
use std::time::{Duration, Instant};

use actix_web::web::Bytes;
use common::domain::{SaleView, Time};
use common::error::Result;
use common::journal::{Directory, Listing};
use common::ledger::Ledger;
use common::stock::Stock;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::cached::Cached;

const SALE_MAX_AGE: Duration = Duration::from_millis(250);
const LIST_MAX_AGE: Duration = Duration::from_millis(500);
const CLOCK_MAX_AGE: Duration = Duration::from_millis(500);

pub struct SalePage {
    pub number: u32,
    pub view: SaleView,
    pub json: Bytes,
}

pub struct Catalogue {
    stock: Stock,
    ledger: Ledger,
    directory: Directory,
    sales: RwLock<HashMap<u32, Arc<Cached<SalePage>>>>,
    list: Cached<Vec<Arc<SalePage>>>,
    clock: Cached<(Instant, Time)>,
}

impl Catalogue {
    pub fn new(stock: &Stock, ledger: &Ledger, directory: &Directory) -> Self {
        let (stock, ledger, directory) = (stock.clone(), ledger.clone(), directory.clone());
        Self { stock, ledger, directory, sales: RwLock::default(), list: Cached::default(), clock: Cached::default() }
    }

    pub async fn sale(&self, listing: &Listing) -> Result<Arc<SalePage>> {
        let number = listing.product.number;
        let known = self.sales.read().expect("no panic holds this lock").get(&number).cloned();
        let cached = known.unwrap_or_else(|| {
            self.sales.write().expect("no panic holds this lock").entry(number).or_default().clone()
        });
        cached.get(SALE_MAX_AGE, || self.fetch(listing)).await
    }

    /// Redis knows what is left right now. MySQL stands in for a sale that Redis does not have.
    async fn fetch(&self, listing: &Listing) -> Result<SalePage> {
        let view = match self.stock.inspect(listing.shelf()).await {
            Ok(live) => live.sale(listing.product.clone()).view(live.now),
            Err(_) => self.ledger.sale_numbered(listing.product.number).await?.view(),
        };
        Ok(SalePage { number: listing.product.number, json: serde_json::to_vec(&view).expect("JSON").into(), view })
    }

    /// The sales that are not archived, in the order of their creation.
    pub async fn sales(&self) -> Result<Arc<Vec<Arc<SalePage>>>> {
        let fetch = || async {
            self.directory.require_first_read().await?;
            let mut listings = self.directory.listings();
            listings.retain(|listing| !listing.is_archived());
            listings.sort_by_key(|listing| listing.product.number);
            stream::iter(&listings).map(|listing| self.sale(listing)).buffered(32).try_collect().await
        };
        self.list.get(LIST_MAX_AGE, fetch).await
    }

    /// Redis's clock, which is the one that opens sales.
    pub async fn now(&self) -> Result<Time> {
        let fetch = || async { Ok(self.stock.time().await.map(|time| (Instant::now(), time))?) };
        let (read_at, time) = *self.clock.get(CLOCK_MAX_AGE, fetch).await?;
        Ok(Time::from_millis(time.millis() + read_at.elapsed().as_millis() as u64))
    }
}
