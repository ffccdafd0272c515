//! Who rebuilds a sale. The epoch is the token: whoever takes the next one ends the claim before it.

use super::Ledger;
use super::books::Claim;
use super::connection::{Db, DbResult, retrying};
use super::sql::{Literal, Rows, list};
use crate::domain::Shelf;
use crate::error::Result;

pub(super) const HELD: &str = "UTC_TIMESTAMP(6) + INTERVAL 2 SECOND";
pub(super) const LAPSED: &str = "'1970-01-01'";

/// Touches only sales that are still at these epochs and are not loaded yet.
pub(super) async fn set_claims(db: &Db, shelves: &[Shelf], until: &str) -> DbResult<()> {
    let mut sql = Rows::after(&format!(
        "UPDATE sales FORCE INDEX (PRIMARY) SET claim_until = {until} \
         WHERE number IN ({}) AND claim_until IS NOT NULL AND (number, epoch) IN (",
        list(shelves.iter().map(|shelf| shelf.sale))
    ));
    shelves.iter().for_each(|shelf| sql.add(&[&shelf.sale, &shelf.epoch]));
    sql.execute(db, ")").await.map(drop)
}

impl Ledger {
    /// Takes the next epoch of each sale that is still at the epoch where it was seen, and that nobody
    /// is loading. Each comes with the highest epoch that was announced for it.
    pub async fn claim(&self, wanted: &[(Shelf, u32)]) -> Result<Vec<Shelf>> {
        retrying(|| async {
            let books = self.open_books(wanted.iter().map(|(seen, _)| seen.sale)).await?;
            let free = |seen: &Shelf| {
                books
                    .sales
                    .get(&seen.sale)
                    .is_some_and(|book| book.head.shelf() == *seen && book.head.claim != Claim::Held)
            };
            let next = |(seen, announced): &(Shelf, u32)| Shelf { epoch: seen.epoch.max(*announced) + 1, ..*seen };
            let claimed: Vec<_> = wanted.iter().filter(|(seen, _)| free(seen)).map(next).collect();
            let rows: Vec<_> =
                claimed.iter().map(|shelf| [shelf.sale.rendered(), shelf.epoch.rendered(), HELD.into()]).collect();
            books.db.update_each("sales", ["number", "epoch", "claim_until"], &rows).await?;
            books.commit().await?;
            Ok(claimed)
        })
        .await
    }

    pub async fn renew_claims(&self, shelves: &[Shelf]) -> Result<()> {
        retrying(|| async { set_claims(&self.db(), shelves, HELD).await }).await
    }

    /// Leaves the sales to whichever worker looks next.
    pub async fn abandon_claims(&self, shelves: &[Shelf]) -> Result<()> {
        retrying(|| async { set_claims(&self.db(), shelves, LAPSED).await }).await
    }

    pub async fn finish_claims(&self, shelves: &[Shelf]) -> Result<()> {
        retrying(|| async { set_claims(&self.db(), shelves, "NULL").await }).await
    }

    /// Marks the sale as gone from Redis, unless its end has been moved meanwhile.
    pub async fn archive(&self, shelf: Shelf, after_seconds: u32) -> Result<bool> {
        retrying(|| async {
            let db = self.db().begin().await?;
            let sql = "UPDATE sales SET archived = TRUE, claim_until = NULL \
                       WHERE number = ? AND epoch = ? AND ends_at <= UTC_TIMESTAMP(6) - INTERVAL ? SECOND";
            let archived = db.execute(sql, [shelf.sale.into(), shelf.epoch.into(), after_seconds.into()]).await? == 1;
            for table in ["sale_changes", "room_joins"].iter().filter(|_| archived) {
                db.execute(&format!("DELETE FROM {table} WHERE sale_no = ?"), [shelf.sale.into()]).await?;
            }
            db.commit().await?;
            Ok(archived)
        })
        .await
    }
}
