//! A process's own copy of the epochs topic: which sales exist, their epochs, and who is banned.
//!
//! The copy is known to be complete as of the last ping that came back. That is the lease: a rebuild
//! waits longer than it lasts, so no gateway still answers for an epoch that is being replaced.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use tokio::sync::{Notify, watch};

use super::{Announcement, Journal, Notice, Quiet, outage};
use crate::domain::{BuyerId, Product, Shelf, Terms};
use crate::error::{Outage, Result, sale_not_found};

/// Not a setting, because every process must agree on it.
pub const LEASE: Duration = Duration::from_secs(2);
const PING_INTERVAL: Duration = Duration::from_millis(500);
/// Bounds the pings that requests for unknown sales can cause.
const MIN_PING_INTERVAL: Duration = Duration::from_millis(25);

pub struct Listing {
    pub product: Arc<Product>,
    epoch: AtomicU32,
    archived: AtomicBool,
    terms: Mutex<Terms>,
}

impl Listing {
    /// The highest epoch that has been announced.
    pub fn shelf(&self) -> Shelf {
        Shelf { sale: self.product.number, epoch: self.epoch.load(Ordering::SeqCst) }
    }

    pub fn is_archived(&self) -> bool {
        self.archived.load(Ordering::SeqCst)
    }

    /// As of that announcement. Later edits are not announced.
    pub fn announced_terms(&self) -> Terms {
        self.terms.lock().expect("no panic holds this lock").clone()
    }
}

#[derive(Default)]
struct Contents {
    by_number: HashMap<u32, Arc<Listing>>,
    by_id: HashMap<String, Arc<Listing>>,
    /// Whether the buyer is banned, and the version of that decision.
    bans: HashMap<BuyerId, (bool, u64)>,
}

struct Shared {
    contents: RwLock<Contents>,
    /// Everything that was published before this instant has been read.
    complete_as_of: watch::Sender<Option<Instant>>,
    wanted: Arc<Notify>,
    timeout: Duration,
}

#[derive(Clone)]
pub struct Directory(Arc<Shared>);

impl Journal {
    /// Starts to read the epochs topic, and goes on for as long as the directory is in use.
    pub fn directory(&self) -> Directory {
        let (contents, wanted) = (RwLock::default(), Arc::default());
        let shared =
            Arc::new(Shared { contents, complete_as_of: watch::Sender::new(None), wanted, timeout: self.timeout() });
        let (journal, weak, wanted) = (self.clone(), Arc::downgrade(&shared), shared.wanted.clone());
        tokio::spawn(async move {
            while let Err(error) = follow(&journal, &weak, &wanted).await {
                error.log();
                tokio::time::sleep(MIN_PING_INTERVAL * 8).await;
            }
        });
        Directory(shared)
    }
}

async fn follow(journal: &Journal, shared: &Weak<Shared>, wanted: &Notify) -> Result<(), Outage> {
    journal.partition_count(&journal.0.epochs_topic).await?;
    let config = journal.reader_config(&format!("{}.directory", journal.0.group));
    let client: StreamConsumer<Quiet> = config.create_with_context(Quiet).map_err(outage)?;
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(&journal.0.epochs_topic, 0, Offset::Offset(0)).map_err(outage)?;
    client.assign(&start).map_err(outage)?;

    let own: u64 = rand::random();
    let mut sent: VecDeque<(u64, Instant)> = VecDeque::new();
    let (mut pings, mut next_ping) = (0, Instant::now());
    loop {
        tokio::select! {
            () = tokio::time::sleep_until(next_ping.into()) => {
                if shared.strong_count() == 0 {
                    return Ok(());
                }
                pings += 1;
                sent.retain(|(_, at)| at.elapsed() < journal.timeout() * 2);
                sent.push_back((pings, Instant::now()));
                next_ping = Instant::now() + PING_INTERVAL;
                // Reading the ping back is the acknowledgement that counts.
                drop(journal.notify(&[Notice::Ping { from: own, number: pings }]));
            }
            () = wanted.notified() => {
                next_ping = next_ping.min(sent.back().map_or(next_ping, |(_, at)| *at + MIN_PING_INTERVAL));
            }
            message = client.recv() => {
                let Some(shared) = shared.upgrade() else { return Ok(()) };
                match message.map(|message| serde_json::from_slice(message.payload().unwrap_or_default())) {
                    Ok(Ok(Notice::Ping { from, number })) => {
                        if let Some((_, at)) = sent.iter().find(|(sent, _)| from == own && *sent == number) {
                            shared.complete_as_of.send_modify(|known| *known = Some(*at).max(*known));
                        }
                    }
                    Ok(Ok(Notice::Epoch(announcement))) => shared.write().announce(*announcement),
                    Ok(Ok(Notice::Ban { buyer_id, banned, version })) => shared.write().ban(buyer_id, banned, version),
                    Ok(Err(error)) => tracing::warn!(%error, "skipping an unreadable record of the epochs topic"),
                    Err(fatal @ rdkafka::error::KafkaError::MessageConsumptionFatal(_)) => return Err(outage(fatal)),
                    Err(passing) => outage(passing).log(),
                }
            }
        }
    }
}

