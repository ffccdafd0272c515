//! Moves changes from MySQL to Redis. Any process may do so at any time.

use crate::error::Result;
use crate::ledger::{Ahead, Ledger};
use crate::stock::{Stock, StockError};

#[derive(Debug, PartialEq)]
pub enum Synced {
    /// Redis has every change that was committed before the call.
    InStep,
    /// The sale is not loaded, or Redis lacks a change that is gone from the log. A rebuild cures both.
    Stale,
}

pub async fn sync(ledger: &Ledger, stock: &Stock, sale: u32) -> Result<Synced> {
    loop {
        let Some(pending) = ledger.pending_changes(sale).await? else { return Ok(Synced::InStep) };
        let mut applied = 0;
        for (number, change) in &pending.changes {
            if *number > applied {
                applied = match stock.apply(pending.shelf, *number, change).await {
                    Ok(applied) if applied >= *number => applied,
                    Ok(_) | Err(StockError::Stale(_)) => return Ok(Synced::Stale),
                    Err(outage) => return Err(outage.into()),
                };
            }
        }
        if applied > pending.latest && ledger.freeze_if_behind(sale, Ahead::Change(applied)).await? {
            return Ok(Synced::Stale);
        }
        if !ledger.forget_changes(pending.shelf, applied).await? {
            return Ok(Synced::Stale);
        }
        if !pending.more {
            return Ok(Synced::InStep);
        }
    }
}
