//! Checks the settings and the servers.

use anyhow::{Result, ensure};
use common::domain::Time;
use serde::Serialize;

use crate::notices::Receivers;
use crate::stores::Stores;

/// Times to pay are by MySQL's clock and tokens by this machine's, so both should be near Redis's.
const MAX_CLOCK_GAP_MS: u64 = 2000;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
}

pub async fn doctor(stores: &Stores) -> Vec<Check> {
    let (redis, kafka, mysql) = tokio::join!(redis(stores), kafka(stores), mysql(stores));
    let checks = [("settings", settings(stores)), ("redis", redis), ("kafka", kafka), ("mysql", mysql)];
    let check = |(name, outcome): (_, Result<&str>)| Check {
        name,
        ok: outcome.is_ok(),
        detail: outcome.map_or_else(|error| format!("{error:#}"), String::from),
    };
    checks.into_iter().map(check).collect()
}

fn settings(stores: &Stores) -> Result<&'static str> {
    stores.settings.check_for_gateway()?;
    stores.settings.check_for_worker()?;
    Receivers::new(&stores.settings).map(|_| "valid for the gateway and the worker")
}

async fn redis(stores: &Stores) -> Result<&'static str> {
    stores.stock.check().await??;
    let gap = stores.stock.time().await?.millis().abs_diff(Time::now().millis());
    ensure!(gap <= MAX_CLOCK_GAP_MS, "its clock is {gap} ms from this machine's");
    Ok("a master that runs the scripts and evicts nothing")
}

async fn kafka(stores: &Stores) -> Result<&'static str> {
    if !stores.journal.has_topics().await? {
        return Ok("reachable; `order-worker run` or `migrate` will create the topics");
    }
    let risks = stores.journal.topic_risks().await?;
    ensure!(risks.is_empty(), risks.join("; "));
    stores.directory().catch_up().await?;
    Ok("the topics exist, and a record makes the round trip")
}

async fn mysql(stores: &Stores) -> Result<&'static str> {
    stores.ledger.check_connection().await??;
    let risks = stores.ledger.durability_risks().await?;
    ensure!(risks.is_empty(), risks.join("; "));
    Ok(match stores.ledger.is_migrated().await? {
        true => "durable, and the schema is current",
        false => "reachable; `order-worker run` or `migrate` will bring the schema up to date",
    })
}
