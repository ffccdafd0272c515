//! `order-worker run`.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use common::program;

use crate::loops::{self, Loops};
use crate::notices::Receivers;
use crate::stores::Stores;
use crate::{admin, consumer, keeper, metrics};

const START_RETRY: Duration = Duration::from_millis(500);

pub async fn run(stores: Stores) -> Result<ExitCode> {
    stores.settings.check_for_worker()?;
    let receivers = Receivers::new(&stores.settings)?;
    let mut loops = Loops::default();
    loops.stopping = program::stop_signal()?;
    metrics::start_at_zero();
    let server = admin::listen(&stores, &loops)?;
    let work = async {
        if loops.stopping.run_until_cancelled(prepare(&stores, &receivers)).await.transpose()?.is_some() {
            keeper::start(&stores, &loops);
            receivers.start(&stores, &loops);
            loops.started.cancel();
            tracing::info!("the worker runs");
            tokio::spawn(consumer::run(stores.clone(), loops.clone())).await?;
        }
        anyhow::Ok(())
    };
    tokio::select! {
        done = async { tokio::try_join!(work, async { Ok(server.await?) }) } => done.map(|_| ExitCode::SUCCESS),
        Err(unfit) = stores.stock.wait_until_fit() => Err(unfit),
    }
}

/// Waits for servers that are away, and fails for one that turns the settings down.
async fn prepare(stores: &Stores, receivers: &Receivers) -> Result<()> {
    loop {
        let prepared = async {
            if let Err(refused) = stores.ledger.check_connection().await? {
                return Ok(Err(refused));
            }
            migrate(stores).await?;
            // Before anything expires or is announced, in case MySQL has just been restored.
            keeper::find_restore(stores).await?;
            receivers.register(stores).await.map(Ok)
        };
        match prepared.await {
            Ok(verdict) => return verdict,
            Err(error) => loops::log(&error),
        }
        tokio::time::sleep(START_RETRY).await;
    }
}

pub async fn migrate(stores: &Stores) -> common::error::Result<()> {
    let (schema, topics) = tokio::join!(stores.ledger.migrate(), stores.journal.create_topics());
    schema.and(Ok(topics?))
}
