//! Notices that MySQL is behind Kafka, as it is after a restore from a backup.

use std::collections::HashMap;
use std::time::Duration;

use common::error::Result;
use common::ledger::{Ahead, LetterFilter, LetterState};

use crate::loops::Step;
use crate::metrics;
use crate::stores::Stores;

pub struct Positions(pub Stores);

impl Step for Positions {
    async fn step(&mut self) -> Result<Duration> {
        compare_sales(&self.0, false).await?;
        metrics::CONSUMER_LAG.set(compare_offsets(&self.0).await?);
        let open = LetterFilter { state: Some(LetterState::Open), ..LetterFilter::default() };
        metrics::OPEN_DEAD_LETTERS.set(self.0.ledger.count_dead_letters(&open).await? as i64);
        Ok(Duration::from_secs(1))
    }
}

/// Freezes every sale of which Kafka knows more than MySQL.
pub async fn find_restore(stores: &Stores) -> Result<()> {
    stores.directory().catch_up().await?;
    compare_sales(stores, true).await?;
    compare_offsets(stores).await.map(drop)
}

/// Kafka is read first, here and below: whatever it shows, MySQL had committed before.
async fn compare_sales(stores: &Stores, with_archived: bool) -> Result<()> {
    let mut listings = stores.directory().listings();
    listings.retain(|listing| with_archived || !listing.is_archived());
    let shelves: Vec<_> = listings.iter().map(|listing| listing.shelf()).collect();
    let heads = stores.ledger.heads(&shelves.iter().map(|shelf| shelf.sale).collect::<Vec<_>>()).await?;
    let epochs: HashMap<_, _> = heads.iter().map(|head| (head.number, head.epoch)).collect();
    for (listing, shelf) in listings.iter().zip(shelves) {
        match epochs.get(&shelf.sale) {
            None => stores.ledger.recover_sale(&listing.product, &listing.announced_terms(), shelf.epoch).await?,
            Some(epoch) if *epoch < shelf.epoch => {
                stores.ledger.freeze_if_behind(shelf.sale, Ahead::Epoch(shelf.epoch)).await?;
            }
            Some(_) => {}
        }
    }
    Ok(())
}

/// Returns how many records MySQL does not have.
pub async fn compare_offsets(stores: &Stores) -> Result<i64> {
    let partitions = stores.journal.partitions().await?;
    let positions = stores.ledger.positions().await?;
    let mut lag = 0;
    for partition in partitions {
        let stored = positions.get(&partition.number).copied().unwrap_or(0);
        lag += (partition.end - stored).max(0);
        if partition.committed > stored {
            stores.ledger.freeze_partition_if_behind(partition.number, partition.committed).await?;
        }
    }
    Ok(lag)
}
