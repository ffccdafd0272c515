//! A set of servers in one directory.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::certificates::{self, Certificates};
use crate::{Server, kafka, mysql, redis, secret, stop_all};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RedisLayout {
    Single,
    Sentinel,
    Cluster,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flavor {
    RedisAndMysql,
    ValkeyAndMariadb,
}

#[derive(Clone, Copy)]
pub struct Topology {
    pub redis: RedisLayout,
    pub flavor: Flavor,
    /// With none, the stack has Redis alone.
    pub kafka_brokers: usize,
    /// TLS and passwords on every server.
    pub tls: bool,
}

impl Default for Topology {
    fn default() -> Self {
        Self { redis: RedisLayout::Single, flavor: Flavor::RedisAndMysql, kafka_brokers: 1, tls: false }
    }
}

/// A stack while its servers are being prepared.
pub(crate) struct Plan {
    /// Private to the user, because configuration files hold passwords.
    pub dir: PathBuf,
    pub topology: Topology,
    pub certificates: Option<Certificates>,
    pub servers: Vec<Server>,
    settings: BTreeMap<String, String>,
}

impl Plan {
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.settings.insert(format!("DOORBUSTER_{key}"), value.into());
    }

    pub fn authority(&self) -> Option<String> {
        self.certificates.as_ref().map(|certificates| certificates.authority.clone())
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stack {
    pub servers: Vec<Server>,
    /// The `DOORBUSTER_…` variables that point both binaries at these servers.
    pub settings: BTreeMap<String, String>,
}

impl Stack {
    /// Starts the stack in `dir`, creating it first if there is none. On failure nothing stays running.
    pub fn up(dir: &Path, topology: Topology) -> Result<Self> {
        let stack =
            if dir.join("servers/stack.json").exists() { Self::open(dir)? } else { Self::create(dir, topology)? };
        let started = stack.servers.iter().try_for_each(Server::spawn);
        let ready = started.and_then(|()| stack.servers.iter().try_for_each(Server::wait_until_ready));
        ready.inspect_err(|_| stop_all(&dir.join("servers"), Signal::SIGKILL))?;
        Ok(stack)
    }

    pub fn open(dir: &Path) -> Result<Self> {
        let text = fs::read(dir.join("servers/stack.json"))
            .with_context(|| format!("no servers in {0}: run `cargo xtask up --dir {0}` first", dir.display()))?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// Stops the servers and keeps their data.
    pub fn down(&self) {
        // A broker that is the last of its quorum would wait for the others; its log recovers anyway.
        let signal = |server: &Server| if server.name.starts_with("kafka") { Signal::SIGKILL } else { Signal::SIGTERM };
        self.servers.iter().for_each(|server| server.process().end(signal(server)));
    }

    pub fn server(&self, name: &str) -> Result<&Server> {
        self.servers.iter().find(|server| server.name == name).with_context(|| {
            let names: Vec<_> = self.servers.iter().map(|server| server.name.as_str()).collect();
            format!("no server named {name}; there are: {}", names.join(", "))
        })
    }

    fn create(root: &Path, topology: Topology) -> Result<Self> {
        let dir = std::path::absolute(root)?.join("servers");
        let unfinished = dir.join("unfinished");
        if unfinished.exists() {
            fs::remove_dir_all(&dir)?;
        }
        ensure!(!dir.exists(), "{} exists and was not made by this command; choose another --dir", dir.display());
        fs::create_dir_all(root).with_context(|| format!("cannot create {}", root.display()))?;
        fs::DirBuilder::new().mode(0o700).create(&dir)?;
        File::create(&unfinished)?;

        let certificates = topology.tls.then(|| certificates::create(&dir)).transpose()?;
        let mut plan = Plan { dir, topology, certificates, servers: Vec::new(), settings: BTreeMap::new() };
        redis::prepare(&mut plan)?;
        if topology.kafka_brokers > 0 {
            eprintln!("Preparing Kafka");
            kafka::prepare(&mut plan)?;
            eprintln!("Preparing MySQL");
            mysql::prepare(&mut plan)?;
            for key in ["AUTH__JWT_SECRET", "AUTH__SERVICE_KEYS", "AUTH__ADMIN_KEYS"] {
                plan.set(key, secret());
            }
            eprintln!("Starting the servers");
        }

        let stack = Self { servers: plan.servers, settings: plan.settings };
        let mut env = File::options().write(true).create(true).truncate(true).mode(0o600).open(root.join("env"))?;
        stack.settings.iter().try_for_each(|(key, value)| writeln!(env, "{key}={value}"))?;
        fs::write(plan.dir.join("stack.json"), serde_json::to_vec_pretty(&stack)?)?;
        fs::remove_file(unfinished)?;
        Ok(stack)
    }
}
