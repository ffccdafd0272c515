//! ZooKeeper's lock recipe: each request makes a sequential node, and waits for the one before it.

use anyhow::Result;
use zookeeper_client::{Acls, Client, CreateMode, LockPrefix};

use super::shop::setting;
use super::{Design, Order, Shop};

pub struct ZookeeperLock {
    client: Client,
    /// Each waiter lists all the others, so a few are best: enough to have the next one ready.
    contenders: tokio::sync::Semaphore,
}

impl Design for ZookeeperLock {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self { client: Client::connect(&setting("ZOOKEEPER")).await?, contenders: tokio::sync::Semaphore::new(3) })
    }

    async fn preheat(&self, _: &Shop, sale: &str, _: u32) -> Result<()> {
        self.client.create(&format!("/{sale}"), b"", &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
        Ok(())
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let (_turn, dir) = (self.contenders.acquire().await?, format!("/{}", order.sale));
        let _held = self.client.lock(LockPrefix::new_curator(&dir, "lock-")?, b"", Acls::anyone_all()).await?;
        shop.read_check_update(order).await
    }
}
