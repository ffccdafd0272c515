//! Freezing sales when MySQL turns out to be behind, as it is after a restore from a backup.

use super::Ledger;
use super::books::Frozen;
use super::claims::LAPSED;
use super::connection::{Failure, retrying};
use super::sale_edits::insert_sale;
use crate::domain::{Product, Terms};
use crate::error::Result;

/// Something that another store has seen MySQL commit.
#[derive(Clone, Copy, Debug)]
pub enum Ahead {
    Change(u64),
    Epoch(u32),
    /// Redis has, in this epoch, a change that lies between two neighbours of MySQL's log.
    LostChange {
        epoch: u32,
    },
}

impl Ledger {
    /// Freezes the sale if MySQL does not have that. Returns whether it did so now.
    pub async fn freeze_if_behind(&self, sale: u32, evidence: Ahead) -> Result<bool> {
        let (behind, seen) = match evidence {
            Ahead::Change(number) => ("change_no < ?", number),
            Ahead::Epoch(epoch) => ("epoch < ?", epoch.into()),
            Ahead::LostChange { epoch } => ("epoch = ?", epoch.into()),
        };
        let frozen =
            self.db().execute(&freeze(&format!("number = ? AND {behind}")), [sale.into(), seen.into()]).await? > 0;
        if frozen {
            tracing::error!(sale, ?evidence, "MySQL is behind; the sale is frozen until `replay` and `sale resume`");
        }
        Ok(frozen)
    }

    /// Freezes the partition's sales if MySQL does not have the records before this offset.
    pub async fn freeze_partition_if_behind(&self, partition: i32, offset: i64) -> Result<()> {
        let behind =
            "partition_no = ? AND ? > COALESCE((SELECT next_offset FROM positions p WHERE p.partition_no = ?), 0)";
        let sales = self.db().execute(&freeze(behind), [partition.into(), offset.into(), partition.into()]).await?;
        if sales > 0 {
            tracing::error!(partition, sales, "MySQL is behind; sales are frozen until `replay` and `sale resume`");
        }
        Ok(())
    }

    /// Makes a sale that was announced, and that MySQL has lost, again. It starts frozen.
    pub async fn recover_sale(&self, product: &Product, terms: &Terms, epoch: u32) -> Result<()> {
        retrying(|| async {
            let db = self.db().begin().await?;
            match insert_sale(&db, product, terms, epoch, Frozen::UntilReplay).await {
                Err(Failure::Other(crate::error::Error::Refused(_))) => return Ok(()),
                inserted => inserted?,
            }
            tracing::error!(
                sale = product.id,
                "MySQL had lost the sale; it is frozen until `replay` and `sale resume`"
            );
            db.commit().await
        })
        .await
    }

    /// Lets the frozen sales of a partition that has been replayed be resumed.
    pub async fn mark_replayed(&self, partition: i32, end: i64) -> Result<()> {
        // A topic that has dropped all its records gave the replay nothing to move the position with.
        let sql = "INSERT INTO positions VALUES (?, ?, '1970-01-01') \
                   ON DUPLICATE KEY UPDATE next_offset = GREATEST(next_offset, VALUES(next_offset))";
        self.db().execute(sql, [partition.into(), end.into()]).await?;
        self.db()
            .execute("UPDATE sales SET frozen = 2 WHERE frozen = 1 AND partition_no = ?", [partition.into()])
            .await?;
        Ok(())
    }
}

/// The lapsed claim makes a worker announce an epoch that nobody loads, which stops the gateways.
fn freeze(condition: &str) -> String {
    format!("UPDATE sales SET frozen = 1, claim_until = {LAPSED} WHERE frozen = 0 AND archived = FALSE AND {condition}")
}
