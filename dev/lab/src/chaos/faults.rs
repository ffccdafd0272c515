//! The faults. Each ends by itself: a process is running again, or a connection is open again.

use std::fmt;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use servers::Server;
use tokio::time::sleep;

use super::world::World;
use crate::proxy::Flow;
use crate::until;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    Gateway,
    Worker,
    BothWorkers,
    Redis,
    Sentinel,
    KafkaLeader,
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill(Part),
    Freeze(Part),
    Restart(Part),
    /// Of the first gateway's and the first worker's connections.
    Network(Part, Flow),
    FlushAll,
    DeleteKey,
    OldSnapshot,
    LossyFailover,
    OutOfMemory,
    /// The workers die when a rebuild logs this step.
    CrashInRebuild(&'static str),
    /// The first gateway dies with reservations that Kafka does not have, and their buyers give up.
    OrphanedReservations,
}

impl fmt::Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name = |part: &Part| match part {
            Part::Gateway => "a gateway",
            Part::Worker => "a worker",
            Part::BothWorkers => "both workers",
            Part::Redis => "Redis",
            Part::Sentinel => "a sentinel",
            Part::KafkaLeader => "Kafka",
            Part::Mysql => "MySQL",
        };
        match self {
            Self::Kill(part) => write!(out, "SIGKILL {}", name(part)),
            Self::Freeze(part) => write!(out, "SIGSTOP {}", name(part)),
            Self::Restart(part) => write!(out, "SIGTERM {}", name(part)),
            Self::Network(part, Flow::Cut) => write!(out, "connections to {} cut", name(part)),
            Self::Network(part, _) => write!(out, "connections to {} stalled", name(part)),
            Self::FlushAll => out.write_str("FLUSHALL"),
            Self::DeleteKey => out.write_str("one key deleted"),
            Self::OldSnapshot => out.write_str("Redis from an older snapshot"),
            Self::LossyFailover => out.write_str("failover that loses writes"),
            Self::OutOfMemory => out.write_str("Redis out of memory"),
            Self::CrashInRebuild(step) => write!(out, "workers killed in a rebuild: {step}"),
            Self::OrphanedReservations => out.write_str("gateway killed before it publishes"),
        }
    }
}

impl Fault {
    pub fn all() -> Vec<Self> {
        use Part::*;
        let mut all = vec![Self::FlushAll, Self::DeleteKey, Self::OldSnapshot, Self::LossyFailover, Self::OutOfMemory];
        all.extend([Self::OrphanedReservations, Self::Kill(BothWorkers)]);
        all.extend(
            [Gateway, Worker, Redis, Sentinel, KafkaLeader, Mysql]
                .into_iter()
                .flat_map(|part| [Self::Kill(part), Self::Freeze(part), Self::Restart(part)]),
        );
        all.extend(
            [Redis, KafkaLeader, Mysql]
                .into_iter()
                .flat_map(|part| [Flow::Cut, Flow::Stalled].map(|flow| Self::Network(part, flow))),
        );
        all.extend(["announced", "barrier", "loading", "loaded"].map(Self::CrashInRebuild));
        all
    }

    /// What the fault takes hold of. Two faults at once must not undo each other.
    fn holds(self) -> Vec<Part> {
        match self {
            Self::Kill(Part::BothWorkers) => vec![Part::Worker],
            Self::Kill(part) | Self::Freeze(part) | Self::Restart(part) | Self::Network(part, _) => vec![part],
            Self::FlushAll | Self::DeleteKey | Self::OldSnapshot | Self::OutOfMemory => vec![Part::Redis],
            Self::LossyFailover => vec![Part::Redis, Part::Sentinel, Part::KafkaLeader],
            Self::CrashInRebuild(_) => vec![Part::Redis, Part::Worker],
            Self::OrphanedReservations => vec![Part::Gateway, Part::KafkaLeader],
        }
    }

    pub fn goes_with(&self, other: &Self) -> bool {
        !self.holds().iter().any(|part| other.holds().contains(part))
    }

