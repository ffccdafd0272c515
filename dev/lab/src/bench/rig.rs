//! The servers, and the ways of measuring that the suites share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use servers::{Server, Stack, Topology};

use super::report::Results;
use crate::api::{Admin, Client, Gateway};
use crate::load::{Load, Report, Tokens, purchases};
use crate::site::{Site, binary, run_dir};
use crate::stores::{Sql, redis};
use crate::usage::cpu_seconds;

pub const AMPLE_STOCK: u64 = 100_000_000;

pub struct Rig {
    pub stack: Stack,
    pub tokens: Arc<Tokens>,
    pub results: Results,
    /// Redlock's three servers and ZooKeeper, once a baseline has needed them.
    pub lock_servers: Option<(Vec<Stack>, Server)>,
    last_database: Option<String>,
}

/// Doorbuster with default settings, in an empty database.
pub struct Product {
    pub site: Site,
    pub worker: Admin,
    pub gateway: Gateway,
    pub sql: Sql,
}

impl Rig {
    pub async fn start(buyers: usize) -> anyhow::Result<Self> {
        let stack = Stack::up(&run_dir(), Topology::default())?;
        eprintln!("Signing {buyers} tokens");
        let tokens = Tokens::sign(&stack.settings["DOORBUSTER_AUTH__JWT_SECRET"], buyers);
        Ok(Self { stack, tokens, results: Results::default(), lock_servers: None, last_database: None })
    }

    /// Clears away what the last site stored, so that no measure works off another's leftovers.
    pub async fn site(&mut self) -> Site {
        let site = Site::on(&self.stack).await;
        if let Some(last) = self.last_database.replace(site.namespace.clone()) {
            site.sql().await.run(&format!("DROP DATABASE {last}")).await;
        }
        redis::<()>(site.get("REDIS__URL"), &["FLUSHALL", "SYNC"]).await.unwrap();
        site
    }

    pub async fn product(&mut self) -> Product {
        Product::on(self.site().await).await
    }

    /// The CPU seconds of every server and of these processes so far. The load generator is left out.
    pub fn cpu_seconds(&self, own: &[&Server]) -> f64 {
        let locks = self
            .lock_servers
            .iter()
            .flat_map(|(redises, zookeeper)| redises.iter().map(|stack| &stack.servers[0]).chain([zookeeper]));
        self.stack.servers.iter().chain(locks).chain(own.iter().copied()).map(cpu_seconds).sum()
    }

    pub fn redis_cpu_seconds(&self) -> f64 {
        cpu_seconds(&self.stack.servers[0])
    }

    pub async fn buy(&self, port: u16, sale: &str, orders: usize) -> Report {
        Load::counted(port, orders).run(purchases(&self.tokens, &[sale.into()], 0)).await
    }
}

impl Product {
    pub async fn on(site: Site) -> Self {
        let (worker, gateway) = site.start().await;
        let product = Self { sql: site.sql().await, site, worker, gateway };
        product.start_consuming().await;
        product
    }

    /// A worker is ready a moment before its group has given it the partitions.
    pub async fn start_consuming(&self) {
        let sale = format!("first-{}", rand::random::<u32>());
        self.worker.sale(&sale, 0).await;
        self.site.produce(&sale, &[("", br#"{"v":1,"barrier":{"sale":0,"epoch":0}}"#)]).await;
        crate::until("the consumer", async || self.worker.metric("store_batch_size_count").await > 0.0).await;
    }

    pub fn port(&self) -> u16 {
        self.gateway.server.port
    }

    /// Units that the stored orders of all sales hold.
    pub async fn stored(&self) -> u64 {
        self.sql.number("SELECT SUM(stock - available) FROM variants").await as u64
    }

    /// Stored orders a second, from the first request to the last commit.
    pub async fn end_to_end(&self, rig: &Rig, sales: &[String], orders: usize) -> (Report, f64) {
        let before = self.stored().await;
        let report = Load::counted(self.port(), orders).run(purchases(&rig.tokens, sales, 0)).await;
        report.rate_of_only(202);
        let done = when(async || self.stored().await >= before + orders as u64).await;
        let rate = orders as f64 / (done - report.started).as_secs_f64();
        (report, rate)
    }
}

/// Polls closely enough to time by.
pub async fn when(mut condition: impl AsyncFnMut() -> bool) -> Instant {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !condition().await {
        assert!(Instant::now() < deadline, "a measure did not end");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Instant::now()
}

/// The rate at which a count grows to its end, from its first move on, which leaves a start-up out.
pub async fn rate_from_first_move(end: u64, mut count: impl AsyncFnMut() -> u64) -> f64 {
    let (at_rest, mut first) = (count().await, 0);
    let started = when(async || (first = count().await, first > at_rest).1).await;
    (end - first) as f64 / (when(async || count().await >= end).await - started).as_secs_f64()
}

pub async fn baseline(site: &Site, name: &str) -> Client {
    let client = Client::new(site.node(&binary("lab"), &["baseline", name], "GATEWAY__LISTEN"));
    client.start().await;
    client
}
