//! Giving sales a new epoch: announce it, outwait every lease, pass a barrier through Kafka, and load.
//!
//! A rebuild that fails or dies at any step is not resumed. Its claim lapses, and the next one starts
//! from the top with a higher epoch.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use common::domain::{Barrier, Record, SaleState, Shelf};
use common::error::{Code, Outage, Result};
use common::journal::{Announcement, LEASE, Notice};
use common::ledger::{Frozen, Head, StoredSale};
use futures_util::future::{FutureExt, join_all};
use futures_util::stream::{self, StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::check::examine;
use super::load::load;
use super::stand_in::StandIn;
use crate::stores::Stores;
use crate::{loops, metrics};

/// For clocks that run at different speeds.
const LEASE_MARGIN: Duration = Duration::from_millis(150);
const RENEW_INTERVAL: Duration = Duration::from_millis(400);
const BARRIER_POLL: Duration = Duration::from_millis(20);
/// Each takes a MySQL connection.
const CONCURRENT_LOADS: usize = 4;

/// The claims on some sales' next epochs, renewed for as long as this lives.
pub struct Rebuild {
    stores: Stores,
    claims: Arc<Mutex<Vec<Shelf>>>,
    _renewal: AbortOnDropHandle<()>,
}

pub fn is_due_for_archive(stores: &Stores, head: &Head) -> bool {
    head.ends_at.is_some_and(|end| end.plus_seconds(stores.settings.worker.archive_after_seconds) <= head.read_at)
}

impl Rebuild {
    /// Claims those of these sales that nobody else has claimed since their heads were read.
    pub async fn claim(stores: &Stores, heads: &[Head]) -> Result<Self> {
        let wanted: Vec<_> = heads.iter().map(|head| (head.shelf(), stores.announced_epoch(head.number))).collect();
        Ok(Self::holding(stores, stores.ledger.claim(&wanted).await?))
    }

    pub fn holding(stores: &Stores, shelves: Vec<Shelf>) -> Self {
        let claims = Arc::new(Mutex::new(shelves));
        let (ledger, held) = (stores.ledger.clone(), claims.clone());
        let renewal = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEW_INTERVAL).await;
                let shelves = held.lock().expect("no panic holds this lock").clone();
                let _ = ledger.renew_claims(&shelves).await.inspect_err(loops::log);
            }
        });
        Self { stores: stores.clone(), claims, _renewal: AbortOnDropHandle::new(renewal) }
    }

    /// Loads new sales. No gateway has sold from them, so there is nothing to wait for.
    pub async fn preheat(self) -> Result<()> {
        let sales = self.announce().await?;
        stream::iter(sales).map(|sale| self.finish(sale)).buffer_unordered(CONCURRENT_LOADS).try_collect().await
    }

    pub async fn run(self) -> Result<()> {
        // Each sale is loaded as soon as its own barrier is through.
        let (ready, mut to_load) = tokio::sync::mpsc::unbounded_channel();
        let waits = async {
            let (mut waiting, ready) = (self.stop().await?, ready);
            while !waiting.is_empty() {
                self.behind_barrier(&mut waiting).await?.into_iter().for_each(|sale| drop(ready.send(sale)));
            }
            Ok(())
        };
        let loads = stream::poll_fn(move |context| to_load.poll_recv(context)).map(|sale| self.finish(sale));
        let loads = loads.buffer_unordered(CONCURRENT_LOADS).inspect_err(loops::log).count().boxed();
        let (outcome, _) = tokio::join!(waits, loads);
        self.abandon().await;
        outcome
    }

    /// Returns the sales at their new epochs.
    async fn announce(&self) -> Result<Vec<StoredSale>> {
        let epochs: HashMap<_, _> = self.shelves().iter().map(|shelf| (shelf.sale, shelf.epoch)).collect();
        let mut sales = self.stores.ledger.sales_numbered(&Vec::from_iter(epochs.keys().copied())).await?;
        sales.retain(|sale| sale.head.epoch == epochs[&sale.head.number]);
        for sales in sales.chunks(500) {
            self.stores.journal.notify(&sales.iter().map(|sale| announcement(sale, false)).collect::<Vec<_>>()).await?;
        }
        Ok(sales)
    }

    /// Returns the sales whose barriers are on their way. Frozen ones go no further than the announcement.
    async fn stop(&self) -> Result<Vec<StoredSale>> {
        let (mut sales, frozen): (Vec<_>, Vec<_>) =
            self.announce().await?.into_iter().partition(|sale| sale.head.frozen == Frozen::No);
        self.release(&frozen.iter().map(|sale| sale.head.shelf()).collect::<Vec<_>>()).await?;
        if sales.is_empty() {
            return Ok(sales);
        }
        tracing::info!(sales = sales.len(), step = "announced", "rebuilding");
        tokio::time::sleep(LEASE + LEASE_MARGIN).await;
        let mut barriers: BTreeMap<i32, Vec<Record>> = BTreeMap::new();
        for Head { number, epoch, partition, .. } in sales.iter().map(|sale| &sale.head) {
            barriers.entry(*partition).or_default().push(Record::Barrier(Barrier { sale: *number, epoch: *epoch }));
        }
        let published: Vec<_> =
            barriers.iter().map(|(partition, records)| self.stores.journal.publish(*partition, records)).collect();
        // A partition that is offline holds up only its own sales.
        for (partition, outcome) in barriers.keys().zip(join_all(published).await) {
            if outcome.inspect_err(Outage::log).is_err() {
                let left_out = sales.extract_if(.., |sale| sale.head.partition == *partition);
                self.let_lapse(&left_out.map(|sale| sale.head.shelf()).collect::<Vec<_>>());
            }
        }
        tracing::info!(sales = sales.len(), step = "barrier", "rebuilding");
        Ok(sales)
    }

    /// Waits, however long, until some of these have passed their barrier, and returns those: open ones first.
    async fn behind_barrier(&self, waiting: &mut Vec<StoredSale>) -> Result<Vec<StoredSale>> {
        let mut stand_in = StandIn::new(&self.stores);
        while !waiting.is_empty() {
            tokio::time::sleep(BARRIER_POLL).await;
            let partitions = waiting.iter().map(|sale| sale.head.partition).collect();
            let _ = stand_in.help_if_stalled(partitions).await.inspect_err(loops::log);
            let heads =
                self.stores.ledger.heads(&waiting.iter().map(|sale| sale.head.number).collect::<Vec<_>>()).await?;
            let heads: HashMap<_, _> = heads.into_iter().map(|head| (head.shelf(), head)).collect();
            waiting.retain(|sale| heads.get(&sale.head.shelf()).is_some_and(|head| head.frozen == Frozen::No));
            let mut ready: Vec<_> =
                waiting.extract_if(.., |sale| heads[&sale.head.shelf()].fence >= sale.head.epoch).collect();
            if !ready.is_empty() {
                ready.sort_by_key(|sale| sale.sale.state(sale.head.read_at) != SaleState::Open);
                return Ok(ready);
            }
        }
        Ok(Vec::new())
    }

    async fn finish(&self, sale: StoredSale) -> Result<()> {
        let (stores, shelf) = (&self.stores, sale.head.shelf());
        let finished = async {
            if shelf.epoch > 1 && is_due_for_archive(stores, &sale.head) {
                stores.journal.notify(&[announcement(&sale, true)]).await?;
                stores.stock.clear_before(shelf).await?;
                let archived = stores.ledger.archive(shelf, stores.settings.worker.archive_after_seconds).await?;
                return Ok(if archived { "archived" } else { "failed" });
            }
            tracing::info!(sale = sale.sale.product.id, epoch = shelf.epoch, step = "loading", "rebuilding");
            load(stores, shelf).await?;
            tracing::info!(sale = sale.sale.product.id, epoch = shelf.epoch, step = "loaded", "rebuilding");
            self.release(&[shelf]).await.map(|()| "loaded")
        };
        let finished = finished.await;
        if shelf.epoch > 1 {
            metrics::count(&metrics::REBUILDS, "outcome", *finished.as_ref().unwrap_or(&"failed"), 1);
        }
        self.let_lapse(&[shelf]);
        finished.map(drop)
    }

    async fn release(&self, shelves: &[Shelf]) -> Result<()> {
        self.stores.ledger.finish_claims(shelves).await.map(|()| self.let_lapse(shelves))
    }

    /// Stops renewing these claims, while the other sales go on.
    fn let_lapse(&self, shelves: &[Shelf]) {
        self.claims.lock().expect("no panic holds this lock").retain(|held| !shelves.contains(held));
    }

    /// Hands over at once what is left unfinished. If this fails too, the claims run out by themselves.
    async fn abandon(self) {
        let (ledger, shelves) = (self.stores.ledger.clone(), self.shelves());
        drop(self);
        let _ = ledger.abandon_claims(&shelves).await;
    }

    fn shelves(&self) -> Vec<Shelf> {
        self.claims.lock().expect("no panic holds this lock").clone()
    }
}