    pub async fn inject(self, world: &World, draw: u64) {
        // Sometimes shorter than a lease, and sometimes longer than every time-out.
        let lasts = Duration::from_millis([300, 1500, 3000, 7000][(draw >> 8) as usize % 4]);
        let (master, replica) = world.redis_pair().await;
        let on_master = async |words: &[&str]| world.on_master::<redis::Value>(words).await;
        match self {
            Self::Kill(part) => bounce(&servers_of(world, part, draw).await, Signal::SIGKILL, lasts).await,
            Self::Restart(part) => bounce(&servers_of(world, part, draw).await, Signal::SIGTERM, Duration::ZERO).await,
            Self::Freeze(part) => {
                let process = servers_of(world, part, draw).await[0].process();
                process.signal(Signal::SIGSTOP);
                sleep(lasts).await;
                process.signal(Signal::SIGCONT);
            }
            Self::Network(part, flow) => {
                let proxy = match part {
                    Part::Redis => &world.redis,
                    Part::Mysql => &world.mysql,
                    _ => &world.kafka,
                };
                proxy.set(if flow == Flow::Stalled && draw.is_multiple_of(2) { Flow::Deaf } else { flow });
                sleep(lasts).await;
                proxy.set(Flow::Open);
            }
            Self::FlushAll => drop(on_master(&["FLUSHALL"]).await),
            Self::DeleteKey => {
                // Mostly a key of the fourth sale, which is the one that is timed.
                let pattern = if draw >> 16 & 3 == 0 { "*" } else { "*:4}:[1-9]*" };
                let mut keys: Vec<String> = world.on_master(&["KEYS", pattern]).await;
                keys.sort();
                on_master(&["DEL", keys.get(draw as usize % keys.len().max(1)).map_or("none", |key| key)]).await;
            }
            Self::OldSnapshot => {
                on_master(&["SAVE"]).await;
                sleep(lasts.min(Duration::from_secs(2))).await;
                bounce(&[master], Signal::SIGKILL, Duration::ZERO).await;
            }
            Self::OutOfMemory => {
                world.configure(master, "maxmemory", "1").await;
                sleep(lasts).await;
                world.configure(master, "maxmemory", "0").await;
            }
            Self::LossyFailover => lossy_failover(world, master, replica).await,
            Self::CrashInRebuild(step) => {
                let workers = servers_of(world, Part::BothWorkers, draw).await;
                let seen = || {
                    workers
                        .iter()
                        .map(|worker| worker.latest_log().matches(&format!("\"step\":\"{step}\"")).count())
                        .sum::<usize>()
                };
                let (before, deadline) = (seen(), Instant::now() + Duration::from_secs(60));
                on_master(&["FLUSHALL"]).await;
                while seen() == before {
                    assert!(Instant::now() < deadline, "no rebuild reached the step {step}");
                    sleep(Duration::from_millis(2)).await;
                }
                bounce(&workers, Signal::SIGKILL, Duration::ZERO).await;
            }
            Self::OrphanedReservations => {
                world.kafka.set(Flow::Cut);
                sleep(Duration::from_millis(500)).await;
                world.gateways[0].kill();
                world.kafka.set(Flow::Open);
                bounce(&[&world.gateways[0].server], Signal::SIGKILL, Duration::ZERO).await;
            }
        }
    }
}

async fn servers_of(world: &World, part: Part, draw: u64) -> Vec<&Server> {
    match part {
        Part::Gateway => vec![&world.gateways[draw as usize % 2].server],
        Part::Worker => vec![&world.workers[draw as usize % 2].server],
        Part::BothWorkers => world.workers.iter().map(|worker| &worker.server).collect(),
        Part::Redis => vec![world.redis_pair().await.0],
        Part::Sentinel => vec![world.server(&format!("sentinel-{}", draw % 3 + 1))],
        Part::KafkaLeader => vec![world.kafka_leader(draw).await],
        Part::Mysql => vec![world.server("mysql")],
    }
}

async fn bounce(servers: &[&Server], signal: Signal, down: Duration) {
    let bounce = move |server: Server| {
        server.process().end(signal);
        std::thread::sleep(down);
        server.start().unwrap();
    };
    let bounces = servers
        .iter()
        .map(|server| (*server).clone())
        .map(|server| tokio::task::spawn_blocking(move || bounce(server)));
    join_all(bounces).await.into_iter().for_each(Result::unwrap);
}

/// The replica stops following and is promoted, while the old master lives on. The first gateway hears
/// nothing of it, and what it publishes is held up until the sales have been rebuilt.
async fn lossy_failover(world: &World, master: &Server, replica: &Server) {
    let password = world.site.get("REDIS__URL").split([':', '@']).nth(2).unwrap();
    world.configure(replica, "masterauth", "wrong").await;
    world.ask::<u32>(master, &["CLIENT", "KILL", "TYPE", "replica"]).await.unwrap();
    world.sentinels.set(Flow::Cut);
    sleep(Duration::from_millis(300)).await;
    // Refusing the sentinels keeps them from demoting it, and leaves its present clients alone.
    world.ask::<()>(master, &["CONFIG", "SET", "requirepass", "hidden"]).await.unwrap();
    let hidden = format!("redis://:hidden@127.0.0.1:{}", master.port);
    let clients: String = crate::stores::redis(&hidden, &["CLIENT", "LIST"]).await.unwrap();
    for line in clients.lines().filter(|line| line.contains("name=sentinel-")) {
        let _ = crate::stores::redis::<u32>(&hidden, &["CLIENT", "KILL", "ID", &line.split(' ').next().unwrap()[3..]])
            .await;
    }
    until("the failover", async || world.redis_pair().await.0.port == replica.port).await;
    world.kafka.set(Flow::Stalled);
    sleep(Duration::from_millis(4000)).await;
    world.kafka.set(Flow::Open);
    sleep(Duration::from_millis(1000)).await;
    crate::stores::redis::<()>(&hidden, &["CONFIG", "SET", "requirepass", password]).await.unwrap();
    world.configure(replica, "masterauth", password).await;
    world.sentinels.set(Flow::Open);
}
