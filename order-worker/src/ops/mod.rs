//! What operators do. Each action is written once, for commands, the admin API and the console.

pub mod audit;
pub mod buyers;
pub mod dead_letters;
pub mod doctor;
pub mod export;
pub mod import;
pub mod notices;
pub mod orders;
pub mod overview;
pub mod pause;
pub mod replay;
pub mod sales;

use std::time::{Duration, Instant};

use common::error::Result;

use crate::stores::Stores;

pub async fn sale_number(stores: &Stores, id: Option<&str>) -> Result<Option<u32>> {
    match id {
        Some(id) => Ok(Some(stores.ledger.sale(id).await?.head.number)),
        None => Ok(None),
    }
}

/// Gives the workers a moment to store what the partition holds now. Returns its end, and how many
/// records before that MySQL still lacks.
async fn wait_for_backlog(stores: &Stores, partition: i32, patience: Duration) -> Result<(i64, i64)> {
    let (end, deadline) = (stores.journal.partition_end(partition).await?, Instant::now() + patience);
    loop {
        let left = (end - stores.ledger.positions().await?.get(&partition).unwrap_or(&0)).max(0);
        if left == 0 || Instant::now() >= deadline {
            return Ok((end, left));
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