impl Shared {
    fn write(&self) -> std::sync::RwLockWriteGuard<'_, Contents> {
        self.contents.write().expect("no panic holds this lock")
    }
}

impl Contents {
    fn announce(&mut self, Announcement { epoch, archived, product, terms }: Announcement) {
        let listing = self.by_number.entry(product.number).or_insert_with(|| {
            let (product, terms) = (Arc::new(product), Mutex::new(terms.clone()));
            Arc::new(Listing { product, epoch: AtomicU32::new(0), archived: AtomicBool::new(false), terms })
        });
        if (epoch, archived) > (listing.shelf().epoch, listing.is_archived()) {
            listing.epoch.store(epoch, Ordering::SeqCst);
            listing.archived.store(archived, Ordering::SeqCst);
            *listing.terms.lock().expect("no panic holds this lock") = terms;
        }
        self.by_id.insert(listing.product.id.clone(), listing.clone());
    }

    fn ban(&mut self, buyer: BuyerId, banned: bool, version: u64) {
        let known = self.bans.entry(buyer).or_insert((banned, version));
        if version > known.1 {
            *known = (banned, version);
        }
    }
}

impl Directory {
    pub fn has_lease(&self) -> bool {
        self.0.complete_as_of.borrow().is_some_and(|at| at.elapsed() < LEASE)
    }

    /// Whether what Redis said about this epoch may be passed on now.
    pub fn vouches_for(&self, listing: &Listing, shelf: Shelf) -> bool {
        // In this order: the lease covers only announcements that were read before it was renewed.
        self.has_lease() && listing.shelf() == shelf
    }

    /// Waits until everything that was published before this call has been read.
    pub async fn catch_up(&self) -> Result<(), Outage> {
        self.catch_up_within(self.0.timeout).await
    }

    async fn catch_up_within(&self, patience: Duration) -> Result<(), Outage> {
        let (asked, mut complete) = (Instant::now(), self.0.complete_as_of.subscribe());
        self.0.wanted.notify_one();
        let caught_up = tokio::time::timeout(patience, complete.wait_for(|as_of| *as_of >= Some(asked))).await;
        caught_up.map(drop).map_err(|_| outage("the epochs topic cannot be read; has `order-worker migrate` run?"))
    }

    /// The sale with this id. One that was created a moment ago is found too.
    pub async fn find(&self, id: &str) -> Result<Arc<Listing>> {
        Ok(self.find_with(|| self.by_id(id)).await?.ok_or_else(|| sale_not_found(id))?)
    }

    pub async fn find_number(&self, number: u32) -> Result<Option<Arc<Listing>>, Outage> {
        self.find_with(|| self.by_number(number)).await
    }

    async fn find_with(&self, look: impl Fn() -> Option<Arc<Listing>>) -> Result<Option<Arc<Listing>>, Outage> {
        // A sale may be known before the bans behind it in the topic are.
        self.require_first_read().await?;
        if let found @ Some(_) = look() {
            return Ok(found);
        }
        self.require_lease().await?;
        Box::pin(self.catch_up()).await.map(|()| look())
    }

    /// A process that has only just started gets a moment to read the topic.
    pub async fn require_first_read(&self) -> Result<(), Outage> {
        if self.0.complete_as_of.borrow().is_some() {
            return Ok(());
        }
        Box::pin(self.catch_up_within(LEASE)).await
    }

    pub async fn require_lease(&self) -> Result<(), Outage> {
        self.require_first_read().await?;
        if self.has_lease() { Ok(()) } else { Err(outage("the lease has lapsed")) }
    }

    pub fn by_id(&self, id: &str) -> Option<Arc<Listing>> {
        self.read().by_id.get(id).cloned()
    }

    pub fn by_number(&self, number: u32) -> Option<Arc<Listing>> {
        self.read().by_number.get(&number).cloned()
    }

    pub fn listings(&self) -> Vec<Arc<Listing>> {
        self.read().by_number.values().cloned().collect()
    }

    pub fn is_banned(&self, buyer: &BuyerId) -> bool {
        let bans = &self.read().bans;
        !bans.is_empty() && bans.get(buyer).is_some_and(|(banned, _)| *banned)
    }

    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.contents.read().expect("no panic holds this lock")
    }
}
