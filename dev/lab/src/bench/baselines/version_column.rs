//! An optimistic lock: the update counts only if the row's version is the one that was read.

use anyhow::Result;
use tokio::sync::Semaphore;

use super::shop::insert;
use super::{Design, Order, Shop};

/// Only one attempt at a time can win, so letting a whole crowd try would only multiply the retries.
pub struct VersionColumn(Semaphore);

impl Design for VersionColumn {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self(Semaphore::new(2)))
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let _turn = self.0.acquire().await?;
        loop {
            let mut transaction = shop.mysql.begin().await?;
            let read = sqlx::query_as("SELECT stock, version FROM base_stock WHERE sale = ?").bind(&order.sale);
            let (stock, version): (i32, i32) = read.fetch_one(&mut *transaction).await?;
            if stock <= 0 || !insert(&mut transaction, order).await? {
                return Ok(false);
            }
            let update =
                "UPDATE base_stock SET stock = stock - 1, version = version + 1 WHERE sale = ? AND version = ?";
            if sqlx::query(update).bind(&order.sale).bind(version).execute(&mut *transaction).await?.rows_affected()
                == 1
            {
                transaction.commit().await?;
                return Ok(true);
            }
        }
    }
}
