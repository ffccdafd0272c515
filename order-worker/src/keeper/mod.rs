//! The loops that keep the three stores in step. Every worker runs them; MySQL settles who does what.

mod audits;
mod check;
mod expiry;
mod load;
mod rebuild;
mod restore;
mod stand_in;

use std::time::Duration;

use common::error::Result;
use common::sync::sync;
use futures_util::{StreamExt, stream};

pub use self::rebuild::{Rebuild, while_stopped};
pub use self::restore::find_restore;
use crate::loops::{Loops, Step};
use crate::ops;
use crate::stores::Stores;

pub fn start(stores: &Stores, loops: &Loops) {
    loops.watch("sync", Sync(stores.clone()));
    loops.watch("check", check::Check::new(stores));
    loops.watch("expiry", expiry::Expiry::new(stores));
    loops.watch("positions", restore::Positions(stores.clone()));
    if stores.settings.worker.audit_interval_seconds > 0 {
        loops.unwatched(audits::Audits::new(stores));
    }
}

/// Carries to Redis what the process that made a change did not.
struct Sync(Stores);

impl Step for Sync {
    async fn step(&mut self) -> Result<Duration> {
        sync_all(&self.0, self.0.ledger.sales_with_changes().await?).await?;
        ops::buyers::publish_bans(&self.0).await?;
        Ok(Duration::from_millis(200))
    }
}

/// One sale's failure does not hold up the others.
pub async fn sync_all(stores: &Stores, sales: impl IntoIterator<Item = u32, IntoIter: Send>) -> Result<()> {
    let syncs = stream::iter(sales).map(|sale| sync(&stores.ledger, &stores.stock, sale)).buffer_unordered(4);
    syncs.collect::<Vec<_>>().await.into_iter().collect()
}
