//! Stores a partition for a rebuild whose barrier no consumer is storing.
//!
//! After a worker dies, Kafka takes seconds to give its partitions to another, and a command may run
//! with no worker at all. Storing is idempotent and goes on from MySQL's own position, so a second
//! reader does no harm.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use common::domain::Time;
use common::error::Result;
use common::ledger::Reading;
use futures_util::future::join_all;

use super::restore::compare_offsets;
use crate::consumer;
use crate::stores::Stores;

const STALLED_AFTER: Duration = Duration::from_millis(250);

pub struct StandIn<'a> {
    stores: &'a Stores,
    positions: Option<BTreeMap<i32, i64>>,
    looked_at: Instant,
}

impl<'a> StandIn<'a> {
    pub fn new(stores: &'a Stores) -> Self {
        Self { stores, positions: None, looked_at: Instant::now() }
    }

    pub async fn help_if_stalled(&mut self, partitions: BTreeSet<i32>) -> Result<()> {
        if self.positions.is_some() && self.looked_at.elapsed() < STALLED_AFTER {
            return Ok(());
        }
        let positions = self.stores.ledger.positions().await?;
        let stalled = |partition: &i32| {
            self.positions.as_ref().is_some_and(|last| last.get(partition) == positions.get(partition))
        };
        let stalled: Vec<_> = partitions.into_iter().filter(stalled).collect();
        (self.positions, self.looked_at) = (Some(positions.clone()), Instant::now());
        if !stalled.is_empty() {
            // Going on from a restored MySQL's position would hide the restore, so that is looked for first.
            compare_offsets(self.stores).await?;
        }
        let stores =
            stalled.into_iter().map(|partition| self.store(partition, positions.get(&partition).copied().unwrap_or(0)));
        join_all(stores.collect::<Vec<_>>()).await.into_iter().collect()
    }

    async fn store(&self, partition: i32, position: i64) -> Result<()> {
        let mut records = self.stores.journal.replay(partition, Some(Time::from_millis(u64::MAX)), position).await?;
        while let batch @ [_, ..] = &records.next(self.stores.settings.worker.batch_records.get().into()).await?[..] {
            if !consumer::store(self.stores, batch, Reading::Live).await?.holds.is_empty() {
                break;
            }
        }
        Ok(())
    }
}
