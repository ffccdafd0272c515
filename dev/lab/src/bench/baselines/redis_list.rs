//! A Redis list with one element for each unit. Whoever pops one may buy.

use anyhow::Result;
use redis::AsyncCommands;

use super::{Design, Order, Shop};

pub struct RedisList;

impl Design for RedisList {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        Ok(shop.redis().rpush(format!("base:{sale}:units"), Vec::from_iter(0..stock)).await?)
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let key = format!("base:{}:units", order.sale);
        let Some(unit): Option<u32> = shop.redis().lpop(&key, None).await? else { return Ok(false) };
        let stored = shop.store(order).await;
        if !matches!(stored, Ok(true)) {
            shop.redis().rpush::<_, _, ()>(key, unit).await?;
        }
        stored
    }
}
