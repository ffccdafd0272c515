//! Checks the three stores against each other.
//!
//! It is exact while a sale runs. Redis is read at one instant, which fixes its last serial and its
//! last change; MySQL's later snapshot is then counted as it stood at those two numbers.

mod tally;

use std::time::{Duration, Instant};

use common::error::{Code, Result};
use common::ledger::{Claim, Frozen};
use common::stock::StockError;
use serde::Serialize;
use utoipa::ToSchema;

use self::tally::Tally;
use crate::keeper;
use crate::stores::Stores;

const BACKLOG_PATIENCE: Duration = Duration::from_secs(1);
const REBUILD_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, ToSchema)]
pub struct Audit {
    pub ok: bool,
    pub sale_id: String,
    pub faults: Vec<String>,
    /// Stored orders of any status.
    pub orders: u64,
    /// In units, as are the next four.
    pub stock: i64,
    pub available: i64,
    /// Accepted, and still in Kafka or the outbox, or an open dead letter.
    pub queued: i64,
    pub unpaid: i64,
    pub paid: i64,
    pub open_dead_letters: u64,
}

pub async fn audit(stores: &Stores, sale: u32) -> Result<Audit> {
    let deadline = Instant::now() + REBUILD_PATIENCE;
    while Instant::now() < deadline {
        if let Some(audit) = attempt(stores, sale).await? {
            return Ok(Audit { ok: audit.faults.is_empty(), ..audit });
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    Err(Code::Unavailable.because("the sale is still being rebuilt").into())
}

/// Makes Redis follow MySQL again if the audit finds a fault, and returns the audit after that.
pub async fn repair(stores: &Stores, sale: u32, operator: &str) -> Result<Audit> {
    let before = audit(stores, sale).await?;
    if before.ok {
        return Ok(before);
    }
    let detail = serde_json::json!({"faults": before.faults});
    keeper::while_stopped(stores, sale, |shelf| stores.ledger.recount(shelf, operator, detail)).await?;
    audit(stores, sale).await
}

/// `None` if a rebuild was in the way.
async fn attempt(stores: &Stores, sale: u32) -> Result<Option<Audit>> {
    let head = stores.ledger.sale_numbered(sale).await?.head;
    let (shelf, mut faults) = (head.shelf(), Vec::new());
    let live = match (head.archived, head.frozen, head.claim) {
        (true, ..) => None,
        (_, Frozen::No, Claim::Held) => return Ok(None),
        (_, Frozen::No, _) => match stores.stock.inspect(shelf).await {
            Err(StockError::Stale(why)) => {
                faults.push(format!("Redis does not hold the sale: {why}"));
                None
            }
            live => Some(live?),
        },
        _ => {
            faults.push("the sale is frozen, because MySQL was behind the other stores".into());
            None
        }
    };
    let end =
        if live.is_some() { super::wait_for_backlog(stores, head.partition, BACKLOG_PATIENCE).await?.0 } else { 0 };
    let snapshot = stores.ledger.snapshot(sale).await?;
    if snapshot.stored.head.shelf() != shelf {
        return Ok(None);
    }

    let mut tally = Tally::new(&snapshot, live.as_ref());
    let mut orders = snapshot.orders(&stores.ledger);
    while let Some(page) = orders.next().await? {
        tally.add_page(stores, &page).await?;
    }
    let mut audit = tally.check_mysql(&snapshot, faults);
    if let Some(live) = &live {
        tally.add_queued(stores, live, snapshot.position >= end, &mut audit).await?;
        // Markers and the log were read later, and count only if Redis was whole all along.
        let Ok(later) = stores.stock.inspect(shelf).await else { return Ok(None) };
        tally.check_redis(&snapshot, live, &later, &mut audit.faults);
    }
    Ok(Some(audit))
}
