//! Lets unpaid orders lapse, and puts their units on sale again.

use std::time::{Duration, Instant};

use common::error::Result;
use futures_util::{StreamExt, stream};
use tokio::task::JoinHandle;

use super::check::examine;
use super::sync_all;
use crate::loops::{self, Step};
use crate::metrics;
use crate::stores::Stores;

/// How long a look at the same sales stays good while their orders lapse in a row.
const EXAMINED_FOR: Duration = Duration::from_millis(250);

pub struct Expiry {
    stores: Stores,
    examined: (Vec<u32>, Instant),
    /// Redis follows one batch while MySQL works on the next. The sync loop covers any that is left out.
    sync: JoinHandle<()>,
}

impl Expiry {
    pub fn new(stores: &Stores) -> Self {
        Self { stores: stores.clone(), examined: (Vec::new(), Instant::now()), sync: tokio::spawn(async {}) }
    }
}

impl Step for Expiry {
    async fn step(&mut self) -> Result<Duration> {
        let stores = &self.stores;
        let Some(due) = stores.ledger.due(stores.settings.orders.pay_grace_seconds).await? else {
            return Ok(Duration::from_millis(250));
        };
        // A MySQL that was restored has forgotten payments. That must show before any order lapses,
        // so expiry waits while Redis cannot be asked.
        let sales = Vec::from_iter(due.sales());
        if self.examined.0 != sales || self.examined.1.elapsed() > EXAMINED_FOR {
            let heads = stream::iter(stores.ledger.heads(&sales).await?);
            let findings: Vec<_> =
                heads.map(|head| async move { examine(stores, &head).await }).buffer_unordered(64).collect().await;
            findings.into_iter().try_for_each(|finding| finding.map(drop))?;
            self.examined = (sales.clone(), Instant::now());
        }

        metrics::EXPIRED_ORDERS.inc_by(stores.ledger.expire(&due).await? as u64);
        if self.sync.is_finished() {
            let stores = stores.clone();
            self.sync = tokio::spawn(async move { drop(sync_all(&stores, sales).await.inspect_err(loops::log)) });
        }
        Ok(Duration::ZERO)
    }
}
