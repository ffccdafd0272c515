//! A Redis lock with an owner's token, renewed while it is held.

use std::time::Duration;

use anyhow::Result;
use redis::aio::MultiplexedConnection;
use tokio::sync::Mutex;

use super::{Design, Order, Shop};

pub const LOCK_MILLIS: u64 = 3000;
const IF_OWNER: &str =
    "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call(ARGV[2], KEYS[1], unpack(ARGV, 3)) end";

pub struct Lock {
    key: String,
    token: u64,
}

impl Lock {
    pub fn for_sale(sale: &str) -> Self {
        Self { key: format!("base:{sale}:lock"), token: rand::random() }
    }

    pub async fn try_take(&self, mut redis: MultiplexedConnection) -> bool {
        redis::cmd("SET")
            .arg(&self.key)
            .arg(self.token)
            .arg("NX")
            .arg("PX")
            .arg(LOCK_MILLIS)
            .query_async(&mut redis)
            .await
            .unwrap_or(false)
    }

    pub async fn release(&self, redis: MultiplexedConnection) {
        self.if_owner(redis, &["DEL"]).await;
    }

    async fn if_owner(&self, mut redis: MultiplexedConnection, command: &[&str]) {
        let _: Result<(), _> =
            redis::Script::new(IF_OWNER).key(&self.key).arg(self.token).arg(command).invoke_async(&mut redis).await;
    }

    async fn keep(&self, redis: MultiplexedConnection) -> Result<bool> {
        loop {
            tokio::time::sleep(Duration::from_millis(LOCK_MILLIS / 3)).await;
            self.if_owner(redis.clone(), &["PEXPIRE", &LOCK_MILLIS.to_string()]).await;
        }
    }
}

/// Requests queue in the process, so that only one for each instance polls Redis.
pub struct RedisLock(Mutex<()>);

impl Design for RedisLock {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self(Mutex::new(())))
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let (_turn, lock) = (self.0.lock().await, Lock::for_sale(&order.sale));
        while !lock.try_take(shop.redis()).await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let bought = tokio::select! { bought = shop.read_check_update(order) => bought, never = lock.keep(shop.redis()) => never };
        lock.release(shop.redis()).await;
        bought
    }
}
