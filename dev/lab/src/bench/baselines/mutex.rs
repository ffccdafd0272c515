//! A mutex in the process, held around the transaction. A second instance has a second mutex.

use anyhow::Result;
use tokio::sync::Mutex;

use super::{Design, Order, Shop};

pub struct ProcessMutex(Mutex<()>);

impl Design for ProcessMutex {
    async fn new(_: &Shop) -> Result<Self> {
        Ok(Self(Mutex::new(())))
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let _held = self.0.lock().await;
        shop.read_check_update(order).await
    }
}
