//! Stores the orders topic in MySQL, batch by batch.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use common::domain::{Message, Time, name_of};
use common::error::{Outage, Result};
use common::journal::Consumer;
use common::ledger::{Hold, Reading, Stored};
use common::trace::{Kind, Span};

use crate::loops::{self, Loops};
use crate::metrics;
use crate::stores::Stores;

const IDLE_PATIENCE: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_millis(300);
const HOLD_PAUSE: Duration = Duration::from_secs(1);
/// In a rush, transactions start at most this often, because a larger batch costs less for each order.
const RUSH_INTERVAL: Duration = Duration::from_millis(40);
/// About ten orders, or a few batches of a waiting room's tickets.
const RUSH_BYTES: usize = 2000;

/// Returns after the batch in hand, once the worker is stopping.
pub async fn run(stores: Stores, loops: Loops) {
    while !loops.stopping.is_cancelled() {
        let consumed = async {
            let mut consumer = stores.journal.join_workers()?;
            let outcome = consume(&stores, &loops, &mut consumer).await;
            consumer.leave().await;
            outcome
        };
        if let Err(outage) = consumed.await {
            outage.log();
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}

async fn consume(stores: &Stores, loops: &Loops, consumer: &mut Consumer) -> Result<(), Outage> {
    let max_records = stores.settings.worker.batch_records.get().into();
    let (mut next, mut last_start) = (Vec::new(), Instant::now());
    while !loops.stopping.is_cancelled() {
        loops.beat("consumer");
        let patience = if next.is_empty() { IDLE_PATIENCE } else { Duration::ZERO };
        consumer.fill(&mut next, max_records, patience).await?;
        if next.len() < max_records && next.iter().map(|message| message.value.len()).sum::<usize>() >= RUSH_BYTES {
            tokio::time::sleep_until((last_start + RUSH_INTERVAL).into()).await;
            consumer.fill(&mut next, max_records, Duration::ZERO).await?;
        }
        if next.is_empty() {
            continue;
        }
        last_start = Instant::now();
        let (batch, task_stores) = (std::mem::take(&mut next), stores.clone());
        let mut firsts: BTreeMap<_, _> =
            batch.iter().rev().map(|message| (message.partition, message.offset)).collect();
        let storing = tokio::spawn(async move {
            store(&task_stores, &batch, Reading::Live).await.map(|stored| (stored.next_offsets, stored.holds))
        });
        // The next batch is read and parsed while MySQL works on this one.
        let (filled, stored) = tokio::join!(consumer.fill(&mut next, max_records, Duration::ZERO), storing);
        filled?;
        match stored.map_err(|stopped| Outage::new("MySQL", stopped))? {
            Ok((next_offsets, holds)) => {
                next_offsets.into_iter().for_each(|(partition, offset)| consumer.stored(partition, offset));
                next.retain(|message| !holds.contains_key(&message.partition));
                hold(stores, consumer, &holds).await?;
            }
            // It may pass, so it is retried for ever.
            Err(error) => {
                loops::log(&error);
                next.drain(..).for_each(|message| _ = firsts.entry(message.partition).or_insert(message.offset));
                consumer.hold(&Vec::from_iter(firsts), RETRY_PAUSE).await?;
            }
        }
    }
    Ok(())
}

async fn hold(stores: &Stores, consumer: &mut Consumer, holds: &BTreeMap<i32, (i64, Hold)>) -> Result<(), Outage> {
    for (&partition, &(offset, why)) in holds {
        consumer.hold(&[(partition, offset)], HOLD_PAUSE).await?;
        match why {
            Hold::NewerFormat(format) => {
                tracing::warn!(partition, offset, format, "the partition waits for a newer worker")
            }
            Hold::MysqlIsBehind => {
                tracing::warn!(partition, offset, "the partition waits for `order-worker replay`");
                let _ = stores.ledger.freeze_partition_if_behind(partition, offset).await.inspect_err(loops::log);
            }
        }
    }
    Ok(())
}

/// Stores a batch, and reports it to metrics, logs and traces.
pub async fn store<'a>(stores: &Stores, batch: &'a [Message], reading: Reading) -> Result<Stored<'a>> {
    let (started, start_time) = (Instant::now(), SystemTime::now());
    let stored = stores.ledger.store(batch, reading).await?;
    metrics::STORE_BATCH.observe(batch.len() as f64);
    metrics::STORE_SECONDS.observe(started.elapsed().as_secs_f64());
    metrics::STORED_ORDERS.inc_by(stored.orders.len() as u64);
    metrics::VOID_ORDERS.inc_by(stored.void as u64);
    stored.dead_letters.iter().for_each(|reason| metrics::count(&metrics::DEAD_LETTERS, "reason", name_of(reason), 1));
    if !stored.dead_letters.is_empty() {
        tracing::error!(
            records = stored.dead_letters.len(),
            "records could not be stored; see `order-worker dead-letters list`"
        );
    }
    let now = Time::now();
    for order in &stored.orders {
        metrics::STORE_DELAY.observe(now.since(order.id.created_at()).as_secs_f64());
        let parent = order.wish.extras.traceparent.as_deref();
        if let Some(span) = parent.and_then(|parent| Span::continuing(parent, "store order", Kind::Record, start_time))
        {
            span.note("order.id", order.id);
            if span.is_sampled() {
                tracing::info!(trace_id = span.trace_id(), order_id = %order.id, "stored a traced order");
            }
        }
    }
    Ok(stored)
}
