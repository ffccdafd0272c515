//! One consistent view of a sale, read in pages: for rebuilds and audits.

use tokio_util::task::AbortOnDropHandle;

use super::connection::{Db, DbResult, outage};
use super::store::positions;
use super::{Ledger, OrderFilter, StoredSale};
use crate::domain::{BuyerId, OrderId, StoredOrder};
use crate::error::Result;

const ORDERS_PER_PAGE: u32 = 4000;

pub struct Snapshot {
    pub stored: StoredSale,
    /// Dead letters that are orders: open ones as queued, discarded ones as cancelled.
    pub letters: Vec<StoredOrder>,
    /// How far the sale's partition is stored.
    pub position: i64,
    db: Db,
}

impl Ledger {
    pub async fn snapshot(&self, sale: u32) -> Result<Snapshot> {
        let db = self.db().begin_snapshot().await?;
        let stored = self.sale_on(&db, sale).await?;
        let position = positions(&db).await?.get(&stored.head.partition).map_or(0, |position| position.next_offset);
        Ok(Snapshot { letters: self.letter_orders_of(&db, sale).await?, stored, position, db })
    }

    /// Every order that matches, page by page, each page as it is when it is read.
    pub fn scan(&self, filter: OrderFilter) -> Scan {
        Scan::new(self.clone(), self.db(), filter)
    }
}

impl Snapshot {
    pub fn orders(&self, ledger: &Ledger) -> Scan {
        Scan::new(
            ledger.clone(),
            self.db.clone(),
            OrderFilter { sale: Some(self.stored.head.number), ..OrderFilter::default() },
        )
    }

    /// The next tickets of the waiting room from this one on, in order.
    pub async fn tickets(&self, from: u32) -> Result<Vec<(BuyerId, u32)>> {
        let sql = "SELECT first_ticket, buyers FROM room_joins WHERE sale_no = ? AND first_ticket >= ? ORDER BY first_ticket LIMIT 64";
        let mut tickets = Vec::new();
        for mut row in self.db.rows(sql, [self.stored.head.number.into(), from.into()]).await? {
            let first: u32 = row.take()?;
            tickets.extend(row.json::<Vec<BuyerId>>()?.into_iter().zip(first..));
        }
        Ok(tickets)
    }
}

/// Reads the next page while the caller works on this one.
pub struct Scan {
    ledger: Ledger,
    db: Db,
    filter: OrderFilter,
    ahead: Option<AbortOnDropHandle<DbResult<Vec<StoredOrder>>>>,
}

impl Scan {
    fn new(ledger: Ledger, db: Db, filter: OrderFilter) -> Self {
        let mut scan = Self { ledger, db, filter, ahead: None };
        scan.read_ahead(None);
        scan
    }

    fn read_ahead(&mut self, after: Option<OrderId>) {
        let (ledger, db, filter) = (self.ledger.clone(), self.db.clone(), self.filter.clone());
        let page = tokio::spawn(async move { ledger.orders_on(&db, &filter, after, ORDERS_PER_PAGE).await });
        self.ahead = Some(AbortOnDropHandle::new(page));
    }

    pub async fn next(&mut self) -> Result<Option<Vec<StoredOrder>>> {
        let Some(ahead) = self.ahead.take() else { return Ok(None) };
        let page = ahead.await.map_err(outage)??;
        if page.len() == ORDERS_PER_PAGE as usize {
            self.read_ahead(page.last().map(|last| last.order.id));
        }
        Ok(Some(page))
    }
}
