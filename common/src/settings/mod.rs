//! Settings for both binaries: defaults, then a TOML file, then `DOORBUSTER_…` variables.

mod sections;
mod values;

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use actix_web::http::Uri;
use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Config, Environment, File, FileFormat, Value, ValueKind};

pub use self::sections::*;
pub use self::values::{List, Network, Secret};

pub const DEFAULTS: &str = include_str!("defaults.toml");

pub fn millis(setting: NonZeroU32) -> Duration {
    Duration::from_millis(setting.get().into())
}

impl Settings {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let read = |path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", Path::display(path)));
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self::from_sources(&file.map(read).transpose()?.unwrap_or_default(), variables.collect())
    }

    pub fn from_sources(toml: &str, variables: HashMap<String, String>) -> Result<Self> {
        let variables = Environment::with_prefix("DOORBUSTER")
            .prefix_separator("_")
            .separator("__")
            .ignore_empty(true)
            .source(Some(variables));
        let merged = Config::builder()
            .add_source(File::from_str(DEFAULTS, FileFormat::Toml))
            .add_source(File::from_str(toml, FileFormat::Toml))
            .add_source(variables)
            .build()
            .map_err(|error| anyhow!("settings: {}", without_quoted_lines(&error.to_string())))?;
        refuse_fractions("", &merged.cache)?;
        let settings: Self = serde_path_to_error::deserialize(merged)
            .map_err(|error| anyhow!("setting {}: {}", error.path(), error.inner()))?;
        settings.check()?;
        Ok(settings)
    }

    pub fn check_for_gateway(&self) -> Result<()> {
        let Auth { jwt_secret, jwks_url, service_keys, .. } = &self.auth;
        ensure!(
            jwt_secret.is_some() || jwks_url.is_some() || !service_keys.is_empty(),
            "the gateway needs the setting auth.jwt_secret, auth.jwks_url or auth.service_keys"
        );
        for origin in self.gateway.cors_origins.iter().filter(|origin| *origin != "*") {
            let bare = |uri: Uri| {
                uri.scheme().zip(uri.authority()).is_some_and(|(scheme, host)| format!("{scheme}://{host}") == *origin)
            };
            ensure!(
                origin.parse().is_ok_and(bare),
                "setting gateway.cors_origins: {origin:?} is not like https://shop.example.com"
            );
        }
        Ok(())
    }

    pub fn check_for_worker(&self) -> Result<()> {
        ensure!(!self.auth.admin_keys.is_empty(), "the worker needs the setting auth.admin_keys");
        Ok(())
    }

    fn check(&self) -> Result<()> {
        crate::domain::check_name("setting namespace", &self.namespace)?;
        let Self { redis, kafka, mysql, auth, .. } = self;
        for (name, missing) in [
            ("redis.url", redis.url.is_empty()),
            ("kafka.brokers", kafka.brokers.is_empty()),
            ("mysql.url", mysql.url.is_none()),
        ] {
            let variable = name.to_uppercase().replace('.', "__");
            ensure!(!missing, "setting {name} is required: put it in the --config file or in DOORBUSTER_{variable}");
        }
        ensure!(redis.cluster || redis.url.len() == 1, "setting redis.url: several URLs need redis.cluster");
        ensure!(
            redis.sentinels.is_empty() == redis.sentinel_master.is_none(),
            "settings redis.sentinels and redis.sentinel_master go together"
        );
        ensure!(
            !redis.cluster || redis.sentinels.is_empty(),
            "settings redis.cluster and redis.sentinels exclude each other"
        );
        ensure!(
            kafka.username.is_some() == kafka.password.is_some(),
            "settings kafka.username and kafka.password go together"
        );
        ensure!(kafka.tls || kafka.ca_file.is_none(), "setting kafka.ca_file needs kafka.tls");
        ensure!(
            auth.jwt_secret.as_ref().is_none_or(|secret| secret.expose().len() >= 32),
            "setting auth.jwt_secret must have at least 32 bytes"
        );
        ensure!(
            auth.jwks_url.is_none() || (auth.issuer.is_some() && auth.audience.is_some()),
            "setting auth.jwks_url requires auth.issuer and auth.audience"
        );
        for (name, keys) in [("service_keys", &auth.service_keys), ("admin_keys", &auth.admin_keys)] {
            ensure!(
                keys.iter().all(|key| key.expose().len() >= 16),
                "setting auth.{name}: a key must have at least 16 bytes"
            );
        }
        ensure!(self.worker.batch_records.get() <= 10_000, "setting worker.batch_records must be at most 10000");
        Ok(())
    }
}

/// A TOML error quotes the line at fault, which may hold a password.
fn without_quoted_lines(error: &str) -> String {
    let quoted = |line: &&str| line.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ').starts_with('|');
    error.lines().filter(|line| !quoted(line) && !line.is_empty()).collect::<Vec<_>>().join(": ")
}

/// No setting is a fraction, and `config` would round one without a word.
fn refuse_fractions(path: &str, value: &Value) -> Result<()> {
    match &value.kind {
        ValueKind::Float(_) => bail!("setting {}: must be a whole number or a string", &path[1..]),
        ValueKind::Table(table) => {
            table.iter().try_for_each(|(key, value)| refuse_fractions(&format!("{path}.{key}"), value))
        }
        ValueKind::Array(items) => items.iter().try_for_each(|item| refuse_fractions(path, item)),
        _ => Ok(()),
    }
}
