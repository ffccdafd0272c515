//! One connection to whichever server is the master now.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use arc_swap::ArcSwapOption;
use redis::aio::MultiplexedConnection;
use redis::cluster::{ClusterClient, ClusterClientBuilder};
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionAddr, ConnectionInfo, FromRedisValue};
use redis::{IntoConnectionInfo, RedisError, RedisResult, TlsCertificates};
use tokio::sync::Mutex;

use super::{StockError, StockResult};
use crate::error::Outage;
use crate::settings::{self, Secret};

/// How long a failure to connect is repeated to callers before the next attempt.
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A deposed master may go on answering, so the sentinels are asked again this often.
const SENTINEL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone)]
enum Target {
    Single(Client),
    Sentinel { sentinels: Vec<Client>, name: String, master: ConnectionInfo, authority: Option<Vec<u8>> },
    Cluster(ClusterClient),
}

enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

pub struct Link {
    target: Target,
    timeout: Duration,
    connection: ArcSwapOption<Connection>,
    last_failure: Mutex<Option<(Instant, Outage)>>,
}

impl Link {
    pub fn new(settings: &settings::Redis) -> anyhow::Result<Self> {
        let timeout = settings::millis(settings.timeout_ms);
        let authority = settings.ca_file.as_ref().map(std::fs::read).transpose().context("setting redis.ca_file")?;
        let parse = |name: &str, urls: &[Secret]| -> anyhow::Result<Vec<_>> {
            let parsed: RedisResult<_> = urls.iter().map(|url| url.expose().into_connection_info()).collect();
            parsed.map_err(|_| anyhow!("setting {name}: not a URL like redis://:password@host:6379"))
        };
        let mut nodes = parse("redis.url", &settings.url)?;
        let target = if settings.cluster {
            let mut builder = ClusterClientBuilder::new(nodes).retries(3).max_retry_wait(50).min_retry_wait(10);
            if authority.is_some() {
                builder = builder.certs(TlsCertificates { client_tls: None, root_cert: authority });
            }
            Target::Cluster(builder.connection_timeout(timeout).response_timeout(timeout).build()?)
        } else if let Some(name) = settings.sentinel_master.clone() {
            let sentinels = parse("redis.sentinels", &settings.sentinels)?.into_iter();
            let sentinels = sentinels.map(|node| client(node, &authority)).collect::<RedisResult<_>>()?;
            Target::Sentinel { sentinels, name, master: nodes.remove(0), authority }
        } else {
            Target::Single(client(nodes.remove(0), &authority)?)
        };
        Ok(Self { target, timeout, connection: ArcSwapOption::empty(), last_failure: Mutex::new(None) })
    }

    pub fn sibling(&self) -> Self {
        let (target, timeout) = (self.target.clone(), self.timeout);
        Self { target, timeout, connection: ArcSwapOption::empty(), last_failure: Mutex::new(None) }
    }

    pub async fn query<T: FromRedisValue>(self: &Arc<Self>, command: &Cmd) -> StockResult<T> {
        let connection = self.connection().await?;
        let answer = match &*connection {
            Connection::Single(single) => command.query_async(&mut single.clone()).await,
            Connection::Cluster(cluster) => command.query_async(&mut cluster.clone()).await,
        };
        answer.map_err(|error| {
            let Some(code) = error.code() else {
                self.forget(&connection);
                return outage(&error).maybe_done().into();
            };
            if matches!(code, "READONLY" | "NOAUTH") {
                self.forget(&connection);
            }
            // The cluster client resends, so an error from the server says nothing of earlier attempts.
            let maybe_done = code == "ERR" || matches!(self.target, Target::Cluster(_));
            match (code, error.detail()) {
                ("STALE", Some(reason)) => StockError::Stale(reason.split(" script:").next().unwrap_or(reason).into()),
                _ => Outage { maybe_done, ..outage(&error) }.into(),
            }
        })
    }

    fn forget(&self, connection: &Arc<Connection>) {
        self.connection.compare_and_swap(connection, None);
    }

