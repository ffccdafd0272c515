//! Pausing and resuming sales. A pause is for emergencies, so it does not need MySQL.

use std::sync::Arc;
use std::time::Duration;

use common::domain::{Pause, Product, Record, Shelf, Time};
use common::error::{Code, Error, Outage, Result, sale_not_found};
use common::ledger::{Frozen, Known, SaleFilter, StoredSale};
use common::stock::StockError;
use futures_util::future::join_all;
use serde::Serialize;
use utoipa::ToSchema;

use super::sales::follow;
use crate::loops;
use crate::stores::Stores;

/// How long a pause waits for MySQL before it stops the sale without it.
const MYSQL_PATIENCE: Duration = Duration::from_secs(1);

pub enum Target {
    Sale(String),
    Group(String),
    Frozen,
}

#[derive(Serialize, ToSchema)]
pub struct Switched {
    pub sales: Vec<String>,
    pub paused: bool,
}

pub async fn select(stores: &Stores, target: &Target) -> Result<Vec<StoredSale>> {
    match target {
        Target::Sale(id) => Ok(vec![stores.ledger.sale(id).await?]),
        Target::Group(group) => {
            let sales = stores.ledger.sales(&SaleFilter { group: Some(group.clone()), with_archived: false }).await?;
            if sales.is_empty() { Err(empty_group(group)) } else { Ok(sales) }
        }
        Target::Frozen => {
            let sales = stores.ledger.sales(&SaleFilter::default()).await?;
            Ok(sales.into_iter().filter(|sale| sale.head.frozen != Frozen::No).collect())
        }
    }
}

fn empty_group(group: &str) -> Error {
    Code::SaleNotFound.because(format!("there is no current sale in the group {group:?}")).into()
}

pub async fn resume(stores: &Stores, target: &Target, operator: &str) -> Result<Switched> {
    let sales = select(stores, target).await?;
    if sales.iter().any(|sale| sale.head.frozen != Frozen::No) {
        stores.directory().catch_up().await?;
    }
    let known = sales.iter().map(|StoredSale { head, .. }| async {
        // Redis may hold a pause that MySQL has not heard of yet. This decision must be the later one.
        let switched_at = stores.stock.inspect(head.shelf()).await.map_or(Time::default(), |live| live.switch.at);
        let announced = (head.frozen != Frozen::No).then(|| stores.announced_epoch(head.number));
        Known { sale: head.number, switched_at, epoch: announced.unwrap_or(0) }
    });
    stores.ledger.switch_sales(&join_all(known).await, false, operator).await?;
    follow(stores, sales.iter().map(|sale| sale.head.number).collect()).await;
    Ok(Switched { sales: sales.iter().map(|sale| sale.sale.product.id.clone()).collect(), paused: false })
}

/// The sales that a pause would stop, and whether MySQL answered.
pub async fn select_for_pause(stores: &Stores, target: &Target) -> Result<(Vec<(Arc<Product>, Shelf)>, bool)> {
    match tokio::time::timeout(MYSQL_PATIENCE, select(stores, target)).await {
        Ok(Ok(sales)) => {
            return Ok((sales.into_iter().map(|sale| (sale.sale.product, sale.head.shelf())).collect(), true));
        }
        Ok(Err(refused @ Error::Refused(_))) => return Err(refused),
        Ok(Err(Error::Outage(_))) | Err(_) => {}
    }
    stores.directory().catch_up().await?;
    let listings = match target {
        Target::Sale(id) => vec![stores.directory().by_id(id).ok_or_else(|| sale_not_found(id))?],
        Target::Group(group) => {
            let mut members = Vec::new();
            for listing in stores.directory().listings().into_iter().filter(|listing| !listing.is_archived()) {
                let terms = stores
                    .stock
                    .inspect(listing.shelf())
                    .await
                    .map_or_else(|_| listing.announced_terms(), |live| live.terms);
                members.extend((terms.group.as_ref() == Some(group)).then_some(listing));
            }
            Some(members).filter(|members| !members.is_empty()).ok_or_else(|| empty_group(group))?
        }
        Target::Frozen => Vec::new(),
    };
    Ok((listings.iter().map(|listing| (listing.product.clone(), listing.shelf())).collect(), false))
}

pub async fn pause(stores: &Stores, target: &Target, operator: &str) -> Result<Switched> {
    let (sales, mysql_answers) = select_for_pause(stores, target).await?;
    let stopped = join_all(sales.iter().map(|(_, shelf)| stop_in_redis(stores, *shelf))).await;
    let decided: Vec<_> = (sales.iter().zip(&stopped))
        .map(|((_, shelf), at)| Known {
            sale: shelf.sale,
            switched_at: at.clone().unwrap_or_else(|_| Time::now()),
            epoch: 0,
        })
        .collect();

    let recorded = tokio::time::timeout(MYSQL_PATIENCE * 3, stores.ledger.switch_sales(&decided, true, operator));
    match if mysql_answers { recorded.await.ok() } else { None } {
        Some(Ok(())) => follow(stores, decided.iter().map(|known| known.sale).collect()).await,
        Some(Err(refused @ Error::Refused(_))) => return Err(refused),
        failed => {
            failed.and_then(Result::err).inspect(loops::log);
            // Kafka keeps the pause, so it holds even if Redis is lost before MySQL is back.
            let record = |known: &Known| {
                [Record::Pause(Pause { sale: known.sale, at: known.switched_at, operator: operator.into() })]
            };
            let sent = sales
                .iter()
                .zip(&decided)
                .map(|((product, _), known)| stores.journal.publish(product.partition, &record(known)));
            join_all(sent.collect::<Vec<_>>()).await.into_iter().collect::<Result<(), _>>()?;
            // No worker can carry it to Redis either, so gateways that reach Redis would go on selling.
            stopped.into_iter().try_for_each(|stopped| stopped.map(drop).map_err(Outage::maybe_done))?;
        }
    }
    Ok(Switched { sales: sales.iter().map(|(product, _)| product.id.clone()).collect(), paused: true })
}

/// Returns the time of the decision.
async fn stop_in_redis(stores: &Stores, shelf: Shelf) -> Result<Time, Outage> {
    let mut stopped = stores.stock.pause(shelf).await;
    // Until MySQL's epoch is announced, the gateways sell from the one before.
    if matches!(stopped, Err(StockError::Stale(_))) && stores.directory().catch_up().await.is_ok() {
        stopped = stores.stock.pause(Shelf { epoch: stores.announced_epoch(shelf.sale), ..shelf }).await;
    }
    match stopped {
        Ok(at) => Ok(at),
        // A sale that Redis does not hold is not selling, and its rebuild brings the pause along.
        Err(StockError::Stale(_)) => Ok(Time::now()),
        Err(StockError::Outage(outage)) => Err(outage),
    }
}
