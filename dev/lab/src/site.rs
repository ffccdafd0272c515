//! One installation of Doorbuster, with its own namespace and database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use jsonwebtoken::{EncodingKey, Header};
use nix::sys::signal::Signal;
use sea_orm::{ConnectionTrait, Database};
use serde_json::{Value, json};
use servers::{Server, Stack, Topology, free_port};

use crate::api::{Admin, Client, Gateway};
use crate::until;

/// Where this run keeps its servers. `cargo xtask` ends whatever was started there.
pub fn run_dir() -> PathBuf {
    std::env::var_os("LAB_DIR").expect("this needs servers: run it through `cargo xtask`").into()
}

/// A program that was built together with this one.
pub fn binary(name: &str) -> PathBuf {
    let own = std::env::current_exe().unwrap();
    let found = own.ancestors().skip(1).take(2).map(|dir| dir.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run this through `cargo xtask`"))
}

pub struct Site {
    pub dir: PathBuf,
    pub namespace: String,
    /// For the processes that are started from now on.
    pub settings: BTreeMap<String, String>,
    /// The servers' own addresses, whatever proxy the settings name.
    pub direct: BTreeMap<String, String>,
    started: AtomicU32,
}

impl Site {
    /// On the servers that the whole run shares.
    pub async fn new() -> Self {
        let mut site = Self::on(&Stack::open(&run_dir()).unwrap()).await;
        println!("logs are in {}", site.dir.display());
        site.set("KAFKA__PARTITIONS", 2).set("GATEWAY__THREADS", 2);
        site
    }

    pub async fn on(stack: &Stack) -> Self {
        let namespace = format!("t{:012x}", rand::random::<u64>() >> 16);
        let dir = run_dir().join(&namespace);
        std::fs::create_dir_all(&dir).unwrap();
        let mut settings = stack.settings.clone();
        let url = settings.get_mut("DOORBUSTER_MYSQL__URL").unwrap();
        let server = Database::connect(url.as_str()).await.unwrap();
        server.execute_unprepared(&format!("CREATE DATABASE {namespace}")).await.unwrap();
        server.close().await.unwrap();
        let at = url.rfind("@127.0.0.1").unwrap();
        *url = url[..at].to_owned() + &url[at..].replacen("/doorbuster", &format!("/{namespace}"), 1);
        settings.insert("DOORBUSTER_NAMESPACE".into(), namespace.clone());
        Self { dir, namespace, direct: settings.clone(), settings, started: AtomicU32::new(0) }
    }

    /// Moves the site to a Redis of its own, which a test may then harm.
    pub fn with_own_redis(&mut self, topology: Topology) -> Stack {
        let stack = Stack::up(&self.dir, Topology { kafka_brokers: 0, flavor: flavor(), ..topology }).unwrap();
        self.settings.extend(stack.settings.clone());
        self.direct.extend(stack.settings.clone());
        stack
    }

    pub fn set(&mut self, key: &str, value: impl ToString) -> &mut Self {
        self.settings.insert(format!("DOORBUSTER_{key}"), value.to_string());
        self
    }

    pub fn get(&self, key: &str) -> &str {
        &self.settings[&format!("DOORBUSTER_{key}")]
    }

    pub fn token(&self, buyer: &str) -> String {
        sign(self.get("AUTH__JWT_SECRET"), &claims(buyer))
    }

    /// A process that has not been started.
    pub fn node(&self, program: &Path, args: &[&str], listen_key: &str) -> Server {
        let name =
            format!("{}-{}", program.file_name().unwrap().display(), self.started.fetch_add(1, Ordering::Relaxed) + 1);
        let mut server =
            Server::new(&name, &self.dir, program, args.iter().map(|arg| (*arg).into()).collect(), free_port());
        server.env = self.settings.clone();
        server.env.insert("DOORBUSTER_GATEWAY__METRICS_LISTEN".into(), format!("127.0.0.1:{}", free_port()));
        server.env.insert(format!("DOORBUSTER_{listen_key}"), format!("127.0.0.1:{}", server.port));
        server
    }

    pub async fn gateway(&self) -> Gateway {
        let client = Client::new(self.node(&binary("gateway"), &[], "GATEWAY__LISTEN"));
        client.start().await;
        let secret = self.settings.get("DOORBUSTER_AUTH__JWT_SECRET").cloned().unwrap_or_default();
        Gateway { client, secret, service_key: first_key(self.get("AUTH__SERVICE_KEYS")) }
    }

    pub async fn worker(&self) -> Admin {
        let client = Client::new(self.node(&binary("order-worker"), &["run"], "WORKER__LISTEN"));
        client.start().await;
        Admin { client, key: first_key(self.get("AUTH__ADMIN_KEYS")) }
    }

    /// The usual pair.
    pub async fn start(&self) -> (Admin, Gateway) {
        (self.worker().await, self.gateway().await)
    }

    pub fn command(&self, program: impl AsRef<Path>) -> tokio::process::Command {
        let mut command = tokio::process::Command::new(program.as_ref());
        command.envs(&self.settings).current_dir(&self.dir).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// The processes started from now on reach this server directly again.
    pub fn bypass_proxy(&mut self, key: &str) {
        self.set(key, self.direct[&format!("DOORBUSTER_{key}")].clone());
    }

    /// Runs `order-worker` with these words.
    pub async fn try_cli(&self, words: &str) -> Ran {
        self.command(binary("order-worker")).args(words.split_whitespace()).output().await.unwrap().into()
    }

    /// Runs a command that must succeed, and returns its JSON.
    pub async fn cli(&self, words: &str) -> Value {
        let ran = self.try_cli(&format!("{words} --json")).await;
        assert!(ran.ok, "order-worker {words}: {ran:?}");
        ran.json()
    }

    /// Writes a file where commands find it by name.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.dir.join(name), content).unwrap();
    }

    /// Waits until nothing is queued, and requires a clean audit. Returns each sale's figures by id.
    pub async fn check_books(&self) -> Value {
        let mut audit = Value::Null;
        until("a clean audit with nothing queued", async || {
            let ran = self.try_cli("audit --json").await;
            audit = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{ran:?}"));
            let faults = audit["sales"].as_array().unwrap().iter().flat_map(|sale| sale["faults"].as_array().unwrap());
            assert!(faults.clone().all(|fault| fault.as_str().unwrap().starts_with("Redis does not hold")), "{audit}");
            ran.ok
                && audit["sales"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .all(|sale| sale["queued"] == 0 || sale["open_dead_letters"] != 0)
        })
        .await;
        audit["sales"]
            .as_array()
            .unwrap()
            .iter()
            .map(|sale| (sale["sale_id"].as_str().unwrap().to_owned(), sale.clone()))
            .collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        servers::stop_all(&self.dir, Signal::SIGKILL);
    }
}

/// That of the shared servers, so that one switch moves every test to Valkey and MariaDB.
pub fn flavor() -> servers::Flavor {
    let valkey = Stack::open(&run_dir()).is_ok_and(|stack| stack.servers[0].program.ends_with("valkey-server"));
    if valkey { servers::Flavor::ValkeyAndMariadb } else { servers::Flavor::RedisAndMysql }
}

fn first_key(keys: &str) -> String {
    keys.split(',').next().unwrap().into()
}

pub fn claims(buyer: &str) -> Value {
    json!({"sub": buyer, "exp": chrono::Utc::now().timestamp() + 86_400})
}

pub fn sign(secret: &str, claims: &Value) -> String {
    jsonwebtoken::encode(&Header::default(), claims, &EncodingKey::from_secret(secret.as_bytes()).unwrap()).unwrap()
}

#[derive(Debug)]
pub struct Ran {
    pub ok: bool,
    pub status: ExitStatus,
    pub out: String,
    pub err: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let Output { status, stdout, stderr } = &output;
        Self { ok: status.success(), status: *status, out: text(stdout), err: text(stderr) }
    }
}

impl Ran {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    #[track_caller]
    pub fn fails_with(&self, words: &[&str]) {
        assert!(
            !self.ok && words.iter().all(|word| self.err.contains(word)),
            "expected a failure with {words:?}: {self:?}"
        );
    }
}