    async fn connection(self: &Arc<Self>) -> Result<Arc<Connection>, Outage> {
        if let Some(connection) = self.connection.load_full() {
            return Ok(connection);
        }
        let mut last_failure = self.last_failure.lock().await;
        if let Some(connection) = self.connection.load_full() {
            return Ok(connection);
        }
        if let Some((_, outage)) = last_failure.as_ref().filter(|(at, _)| at.elapsed() < RECONNECT_PAUSE) {
            return Err(outage.clone());
        }
        let connection =
            self.connect().await.map_err(|error| last_failure.insert((Instant::now(), outage(&error))).1.clone())?;
        self.connection.store(Some(connection.clone()));
        Ok(connection)
    }

    async fn connect(self: &Arc<Self>) -> RedisResult<Arc<Connection>> {
        match &self.target {
            Target::Single(client) => Ok(Arc::new(Connection::Single(open(client, self.timeout).await?))),
            Target::Cluster(client) => Ok(Arc::new(Connection::Cluster(client.get_async_connection().await?))),
            Target::Sentinel { sentinels, name, master, authority } => {
                let address = ask_sentinels(sentinels, name, self.timeout).await?;
                let (host, port) = address.clone();
                let node = master.clone().set_addr(match master.addr().clone() {
                    ConnectionAddr::TcpTls { insecure, tls_params, .. } => {
                        ConnectionAddr::TcpTls { host, port, insecure, tls_params }
                    }
                    _ => ConnectionAddr::Tcp(host, port),
                });
                let connection = Arc::new(Connection::Single(open(&client(node, authority)?, self.timeout).await?));
                self.watch_for_failover(&connection, address, sentinels.clone(), name.clone());
                Ok(connection)
            }
        }
    }

    fn watch_for_failover(
        self: &Arc<Self>,
        connection: &Arc<Connection>,
        address: Address,
        sentinels: Vec<Client>,
        name: String,
    ) {
        let (link, connection, timeout) = (Arc::downgrade(self), Arc::downgrade(connection), self.timeout);
        tokio::spawn(async move {
            while connection.strong_count() > 0 {
                tokio::time::sleep(SENTINEL_INTERVAL).await;
                let moved = ask_sentinels(&sentinels, &name, timeout).await.is_ok_and(|now| now != address);
                if let (true, Some(link), Some(connection)) = (moved, link.upgrade(), connection.upgrade()) {
                    link.forget(&connection);
                }
            }
        });
    }
}

type Address = (String, u16);

/// Asks all sentinels at once, and believes the one that knows of the latest failover.
async fn ask_sentinels(sentinels: &[Client], name: &str, timeout: Duration) -> RedisResult<Address> {
    let ask = async |sentinel| -> RedisResult<(u64, Address)> {
        let mut connection = open(sentinel, timeout.min(SENTINEL_INTERVAL)).await?;
        let mut questions = redis::pipe();
        questions.cmd("SENTINEL").arg("MASTER").arg(name).cmd("SENTINEL").arg("GET-MASTER-ADDR-BY-NAME").arg(name);
        let (master, address): (std::collections::HashMap<String, String>, Address) =
            questions.query_async(&mut connection).await?;
        Ok((master.get("config-epoch").and_then(|epoch| epoch.parse().ok()).unwrap_or(0), address))
    };
    let answers = futures_util::future::join_all(sentinels.iter().map(ask)).await;
    let latest = answers.into_iter().max_by_key(|answer| answer.as_ref().ok().map(|(epoch, _)| *epoch));
    Ok(latest.expect("the settings name at least one sentinel")?.1)
}

fn client(node: ConnectionInfo, authority: &Option<Vec<u8>>) -> RedisResult<Client> {
    match authority {
        Some(_) => Client::build_with_tls(node, TlsCertificates { client_tls: None, root_cert: authority.clone() }),
        None => Client::open(node),
    }
}

async fn open(client: &Client, timeout: Duration) -> RedisResult<MultiplexedConnection> {
    let config = AsyncConnectionConfig::new().set_connection_timeout(Some(timeout)).set_response_timeout(Some(timeout));
    client.get_multiplexed_async_connection_with_config(&config).await
}

fn outage(error: &RedisError) -> Outage {
    match error.code() {
        Some(code) => Outage::new("Redis", format_args!("{code} {}", error.detail().unwrap_or_default())),
        None => Outage::new("Redis", error),
    }
}

/// Whether the server itself turned the command down, for a reason that waiting does not cure.
pub fn is_refusal(outage: &Outage) -> bool {
    ["ERR", "NOPERM", "NOAUTH", "WRONGPASS", "Password authentication failed"]
        .iter()
        .any(|start| outage.cause.starts_with(start))
}
