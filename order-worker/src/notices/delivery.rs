//! One receiver's loop: new events and due retries, a page at a time.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use common::domain::{Event, Time};
use common::error::Result;
use common::ledger::{Frozen, Retry, StoredSale};
use futures_util::{StreamExt, stream};

use super::{Failure, Receiver};
use crate::loops::Step;
use crate::metrics;
use crate::stores::Stores;

const PAGE: u32 = 250;
const IDLE_PAUSE: Duration = Duration::from_millis(200);
/// After a page in which nothing got through. It spares a receiver that is down, and MySQL.
const DOWN_PAUSE: Duration = Duration::from_secs(1);
const OWNED_SECONDS: u32 = 5;
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
const FROZEN_RECHECK_SECONDS: u32 = 5;

pub struct Delivery {
    stores: Stores,
    receiver: Arc<Receiver>,
    owner: u64,
    owned_at: Option<Instant>,
}

impl Step for Delivery {
    async fn step(&mut self) -> Result<Duration> {
        if self.owned_at.is_none_or(|at| at.elapsed() > RENEW_INTERVAL) {
            let asked = Instant::now();
            self.owned_at = self.own().await?.then_some(asked);
        }
        if self.owned_at.is_none() {
            self.report_delay(None);
            return Ok(RENEW_INTERVAL);
        }
        let keep_owning = async {
            tokio::time::sleep(RENEW_INTERVAL).await;
            while self.own().await? {
                tokio::time::sleep(RENEW_INTERVAL).await;
            }
            Ok(RENEW_INTERVAL)
        };
        tokio::select! { rest = self.deliver_page() => rest, lost = keep_owning => lost }
    }
}

impl Delivery {
    pub fn new(stores: &Stores, receiver: &Arc<Receiver>) -> Self {
        let delivery =
            Self { stores: stores.clone(), receiver: receiver.clone(), owner: rand::random(), owned_at: None };
        ["delivered", "failed", "given_up"].into_iter().for_each(|outcome| delivery.count(outcome, 0));
        delivery
    }

    async fn own(&self) -> Result<bool> {
        let ledger = &self.stores.ledger;
        ledger.own_receiver(&self.receiver.name, self.owner, OWNED_SECONDS).await
    }

    async fn deliver_page(&self) -> Result<Duration> {
        let (ledger, name, settings, started) =
            (&self.stores.ledger, &self.receiver.name, &self.stores.settings.notices, Instant::now());
        let from = ledger.receiver_cursor(name).await?.unwrap_or_default();
        let page = PAGE.min(settings.max_per_second.get());
        let (mut events, to) = ledger.events(from, page, &self.receiver.kinds).await?;
        self.report_delay(events.first());
        let attempts: HashMap<_, _> =
            ledger.due_retries(name, page).await?.into_iter().map(|retry| (retry.event_id, retry.attempts)).collect();
        if to == from && attempts.is_empty() {
            return Ok(IDLE_PAUSE);
        }
        events.retain(|event| !attempts.contains_key(&event.cursor));
        events.extend(ledger.events_at(&attempts.keys().copied().collect()).await?);

        let sales = Vec::from_iter(events.iter().map(|event| event.order.product.number).collect::<BTreeSet<_>>());
        let sales: HashMap<_, _> =
            ledger.sales_numbered(&sales).await?.into_iter().map(|sale| (sale.head.number, sale)).collect();
        let sends: Vec<_> = (events.iter())
            .map(|event| {
                self.attempt(
                    event,
                    &sales[&event.order.product.number],
                    attempts.get(&event.cursor).copied().unwrap_or(0),
                )
            })
            .collect();
        let outcomes: Vec<_> = stream::iter(sends).buffer_unordered(settings.concurrency.get().into()).collect().await;
        let sent = outcomes.iter().filter(|outcome| !matches!(outcome, Ok(false))).count();
        let failed: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
        ledger.save_deliveries(name, (from, to), &Vec::from_iter(attempts.into_keys()), &failed).await?;

        if let Some(last) = failed.last() {
            tracing::warn!(
                receiver = name,
                notices = failed.len(),
                error = last.last_error,
                "notices were not delivered"
            );
        }
        let pace = Duration::from_secs(events.len() as u64) / settings.max_per_second.get();
        Ok(if sent > 0 && failed.len() == sent { DOWN_PAUSE } else { pace.saturating_sub(started.elapsed()) })
    }

    async fn attempt(&self, event: &Event, sale: &StoredSale, attempts: u32) -> Result<bool, Retry> {
        let retry = |attempts, pause: Option<u32>, last_error| {
            // Up to a tenth longer, so that notices which failed together do not come back together.
            let due_at = pause.map(|seconds| {
                sale.head.read_at.plus_seconds(seconds.saturating_add(rand::random_range(0..=seconds / 10)))
            });
            Retry { receiver: self.receiver.name.clone(), event_id: event.cursor, attempts, due_at, last_error }
        };
        if sale.head.frozen != Frozen::No {
            return Err(retry(attempts, Some(FROZEN_RECHECK_SECONDS), "the sale is frozen".into()));
        }
        let (pause, error) = match self.receiver.send(event, &sale.sale.terms).await {
            Ok(sent) => {
                self.count("delivered", sent.into());
                return Ok(sent);
            }
            Err(Failure::Passing(error)) => {
                (self.stores.settings.notices.retry_seconds.get(attempts as usize).copied(), error)
            }
            Err(Failure::Lasting(error)) => (None, error),
        };
        self.count(if pause.is_some() { "failed" } else { "given_up" }, 1);
        Err(retry(attempts + 1, pause, error))
    }

    fn count(&self, outcome: &str, by: u64) {
        metrics::NOTICES
            .get_or_create(&[("receiver", self.receiver.name.clone()), ("outcome", outcome.into())])
            .inc_by(by);
    }

    fn report_delay(&self, next: Option<&Event>) {
        let delay = next.map_or(0, |event| Time::now().since(event.at).as_secs());
        metrics::NOTICE_DELAY.get_or_create(&[("receiver", self.receiver.name.clone())]).set(delay as i64);
    }
}
