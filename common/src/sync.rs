//! Moves changes from MySQL to Redis. Any process may do so at any time.

use crate::error::Result;
use crate::ledger::{Ahead, Ledger};
use crate::stock::{Stock, StockError};

/// Applies every change that was committed before the call. It stops short if the sale is not loaded or
/// Redis lacks an earlier change; the worker's check then rebuilds it.
pub async fn sync(ledger: &Ledger, stock: &Stock, sale: u32) -> Result<()> {
    while let Some(pending) = ledger.pending_changes(sale).await? {
        let mut applied = 0;
        for (number, change) in &pending.changes {
            if *number > applied {
                applied = match stock.apply(pending.shelf, *number, change).await {
                    Err(StockError::Stale(_)) => return Ok(()),
                    applied => applied?,
                };
            }
            if applied < *number {
                if applied > change.follows {
                    ledger.freeze_if_behind(sale, Ahead::LostChange { epoch: pending.shelf.epoch }).await?;
                }
                return Ok(());
            }
        }
        let ahead = applied > pending.latest && ledger.freeze_if_behind(sale, Ahead::Change(applied)).await?;
        if ahead || !ledger.forget_changes(pending.shelf, applied).await? || !pending.more {
            break;
        }
    }
    Ok(())
}