fn announcement(StoredSale { sale, head, .. }: &StoredSale, archived: bool) -> Notice {
    let (product, terms) = ((*sale.product).clone(), sale.terms.clone());
    Notice::Epoch(Box::new(Announcement { epoch: head.epoch, archived, product, terms }))
}

/// Rebuilds one sale, and runs the job at the point where MySQL has every accepted order and nothing sells.
pub async fn while_stopped<T, F: Future<Output = Result<T>>>(
    stores: &Stores,
    sale: u32,
    job: impl FnOnce(Shelf) -> F,
) -> Result<T> {
    stores.directory().catch_up().await?;
    let rebuild = loop {
        examine(stores, &stores.ledger.sale_numbered(sale).await?.head).await?;
        let head = stores.ledger.sale_numbered(sale).await?.head;
        if head.frozen != Frozen::No {
            return Err(Code::SaleFrozen.because("the sale is frozen; run `replay` and `sale resume` first").into());
        } else if head.archived {
            return job(head.shelf()).await;
        }
        let rebuild = Rebuild::claim(stores, &[head]).await?;
        if !rebuild.shelves().is_empty() {
            break rebuild;
        }
        tokio::time::sleep(RENEW_INTERVAL).await;
    };
    let outcome = async {
        let stopped = rebuild.behind_barrier(&mut rebuild.stop().await?).await?.pop();
        let stopped =
            stopped.ok_or_else(|| Code::Unavailable.because("the sale could not be stopped; nothing was done"))?;
        let done = job(stopped.head.shelf()).await;
        // The job's outcome stands either way: a worker loads the sale if this could not.
        let _ = rebuild.finish(stopped).await.inspect_err(loops::log);
        done
    };
    let outcome = outcome.await;
    rebuild.abandon().await;
    outcome
}
