//! An optimistic transaction in Redis, with `WATCH` and `MULTI`, behind a `SETNX` marker for the buyer.

use anyhow::Result;
use redis::AsyncCommands;
use redis::aio::MultiplexedConnection;
use tokio::sync::Mutex;

use super::redis_decr::{compensate, load_counter, stock_key};
use super::shop::{connect_redis, setting};
use super::{Design, Order, Shop};

/// `WATCH` needs a connection to itself. With one for each instance, only instances conflict.
pub struct RedisWatch(Mutex<MultiplexedConnection>);

impl RedisWatch {
    async fn take(&self, key: &str) -> Result<bool> {
        let mut redis = self.0.lock().await;
        loop {
            let (left,): (i64,) =
                redis::pipe().cmd("WATCH").arg(key).ignore().get(key).query_async(&mut *redis).await?;
            if left <= 0 {
                return Ok(redis::cmd("UNWATCH").exec_async(&mut *redis).await.map(|()| false)?);
            }
            if redis::pipe().atomic().decr(key, 1).query_async::<Option<(i64,)>>(&mut *redis).await?.is_some() {
                return Ok(true);
            }
        }
    }
}

impl Design for RedisWatch {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self(Mutex::new(connect_redis(&setting("REDIS__URL")).await?)))
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        load_counter(shop, sale, stock).await
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let is_first: bool = shop.redis().set_nx(format!("base:{}:buyer:{}", order.sale, order.buyer), 1).await?;
        Ok(is_first
            && self.take(&stock_key(&order.sale)).await?
            && compensate(shop, order, shop.store(order).await).await?)
    }
}
