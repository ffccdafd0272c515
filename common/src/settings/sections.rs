//! The shape of the settings. `defaults.toml` explains each one.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use serde::Deserialize;

use super::{List, Network, Secret};

macro_rules! sections {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $kind:ty),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($(#[$attribute])* pub $field: $kind),* }
    )*};
}

sections! {
    Settings {
        namespace: String,
        redis: Redis,
        kafka: Kafka,
        mysql: Mysql,
        auth: Auth,
        gateway: Gateway,
        limits: Limits,
        orders: Orders,
        worker: Worker,
        notices: Notices,
        #[serde(default)]
        webhooks: BTreeMap<String, Webhook>,
        email: Email,
        log: Log,
    }
    Redis {
        #[serde(default)]
        url: List<Secret>,
        cluster: bool,
        sentinels: List<Secret>,
        sentinel_master: Option<String>,
        ca_file: Option<PathBuf>,
        timeout_ms: NonZeroU32,
    }
    Kafka {
        #[serde(default)]
        brokers: List<String>,
        tls: bool,
        ca_file: Option<PathBuf>,
        username: Option<String>,
        password: Option<Secret>,
        sasl_mechanism: String,
        partitions: NonZeroU16,
        replication_factor: Option<NonZeroU16>,
        timeout_ms: NonZeroU32,
    }
    Mysql {
        url: Option<Secret>,
        max_connections: NonZeroU32,
        timeout_ms: NonZeroU32,
    }
    Auth {
        jwt_secret: Option<Secret>,
        jwks_url: Option<Secret>,
        issuer: Option<String>,
        audience: Option<String>,
        jwks_refresh_seconds: NonZeroU32,
        service_keys: List<Secret>,
        admin_keys: List<Secret>,
    }
    Gateway {
        listen: SocketAddr,
        metrics_listen: SocketAddr,
        threads: Option<NonZeroU16>,
        cors_origins: List<String>,
        trusted_proxies: List<Network>,
        max_connections: NonZeroU32,
        max_in_flight: NonZeroU32,
        max_long_polls: u32,
        stop_delay_seconds: u32,
    }
    Limits {
        buyer_per_second: u32,
        buyer_burst: NonZeroU32,
        address_per_second: u32,
        address_burst: NonZeroU32,
    }
    Orders {
        pay_grace_seconds: u32,
    }
    Worker {
        listen: SocketAddr,
        batch_records: NonZeroU16,
        archive_after_seconds: u32,
        audit_interval_seconds: u32,
    }
    Notices {
        retry_seconds: List<u32>,
        timeout_ms: NonZeroU32,
        concurrency: NonZeroU16,
        max_per_second: NonZeroU32,
    }
    Webhook {
        url: Secret,
        secrets: List<Secret>,
        #[serde(default)]
        events: List<String>,
    }
    Email {
        smtp_url: Option<Secret>,
        from: Option<String>,
        templates: Option<PathBuf>,
    }
    Log {
        level: String,
        format: LogFormat,
        access_one_in: u32,
        otlp_endpoint: Option<Secret>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Json,
    Text,
}
