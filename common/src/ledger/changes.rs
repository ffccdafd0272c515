//! The log of changes that Redis has yet to apply.

use super::Ledger;
use crate::domain::{Change, Shelf};
use crate::error::Result;

const PAGE: usize = 32;

pub struct Pending {
    pub shelf: Shelf,
    /// The number of the sale's last change.
    pub latest: u64,
    pub changes: Vec<(u64, Change)>,
    pub more: bool,
}

impl Ledger {
    /// Only loaded sales: a rebuild takes care of the others' changes.
    pub async fn sales_with_changes(&self) -> Result<Vec<u32>> {
        let sql = "SELECT s.number FROM (SELECT DISTINCT sale_no FROM sale_changes) c \
                   STRAIGHT_JOIN sales s ON s.number = c.sale_no WHERE s.claim_until IS NULL AND s.frozen = 0";
        Ok(self.db().rows(sql, []).await?.iter_mut().map(|row| row.take()).collect::<Result<_, _>>()?)
    }

    pub async fn pending_changes(&self, sale: u32) -> Result<Option<Pending>> {
        let sql = "SELECT s.epoch, s.change_no, c.number, c.body FROM sales s JOIN sale_changes c ON c.sale_no = s.number \
                   WHERE s.number = ? ORDER BY c.number LIMIT ?";
        let mut pending = None;
        for mut row in self.db().rows(sql, [sale.into(), (PAGE as u32).into()]).await? {
            let (shelf, latest) = (Shelf { sale, epoch: row.take()? }, row.take()?);
            let pending = pending.get_or_insert(Pending { shelf, latest, changes: Vec::new(), more: false });
            pending.changes.push((row.take()?, row.json()?));
            pending.more = pending.changes.len() == PAGE;
        }
        Ok(pending)
    }

    /// Deletes the changes that this epoch has. Returns false if a newer epoch has begun, which may need them.
    pub async fn forget_changes(&self, shelf: Shelf, up_to: u64) -> Result<bool> {
        // Changes that exist while the epoch is still this one are in every later epoch's snapshot.
        let current = "SELECT change_no FROM sales WHERE number = ? AND epoch = ?";
        let Some(latest) = self.db().value::<u64>(current, [shelf.sale.into(), shelf.epoch.into()]).await? else {
            return Ok(false);
        };
        let delete = "DELETE FROM sale_changes WHERE sale_no = ? AND number <= ?";
        self.db().execute(delete, [shelf.sale.into(), up_to.min(latest).into()]).await?;
        Ok(true)
    }
}
