//! Reading orders.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::Ledger;
use super::connection::{Db, DbResult, Row, unreadable};
use super::sql::{Conditions, id_value};
use crate::domain::{
    BuyerId, Extras, Life, Metadata, Order, OrderId, Page, PayWith, Product, Status, StoredOrder, Time, Wish,
};
use crate::error::Result;

const SELECT: &str = "SELECT id, epoch, unit_amount, pay_within, buyer_id, variant, quantity, pay_with, idempotency_key, \
    email, metadata, status, pay_by, payment_ref, holds_units, stored_at, updated_at, closed_by FROM orders";

#[derive(Clone, Debug, Default)]
pub struct OrderFilter {
    pub sale: Option<u32>,
    pub buyer: Option<BuyerId>,
    pub status: Option<Status>,
    /// In minor units. Orders that are paid with points never match.
    pub unit_price: Option<u64>,
    pub newest_first: bool,
}

impl OrderFilter {
    fn conditions(&self, after: Option<OrderId>) -> Conditions {
        let range = self.sale.map(OrderId::range_of);
        let mut conditions = Conditions::default();
        conditions
            .and("id >= ?", range.map(|range| id_value(range.0)))
            .and("id <= ?", range.map(|range| id_value(range.1)))
            .and(if self.newest_first { "id < ?" } else { "id > ?" }, after.map(id_value))
            .and("buyer_id = ?", self.buyer.as_ref().map(|buyer| buyer.as_bytes().to_vec()))
            .and(
                if self.status.is_some() { "status = ?" } else { "status <> ?" },
                Some(self.status.unwrap_or(Status::Void) as u8),
            )
            .and("pay_with = 0 AND unit_amount = ?", self.unit_price);
        conditions
    }

    /// For orders that were found another way.
    pub fn matches(&self, order: &Order) -> bool {
        self.sale.is_none_or(|sale| sale == order.id.sale())
            && self.unit_price.is_none_or(|price| order.wish.pay_with == PayWith::Money && order.unit_amount == price)
    }

    fn index(&self) -> &'static str {
        if self.buyer.is_some() { "FORCE INDEX (one_live_order)" } else { "FORCE INDEX (PRIMARY)" }
    }
}

impl Ledger {
    /// Orders that have a row or are dead letters. Void ones are left out.
    pub async fn orders_by_id(&self, ids: &[OrderId]) -> Result<HashMap<OrderId, StoredOrder>> {
        Ok(self.orders_by_id_on(&self.db(), ids).await?)
    }

    pub(super) async fn orders_by_id_on(&self, db: &Db, ids: &[OrderId]) -> DbResult<HashMap<OrderId, StoredOrder>> {
        let ids: BTreeSet<_> = ids.iter().copied().collect();
        let rows = db
            .rows_in(&format!("{SELECT} FORCE INDEX (PRIMARY) WHERE id IN (?*)"), ids.iter().copied().map(id_value))
            .await?;
        let mut found: HashMap<_, _> =
            self.decode_orders(db, rows).await?.into_iter().map(|order| (order.order.id, order)).collect();
        let missing: Vec<_> = ids.into_iter().filter(|id| !found.contains_key(id)).collect();
        found.extend(self.letter_orders(db, &missing).await?.into_iter().map(|order| (order.order.id, order)));
        found.retain(|_, order| order.life.status != Status::Void);
        Ok(found)
    }

    /// In the order of ids: by sale, then by time.
    pub async fn order_page(
        &self,
        filter: &OrderFilter,
        after: Option<OrderId>,
        size: u32,
    ) -> Result<Page<StoredOrder>> {
        Ok(Page::of(self.orders_on(&self.db(), filter, after, size + 1).await?, size, |last| last.order.id.to_string()))
    }

    pub(super) async fn orders_on(
        &self,
        db: &Db,
        filter: &OrderFilter,
        after: Option<OrderId>,
        limit: u32,
    ) -> DbResult<Vec<StoredOrder>> {
        let (conditions, direction) = (filter.conditions(after), if filter.newest_first { "DESC" } else { "" });
        let sql = format!("{SELECT} {} WHERE {} ORDER BY id {direction} LIMIT ?", filter.index(), conditions.sql());
        let rows = db.rows(sql, conditions.values.into_iter().chain([limit.into()])).await?;
        self.decode_orders(db, rows).await
    }

