//! Looks at every current sale in Redis, and starts what it needs: a sweep, a rebuild or archiving.

use std::time::Duration;

use common::error::Result;
use common::ledger::{Ahead, Claim, Frozen, Head};
use common::relay;
use common::stock::{LiveSale, StockError};
use common::sync::sync;
use futures_util::{StreamExt, stream};
use tokio::task::JoinHandle;

use super::Rebuild;
use crate::loops::{self, Step};
use crate::metrics;
use crate::stores::Stores;

pub struct Check {
    stores: Stores,
    /// In a task, so that a Kafka that is slow to acknowledge does not delay a rebuild.
    sweep: JoinHandle<()>,
}

pub enum Finding {
    Healthy(Box<LiveSale>),
    NeedsRebuild(String),
    /// It is being rebuilt, or is frozen.
    Stopped,
}

impl Check {
    pub fn new(stores: &Stores) -> Self {
        Self { stores: stores.clone(), sweep: tokio::spawn(async {}) }
    }
}

impl Step for Check {
    async fn step(&mut self) -> Result<Duration> {
        let stores = &self.stores;
        stores.directory().require_lease().await?;
        let heads = stores.ledger.current_heads().await?;
        let frozen = heads.iter().filter(|head| head.frozen != Frozen::No).count();
        metrics::FROZEN_SALES.set(frozen as i64);
        // A millisecond of rest for each sale keeps this loop's share of Redis small.
        let rest = Duration::from_millis(250).max(Duration::from_millis(1) * heads.len() as u32);

        let examine = |head: Head| async move { (examine(stores, &head).await, head) };
        let findings: Vec<_> = stream::iter(heads).map(examine).buffer_unordered(64).collect().await;
        let (mut stale, mut healthy, mut unloaded) = (Vec::new(), Vec::new(), 0);
        for (finding, head) in findings {
            unloaded += usize::from(!matches!(finding, Ok(Finding::Healthy(_))));
            match finding {
                Ok(Finding::Healthy(live)) => healthy.push((head, live)),
                Ok(Finding::NeedsRebuild(why)) => {
                    tracing::warn!(sale = head.number, epoch = head.epoch, why, "the sale needs a new epoch");
                    stale.push(head);
                }
                Ok(Finding::Stopped) => {}
                Err(error) => loops::log(&error),
            }
        }
        metrics::UNLOADED_SALES.set(unloaded.saturating_sub(frozen) as i64);
        if !stale.is_empty() {
            let rebuild = Rebuild::claim(stores, &stale).await?;
            tokio::spawn(async move { rebuild.run().await.inspect_err(loops::log) });
        }

        let ages = healthy.iter().flat_map(|(_, live)| live.outbox.iter().map(|key| live.now.since(key.written_at())));
        metrics::OUTBOX_AGE.set(ages.max().unwrap_or_default().as_secs() as i64);
        if self.sweep.is_finished() {
            let stores = stores.clone();
            self.sweep = tokio::spawn(async move {
                for (head, live) in healthy {
                    let _ = tend(&stores, &head, &live).await.inspect_err(loops::log);
                }
            });
        }
        Ok(rest)
    }
}

async fn tend(stores: &Stores, head: &Head, live: &LiveSale) -> Result<()> {
    if let Some(listing) = stores.directory().by_number(head.number) {
        relay::sweep(&stores.stock, &stores.journal, &listing, head.shelf(), live).await?;
    }
    if live.line.joined > 0 && live.line.admitted != head.line_admitted {
        stores.ledger.save_line(head.shelf(), live.line).await?;
    }
    Ok(())
}

/// Compares a sale's head with the other stores, and freezes the sale if one of them is ahead of MySQL.
pub async fn examine(stores: &Stores, head: &Head) -> Result<Finding> {
    let announced = stores.announced_epoch(head.number);
    if announced > head.epoch && head.frozen == Frozen::No {
        stores.ledger.freeze_if_behind(head.number, Ahead::Epoch(announced)).await?;
        return Ok(Finding::Stopped);
    }
    if head.claim == Claim::Held || head.archived {
        return Ok(Finding::Stopped);
    }
    let needs = |why: &str| Ok(Finding::NeedsRebuild(why.into()));
    if head.frozen != Frozen::No {
        let selling = head.claim == Claim::Lapsed || stores.stock.inspect(head.shelf()).await.is_ok();
        return if selling { needs("it is frozen, and gateways must stop") } else { Ok(Finding::Stopped) };
    }
    // An outage ends the look here: there is no point in a rebuild while Redis is away.
    let live = match stores.stock.inspect(head.shelf()).await {
        Err(StockError::Stale(why)) => return needs(&why),
        live => live?,
    };
    if live.change > head.change_no && stores.ledger.freeze_if_behind(head.number, Ahead::Change(live.change)).await? {
        return Ok(Finding::Stopped);
    }
    // Before any other reason for a rebuild, because the sync is what notices changes that MySQL has lost.
    if live.change < head.change_no {
        sync(&stores.ledger, &stores.stock, head.number).await?;
        if stores.stock.inspect(head.shelf()).await?.change < head.change_no {
            return needs("Redis lacks a change that it once had");
        }
    }
    if head.claim == Claim::Lapsed {
        return needs("its last rebuild did not finish");
    }
    if super::rebuild::is_due_for_archive(stores, head) {
        return needs("it is due to be archived");
    }
    if announced < head.epoch && !is_announced(stores, head).await? {
        return needs("Kafka does not know its epoch");
    }
    Ok(Finding::Healthy(Box::new(live)))
}

async fn is_announced(stores: &Stores, head: &Head) -> Result<bool> {
    stores.directory().catch_up().await?;
    Ok(stores.announced_epoch(head.number) >= head.epoch)
}
