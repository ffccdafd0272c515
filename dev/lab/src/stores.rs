//! Reaching behind the product, into its stores.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{FutureProducer, FutureRecord};
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use sea_orm::{ConnectOptions, ConnectionTrait, Database, DatabaseConnection, DbBackend, Statement};

use crate::site::Site;

/// Plain SQL on the site's database.
#[derive(Clone)]
pub struct Sql(pub DatabaseConnection);

impl Sql {
    pub async fn connect(url: &str, connections: u32) -> Self {
        let mut options = ConnectOptions::new(url);
        options.max_connections(connections).sqlx_logging(false).acquire_timeout(Duration::from_secs(60));
        Self(Database::connect(options).await.unwrap())
    }

    pub async fn run(&self, sql: &str) {
        self.0.execute_unprepared(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    /// The first column, which must be text.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        let rows = self
            .0
            .query_all_raw(Statement::from_string(DbBackend::MySql, sql))
            .await
            .unwrap_or_else(|error| panic!("{sql}: {error}"));
        rows.iter().map(|row| row.try_get_by_index(0).unwrap()).collect()
    }

    pub async fn number(&self, sql: &str) -> i64 {
        self.texts(&format!("SELECT CAST(COALESCE(({sql}), 0) AS CHAR)")).await[0].parse().unwrap()
    }

    /// The ids of a sale's live orders, by the view that shops report from.
    pub async fn live_orders(&self, sale: &str) -> Vec<String> {
        let live = "status IN ('pending_payment', 'confirmed')";
        self.texts(&format!("SELECT id FROM orders_report WHERE sale_id = '{sale}' AND {live} ORDER BY id")).await
    }

    /// Copies every table, as a backup would.
    pub async fn back_up(&self) -> Backup {
        let columns = "SELECT CONCAT(table_name, ' ', GROUP_CONCAT(CONCAT('`', column_name, '`'))) FROM information_schema.columns \
                       WHERE table_schema = DATABASE() AND table_name <> 'orders_report' AND extra NOT LIKE '%GENERATED%' GROUP BY table_name";
        let mut restore = String::from("START TRANSACTION;");
        for table in self.texts(columns).await {
            let (table, columns) = table.split_once(' ').unwrap();
            self.run(&format!("CREATE TABLE backup_{table} AS SELECT {columns} FROM {table}")).await;
            restore +=
                &format!("DELETE FROM {table}; INSERT INTO {table} ({columns}) SELECT {columns} FROM backup_{table};");
        }
        Backup(self.clone(), restore + "COMMIT")
    }
}

pub struct Backup(Sql, String);

impl Backup {
    pub async fn restore(&self) {
        self.0.run(&self.1).await;
    }
}

/// One command on a connection of its own, so that it works across restarts.
pub async fn redis<T: redis::FromRedisValue>(url: &str, words: &[&str]) -> redis::RedisResult<T> {
    let config = redis::AsyncConnectionConfig::new().set_response_timeout(Some(Duration::from_secs(10)));
    let mut connection = redis::Client::open(url)?.get_multiplexed_async_connection_with_config(&config).await?;
    redis::cmd(words[0]).arg(&words[1..]).query_async(&mut connection).await
}

impl Site {
    pub async fn sql(&self) -> Sql {
        Sql::connect(&self.direct["DOORBUSTER_MYSQL__URL"], 2).await
    }

    pub async fn redis<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        redis(&self.direct["DOORBUSTER_REDIS__URL"], words).await.unwrap()
    }

    /// The site's Redis keys whose names end like this.
    pub async fn redis_keys(&self, ending: &str) -> Vec<String> {
        self.redis(&["KEYS", &format!("{}:*{ending}", self.namespace)]).await
    }

    pub fn kafka(&self) -> ClientConfig {
        ClientConfig::new()
            .set("bootstrap.servers", &self.direct["DOORBUSTER_KAFKA__BROKERS"])
            .set("group.id", "lab")
            .clone()
    }

    pub async fn partition_of(&self, sale: &str) -> i32 {
        self.sql().await.number(&format!("SELECT partition_no FROM sales WHERE id = '{sale}'")).await as i32
    }

    /// Writes records to a sale's partition, as a faulty producer would.
    pub async fn produce(&self, sale: &str, records: &[(&str, &[u8])]) {
        self.produce_to("orders", self.partition_of(sale).await, records).await;
    }

    pub async fn produce_to(&self, topic: &str, partition: i32, records: &[(&str, &[u8])]) {
        let producer: FutureProducer = self.kafka().set("enable.idempotence", "true").create().unwrap();
        let topic = format!("{}.{topic}", self.namespace);
        let send = |(key, value): &(&str, &[u8])| {
            producer
                .send_result(FutureRecord::to(&topic).partition(partition).key(*key).payload(*value))
                .map_err(|(error, _)| error)
        };
        for delivery in records.iter().map(send).collect::<Vec<_>>() {
            delivery.unwrap().await.unwrap().unwrap();
        }
    }

    /// The values in a sale's partition.
    pub async fn records(&self, sale: &str) -> Vec<serde_json::Value> {
        let (topic, partition, patience) =
            (format!("{}.orders", self.namespace), self.partition_of(sale).await, Duration::from_secs(20));
        let consumer: BaseConsumer = self.kafka().create().unwrap();
        let (_, end) = consumer.fetch_watermarks(&topic, partition, patience).unwrap();
        let mut start = TopicPartitionList::new();
        start.add_partition_offset(&topic, partition, Offset::Beginning).unwrap();
        consumer.assign(&start).unwrap();
        let next =
            || consumer.iter().next().unwrap().unwrap().payload().and_then(|value| serde_json::from_slice(value).ok());
        (0..end).map(|_| next().unwrap_or_default()).collect()
    }
}