    pub async fn live_orders_of(&self, buyers: &[BuyerId]) -> Result<Vec<StoredOrder>> {
        let (db, buyers) = (self.db(), buyers.iter().map(|buyer| buyer.as_bytes().to_vec().into()));
        let rows = db
            .rows_in(&format!("{SELECT} FORCE INDEX (one_live_order) WHERE buyer_id IN (?*) AND live = 1"), buyers)
            .await?;
        Ok(self.decode_orders(&db, rows).await?)
    }

    /// About how many orders there are, at once however many that is. For progress bars.
    pub async fn estimate_orders(&self, filter: &OrderFilter) -> Result<u64> {
        let conditions = filter.conditions(None);
        let plan = format!("EXPLAIN FORMAT=JSON SELECT id FROM orders {} WHERE {}", filter.index(), conditions.sql());
        let plan: String = self.db().value(&plan, conditions.values).await?.unwrap_or_default();
        let number =
            plan.split_once("\"rows").and_then(|(_, rest)| rest.split([':', ',', '\n']).nth(1)?.trim().parse().ok());
        Ok(number.unwrap_or(0))
    }

    pub async fn first_and_last_order(&self, sale: u32) -> Result<Option<(OrderId, OrderId)>> {
        let end = async |newest_first| {
            let filter = OrderFilter { sale: Some(sale), newest_first, ..OrderFilter::default() };
            self.orders_on(&self.db(), &filter, None, 1).await.map(|orders| Some(orders.first()?.order.id))
        };
        Ok(end(false).await?.zip(end(true).await?))
    }

    /// How many orders were made in each `step_seconds` from `from` on.
    pub async fn orders_over_time(&self, sale: u32, from: Time, step_seconds: u32, steps: u32) -> Result<Vec<u64>> {
        let edge = |step: u32| id_value(OrderId::first_at(sale, from.plus_seconds(step * step_seconds)));
        let mut counts = Vec::new();
        for step in 0..steps {
            let sql = "SELECT COUNT(*) FROM orders FORCE INDEX (PRIMARY) WHERE id >= ? AND id < ? AND status <> 6";
            counts.push(self.db().value::<i64>(sql, [edge(step), edge(step + 1)]).await?.unwrap_or(0) as u64);
        }
        Ok(counts)
    }

    async fn decode_orders(&self, db: &Db, rows: Vec<Row>) -> DbResult<Vec<StoredOrder>> {
        let mut orders: Vec<StoredOrder> = Vec::with_capacity(rows.len());
        for mut row in rows {
            let id = row.id()?;
            let product = match orders.last().filter(|last| last.product.number == id.sale()) {
                Some(last) => last.product.clone(),
                None => self.product_on(db, id.sale()).await?.ok_or_else(|| unreadable("an order has no sale"))?,
            };
            orders.push(decode(id, product, &mut row)?);
        }
        Ok(orders)
    }
}

fn decode(id: OrderId, product: Arc<Product>, row: &mut Row) -> DbResult<StoredOrder> {
    let (epoch, unit_amount, pay_within_seconds) = (row.take()?, row.take()?, row.take()?);
    let wish = Wish {
        buyer_id: row.take::<String>()?.try_into().map_err(unreadable)?,
        variant: row.take()?,
        quantity: row.take()?,
        pay_with: row.take::<u8>()?.into(),
        extras: Extras {
            idempotency_key: row.take()?,
            email: row.take()?,
            metadata: row.take::<Option<String>>()?.as_deref().map(Metadata::parse).transpose().map_err(unreadable)?,
            traceparent: None,
        },
    };
    let status = Status::from_stored(row.take()?).ok_or_else(|| unreadable("an order's status"))?;
    let life = Life { status, pay_by: row.optional_time()?, payment_ref: row.take()?, holds_units: row.take()? };
    let stored_at = row.time()?;
    let (updated_at, closed_by) = (row.optional_time()?.unwrap_or(stored_at), row.take()?);
    Ok(StoredOrder {
        order: Order { id, epoch, unit_amount, pay_within_seconds, wish },
        product,
        life,
        stored_at,
        updated_at,
        closed_by,
    })
}
