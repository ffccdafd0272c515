//! Moves reservations from the outbox in Redis to Kafka: for purchases, repeats and the sweep alike.

use std::time::Duration;

use crate::domain::{Order, Record, Shelf};
use crate::error::{Outage, Result};
use crate::journal::{Journal, Listing};
use crate::stock::{LiveSale, Stock};

/// An entry older than this has probably lost its gateway.
const OVERDUE: Duration = Duration::from_secs(2);
const ENTRIES_PER_CALL: usize = 16;

pub fn publish(
    journal: &Journal,
    listing: &Listing,
    orders: Vec<Order>,
) -> impl Future<Output = Result<(), Outage>> + use<> {
    journal.publish(listing.product.partition, &orders.into_iter().map(Record::Order).collect::<Vec<_>>())
}

/// Publishes overdue entries again; the worker drops what it has already.
pub async fn sweep(stock: &Stock, journal: &Journal, listing: &Listing, shelf: Shelf, live: &LiveSale) -> Result<()> {
    let mut overdue: Vec<_> =
        live.outbox.iter().copied().filter(|key| live.now.since(key.written_at()) > OVERDUE).collect();
    overdue.sort();
    for keys in overdue.chunks(ENTRIES_PER_CALL) {
        let orders: Vec<_> =
            stock.outbox_entries(shelf, keys).await?.into_iter().flat_map(|entry| entry.orders).collect();
        crate::metrics::SWEPT_ORDERS.inc_by(orders.len() as u64);
        publish(journal, listing, orders).await?;
        stock.settle(shelf, keys).await?;
    }
    Ok(())
}
