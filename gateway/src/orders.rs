//! Finding and changing orders. Every trip to a store serves a batch, so a crowd costs few of them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use common::batcher::{self, Batcher};
use common::domain::{Life, Order, OrderId, Shelf, Status, StoredOrder, Verdict};
use common::error::{Code, Result, order_not_found};
use common::journal::Directory;
use common::ledger::{Ledger, Outcome, Transition};
use common::settings::Settings;
use common::stock::Stock;
use futures_util::future::join_all;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::cached::Cached;

const MAX_BATCH: usize = 512;
const MAX_QUEUED: usize = 8192;
/// Pages of lists that are read at once. The rest of the pool stays free for payments.
const LIST_READS: usize = 3;
const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_millis(200);
/// A payment notice can overtake its order. This is how long it waits for it.
const STORE_PATIENCE: Duration = Duration::from_secs(1);
/// How long an answer waits for Redis to get the released units. A worker finishes the job.
const SYNC_PATIENCE: Duration = Duration::from_millis(500);

pub struct Orders {
    ledger: Ledger,
    directory: Directory,
    stored: Batcher<OrderId, Option<StoredOrder>>,
    reserved: Batcher<(Shelf, OrderId), Option<Order>>,
    transitions: Batcher<Transition, Option<Outcome>>,
    syncs: Batcher<u32, ()>,
    last_event: Cached<u64>,
    long_polls: Semaphore,
    list_readers: Semaphore,
    list_reads: Semaphore,
    stopping: CancellationToken,
}

impl Orders {
    pub fn new(
        settings: &Settings,
        stock: &Stock,
        ledger: &Ledger,
        directory: &Directory,
        stopping: &CancellationToken,
    ) -> Self {
        let stores = Arc::new((ledger.clone(), stock.clone()));
        Self {
            stored: serve(&stores, |stores, ids: Vec<OrderId>| async move {
                let found = stores.0.orders_by_id(&ids).await?;
                Ok(ids.iter().map(|id| Ok(found.get(id).cloned())).collect())
            }),
            reserved: serve(&stores, |stores, wanted| async move { Ok(find_reserved(&stores.1, wanted).await) }),
            transitions: serve(&stores, |stores, batch: Vec<Transition>| async move {
                Ok(stores.0.transition(&batch).await?.into_iter().map(Ok).collect())
            }),
            syncs: serve(&stores, |stores, sales: Vec<u32>| async move {
                for sale in BTreeSet::from_iter(&sales) {
                    common::sync::sync(&stores.0, &stores.1, *sale).await?;
                }
                Ok(vec![Ok(()); sales.len()])
            }),
            last_event: Cached::default(),
            long_polls: Semaphore::new(settings.gateway.max_long_polls as usize),
            list_readers: Semaphore::new(MAX_BATCH),
            list_reads: Semaphore::new(LIST_READS),
            ledger: ledger.clone(),
            directory: directory.clone(),
            stopping: stopping.clone(),
        }
    }

    /// The order, after waiting at most `wait` for it to be stored.
    pub async fn get(&self, id: OrderId, caller: &Caller, wait: Duration) -> Result<StoredOrder> {
        let order = Some(self.locate(id).await?).filter(|order| caller.may_see(&order.order.wish.buyer_id));
        let order = order.ok_or_else(order_not_found)?;
        if order.life.status == Status::Queued && !wait.is_zero() {
            return Ok(self.wait_until_stored(id, wait).await.unwrap_or(order));
        }
        Ok(order)
    }

    async fn locate(&self, id: OrderId) -> Result<StoredOrder> {
        if let Some(order) = self.stored.ask(id).await? {
            return Ok(order);
        }
        let unknown = || Code::NotStoredYet.because("the order is not stored, and may still be queued");
        let listing = self.directory.find_number(id.sale()).await.map_err(|_| unknown())?;
        let listing = listing.filter(|listing| !listing.is_archived()).ok_or_else(order_not_found)?;
        let shelf = listing.shelf();
        let reserved = self.reserved.ask((shelf, id)).await;
        if let Ok(Some(order)) = reserved {
            let (product, made_at, life) = (listing.product.clone(), id.created_at(), Life::unstored(Status::Queued));
            return Ok(StoredOrder { order, product, life, stored_at: made_at, updated_at: made_at, closed_by: None });
        }
        // It may have been stored and closed since the first look.
        match self.stored.ask(id).await? {
            Some(order) => Ok(order),
            None if reserved.is_ok() && self.directory.vouches_for(&listing, shelf) => Err(order_not_found().into()),
            None => Err(unknown().into()),
        }
    }

