//! One Lua call and one awaited publish for each request, and one transaction for each message.

use std::time::Duration;

use anyhow::Result;
use futures_util::TryStreamExt;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::consumer::{Consumer, StreamConsumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

use super::redis_decr::{load_counter, stock_key};
use super::shop::{CONNECTIONS, setting};
use super::{Design, Order, Shop};

const RESERVE: &str = "if tonumber(redis.call('GET', KEYS[1])) <= 0 or redis.call('SETNX', KEYS[2], 1) == 0 then return 0 end \
                       redis.call('DECR', KEYS[1]) return 1";

pub struct LuaAndKafka {
    script: redis::Script,
    producer: FutureProducer,
    topic: String,
}

impl Design for LuaAndKafka {
    async fn new(shop: &Shop) -> Result<Self> {
        let (mut config, topic) = (ClientConfig::new(), format!("baseline-{}", rand::random::<u32>()));
        config.set("bootstrap.servers", setting("KAFKA__BROKERS")).set("socket.nagle.disable", "true");
        let admin: AdminClient<_> = config.create()?;
        admin.create_topics([&NewTopic::new(&topic, 1, TopicReplication::Fixed(1))], &AdminOptions::new()).await?;
        let consumer: StreamConsumer =
            config.clone().set("group.id", &topic).set("fetch.queue.backoff.ms", "5").create()?;
        let (mut start, shop) = (TopicPartitionList::new(), shop.clone());
        start.add_partition_offset(&topic, 0, Offset::Beginning)?;
        consumer.assign(&start)?;
        tokio::spawn(async move {
            let orders = consumer
                .stream()
                .map_ok(|message| serde_json::from_slice::<Order>(message.payload().unwrap()).unwrap());
            let store = async |order| shop.store(&order).await.map_or(Ok(()), |_| Ok(()));
            orders.try_for_each_concurrent(CONNECTIONS, store).await.unwrap();
        });
        let producer = config.set("enable.idempotence", "true").set("linger.ms", "0").create()?;
        Ok(Self { script: redis::Script::new(RESERVE), producer, topic })
    }

    async fn preheat(&self, shop: &Shop, sale: &str, stock: u32) -> Result<()> {
        load_counter(shop, sale, stock).await
    }

    async fn buy(&self, shop: &Shop, order: &Order) -> Result<bool> {
        let marker = format!("base:{}:buyer:{}", order.sale, order.buyer);
        if !self.script.key(stock_key(&order.sale)).key(marker).invoke_async::<bool>(&mut shop.redis()).await? {
            return Ok(false);
        }
        let payload = serde_json::to_vec(order)?;
        self.producer
            .send(FutureRecord::to(&self.topic).key(&order.sale).payload(&payload), Duration::from_secs(5))
            .await
            .map_err(|(error, _)| error)?;
        Ok(true)
    }
}
