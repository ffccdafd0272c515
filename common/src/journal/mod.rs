//! Kafka, which keeps accepted orders until MySQL has them, and each sale's epoch.
//!
//! The orders topic has a sale's records in one partition. The epochs topic has one compacted
//! partition that every process reads whole.

mod consumer;
mod directory;
mod notice;
mod producer;
mod topics;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use rdkafka::consumer::BaseConsumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

pub use self::consumer::{Consumer, Replay};
pub use self::directory::{Directory, LEASE, Listing};
pub use self::notice::{Announcement, Notice};
use self::producer::Producer;
pub use self::topics::Partition;
use crate::domain::Record;
use crate::error::Outage;
use crate::settings::{self, Settings};

#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    client: ClientConfig,
    settings: settings::Kafka,
    orders_topic: String,
    epochs_topic: String,
    group: String,
    producer: Producer,
    inspector: Mutex<Option<Arc<BaseConsumer<Quiet>>>>,
}

impl Journal {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let (namespace, kafka) = (&settings.namespace, &settings.kafka);
        let client = client_config(kafka)?;
        Ok(Self(Arc::new(Shared {
            producer: Producer::new(&client, settings::millis(kafka.timeout_ms)).context("the kafka settings")?,
            client,
            inspector: Mutex::default(),
            settings: kafka.clone(),
            orders_topic: format!("{namespace}.orders"),
            epochs_topic: format!("{namespace}.epochs"),
            group: format!("{namespace}.order-worker"),
        })))
    }

    /// Sends the records now. The future ends when every replica in sync has all of them.
    pub fn publish(&self, partition: i32, records: &[Record]) -> impl Future<Output = Result<(), Outage>> + use<> {
        self.0.producer.send(&self.0.orders_topic, partition, records, Record::encode)
    }

    pub fn notify(&self, notices: &[Notice]) -> impl Future<Output = Result<(), Outage>> + use<> {
        self.0.producer.send(&self.0.epochs_topic, 0, notices, Notice::encode)
    }

    fn timeout(&self) -> Duration {
        settings::millis(self.0.settings.timeout_ms)
    }
}

fn client_config(settings: &settings::Kafka) -> anyhow::Result<ClientConfig> {
    let mut config = ClientConfig::new();
    let protocol = match (settings.username.is_some(), settings.tls) {
        (false, false) => "plaintext",
        (false, true) => "ssl",
        (true, false) => "sasl_plaintext",
        (true, true) => "sasl_ssl",
    };
    // The defaults for coming back after a fault are ten seconds and more.
    config
        .set("bootstrap.servers", settings.brokers.join(","))
        .set("client.id", "doorbuster")
        .set("security.protocol", protocol)
        .set("reconnect.backoff.ms", "50")
        .set("reconnect.backoff.max.ms", "500")
        .set("retry.backoff.ms", "50")
        .set("retry.backoff.max.ms", "300")
        .set("socket.connection.setup.timeout.ms", "3000")
        .set("socket.timeout.ms", "10000")
        .set("socket.keepalive.enable", "true")
        .set("socket.nagle.disable", "true")
        .set("topic.metadata.refresh.interval.ms", "3000")
        .set("enable.metrics.push", "false");
    if let Some(file) = &settings.ca_file {
        ensure!(file.is_file(), "setting kafka.ca_file: {} is not a file", file.display());
        config.set("ssl.ca.location", file.to_string_lossy());
    }
    if let Some((username, password)) = settings.username.as_ref().zip(settings.password.as_ref()) {
        config.set("sasl.mechanism", &settings.sasl_mechanism);
        config.set("sasl.username", username).set("sasl.password", password.expose());
    }
    Ok(config)
}

fn outage(error: impl std::fmt::Display) -> Outage {
    Outage::new("Kafka", error)
}

/// Runs one of librdkafka's blocking calls off the runtime's threads.
async fn blocking<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, KafkaError> + Send + 'static,
) -> Result<T, Outage> {
    tokio::task::spawn_blocking(call).await.map_err(outage)?.map_err(outage)
}

/// Logs a client's troubles at a bounded rate. librdkafka reports each failed attempt to connect.
struct Quiet;

impl ClientContext for Quiet {
    fn log(&self, _: rdkafka::config::RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, "{message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        // A replay asks to be told of a partition's end.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::PartitionEOF) {
            outage(reason).log();
        }
    }
}

impl rdkafka::consumer::ConsumerContext for Quiet {}
