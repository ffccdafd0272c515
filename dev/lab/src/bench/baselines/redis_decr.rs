//! Redis `DECR` decides, and `INCR` takes it back if it went below zero or MySQL refuses.

use anyhow::Result;
use redis::AsyncCommands;
use tokio::sync::mpsc;

use super::shop::{CONNECTIONS, insert};
use super::{Design, Order, Shop};

const QUEUE: usize = 1000;

pub fn stock_key(sale: &str) -> String {
    format!("base:{sale}:stock")
}

pub async fn load_counter(shop: &Shop, sale: &str, stock: u32) -> Result<()> {
    Ok(shop.redis().set(stock_key(sale), stock).await?)
}

async fn take(shop: &Shop, order: &Order) -> Result<bool> {
    let left: i64 = shop.redis().decr(stock_key(&order.sale), 1).await?;
    if left >= 0 { Ok(true) } else { compensate(shop, order, Ok(false)).await }
}

pub async fn compensate(shop: &Shop, order: &Order, stored: Result<bool>) -> Result<bool> {
    if !matches!(stored, Ok(true)) {
        shop.redis().incr::<_, _, ()>(stock_key(&order.sale), 1).await?;
    }
    stored
}

pub struct InRequest;

impl Design for InRequest {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        load_counter(shop, sale, stock).await
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        Ok(take(shop, order).await? && compensate(shop, order, shop.store(order).await).await?)
    }
}

/// It answers before MySQL has the order, so a crash loses what is in the queue.
pub struct ThroughPool(mpsc::Sender<Order>);

impl Design for ThroughPool {
    async fn new(shop: &Shop) -> Result<Self> {
        use futures_util::StreamExt;
        let ((sender, mut queue), shop) = (mpsc::channel::<Order>(QUEUE), shop.clone());
        let orders = futures_util::stream::poll_fn(move |context| queue.poll_recv(context));
        tokio::spawn(orders.for_each_concurrent(CONNECTIONS, move |order| {
            let shop = shop.clone();
            async move { drop(compensate(&shop, &order, shop.store(&order).await).await) }
        }));
        Ok(Self(sender))
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        load_counter(shop, sale, stock).await
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        Ok(take(shop, order).await? && self.0.send(order.clone()).await.is_ok())
    }
}

/// It leaves MySQL's stock alone, so there is no hot row, and nothing stops an oversell once Redis has lost writes.
pub struct OrdersOnly;

impl Design for OrdersOnly {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self)
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        load_counter(shop, sale, stock).await
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        Ok(take(shop, order).await?
            && compensate(shop, order, insert(&mut *shop.mysql.acquire().await?, order).await).await?)
    }
}