    async fn wait_until_stored(&self, id: OrderId, wait: Duration) -> Option<StoredOrder> {
        let _permit = self.long_polls.try_acquire().ok()?;
        let (deadline, mut pause, mut looked_at) = (Instant::now() + wait, FIRST_POLL, None);
        while Instant::now() < deadline && !self.stopping.is_cancelled() {
            tokio::time::sleep(pause.min(deadline - Instant::now())).await;
            pause = SLOWEST_POLL.min(pause * 3 / 2);
            // While nothing is being stored, all waiters together cost one small query.
            let last_event = self.last_event.get(FIRST_POLL, || self.ledger.last_event_batch()).await.ok();
            if last_event != looked_at
                && let Ok(found) = self.stored.ask(id).await
            {
                looked_at = last_event;
                if let Some(order) = found.filter(|order| order.life.status != Status::Queued) {
                    return Some(order);
                }
            }
        }
        None
    }

    pub async fn change(&self, transition: Transition, caller: &Caller) -> Result<StoredOrder> {
        let mut outcome = self.transitions.ask(transition.clone()).await?;
        if outcome.is_none() && self.get(transition.id, caller, STORE_PATIENCE).await?.life.status != Status::Queued {
            outcome = self.transitions.ask(transition).await?;
        }
        let Outcome { order, verdict } = outcome.ok_or_else(|| Life::unstored(Status::Queued).refusal())?;
        if let Verdict::Refused(refusal) | Verdict::RefundDue(refusal) = verdict {
            return Err(refusal.into());
        }
        if !order.life.status.is_live() {
            // So that a buyer who has cancelled can buy again with the very next request.
            let _ = tokio::time::timeout(SYNC_PATIENCE, self.syncs.ask(order.product.number)).await;
        }
        Ok(order)
    }

    /// MySQL, for reading one page of a list.
    pub async fn list_reader(&self) -> Result<(&Ledger, [SemaphorePermit<'_>; 2])> {
        let queued = self.list_readers.try_acquire().map_err(|_| batcher::overloaded())?;
        Ok((&self.ledger, [queued, self.list_reads.acquire().await.map_err(|_| batcher::overloaded())?]))
    }
}

type Stores = Arc<(Ledger, Stock)>;

fn serve<Q: Send + 'static, A: Send + 'static, F>(stores: &Stores, work: fn(Stores, Vec<Q>) -> F) -> Batcher<Q, A>
where
    F: Future<Output = Result<Vec<Result<A>>>> + Send + 'static,
{
    let ((batcher, mut batches), stores) = (batcher::channel(MAX_BATCH, MAX_QUEUED), stores.clone());
    tokio::spawn(async move {
        while let Some((questions, replies)) = batches.next().await {
            match work(stores.clone(), questions).await {
                Ok(answers) => replies.into_iter().zip(answers).for_each(|(reply, answer)| drop(reply.send(answer))),
                Err(error) => batcher::fail(replies, &error),
            }
        }
    });
    batcher
}

async fn find_reserved(stock: &Stock, wanted: Vec<(Shelf, OrderId)>) -> Vec<Result<Option<Order>>> {
    let mut by_shelf: HashMap<Shelf, Vec<OrderId>> = HashMap::new();
    wanted.iter().for_each(|(shelf, id)| by_shelf.entry(*shelf).or_default().push(*id));
    let lookups =
        by_shelf.into_iter().map(|(shelf, ids)| async move { (shelf, stock.reserved_orders(shelf, &ids).await) });
    let found: HashMap<_, _> = join_all(lookups).await.into_iter().collect();
    let answer = |(shelf, id): &(Shelf, OrderId)| Ok(found[shelf].as_ref().map_err(Clone::clone)?.get(id).cloned());
    wanted.iter().map(answer).collect()
}
