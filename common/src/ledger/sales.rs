//! Reading sales.

use std::sync::Arc;

use sea_orm::Value;

use super::Ledger;
use super::books::{Counts, HEAD_COLUMNS, Head, JOIN_VARIANTS};
use super::connection::{Db, DbResult, Row};
use super::sql::Conditions;
use crate::domain::{Level, Product, Sale, SaleView, Switch};
use crate::error::{Result, sale_not_found};

#[derive(Clone, Debug)]
pub struct StoredSale {
    pub sale: Sale,
    pub head: Head,
    pub counts: Vec<Counts>,
}

impl StoredSale {
    /// As MySQL has it: orders that are still queued count as available.
    pub fn view(&self) -> SaleView {
        self.sale.view(self.head.read_at)
    }
}

#[derive(Clone, Debug, Default)]
pub struct SaleFilter {
    pub group: Option<String>,
    pub with_archived: bool,
}

impl Ledger {
    pub async fn sale(&self, id: &str) -> Result<StoredSale> {
        Ok(self.sales_named(&[id]).await?.pop().ok_or_else(|| sale_not_found(id))?)
    }

    pub async fn sales_named(&self, ids: &[&str]) -> Result<Vec<StoredSale>> {
        let ids: Vec<Value> = ids.iter().map(|id| id.as_bytes().to_vec().into()).collect();
        Ok(self.decode_sales(&self.db(), self.db().rows_in(&select("s.id IN (?*)"), ids).await?).await?)
    }

    pub(super) async fn sale_on(&self, db: &Db, number: u32) -> DbResult<StoredSale> {
        let rows = db.rows(select("s.number = ?"), [number.into()]).await?;
        Ok(self.decode_sales(db, rows).await?.pop().ok_or_else(|| sale_not_found(&number.to_string()))?)
    }

    pub async fn sale_numbered(&self, number: u32) -> Result<StoredSale> {
        Ok(self.sale_on(&self.db(), number).await?)
    }

    pub async fn sales_numbered(&self, numbers: &[u32]) -> Result<Vec<StoredSale>> {
        let numbers: Vec<Value> = numbers.iter().map(|number| (*number).into()).collect();
        Ok(self.decode_sales(&self.db(), self.db().rows_in(&select("s.number IN (?*)"), numbers).await?).await?)
    }

    /// In the order of their creation.
    pub async fn sales(&self, filter: &SaleFilter) -> Result<Vec<StoredSale>> {
        let mut conditions = Conditions::default();
        conditions.and("s.group_name = ?", filter.group.clone().map(String::into_bytes));
        conditions.and("s.archived = ?", (!filter.with_archived).then_some(false));
        let rows = self.db().rows(select(&conditions.sql()), conditions.values).await?;
        Ok(self.decode_sales(&self.db(), rows).await?)
    }

    /// Of every sale that is not archived.
    pub async fn current_heads(&self) -> Result<Vec<Head>> {
        let mut rows =
            self.db().rows(format!("SELECT {HEAD_COLUMNS} FROM sales s WHERE s.archived = FALSE"), []).await?;
        Ok(rows.iter_mut().map(Head::read).collect::<Result<_, _>>()?)
    }

    pub async fn heads(&self, numbers: &[u32]) -> Result<Vec<Head>> {
        let numbers: Vec<Value> = numbers.iter().map(|number| (*number).into()).collect();
        let mut rows =
            self.db().rows_in(&format!("SELECT {HEAD_COLUMNS} FROM sales s WHERE s.number IN (?*)"), numbers).await?;
        Ok(rows.iter_mut().map(Head::read).collect::<Result<_, _>>()?)
    }

    pub(super) async fn product_on(&self, db: &Db, number: u32) -> DbResult<Option<Arc<Product>>> {
        if let Some(product) = self.products.read().expect("no panic holds this lock").get(&number) {
            return Ok(Some(product.clone()));
        }
        let Some(mut row) = db.rows("SELECT product FROM sales WHERE number = ?", [number.into()]).await?.pop() else {
            return Ok(None);
        };
        let product = Arc::new(row.json::<Product>()?);
        self.products.write().expect("no panic holds this lock").insert(number, product.clone());
        Ok(Some(product))
    }

    async fn decode_sales(&self, db: &Db, rows: Vec<Row>) -> DbResult<Vec<StoredSale>> {
        let mut sales: Vec<StoredSale> = Vec::new();
        for mut row in rows {
            let (counts, head) = (Counts::read(&mut row)?, Head::read(&mut row)?);
            if sales.last().is_none_or(|last| last.head.number != head.number) {
                let product =
                    self.product_on(db, head.number).await?.ok_or_else(|| sale_not_found(&head.number.to_string()))?;
                let switch = Switch { paused: row.take()?, at: head.switched_at };
                sales.push(StoredSale {
                    sale: Sale { product, terms: row.json()?, switch, levels: vec![] },
                    head,
                    counts: vec![],
                });
            }
            let last = sales.last_mut().expect("one was just added");
            last.sale.levels.push(Level { stock: counts.stock as u64, available: counts.available });
            last.counts.push(counts);
        }
        Ok(sales)
    }
}

/// One row for each variant, of which only the first carries the terms.
fn select(condition: &str) -> String {
    format!(
        "SELECT v.stock, v.available, v.unpaid, {HEAD_COLUMNS}, s.paused, IF(v.position = 0, s.terms, NULL) FROM sales s \
         {JOIN_VARIANTS} WHERE {condition} ORDER BY s.number, v.position"
    )
}
