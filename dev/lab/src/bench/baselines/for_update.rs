//! The stock is read with `SELECT … FOR UPDATE`.

use anyhow::Result;

use super::shop::insert;
use super::{Design, Order, Shop};

pub struct ForUpdate;

impl Design for ForUpdate {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let mut transaction = shop.mysql.begin().await?;
        // Before the lock is taken, so that it is held for less.
        if !insert(&mut transaction, order).await? {
            return Ok(false);
        }
        let read =
            sqlx::query_scalar::<_, i32>("SELECT stock FROM base_stock WHERE sale = ? FOR UPDATE").bind(&order.sale);
        if read.fetch_one(&mut *transaction).await? <= 0 {
            return Ok(false);
        }
        sqlx::query("UPDATE base_stock SET stock = stock - 1 WHERE sale = ?")
            .bind(&order.sale)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(true)
    }
}
