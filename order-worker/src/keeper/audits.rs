//! Audits sales from time to time, so that a fault shows in the metrics before anybody asks.

use std::collections::HashMap;
use std::time::Duration;

use common::domain::{Level, Shelf};
use common::error::Result;

use crate::loops::{self, Step};
use crate::stores::Stores;
use crate::{metrics, ops};

/// If this is as it was at the last clean audit, nothing has happened to the sale.
type Signature = (Shelf, u64, u32, Vec<Level>, Vec<Level>);

pub struct Audits {
    stores: Stores,
    clean: HashMap<u32, Signature>,
}

impl Audits {
    pub fn new(stores: &Stores) -> Self {
        Self { stores: stores.clone(), clean: HashMap::new() }
    }
}

impl Step for Audits {
    async fn step(&mut self) -> Result<Duration> {
        let stores = &self.stores;
        // First, so that a worker which starts in a rush has all its time for the orders.
        tokio::time::sleep(Duration::from_secs(stores.settings.worker.audit_interval_seconds.into())).await;
        let (mut clean, mut faults) = (HashMap::new(), 0);
        for stored in stores.ledger.sales(&Default::default()).await? {
            let (shelf, id) = (stored.head.shelf(), &stored.sale.product.id);
            // A sale that is not loaded is the rebuild's business, and has its own metric.
            let Ok(live) = stores.stock.inspect(shelf).await else { continue };
            let signature = (shelf, stored.head.change_no, live.serial, live.levels, stored.sale.levels.clone());
            if self.clean.get(&shelf.sale) != Some(&signature) {
                let Ok(audit) = ops::audit::audit(stores, shelf.sale).await.inspect_err(loops::log) else { continue };
                metrics::AUDITS.inc();
                if !audit.ok {
                    tracing::error!(sale = id, faults = ?audit.faults, "the audit found faults; see `order-worker audit`");
                    faults += audit.faults.len();
                    continue;
                }
            }
            clean.insert(shelf.sale, signature);
        }
        self.clean = clean;
        metrics::AUDIT_FAULTS.set(faults as i64);
        Ok(Duration::ZERO)
    }
}
