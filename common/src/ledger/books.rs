//! A transaction that holds some sales' locks and collects what it does to them.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use utoipa::ToSchema;

use super::Ledger;
use super::connection::{Db, DbResult, Row};
use super::events::EventLog;
use super::sql::{Literal, Rows, pack_ids};
use crate::domain::{Change, OrderId, Shelf, Time};

pub const HEAD_COLUMNS: &str = "s.number, s.partition_no, s.epoch, s.fence, s.change_no, s.claim_until, s.frozen, \
    s.archived, s.ends_at, s.max_extension_seconds, s.switched_at, s.line_early, s.line_admitted, UTC_TIMESTAMP(6)";
/// Without the hint, statistics from before an import make MySQL scan and lock the variants of every sale.
pub const JOIN_VARIANTS: &str = "STRAIGHT_JOIN variants v FORCE INDEX (PRIMARY) ON v.sale_no = s.number";

/// The small, busy columns of a sale.
#[derive(Clone, Debug)]
pub struct Head {
    pub number: u32,
    pub partition: i32,
    pub epoch: u32,
    pub fence: u32,
    pub change_no: u64,
    pub claim: Claim,
    pub frozen: Frozen,
    pub archived: bool,
    pub ends_at: Option<Time>,
    pub max_extension_seconds: u32,
    pub switched_at: Time,
    pub line_early: u32,
    pub line_admitted: u32,
    /// By MySQL's clock.
    pub read_at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    /// The epoch has been loaded.
    None,
    /// Somebody is loading it.
    Held,
    /// It is not loaded, and nobody is at work on it.
    Lapsed,
}

/// Set when MySQL turns out to be behind the other stores.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Frozen {
    No = 0,
    UntilReplay = 1,
    UntilResume = 2,
}

impl Head {
    pub(super) fn read(row: &mut Row) -> DbResult<Self> {
        let (number, partition, epoch, fence, change_no) =
            (row.take()?, row.take()?, row.take()?, row.take()?, row.take()?);
        let claim_until = row.optional_time()?;
        let frozen = [Frozen::No, Frozen::UntilReplay, Frozen::UntilResume][usize::from(row.take::<u8>()?.min(2))];
        let (archived, ends_at, max_extension_seconds) = (row.take()?, row.optional_time()?, row.take()?);
        let (switched_at, line_early, line_admitted, read_at) = (row.time()?, row.take()?, row.take()?, row.time()?);
        let claim = claim_until.map_or(Claim::None, |until| if until > read_at { Claim::Held } else { Claim::Lapsed });
        Ok(Self {
            number,
            partition,
            epoch,
            fence,
            change_no,
            claim,
            frozen,
            archived,
            ends_at,
            max_extension_seconds,
            switched_at,
            line_early,
            line_admitted,
            read_at,
        })
    }

    pub fn shelf(&self) -> Shelf {
        Shelf { sale: self.number, epoch: self.epoch }
    }
}

/// The units of one variant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counts {
    pub stock: i64,
    pub available: i64,
    pub unpaid: i64,
}

impl Counts {
    pub(super) fn read(row: &mut Row) -> DbResult<Self> {
        Ok(Self { stock: row.take()?, available: row.take()?, unpaid: row.take()? })
    }

    /// Held by confirmed orders, or refunded without a restock.
    pub fn paid(&self) -> i64 {
        self.stock - self.available - self.unpaid
    }
}

pub struct Book {
    pub head: Head,
    pub counts: Vec<Counts>,
    counts_as_read: Vec<Counts>,
    change: Option<Change>,
}

impl Book {
    /// This transaction's entry in the sale's change log.
    pub fn change(&mut self) -> &mut Change {
        self.change.get_or_insert_with(|| Change { follows: self.head.change_no, ..Change::default() })
    }

    pub fn change_number(&self) -> u64 {
        (self.head.change_no + 1).max(self.head.read_at.millis() * 1000)
    }
}

pub struct Books {
    pub db: Db,
    pub now: Time,
    pub sales: BTreeMap<u32, Book>,
    pub events: EventLog,
    pub deadlines: BTreeMap<Time, Vec<OrderId>>,
}

impl Ledger {
    pub(super) async fn open_books(&self, sales: impl IntoIterator<Item = u32>) -> DbResult<Books> {
        let sales = sales.into_iter().collect();
        Books::lock(self.db().begin().await?, sales).await
    }
}

impl Books {
    /// Sales that do not exist are left out.
    pub async fn lock(db: Db, numbers: BTreeSet<u32>) -> DbResult<Self> {
        let sql = format!(
            "SELECT v.stock, v.available, v.unpaid, {HEAD_COLUMNS} FROM sales s FORCE INDEX (PRIMARY) \
             {JOIN_VARIANTS} WHERE s.number IN (?*) ORDER BY s.number, v.position FOR UPDATE"
        );
        let mut sales = BTreeMap::new();
        for mut row in db.rows_in(&sql, numbers.into_iter().map(Into::into)).await? {
            let (counts, head) = (Counts::read(&mut row)?, Head::read(&mut row)?);
            let book =
                sales.entry(head.number).or_insert(Book { head, counts: vec![], counts_as_read: vec![], change: None });
            book.counts.push(counts);
            book.counts_as_read.push(counts);
        }
        let now = sales.values().map(|book| book.head.read_at).max().unwrap_or_else(Time::now);
        Ok(Self { db, now, sales, events: EventLog::default(), deadlines: BTreeMap::new() })
    }

    pub async fn commit(mut self) -> DbResult<()> {
        let mut variants = Rows::after("INSERT INTO variants (sale_no, position, stock, available, unpaid) VALUES ");
        let mut changes = Rows::after("INSERT INTO sale_changes (sale_no, number, body) VALUES ");
        let mut numbers = Vec::new();
        for (sale, book) in &mut self.sales {
            let paid = |counts: &[Counts]| counts.iter().map(Counts::paid).sum::<i64>();
            let settled = paid(&book.counts) - paid(&book.counts_as_read);
            if settled != 0 {
                book.change().settled = settled;
            }
            for (position, (counts, as_read)) in (0u8..).zip(book.counts.iter().zip(&book.counts_as_read)) {
                if counts != as_read {
                    variants.add(&[sale, &position, &counts.stock, &counts.available, &counts.unpaid]);
                }
            }
            if let Some(change) = &book.change {
                numbers.push([sale.rendered(), book.change_number().rendered()]);
                if !book.head.archived {
                    changes.add(&[sale, &book.change_number(), &serde_json::to_string(change).expect("JSON")]);
                }
            }
        }
        let overwrite =
            " ON DUPLICATE KEY UPDATE stock = VALUES(stock), available = VALUES(available), unpaid = VALUES(unpaid)";
        variants.execute(&self.db, overwrite).await?;
        changes.execute(&self.db, "").await?;
        self.db.update_each("sales", ["number", "change_no"], &numbers).await?;

        let mut deadlines = Rows::after("INSERT INTO deadlines (pay_by, order_ids) VALUES ");
        for (pay_by, ids) in &self.deadlines {
            deadlines.add(&[pay_by, &&pack_ids(ids)[..]]);
        }
        deadlines.execute(&self.db, "").await?;
        self.events.write(&self.db, self.now).await?;
        self.db.commit().await
    }
}
