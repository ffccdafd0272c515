//! Redlock: the lock is held once a majority of three independent Redis servers has granted it.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::{join_all, try_join_all};
use redis::aio::MultiplexedConnection;
use tokio::sync::Mutex;

use super::redis_lock::{LOCK_MILLIS, Lock};
use super::shop::{connect_redis, setting};
use super::{Design, Order, Shop};

pub struct Redlock {
    servers: Vec<MultiplexedConnection>,
    /// Requests queue in the process, so that only one for each instance contends.
    turn: Mutex<()>,
}

impl Design for Redlock {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self {
            servers: try_join_all(setting("REDLOCK").split(',').map(connect_redis)).await?,
            turn: Mutex::new(()),
        })
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let (_turn, lock) = (self.turn.lock().await, Lock::for_sale(&order.sale));
        let release = || join_all(self.servers.iter().map(|server| lock.release(server.clone())));
        loop {
            let asked = Instant::now();
            let granted = join_all(self.servers.iter().map(|server| lock.try_take(server.clone()))).await;
            let in_time = asked.elapsed() < Duration::from_millis(LOCK_MILLIS / 2);
            if in_time && granted.into_iter().filter(|granted| *granted).count() > self.servers.len() / 2 {
                break;
            }
            release().await;
            tokio::time::sleep(Duration::from_millis(rand::random_range(1..4))).await;
        }
        let bought = shop.read_check_update(order).await;
        release().await;
        bought
    }
}
