//! Reads the orders topic again, and stores what MySQL does not have.

use common::domain::Time;
use common::error::{Code, Result};
use common::journal::Replay;
use common::ledger::Reading;
use serde::Serialize;

use crate::stores::Stores;
use crate::{consumer, keeper};

#[derive(Default, Serialize)]
pub struct Replayed {
    pub records: i64,
    pub stored: u64,
    pub dead_letters: u64,
    /// Records that MySQL lacks and that the topic no longer has.
    pub gone: i64,
    pub dry_run: bool,
}

pub struct Plan {
    partitions: Vec<Replay>,
    pub totals: Replayed,
}

/// A partition starts at `from`, or where MySQL's knowledge ends if that is earlier, so no gap is left.
pub async fn plan(stores: &Stores, from: Option<Time>) -> Result<Plan> {
    let positions = stores.ledger.positions().await?;
    let mut plan = Plan { partitions: Vec::new(), totals: Replayed { dry_run: true, ..Replayed::default() } };
    for partition in 0..stores.journal.order_partitions().await? {
        let position = positions.get(&partition).copied().unwrap_or(0);
        let replay = stores.journal.replay(partition, from, position).await?;
        plan.totals.records += replay.end - replay.start;
        plan.totals.gone += (replay.start - position).max(0);
        plan.partitions.push(replay);
    }
    Ok(plan)
}

pub async fn run(
    stores: &Stores,
    Plan { partitions, totals }: Plan,
    operator: &str,
    progress: impl Fn(u64),
) -> Result<Replayed> {
    // Sales that MySQL has lost must exist again before their orders do.
    keeper::find_restore(stores).await?;
    let (mut totals, mut read) = (Replayed { dry_run: false, ..totals }, 0);
    for (partition, mut replay) in (0..).zip(partitions) {
        while let batch @ [_, ..] = &replay.next(stores.settings.worker.batch_records.get().into()).await?[..] {
            let stored = consumer::store(stores, batch, Reading::Replay).await?;
            if !stored.holds.is_empty() {
                return Err(Code::Unavailable
                    .because("a record has a newer format; replay with the newest order-worker")
                    .into());
            }
            totals.stored += stored.orders.len() as u64;
            totals.dead_letters += stored.dead_letters.len() as u64;
            read += batch.len() as u64;
            progress(read);
        }
        stores.ledger.mark_replayed(partition, replay.end).await?;
    }
    stores.ledger.record_action(operator, "replay", None, serde_json::to_value(&totals).expect("JSON")).await?;
    Ok(totals)
}
