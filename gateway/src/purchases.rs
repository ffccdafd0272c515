//! The fast path: reserve a batch in Redis, publish its winners, and only then answer.

use std::cell::RefCell;
use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::rt::spawn;
use common::batcher::{self, Batches, Reply};
use common::domain::{Order, Shelf};
use common::error::{Code, Error, Refusal, Result};
use common::journal::Listing;
use common::relay;
use common::stock::{Marker, OutboxKey, Purchase, Reservations, Verdict};

use crate::app::App;
use crate::metrics;

/// Gateways sweep too, so that a full outbox does not wait for a worker.
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// How long an acknowledged entry waits for a next batch. The sweep starts well after that.
const SETTLE_PATIENCE: Duration = Duration::from_millis(500);

pub type Question = Purchase;
pub type Answer = Order;

pub async fn buy(app: &App, listing: &Arc<Listing>, purchase: Purchase) -> Result<Order> {
    if listing.is_archived() {
        return Err(Code::Ended.because("the sale has ended").into());
    }
    app.purchases.ask(app, listing, purchase, serve).await
}

/// One sale on one thread.
struct Lane {
    app: App,
    listing: Arc<Listing>,
    /// Outbox entries that Kafka has acknowledged, for the next call to Redis to delete. If that fails,
    /// the sweep publishes them once more, which is harmless.
    acknowledged: RefCell<Vec<(Shelf, OutboxKey)>>,
}

async fn serve(app: App, listing: Arc<Listing>, mut batches: Batches<Purchase, Order>) {
    let lane = Rc::new(Lane { app, listing, acknowledged: RefCell::default() });
    let (mut sweep, mut swept_at) = (spawn(async {}), Instant::now());
    while let Some((purchases, replies)) = batches.next().await {
        let shelf = lane.listing.shelf();
        match lane.reserve(shelf, &purchases).await {
            Ok(reservations) => lane.conclude(shelf, reservations, purchases, replies),
            Err(error) => batcher::fail(replies, &error),
        }
        if swept_at.elapsed() > SWEEP_INTERVAL && sweep.is_finished() {
            let lane = lane.clone();
            (sweep, swept_at) = (spawn(async move { drop(lane.sweep(shelf).await) }), Instant::now());
        }
    }
}

impl Lane {
    async fn reserve(&self, shelf: Shelf, purchases: &[Purchase]) -> Result<Reservations> {
        self.app.directory.require_lease().await?;
        metrics::RESERVE_BATCH.observe(purchases.len() as f64);
        Ok(self.app.stock.reserve(shelf, purchases, &self.take_acknowledged(shelf)).await?)
    }

    /// Answers the refusals now, and the rest from a task, so that the next batch waits for nothing.
    fn conclude(
        self: &Rc<Self>,
        shelf: Shelf,
        reserved: Reservations,
        purchases: Vec<Purchase>,
        replies: Vec<Reply<Order>>,
    ) {
        let trusted = self.app.directory.vouches_for(&self.listing, shelf);
        let (mut naming_an_order, mut repeated) = (Vec::new(), HashSet::new());
        let mut won = reserved.entry.iter().flat_map(|entry| &entry.orders);
        for ((verdict, purchase), reply) in reserved.verdicts.into_iter().zip(purchases).zip(replies) {
            match verdict {
                Verdict::Won => {
                    naming_an_order.extend(won.next().map(|order| (reply, Ok(Order { wish: purchase.wish, ..*order }))))
                }
                Verdict::Repeat(marker) => {
                    repeated.insert(marker.id);
                    naming_an_order.push((reply, judge_repeat(&marker, purchase, shelf)));
                }
                Verdict::Refused(refusal) if trusted => drop(reply.send(Err(refusal.into()))),
                Verdict::Refused(_) => drop(reply.send(Err(untrusted(Code::Unavailable).into()))),
            }
        }
        if naming_an_order.is_empty() {
            return;
        }

        // A repeat's order that is still in the outbox may not be in Kafka, so it goes out again.
        let unconfirmed =
            reserved.pending.into_iter().flat_map(|entry| entry.orders).filter(|order| repeated.contains(&order.id));
        let (key, winners) = reserved.entry.map(|entry| (entry.key, entry.orders)).unzip();
        let published = relay::publish(
            &self.app.journal,
            &self.listing,
            winners.into_iter().flatten().chain(unconfirmed).collect(),
        );
        let lane = self.clone();
        spawn(async move {
            let published = published.await;
            let failure = match &published {
                Ok(()) if lane.app.directory.vouches_for(&lane.listing, shelf) => None,
                Ok(()) => Some(Error::from(untrusted(Code::OutcomeUnknown))),
                Err(outage) => Some(outage.clone().into()),
            };
            for (reply, answer) in naming_an_order {
                let _ = reply.send(failure.clone().map_or(answer, Err));
            }
            if let (Ok(()), Some(key)) = (published, key) {
                lane.settle(shelf, key).await;
            }
        });
    }

    async fn settle(&self, shelf: Shelf, key: OutboxKey) {
        self.acknowledged.borrow_mut().push((shelf, key));
        tokio::time::sleep(SETTLE_PATIENCE).await;
        if self.acknowledged.borrow().contains(&(shelf, key)) {
            let _ = self.app.stock.settle(shelf, &self.take_acknowledged(shelf)).await;
        }
    }

    fn take_acknowledged(&self, shelf: Shelf) -> Vec<OutboxKey> {
        self.acknowledged.borrow_mut().extract_if(.., |(of, _)| *of == shelf).map(|(_, key)| key).collect()
    }

    async fn sweep(&self, shelf: Shelf) -> Result<()> {
        let live = self.app.stock.inspect(shelf).await?;
        relay::sweep(&self.app.stock, &self.app.journal, &self.listing, shelf, &live).await
    }
}

fn untrusted(code: Code) -> Refusal {
    code.because("the sale may be being rebuilt; send the same request again")
}

fn judge_repeat(marker: &Marker, purchase: Purchase, shelf: Shelf) -> Result<Order> {
    let (first, again) = (marker.fingerprint, purchase.fingerprint);
    if first == again && purchase.expected_amount.is_none_or(|amount| amount == marker.unit_amount) {
        return Ok(marker.order(shelf.epoch, purchase.wish.buyer_id));
    }
    Err(if again.key != 0 && again.key == first.key {
        Code::IdempotencyKeyReused.because("Idempotency-Key: was used with another body").into()
    } else {
        Refusal { order_id: Some(marker.id), ..Code::AlreadyOrdered.because("this buyer has an order in this sale") }
            .into()
    })
}
