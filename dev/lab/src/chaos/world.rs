//! Two gateways and two workers on a Sentinel pair, three Kafka brokers and MySQL.

use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use servers::{Server, Stack, Topology};

use crate::api::{Admin, Gateway};
use crate::proxy::Proxy;
use crate::site::{Site, run_dir};
use crate::stores::redis;
use crate::{until, within};

pub struct World {
    pub site: Site,
    pub stack: Stack,
    /// The first of each pair reaches the stores through the proxies, and the second directly.
    pub gateways: [Gateway; 2],
    pub workers: [Admin; 2],
    pub kafka: Proxy,
    pub mysql: Proxy,
    /// Only the first gateway uses this one. While it is shut, that gateway hears of no failover.
    pub sentinels: Proxy,
    pub redis: Proxy,
}

impl World {
    pub async fn start(topology: Topology) -> anyhow::Result<Self> {
        let stack = Stack::up(&run_dir().join(format!("chaos-{}", servers::free_port())), topology)?;
        let mut site = Site::on(&stack).await;
        site.set("ORDERS__PAY_GRACE_SECONDS", 1).set("LIMITS__BUYER_PER_SECOND", 0).set("KAFKA__PARTITIONS", 3);
        let second = site.start().await;
        let (kafka, mysql) =
            (Proxy::before(&mut site, "KAFKA__BROKERS").await, Proxy::before(&mut site, "MYSQL__URL").await);
        let worker = site.worker().await;
        let redis =
            Proxy::in_front_of(&[stack.server("redis")?.port, stack.server("redis-2")?.port], |_| Default::default())
                .await;
        let sentinels = Proxy::before_sentinels(&mut site, &redis).await;
        let gateway = site.gateway().await;
        ["KAFKA__BROKERS", "MYSQL__URL", "REDIS__SENTINELS"].iter().for_each(|key| site.bypass_proxy(key));
        let world = Self {
            site,
            stack,
            gateways: [gateway, second.1],
            workers: [worker, second.0],
            kafka,
            mysql,
            sentinels,
            redis,
        };
        world.settle().await;
        Ok(world)
    }

    pub fn server(&self, name: &str) -> &Server {
        self.stack.server(name).unwrap()
    }

    pub async fn ask<T: redis::FromRedisValue>(&self, server: &Server, words: &[&str]) -> redis::RedisResult<T> {
        let credentials = self.site.get("REDIS__URL").rsplit_once(':').unwrap().0;
        redis(&format!("{credentials}:{}", server.port), words).await
    }

    /// Changes a setting in the server's file too, where a sentinel may have saved an earlier value.
    pub async fn configure(&self, server: &Server, setting: &str, value: &str) {
        self.ask::<()>(server, &["CONFIG", "SET", setting, value]).await.unwrap();
        self.ask::<()>(server, &["CONFIG", "REWRITE"]).await.unwrap();
    }

    /// Follows a failover that the load of the machine has caused.
    pub async fn on_master<T: redis::FromRedisValue>(&self, words: &[&str]) -> T {
        within(60, words[0], async || self.ask(self.redis_pair().await.0, words).await.ok()).await
    }

    /// The master as the sentinels have it, and the other one.
    pub async fn redis_pair(&self) -> (&Server, &Server) {
        let ask = async || {
            self.ask(self.server("sentinel-1"), &["SENTINEL", "GET-MASTER-ADDR-BY-NAME", "doorbuster"]).await.ok()
        };
        let (_, port): (String, u16) = within(60, "a sentinel", ask).await;
        let (first, second) = (self.server("redis"), self.server("redis-2"));
        if first.port == port { (first, second) } else { (second, first) }
    }

    /// The broker that leads a partition of one of the two topics.
    pub async fn kafka_leader(&self, draw: u64) -> &Server {
        let partitions = self.partitions().await;
        let leader = partitions.get(draw as usize % partitions.len().max(1)).map_or(0, |(leader, _)| *leader);
        self.server(["kafka", "kafka-2", "kafka-3"][leader.max(0) as usize])
    }

    /// Each partition's leader, and how many replicas are in sync.
    async fn partitions(&self) -> Vec<(i32, usize)> {
        let client: BaseConsumer = self.site.kafka().set("log_level", "0").create().unwrap();
        let read = move || {
            let metadata = client.fetch_metadata(None, Duration::from_secs(5)).ok()?;
            let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            Some(partitions.map(|partition| (partition.leader(), partition.isr().len())).collect())
        };
        tokio::task::spawn_blocking(read).await.unwrap().unwrap_or_default()
    }

    /// Waits until Redis and Kafka have their replicas back, so that the next fault leaves them a quorum.
    pub async fn settle(&self) {
        until("Redis to have a replica", async || {
            let (master, replica) = self.redis_pair().await;
            let state: String = self.ask(replica, &["INFO", "replication"]).await.unwrap_or_default();
            let leads = self
                .ask::<String>(master, &["INFO", "replication"])
                .await
                .is_ok_and(|state| state.contains("role:master"));
            if leads && !state.contains(&format!("master_port:{}", master.port)) {
                // The sentinels would do this too, after ten seconds or more.
                let _ = self.ask::<()>(replica, &["REPLICAOF", "127.0.0.1", &master.port.to_string()]).await;
            }
            leads && state.contains("master_link_status:up")
        })
        .await;
        until("Kafka to have three replicas in sync", async || {
            let partitions = self.partitions().await;
            !partitions.is_empty() && partitions.iter().all(|(_, in_sync)| *in_sync == 3)
        })
        .await;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.stack.servers.iter().for_each(|server| server.process().end(nix::sys::signal::Signal::SIGKILL));
    }
}
