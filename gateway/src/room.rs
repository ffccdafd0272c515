//! The waiting room.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use common::batcher::{self, Batches};
use common::domain::{BuyerId, Joins, Product, Record, SaleState, Time};
use common::error::{Code, Outage, Result};
use common::journal::Listing;
use common::stock::{LiveSale, Visits};
use serde::Serialize;
use utoipa::ToSchema;

use crate::app::App;
use crate::pass;

const DEFAULT_PASS_SECONDS: u32 = 300;
const SLOWEST_POLL_SECONDS: u64 = 30;
const STALLED_POLL_SECONDS: u64 = 5;
/// How long new tickets wait to share one request to Kafka. A rebuild's barrier leaves far more than that.
const GATHER_TICKETS: Duration = Duration::from_millis(20);

/// The buyer, and whether to join.
pub type Question = (BuyerId, bool);
pub type Answer = (Rc<Room>, Option<u32>);

/// The sale as one batch of visits found it.
pub struct Room {
    live: LiveSale,
    state: SaleState,
}

#[derive(Clone, Copy, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueState {
    BeforeStart,
    Waiting,
    Admitted,
    Paused,
    SoldOut,
    Ended,
}

#[derive(Serialize, ToSchema)]
pub struct Place {
    state: QueueState,
    /// 1 is next, and 0 is admitted. Before the start it moves as others join the shuffle.
    position: Option<u32>,
    /// `null` while the line stands still.
    estimated_wait_seconds: Option<u64>,
    /// `null` when there is no point in asking again.
    poll_after_seconds: Option<u64>,
    /// Whether unpaid orders hold units that may go on sale again.
    units_may_return: bool,
    /// For the `X-Sale-Pass` header of the purchase.
    pass: Option<String>,
    pass_expires_at: Option<Time>,
}

const ENDED: Place = Place {
    state: QueueState::Ended,
    position: None,
    estimated_wait_seconds: None,
    poll_after_seconds: None,
    units_may_return: false,
    pass: None,
    pass_expires_at: None,
};

pub async fn visit(app: &App, listing: &Arc<Listing>, buyer: BuyerId, join: bool) -> Result<Place> {
    if listing.is_archived() {
        return Ok(ENDED);
    }
    if app.directory.is_banned(&buyer) {
        return Err(Code::Banned.because("this buyer may not buy").into());
    }
    let (room, ticket) = app.visits.ask(app, listing, (buyer.clone(), join), serve).await?;
    room.place(&listing.product, &buyer, ticket)
}

async fn serve(app: App, listing: Arc<Listing>, mut batches: Batches<Question, Answer>) {
    let unpublished = Unpublished::default();
    while let Some((visitors, replies)) = batches.next().await {
        match admit(&app, &listing, &unpublished, visitors).await {
            Ok((room, tickets)) => {
                replies
                    .into_iter()
                    .zip(tickets)
                    .for_each(|(reply, ticket)| drop(reply.send(Ok((room.clone(), ticket)))));
            }
            Err(error) => batcher::fail(replies, &error),
        }
    }
}

async fn admit(
    app: &App,
    listing: &Listing,
    unpublished: &Unpublished,
    visitors: Vec<Question>,
) -> Result<(Rc<Room>, Vec<Option<u32>>)> {
    app.directory.require_lease().await?;
    let shelf = listing.shelf();
    let Visits { sale: live, first_new, tickets } = app.stock.visit_room(shelf, &visitors).await?;

    let mut buyers = Vec::new();
    for ((buyer, _), ticket) in visitors.into_iter().zip(&tickets) {
        buyers.extend((*ticket == Some(first_new + buyers.len() as u32)).then_some(buyer));
    }
    if !buyers.is_empty() {
        let early = live.now < live.terms.starts_at;
        let joins = Joins { sale: shelf.sale, epoch: shelf.epoch, first_ticket: first_new, early, buyers };
        unpublished.add(app, listing.product.partition, joins);
    }
    if !app.directory.vouches_for(listing, shelf) {
        return Err(Code::OutcomeUnknown.because("the sale may be being rebuilt; ask again").into());
    }
    Ok((Rc::new(Room { state: live.sale(listing.product.clone()).state(live.now), live }), tickets))
}

/// New tickets go to Kafka, so that a place outlives Redis. The answer does not wait for that: after a
/// failure the buyer's retry would be shown the same ticket all the same.
#[derive(Default)]
struct Unpublished(Rc<RefCell<Vec<Record>>>);

impl Unpublished {
    fn add(&self, app: &App, partition: i32, joins: Joins) {
        let mut records = self.0.borrow_mut();
        records.push(Record::Joins(joins));
        if records.len() == 1 {
            let (app, records) = (app.clone(), self.0.clone());
            actix_web::rt::spawn(async move {
                tokio::time::sleep(GATHER_TICKETS).await;
                let _ = app.journal.publish(partition, &records.take()).await.inspect_err(Outage::log);
            });
        }
    }
}

impl Room {
    fn place(&self, product: &Product, buyer: &BuyerId, ticket: Option<u32>) -> Result<Place> {
        let LiveSale { now, terms, line, .. } = &self.live;
        let position = match (terms.waiting_room, ticket) {
            _ if self.state == SaleState::Ended => return Ok(ENDED),
            (None, _) => 0,
            (Some(_), Some(ticket)) => (line.place_of(ticket, &product.secret) + 1).saturating_sub(line.admitted),
            (Some(_), None) => return Err(Code::NotInQueue.because("join the queue with POST first").into()),
        };
        let state = match self.state {
            SaleState::Scheduled => QueueState::BeforeStart,
            SaleState::Paused => QueueState::Paused,
            SaleState::SoldOut => QueueState::SoldOut,
            _ if position == 0 => QueueState::Admitted,
            _ => QueueState::Waiting,
        };
        let units_may_return = self.live.units_may_return();
        let until_start = (terms.starts_at.since(*now).as_millis() as u64).div_ceil(1000);
        let in_line = terms.waiting_room.map_or(0, |room| position.div_ceil(room.admit_per_second).into());
        let (estimated_wait_seconds, poll_after_seconds) = match state {
            QueueState::Admitted => (Some(0), None),
            // Those far from the door ask seldom, which is what lets a million wait.
            QueueState::Waiting => (Some(in_line), Some((in_line / 4).clamp(1, SLOWEST_POLL_SECONDS))),
            QueueState::BeforeStart => (Some(until_start + in_line), Some(until_start.clamp(1, SLOWEST_POLL_SECONDS))),
            QueueState::SoldOut if !units_may_return => (None, None),
            _ => (None, Some(STALLED_POLL_SECONDS)),
        };
        let pass_seconds = terms.waiting_room.and_then(|room| room.pass_seconds).unwrap_or(DEFAULT_PASS_SECONDS);
        let pass_expires_at = (state == QueueState::Admitted).then(|| Time::now().plus_seconds(pass_seconds));
        let pass = pass_expires_at.map(|expires_at| pass::issue(product, buyer, expires_at));
        Ok(Place {
            state,
            position: Some(position),
            estimated_wait_seconds,
            poll_after_seconds,
            units_may_return,
            pass,
            pass_expires_at,
        })
    }
}
