//! Pausing and resuming sales. A pause is for emergencies, so it does not need MySQL.

use std::sync::Arc;
use std::time::Duration;

use common::domain::{Pause, Product, Record, Shelf, Time};
use common::error::{Code, Error, Result, sale_not_found};
use common::ledger::{Frozen, SaleFilter, StoredSale};
use futures_util::future::join_all;
use serde::Serialize;
use utoipa::ToSchema;

use super::sales::follow;
use crate::loops;
use crate::stores::Stores;

/// A pause does not wait longer than this for MySQL.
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
    // Redis may hold a pause that MySQL has not heard of yet. This decision must be the later one.
    let known = join_all(sales.iter().map(|sale| async {
        (sale.head.number, stores.stock.inspect(sale.head.shelf()).await.map_or(Time::default(), |live| live.switch.at))
    }));
    stores.ledger.switch_sales(&known.await, false, operator).await?;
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
    // A sale that Redis does not hold is not selling, and its rebuild brings the pause along.
    let stop = async |shelf: Shelf| (shelf.sale, stores.stock.pause(shelf).await.unwrap_or_else(|_| Time::now()));
    let decided = join_all(sales.iter().map(|(_, shelf)| stop(*shelf))).await;

    let recorded = async {
        tokio::time::timeout(MYSQL_PATIENCE * 3, stores.ledger.switch_sales(&decided, true, operator)).await.ok()
    };
    match if mysql_answers { recorded.await } else { None } {
        Some(Ok(())) => follow(stores, decided.iter().map(|(sale, _)| *sale).collect()).await,
        Some(Err(refused @ Error::Refused(_))) => return Err(refused),
        failed => {
            failed.and_then(Result::err).inspect(loops::log);
            // Kafka keeps the pause, so it holds even if Redis is lost before MySQL is back.
            let record = |sale, at| [Record::Pause(Pause { sale, at, operator: operator.into() })];
            let sent = sales
                .iter()
                .zip(&decided)
                .map(|((product, _), (sale, at))| stores.journal.publish(product.partition, &record(*sale, *at)));
            join_all(sent.collect::<Vec<_>>()).await.into_iter().collect::<Result<(), _>>()?;
        }
    }
    Ok(Switched { sales: sales.iter().map(|(product, _)| product.id.clone()).collect(), paused: true })
}
