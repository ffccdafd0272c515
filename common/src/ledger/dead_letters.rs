//! Records that could not be stored: keeping and reading them.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::Ledger;
use super::books::Books;
use super::connection::{Db, DbResult, Row, unreadable};
use super::insert::Rejection;
use super::sql::{Conditions, Rows, id_value, list, time_value};
use crate::domain::{Life, Message, OrderId, Record, Status, StoredOrder, Time, name_of};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Reason {
    /// Not a record of any known format
    Unreadable,
    /// An order with an impossible variant, quantity, amount or text
    InvalidOrder,
    UnknownSale,
    /// MySQL does not have the units
    NoStock,
    /// The buyer has another live order in the sale
    BuyerHasOrder,
    /// A constraint or trigger refused the row
    Rejected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum LetterState {
    #[default]
    Open = 0,
    Replayed = 1,
    Discarded = 2,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct DeadLetter {
    /// The order's id, if the record is a valid order.
    pub id: OrderId,
    /// A valid order keeps its units and its buyer's marker while it is open.
    pub is_order: bool,
    #[serde(skip)]
    pub sale: Option<u32>,
    pub sale_id: Option<String>,
    pub partition: i32,
    pub offset: i64,
    pub key: String,
    /// The record's value. Bytes that are not UTF-8 show as U+FFFD; `payload_hex` is then exact.
    pub payload: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload_hex: Option<String>,
    pub reason: Reason,
    pub detail: String,
    pub state: LetterState,
    pub failed_at: Time,
    pub closed_at: Option<Time>,
}

#[derive(Clone, Debug, Default)]
pub struct LetterFilter {
    pub ids: Vec<OrderId>,
    pub sale: Option<u32>,
    pub reason: Option<Reason>,
    pub state: Option<LetterState>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl LetterFilter {
    fn conditions(&self, after: Option<OrderId>) -> Conditions {
        let mut conditions = Conditions::default();
        conditions
            .and(&format!("d.id IN ({})", list(&self.ids)), self.ids.first().map(|_| true))
            .and("d.id > ?", after.map(id_value))
            .and("d.sale_no = ?", self.sale)
            .and("d.reason = ?", self.reason.map(|reason| name_of(reason).into_bytes()))
            .and("d.state = ?", self.state.map(|state| state as u8))
            .and("d.failed_at >= ?", self.since.map(time_value))
            .and("d.failed_at < ?", self.until.map(time_value));
        conditions
    }
}

const SELECT: &str = "SELECT d.id, d.is_order, d.sale_no, s.id, d.partition_no, d.record_offset, d.record_key, d.payload, \
    d.reason, d.detail, d.state, d.failed_at, d.closed_at FROM dead_letters d LEFT JOIN sales s ON s.number = d.sale_no";

fn decode(mut row: Row) -> DbResult<DeadLetter> {
    let (id, is_order, sale, sale_id) = (row.id()?, row.take()?, row.take()?, row.take()?);
    let (partition, offset, key, bytes) = (row.take()?, row.take()?, row.take::<Vec<u8>>()?, row.take::<Vec<u8>>()?);
    Ok(DeadLetter {
        id,
        is_order,
        sale,
        sale_id,
        partition,
        offset,
        key: String::from_utf8_lossy(&key).into(),
        payload: String::from_utf8_lossy(&bytes).into(),
        payload_hex: str::from_utf8(&bytes).is_err().then(|| hex::encode(&bytes)),
        reason: serde_json::from_value(row.take::<String>()?.into()).map_err(unreadable)?,
        detail: row.take()?,
        state: [LetterState::Open, LetterState::Replayed, LetterState::Discarded]
            [usize::from(row.take::<u8>()?.min(2))],
        failed_at: row.time()?,
        closed_at: row.optional_time()?,
    })
}

pub(super) fn short(detail: &str) -> &str {
    &detail[..detail.floor_char_boundary(1000)]
}

/// Keeps the records in the batch's own transaction. One that is kept already stays as it is.
pub(super) async fn bury(books: &Books, dead: &[(&Message, Rejection)]) -> DbResult<()> {
    let mut rows = Rows::after(
        "INSERT INTO dead_letters (id, is_order, sale_no, partition_no, record_offset, record_key, payload, reason, detail, \
         failed_at) VALUES ",
    );
    for (Message { partition, offset, key, value, record }, Rejection { reason, detail }) in dead {
        let named = match record {
            Ok(Record::Order(order)) => Some(order.id),
            _ => str::from_utf8(key).ok().and_then(|key| key.parse().ok()),
        };
        let order_id = named.filter(|_| !matches!(reason, Reason::Unreadable | Reason::InvalidOrder));
        let id = order_id.unwrap_or_else(|| {
            let hash = Sha256::new().chain_update(format!("{partition}/{offset}/")).chain_update(value).finalize();
            OrderId::from_bytes(hash[..16].try_into().expect("16 bytes"))
        });
        let (sale, reason) = (named.map(OrderId::sale), name_of(reason));
        rows.add(&[
            &id,
            &order_id.is_some(),
            &sale,
            partition,
            offset,
            &&key[..],
            &&value[..],
            &reason,
            &short(detail),
            &books.now,
        ]);
    }
    rows.execute(&books.db, " ON DUPLICATE KEY UPDATE id = id").await.map(drop)
}

pub(super) async fn letters(
    db: &Db,
    filter: &LetterFilter,
    after: Option<OrderId>,
    limit: u32,
) -> DbResult<Vec<DeadLetter>> {
    let conditions = filter.conditions(after);
    let sql = format!("{SELECT} WHERE {} ORDER BY d.id LIMIT ?", conditions.sql());
    db.rows(sql, conditions.values.into_iter().chain([limit.into()])).await?.into_iter().map(decode).collect()
}

impl Ledger {
    pub async fn dead_letters(
        &self,
        filter: &LetterFilter,
        after: Option<OrderId>,
        limit: u32,
    ) -> Result<Vec<DeadLetter>> {
        Ok(letters(&self.db(), filter, after, limit).await?)
    }

    pub async fn count_dead_letters(&self, filter: &LetterFilter) -> Result<u64> {
        let conditions = filter.conditions(None);
        let sql = format!("SELECT COUNT(*) FROM dead_letters d WHERE {}", conditions.sql());
        Ok(self.db().value::<i64>(&sql, conditions.values).await?.unwrap_or(0) as u64)
    }

    pub(super) async fn letter_orders(&self, db: &Db, ids: &[OrderId]) -> DbResult<Vec<StoredOrder>> {
        let sql = format!("{SELECT} WHERE d.id IN (?*) AND d.is_order AND d.state <> 1");
        self.as_orders(db, db.rows_in(&sql, ids.iter().copied().map(id_value).collect::<Vec<_>>()).await?).await
    }

    pub(super) async fn letter_orders_of(&self, db: &Db, sale: u32) -> DbResult<Vec<StoredOrder>> {
        let sql = format!("{SELECT} WHERE d.sale_no = ? AND d.is_order AND d.state <> 1");
        self.as_orders(db, db.rows(sql, [sale.into()]).await?).await
    }

    /// To its buyer an open dead letter is still queued, and a discarded one is cancelled.
    async fn as_orders(&self, db: &Db, rows: Vec<Row>) -> DbResult<Vec<StoredOrder>> {
        let mut orders = Vec::new();
        for row in rows {
            let letter = decode(row)?;
            let Ok(Record::Order(order)) = Record::decode(letter.payload.as_bytes()) else { continue };
            let product = self.product_on(db, order.id.sale()).await?;
            let Some(product) = product.filter(|product| usize::from(order.wish.variant) < product.variants.len())
            else {
                continue;
            };
            let life =
                Life::unstored(if letter.state == LetterState::Open { Status::Queued } else { Status::Cancelled });
            let (stored_at, updated_at) = (letter.failed_at, letter.closed_at.unwrap_or(letter.failed_at));
            orders.push(StoredOrder { order, product, life, stored_at, updated_at, closed_by: None });
        }
        Ok(orders)
    }
}
