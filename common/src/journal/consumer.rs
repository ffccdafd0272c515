//! Reading the orders topic: as a member of the workers' group, or again for a replay.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use rdkafka::consumer::{Consumer as _, StreamConsumer};
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::message::{BorrowedMessage, Message as _};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};
use tokio::time::Instant;

use super::{Journal, Quiet, blocking, outage};
use crate::domain::{Message, Record, Time};
use crate::error::Outage;

/// Bounds a batch's memory, and the statement that stores it.
const MAX_BATCH_BYTES: usize = 2 << 20;

impl From<BorrowedMessage<'_>> for Message {
    fn from(message: BorrowedMessage<'_>) -> Self {
        let (key, value) = (message.key().unwrap_or_default().to_vec(), message.payload().unwrap_or_default().to_vec());
        Self { partition: message.partition(), offset: message.offset(), record: Record::decode(&value), key, value }
    }
}

type Client = StreamConsumer<Quiet>;

/// Adds what has arrived to the batch, after waiting until `deadline` for a first record.
async fn fill(client: &Client, batch: &mut Vec<Message>, max_records: usize, deadline: Instant) -> KafkaResult<()> {
    let mut bytes: usize = batch.iter().map(|message| message.value.len()).sum();
    let mut may_wait = deadline > Instant::now();
    while batch.len() < max_records && bytes < MAX_BATCH_BYTES {
        let next = match std::mem::take(&mut may_wait) {
            true => tokio::time::timeout_at(deadline, client.recv()).await.ok(),
            false => client.recv().now_or_never(),
        };
        let Some(message) = next.transpose()?.map(Message::from) else { break };
        bytes += message.value.len();
        batch.push(message);
    }
    Ok(())
}

pub struct Consumer {
    client: Arc<Client>,
    journal: Journal,
    /// Partitions that are held back, and until when.
    held: BTreeMap<i32, Instant>,
}

impl Journal {
    pub(super) fn reader_config(&self, group: &str) -> ClientConfig {
        let mut config = self.0.client.clone();
        config
            .set("group.id", group)
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "earliest")
            .set("isolation.level", "read_uncommitted")
            .set("queued.min.messages", "20000")
            .set("queued.max.messages.kbytes", "16384")
            .set("fetch.max.bytes", "4194304")
            .set("fetch.queue.backoff.ms", "5")
            .set("fetch.error.backoff.ms", "100")
            .set("fetch.wait.max.ms", "250");
        config
    }

    pub fn join_workers(&self) -> Result<Consumer, Outage> {
        let mut config = self.reader_config(&self.0.group);
        // Only offsets that `Consumer::stored` was given are ever committed.
        config.set("enable.auto.commit", "true").set("auto.commit.interval.ms", "500");
        config.set("session.timeout.ms", "6000").set("heartbeat.interval.ms", "500");
        let client: Client = config.create_with_context(Quiet).map_err(outage)?;
        client.subscribe(&[&self.0.orders_topic]).map_err(outage)?;
        Ok(Consumer { client: Arc::new(client), journal: self.clone(), held: BTreeMap::new() })
    }

    /// Reads a partition up to its present end, from `from` or from `latest_start`, whichever is earlier.
    pub async fn replay(&self, partition: i32, from: Option<Time>, latest_start: i64) -> Result<Replay, Outage> {
        let mut config = self.reader_config(&format!("{}.replay", self.0.group));
        let client: Arc<Client> =
            Arc::new(config.set("enable.partition.eof", "true").create_with_context(Quiet).map_err(outage)?);
        let (topic, timeout) = (self.0.orders_topic.clone(), self.timeout());
        blocking(move || {
            let (oldest, end) = client.fetch_watermarks(&topic, partition, timeout)?;
            let mut list = TopicPartitionList::new();
            list.add_partition_offset(&topic, partition, Offset::Offset(from.unwrap_or_default().millis() as i64))?;
            let start = match client.offsets_for_times(list.clone(), timeout)?.elements()[0].offset() {
                Offset::Offset(offset) => offset,
                _ => end,
            };
            let start = start.min(latest_start).max(oldest);
            list.set_all_offsets(Offset::Offset(start))?;
            client.assign(&list)?;
            Ok(Replay { client, timeout, start, next: start, end })
        })
        .await
    }
}

impl Consumer {
    /// Adds records to the batch, and waits at most `patience` for the first new one.
    pub async fn fill(
        &mut self,
        batch: &mut Vec<Message>,
        max_records: usize,
        patience: Duration,
    ) -> Result<(), Outage> {
        let now = Instant::now();
        let due: Vec<_> =
            self.held.extract_if(.., |_, until| *until <= now).map(|(partition, _)| (partition, 0)).collect();
        if !due.is_empty() {
            self.client.resume(&self.list(&due)).map_err(outage)?;
        }
        match fill(&self.client, batch, max_records, now + patience).await {
            Err(fatal @ KafkaError::MessageConsumptionFatal(_)) => return Err(outage(fatal)),
            // librdkafka recovers from the others by itself.
            Err(passing) => outage(passing).log(),
            Ok(()) => {}
        }
        Ok(())
    }

    /// Notes that MySQL has everything before this offset. It fails, harmlessly, for a revoked partition.
    pub fn stored(&self, partition: i32, next_offset: i64) {
        let _ = self.client.store_offsets(&self.list(&[(partition, next_offset)]));
    }

    /// Reads these partitions again from these offsets, after a pause. The others go on, and so does
    /// the polling that keeps this worker in its group. After an error the consumer must be replaced.
    pub async fn hold(&mut self, offsets: &[(i32, i64)], pause: Duration) -> Result<(), Outage> {
        let (client, list, timeout) = (self.client.clone(), self.list(offsets), self.journal.timeout());
        self.held.extend(offsets.iter().map(|(partition, _)| (*partition, Instant::now() + pause)));
        blocking(move || {
            client.pause(&list)?;
            client.seek_partitions(list, timeout)?.elements().iter().try_for_each(|element| element.error())
        })
        .await
    }

    /// Commits the offsets and leaves the group, so that another worker takes over at once.
    pub async fn leave(self) {
        let timeout = self.journal.timeout();
        // A thread of its own, because the runtime would wait for a blocking task when Kafka is away.
        let (done, left) = tokio::sync::oneshot::channel::<()>();
        std::thread::spawn(move || drop((self, done)));
        let _ = tokio::time::timeout(timeout, left).await;
    }

    fn list(&self, offsets: &[(i32, i64)]) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        for (partition, offset) in offsets {
            let _ = list.add_partition_offset(&self.journal.0.orders_topic, *partition, Offset::Offset(*offset));
        }
        list
    }
}

pub struct Replay {
    client: Arc<Client>,
    timeout: Duration,
    pub start: i64,
    next: i64,
    pub end: i64,
}

impl Replay {
    /// The next records, or none at the end.
    pub async fn next(&mut self, max_records: usize) -> Result<Vec<Message>, Outage> {
        let mut batch = Vec::new();
        if self.next < self.end {
            match fill(&self.client, &mut batch, max_records, Instant::now() + self.timeout * 2).await {
                Err(KafkaError::PartitionEOF(_)) => self.next = self.end,
                Err(error) => return Err(outage(error)),
                Ok(()) => self.next = batch.last().ok_or_else(|| outage("no record arrived in time"))?.offset + 1,
            }
        }
        Ok(batch)
    }
}
