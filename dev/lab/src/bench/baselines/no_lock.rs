//! Read, check, update, with no lock. It oversells.

use anyhow::Result;

use super::{Design, Order, Shop};

pub struct NoLock;

impl Design for NoLock {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        shop.read_check_update(order).await
    }
}
