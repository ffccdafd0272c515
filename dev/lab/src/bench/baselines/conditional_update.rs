//! One transaction for each order, with `UPDATE … WHERE stock > 0` on the hot row.

use anyhow::Result;

use super::{Design, Order, Shop};

pub struct ConditionalUpdate;

impl Design for ConditionalUpdate {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        shop.store(order).await
    }
}
