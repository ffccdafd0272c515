//! Publishing, with one acknowledgement for a whole batch.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwap;
use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext};
use tokio::sync::oneshot;

use super::{Quiet, outage};
use crate::error::Outage;

/// A batch that is larger, or that finds another in flight, is gathered.
const MAX_PROMPT_RECORDS: usize = 4;

/// Two clients, because no one linger suits both cases. With none, librdkafka sends a rush in fragments
/// and spins while five are in flight. With one, a lone purchase takes twice as long.
pub struct Producer {
    prompt: Client,
    gathering: Client,
    timeout: Duration,
}

struct Client {
    config: ClientConfig,
    current: ArcSwap<ThreadedProducer<Quiet>>,
    /// Each batch in flight holds a clone.
    in_flight: Arc<()>,
}

/// Shared by a batch's records. The last one to be delivered drops it, which answers the sender.
pub struct Receipt {
    failure: Mutex<Option<KafkaError>>,
    sender: Option<oneshot::Sender<Option<KafkaError>>>,
    _in_flight: Arc<()>,
}

impl Receipt {
    fn fail(&self, error: KafkaError) {
        self.failure.lock().expect("no panic holds this lock").get_or_insert(error);
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let failure = self.failure.get_mut().expect("no panic holds this lock").take();
        self.sender.take().map(|sender| sender.send(failure));
    }
}

impl ProducerContext for Quiet {
    type DeliveryOpaque = Arc<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Arc<Receipt>) {
        if let Err((error, _)) = result {
            receipt.fail(error.clone());
        }
    }
}

impl Producer {
    pub fn new(client: &ClientConfig, timeout: Duration) -> KafkaResult<Self> {
        let mut config = client.clone();
        config
            .set("acks", "all")
            .set("enable.idempotence", "true")
            .set("message.timeout.ms", timeout.as_millis().to_string())
            .set("queue.buffering.max.kbytes", "65536");
        Ok(Self { prompt: Client::new(&config, "0")?, gathering: Client::new(&config, "1")?, timeout })
    }

    pub fn send<T, E: Fn(&T, &mut Vec<u8>, &mut Vec<u8>)>(
        &self,
        topic: &str,
        partition: i32,
        items: &[T],
        encode: E,
    ) -> impl Future<Output = Result<(), Outage>> + use<T, E> {
        let (sender, delivered) = oneshot::channel();
        let is_lone =
            items.len() <= MAX_PROMPT_RECORDS && [&self.prompt, &self.gathering].iter().all(|client| client.is_idle());
        let chosen = if is_lone { &self.prompt } else { &self.gathering };
        let receipt =
            Arc::new(Receipt { failure: Mutex::new(None), sender: Some(sender), _in_flight: chosen.in_flight.clone() });
        let client = chosen.current.load();
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for item in items {
            key.clear();
            value.clear();
            encode(item, &mut key, &mut value);
            let record =
                BaseRecord::with_opaque_to(topic, receipt.clone()).partition(partition).key(&key).payload(&value);
            if let Err((error, _)) = client.send(record) {
                receipt.fail(error);
                chosen.replace_if_broken(&client);
                break;
            }
        }
        // librdkafka may hold a record in flight for longer than its own time-out.
        let delivered = tokio::time::timeout(self.timeout + Duration::from_millis(500), delivered);
        async move {
            match delivered.await {
                Ok(Ok(None)) => Ok(()),
                Ok(Ok(Some(error))) => Err(outage(error).maybe_done()),
                _ => Err(outage("no acknowledgement in time").maybe_done()),
            }
        }
    }
}

impl Client {
    fn new(config: &ClientConfig, linger_ms: &str) -> KafkaResult<Self> {
        let config = config.clone().set("linger.ms", linger_ms).clone();
        Ok(Self {
            current: ArcSwap::from_pointee(config.create_with_context(Quiet)?),
            config,
            in_flight: Arc::default(),
        })
    }

    fn is_idle(&self) -> bool {
        Arc::strong_count(&self.in_flight) == 1
    }

    /// After a fatal error a producer refuses everything for good.
    fn replace_if_broken(&self, client: &Arc<ThreadedProducer<Quiet>>) {
        let Some((_, reason)) = client.client().fatal_error() else { return };
        Quiet.error(KafkaError::Canceled, &reason);
        if let Ok(fresh) = self.config.create_with_context(Quiet) {
            let broken = arc_swap::Guard::into_inner(self.current.compare_and_swap(client, Arc::new(fresh)));
            std::thread::spawn(move || broken.flush(Duration::from_secs(1)));
        }
    }
}
