//! Creating the topics, and asking about them.

use std::sync::Arc;

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::{Journal, Quiet, blocking, outage};
use crate::error::Outage;

/// A partition of the orders topic.
#[derive(Clone, Copy, Debug)]
pub struct Partition {
    pub number: i32,
    /// The offset that the next record will get.
    pub end: i64,
    /// The offset that the workers' group will go on from.
    pub committed: i64,
}

impl Journal {
    /// The number of brokers, and the names of the topics.
    async fn cluster(&self) -> Result<(usize, Vec<String>), Outage> {
        let (inspector, timeout) = (self.inspector()?, self.timeout());
        blocking(move || {
            let all = inspector.fetch_metadata(None, timeout)?;
            Ok((all.brokers().len(), all.topics().iter().map(|topic| topic.name().to_owned()).collect()))
        })
        .await
    }

    pub async fn has_topics(&self) -> Result<bool, Outage> {
        let (_, existing) = self.cluster().await?;
        Ok(existing.contains(&self.0.orders_topic) && existing.contains(&self.0.epochs_topic))
    }

    pub async fn create_topics(&self) -> Result<(), Outage> {
        let ((brokers, existing), timeout, shared) = (self.cluster().await?, self.timeout(), &self.0);
        // A broker that is down just now is not in the metadata, but the settings still name it.
        let brokers = brokers.max(shared.settings.brokers.len());
        let replicas = shared.settings.replication_factor.map_or(brokers.min(3) as i32, |factor| factor.get().into());
        let in_sync = if replicas >= 3 { "2" } else { "1" };
        let topic = |name, partitions| {
            NewTopic::new(name, partitions, TopicReplication::Fixed(replicas))
                .set("min.insync.replicas", in_sync)
                .set("unclean.leader.election.enable", "false")
        };
        let orders = topic(&shared.orders_topic, shared.settings.partitions.get().into());
        let topics = [
            orders.set("cleanup.policy", "delete").set("retention.ms", "-1").set("retention.bytes", "-1"),
            // Small segments let compaction keep the pings from slowing a start.
            topic(&shared.epochs_topic, 1).set("cleanup.policy", "compact").set("segment.bytes", "1048576"),
        ];
        let missing: Vec<_> = topics.iter().filter(|topic| !existing.iter().any(|name| name == topic.name)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        let options = AdminOptions::new().request_timeout(Some(timeout * 2)).operation_timeout(Some(timeout));
        for result in self.admin()?.create_topics(missing, &options).await.map_err(outage)? {
            match result {
                Ok(_) | Err((_, RDKafkaErrorCode::TopicAlreadyExists)) => {}
                Err((name, code)) => return Err(outage(format_args!("cannot create the topic {name}: {code}"))),
            }
        }
        Ok(())
    }

    /// Settings of the existing topics that put the promises at risk.
    pub async fn topic_risks(&self) -> Result<Vec<String>, Outage> {
        let (orders, epochs) = (self.0.orders_topic.as_str(), self.0.epochs_topic.as_str());
        let mut risks = Vec::new();
        if self.partition_count(epochs).await? != 1 {
            risks.push(format!("{epochs} must have one partition"));
        }
        let (admin, options) = (self.admin()?, AdminOptions::new().request_timeout(Some(self.timeout())));
        for (name, policy) in [(orders, "delete"), (epochs, "compact")] {
            let mut described =
                admin.describe_configs([&ResourceSpecifier::Topic(name)], &options).await.map_err(outage)?;
            let config = described.remove(0).map_err(outage)?;
            for (key, wanted) in [("cleanup.policy", policy), ("unclean.leader.election.enable", "false")] {
                if config.get(key).and_then(|entry| entry.value.as_deref()).is_some_and(|value| value != wanted) {
                    risks.push(format!("{name} must have {key}={wanted}"));
                }
            }
        }
        Ok(risks)
    }

    pub async fn order_partitions(&self) -> Result<i32, Outage> {
        self.partition_count(&self.0.orders_topic).await
    }

    pub(super) async fn partition_count(&self, topic: &str) -> Result<i32, Outage> {
        let (inspector, timeout, name) = (self.inspector()?, self.timeout(), topic.to_owned());
        let count = blocking(move || {
            let metadata = inspector.fetch_metadata(Some(&name), timeout)?;
            Ok(metadata.topics().first().map_or(0, |topic| topic.partitions().len() as i32))
        });
        match count.await? {
            0 => Err(outage(format_args!("there is no topic {topic} yet; `order-worker migrate` creates it"))),
            count => Ok(count),
        }
    }

    pub async fn partition_end(&self, partition: i32) -> Result<i64, Outage> {
        let (inspector, timeout, topic) = (self.inspector()?, self.timeout(), self.0.orders_topic.clone());
        blocking(move || Ok(inspector.fetch_watermarks(&topic, partition, timeout)?.1)).await
    }

    pub async fn partitions(&self) -> Result<Vec<Partition>, Outage> {
        let count = self.order_partitions().await?;
        let (inspector, timeout, topic) = (self.inspector()?, self.timeout(), self.0.orders_topic.clone());
        blocking(move || {
            let mut all = TopicPartitionList::new();
            all.add_partition_range(&topic, 0, count - 1);
            let committed = inspector.committed_offsets(all.clone(), timeout)?;
            all.set_all_offsets(Offset::End)?;
            let ends = inspector.offsets_for_times(all, timeout)?;
            let offset = |list: &TopicPartitionList, number| {
                let element = list.find_partition(&topic, number).ok_or(KafkaError::Canceled)?;
                element.error().map(|()| element.offset().to_raw().unwrap_or(0).max(0))
            };
            (0..count)
                .map(|number| {
                    Ok(Partition { number, end: offset(&ends, number)?, committed: offset(&committed, number)? })
                })
                .collect()
        })
        .await
    }

    /// A client for questions. It names the workers' group to read its offsets, and never joins it.
    fn inspector(&self) -> Result<Arc<BaseConsumer<Quiet>>, Outage> {
        let mut cached = self.0.inspector.lock().expect("no panic holds this lock");
        let inspector = match &*cached {
            Some(inspector) => inspector,
            None => {
                cached.insert(Arc::new(self.reader_config(&self.0.group).create_with_context(Quiet).map_err(outage)?))
            }
        };
        // Its errors queue up unless somebody takes them.
        while inspector.poll(std::time::Duration::ZERO).is_some() {}
        Ok(inspector.clone())
    }

    fn admin(&self) -> Result<AdminClient<Quiet>, Outage> {
        self.0.client.create_with_context(Quiet).map_err(outage)
    }
}
