//! The fast path: reserve a batch in Redis, publish its winners, and only then answer.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use actix_web::rt::spawn;
use common::batcher::{self, Batches, Reply};
use common::domain::{Order, Shelf};
use common::error::{Code, Error, Refusal, Result};
use common::journal::Listing;
use common::relay;
use common::stock::{Marker, Purchase, Reservations, Verdict};

use crate::app::App;
use crate::metrics;

/// Gateways sweep too, so that a full outbox does not wait for a worker.
const SWEEP_INTERVAL: Duration = Duration::from_secs(2);

pub type Question = Purchase;
pub type Answer = Order;

pub async fn buy(app: &App, listing: &Arc<Listing>, purchase: Purchase) -> Result<Order> {
    if listing.is_archived() {
        return Err(Code::Ended.because("the sale has ended").into());
    }
    app.purchases.ask(app, listing, purchase, serve).await
}

async fn serve(app: App, listing: Arc<Listing>, mut batches: Batches<Purchase, Order>) {
    let (mut sweep, mut swept_at) = (spawn(async {}), Instant::now());
    while let Some((purchases, replies)) = batches.next().await {
        let shelf = listing.shelf();
        match reserve(&app, shelf, &purchases).await {
            Ok(reservations) => conclude(&app, &listing, shelf, reservations, purchases, replies),
            Err(error) => batcher::fail(replies, &error),
        }
        if swept_at.elapsed() > SWEEP_INTERVAL && sweep.is_finished() {
            let (app, listing) = (app.clone(), listing.clone());
            swept_at = Instant::now();
            sweep = spawn(async move {
                if let Ok(live) = app.stock.inspect(shelf).await {
                    let _ = relay::sweep(&app.stock, &app.journal, &listing, shelf, &live).await;
                }
            });
        }
    }
}

async fn reserve(app: &App, shelf: Shelf, purchases: &[Purchase]) -> Result<Reservations> {
    app.directory.require_lease().await?;
    metrics::RESERVE_BATCH.observe(purchases.len() as f64);
    Ok(app.stock.reserve(shelf, purchases).await?)
}

/// Answers the refusals now, and the rest from a task, so that the next batch waits for nothing.
fn conclude(
    app: &App,
    listing: &Arc<Listing>,
    shelf: Shelf,
    reserved: Reservations,
    purchases: Vec<Purchase>,
    replies: Vec<Reply<Order>>,
) {
    let trusted = app.directory.vouches_for(listing, shelf);
    let (mut naming_an_order, mut repeated) = (Vec::new(), HashSet::new());
    for ((verdict, purchase), reply) in reserved.verdicts.into_iter().zip(purchases).zip(replies) {
        match verdict {
            Verdict::Won(marker) => {
                naming_an_order.push((reply, Ok(marker.order(shelf.epoch, purchase.wish.buyer_id))))
            }
            Verdict::Repeat(marker) => {
                repeated.insert(marker.id);
                naming_an_order.push((reply, judge_repeat(&marker, purchase, shelf)));
            }
            Verdict::Refused(refusal) => {
                drop(reply.send(Err(if trusted { refusal } else { untrusted(Code::Unavailable) }.into())))
            }
        }
    }
    if naming_an_order.is_empty() {
        return;
    }

    // A repeat's order that is still in the outbox may not be in Kafka, so it goes out again.
    let unconfirmed =
        reserved.pending.into_iter().flat_map(|entry| entry.orders).filter(|order| repeated.contains(&order.id));
    let (key, winners) = reserved.entry.map(|entry| (entry.key, entry.orders)).unzip();
    let published = relay::publish(&app.journal, listing, winners.into_iter().flatten().chain(unconfirmed).collect());
    let (app, listing) = (app.clone(), listing.clone());
    spawn(async move {
        let published = published.await;
        let failure = match &published {
            Ok(()) if app.directory.vouches_for(&listing, shelf) => None,
            Ok(()) => Some(Error::from(untrusted(Code::OutcomeUnknown))),
            Err(outage) => Some(outage.clone().into()),
        };
        for (reply, answer) in naming_an_order {
            let _ = reply.send(failure.clone().map_or(answer, Err));
        }
        if let (Ok(()), Some(key)) = (published, key) {
            // If this fails, the sweep publishes the entry once more, which is harmless.
            let _ = app.stock.settle(shelf, &[key]).await;
        }
    });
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
