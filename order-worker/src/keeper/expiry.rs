//! Lets unpaid orders lapse, and puts their units on sale again.

use std::time::Duration;

use common::error::Result;
use futures_util::{StreamExt, stream};

use super::check::examine;
use super::sync_all;
use crate::loops::{self, Step};
use crate::metrics;
use crate::stores::Stores;

pub struct Expiry(pub Stores);

impl Step for Expiry {
    async fn step(&mut self) -> Result<Duration> {
        let stores = &self.0;
        let Some(due) = stores.ledger.due(stores.settings.orders.pay_grace_seconds).await? else {
            return Ok(Duration::from_millis(250));
        };
        // A MySQL that was restored has forgotten payments. That must show before any order lapses,
        // so expiry waits while Redis cannot be asked.
        let sales = Vec::from_iter(due.sales());
        let heads = stream::iter(stores.ledger.heads(&sales).await?);
        let findings: Vec<_> =
            heads.map(|head| async move { examine(stores, &head).await }).buffer_unordered(64).collect().await;
        findings.into_iter().try_for_each(|finding| finding.map(drop))?;

        metrics::EXPIRED_ORDERS.inc_by(stores.ledger.expire(&due).await? as u64);
        let _ = sync_all(stores, sales).await.inspect_err(loops::log);
        Ok(Duration::ZERO)
    }
}
