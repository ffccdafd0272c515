//! Measures the usual designs, each in a process of its own.

use std::time::Instant;

use reqwest::Method;
use servers::{Stack, Topology};

use super::baselines::{DESIGNS, TABLES};
use super::measures::BASELINE_12_REDIS_CPU;
use super::report::Verdict;
use super::rig::{Product, Rig, baseline, when};
use crate::api::{Ask, Client};
use crate::load::{Load, purchases};
use crate::site::{Site, run_dir};
use crate::stores::Sql;

const SECONDS: f64 = 2.0;
const STOCK: u32 = 200_000;
/// The audit's rush: ten buyers for each unit, at two instances.
const AUDIT_UNITS: u32 = 100;
const AUDIT_BUYERS: usize = 1000;

/// Without `all` it measures the conditional update alone, which is the usual design that others are compared with.
pub async fn run(rig: &mut Rig, all: bool) -> anyhow::Result<()> {
    let mut site = rig.site().await;
    if all {
        start_lock_servers(rig, &mut site)?;
    }
    let sql = site.sql().await;
    sql.run(TABLES).await;
    for (name, title) in DESIGNS.into_iter().filter(|(name, _)| all || *name == "conditional-update") {
        let (first, second) = (baseline(&site, name).await, baseline(&site, name).await);
        let trial = Trial { rig, sql: &sql, name, client: &first };
        let (alone, together) = (trial.audit(&[&first]).await, trial.audit(&[&first, &second]).await);
        second.kill();
        let (figures, redis_cpu) = trial.measure().await;
        first.kill();
        let verdict = match (alone, together) {
            (Verdict::Right, Verdict::Oversold) => Verdict::OversoldWithTwo,
            (Verdict::Right, verdict) | (verdict, _) => verdict,
        };
        rig.results.add_design(title, figures, verdict);
        redis_cpu.into_iter().for_each(|micros| rig.results.add(BASELINE_12_REDIS_CPU, micros));
        sql.run("TRUNCATE base_orders").await;
    }
    Ok(())
}

fn start_lock_servers(rig: &mut Rig, site: &mut Site) -> anyhow::Result<()> {
    if rig.lock_servers.is_none() {
        let redis = |index| {
            Stack::up(&run_dir().join(format!("redlock-{index}")), Topology { kafka_brokers: 0, ..Topology::default() })
        };
        let zookeeper = servers::zookeeper(&run_dir())?;
        zookeeper.start()?;
        rig.lock_servers = Some(((0..3).map(redis).collect::<anyhow::Result<_>>()?, zookeeper));
    }
    let (redises, zookeeper) = rig.lock_servers.as_ref().unwrap();
    site.set(
        "REDLOCK",
        redises.iter().map(|stack| &*stack.settings["DOORBUSTER_REDIS__URL"]).collect::<Vec<_>>().join(","),
    );
    site.set("ZOOKEEPER", format!("127.0.0.1:{}", zookeeper.port));
    Ok(())
}

struct Trial<'a> {
    rig: &'a Rig,
    sql: &'a Sql,
    name: &'a str,
    client: &'a Client,
}

impl Trial<'_> {
    async fn new_sale(&self, stock: u32) -> String {
        let sale = format!("{}-{}", self.name, rand::random::<u32>());
        self.client.request(Method::POST, &format!("/sales/{sale}/{stock}")).ask().await.is(201);
        sale
    }

    async fn stored(&self, sale: &str) -> u64 {
        self.sql.number(&format!("SELECT COUNT(*) FROM base_orders WHERE sale = '{sale}'")).await as u64
    }

    async fn all_stored(&self, sale: &str, accepted: u64) -> Instant {
        when(async || self.stored(sale).await >= accepted).await
    }

    async fn audit(&self, instances: &[&Client]) -> Verdict {
        let sale = self.new_sale(AUDIT_UNITS).await;
        let load = Load {
            ports: instances.iter().map(|client| client.server.port).collect(),
            ..Load::counted(0, AUDIT_BUYERS)
        };
        let report = load.run(purchases(&self.rig.tokens, std::slice::from_ref(&sale), 0)).await;
        assert_eq!(report.count(202) + report.count(409), report.total(), "{} failed requests", self.name);
        self.all_stored(&sale, report.count(202)).await;
        let left = self.sql.number(&format!("SELECT stock FROM base_stock WHERE sale = '{sale}'")).await;
        Verdict::of(self.stored(&sale).await, AUDIT_UNITS.into(), left)
    }

    /// Accepted/s, stored/s, p50, p99 and CPU; and for the last design, Redis's CPU.
    async fn measure(&self) -> ([f64; 5], Option<f64>) {
        let (port, tokens) = (self.client.server.port, &self.rig.tokens);
        let store = async |orders: usize| {
            let (sale, cpu_before) = (self.new_sale(STOCK).await, self.rig.cpu_seconds(&[&self.client.server]));
            let report = self.rig.buy(port, &sale, orders).await;
            let stored = orders as f64 / (self.all_stored(&sale, orders as u64).await - report.started).as_secs_f64();
            (
                report.rate_of_only(202),
                stored,
                (self.rig.cpu_seconds(&[&self.client.server]) - cpu_before) * 1e6 / orders as f64,
            )
        };
        let (_, estimate, _) = store(600).await;
        let (mut accepted, stored, cpu) = store((estimate * SECONDS) as usize).await;

        let sale = self.new_sale(STOCK).await;
        let half = Load { per_second: Some(stored / 2.0), ..Load::new(port, SECONDS * 0.75) };
        let half = half.run(purchases(tokens, std::slice::from_ref(&sale), 0)).await;
        self.all_stored(&sale, half.count(202)).await;

        // Its queue has no bound, so it accepts at full speed for longer than its backlog can be waited for.
        let mut redis_cpu = None;
        if self.name == "lua-and-kafka" {
            let (sale, before) = (self.new_sale(STOCK).await, self.rig.redis_cpu_seconds());
            accepted = self.rig.buy(port, &sale, STOCK as usize / 2).await.rate_of_only(202);
            redis_cpu = Some((self.rig.redis_cpu_seconds() - before) * 1e6 / f64::from(STOCK / 2));
        }
        ([accepted, stored, half.millis(202, 0.5), half.millis(202, 0.99), cpu], redis_cpu)
    }
}

/// The same rush and the same count as for the others.
pub async fn audit_product(rig: &Rig, product: &Product) -> Verdict {
    product.worker.sale("audit", AUDIT_UNITS.into()).await;
    let second = product.site.gateway().await;
    let load = Load { ports: vec![product.port(), second.server.port], ..Load::counted(0, AUDIT_BUYERS) };
    load.run(purchases(&rig.tokens, &["audit".into()], 0)).await;
    let left = product.site.check_books().await["audit"]["available"].as_i64().unwrap();
    Verdict::of(product.sql.live_orders("audit").await.len() as u64, AUDIT_UNITS.into(), left)
}
