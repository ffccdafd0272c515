//! The identity provider's public keys, kept current.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use common::error::{Outage, Result};
use common::settings::Secret;
use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, AlgorithmFamily, DecodingKey, Validation};
use serde::Deserialize;
use tokio::sync::{Notify, watch};

use super::tokens::{Verifier, unauthorized};

/// However many tokens name unknown keys, the provider is asked at most this often.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(1);
const FETCH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 1 << 20;

type Keys = Vec<(Option<String>, Arc<Verifier>)>;

#[derive(Default)]
struct Fetched {
    /// The last good set: a provider that is down locks nobody out.
    keys: Keys,
    attempted_at: Option<Instant>,
    failure: Option<Outage>,
}

impl Fetched {
    fn find(&self, id: Option<&str>) -> Option<Arc<Verifier>> {
        let only = id.is_none() && self.keys.len() == 1;
        self.keys.iter().find(|(known, _)| only || known.as_deref() == id).map(|(_, verifier)| verifier.clone())
    }
}

pub struct KeySet {
    fetched: watch::Receiver<Fetched>,
    wanted: Arc<Notify>,
}

impl KeySet {
    pub fn follow(url: &Secret, refresh_seconds: NonZeroU32, rules: &Validation) -> anyhow::Result<Self> {
        let url = reqwest::Url::parse(url.expose()).ok().filter(|url| url.scheme().starts_with("http"));
        let url = url.context("setting auth.jwks_url: not an HTTP URL")?;
        let client = reqwest::Client::builder().timeout(FETCH_TIMEOUT).https_only(url.scheme() == "https").build()?;
        let ((sender, fetched), wanted) = (watch::channel(Fetched::default()), Arc::new(Notify::new()));
        let (rules, asked, refresh) =
            (rules.clone(), wanted.clone(), Duration::from_secs(refresh_seconds.get().into()));
        tokio::spawn(async move {
            loop {
                let attempted_at = Instant::now();
                let keys =
                    fetch(&client, &url, &rules).await.map_err(|error| Outage::new("JWKS", format_args!("{error:#}")));
                let pause = if keys.is_ok() { refresh } else { MIN_FETCH_INTERVAL * 5 };
                sender.send_modify(|fetched| {
                    fetched.attempted_at = Some(attempted_at);
                    fetched.failure = keys.map(|keys| fetched.keys = keys).err().inspect(Outage::log);
                });
                let _ = tokio::time::timeout(pause, asked.notified()).await;
                tokio::time::sleep_until((attempted_at + MIN_FETCH_INTERVAL).into()).await;
            }
        });
        Ok(Self { fetched, wanted })
    }

    /// A key that is not known may be brand new, so the answer waits for one more fetch.
    pub async fn verifier(&self, id: Option<&str>) -> Result<Arc<Verifier>> {
        if let Some(verifier) = self.fetched.borrow().find(id) {
            return Ok(verifier);
        }
        let (asked, mut fetched) = (Instant::now(), self.fetched.clone());
        self.wanted.notify_one();
        let fetched =
            fetched.wait_for(|fetched| fetched.attempted_at >= Some(asked) || fetched.find(id).is_some()).await;
        let fetched = fetched.map_err(|stopped| Outage::new("JWKS", stopped))?;
        match (fetched.find(id), &fetched.failure) {
            (Some(verifier), _) => Ok(verifier),
            (None, Some(failure)) => Err(failure.clone().into()),
            (None, None) => Err(unauthorized("the token's key (kid) is not in the key set").into()),
        }
    }
}

async fn fetch(client: &reqwest::Client, url: &reqwest::Url, rules: &Validation) -> anyhow::Result<Keys> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let response = client.get(url.clone()).send().await.and_then(reqwest::Response::error_for_status);
    let (mut response, mut body) = (response.map_err(reqwest::Error::without_url)?, Vec::new());
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_BYTES, "the key set is larger than {MAX_BYTES} bytes");
    }
    // A set may also hold keys for encryption, or of kinds that are unknown here.
    let keys =
        serde_json::from_slice::<Set>(&body)?.keys.into_iter().filter_map(|key| serde_json::from_value(key).ok());
    Ok(keys.filter_map(|jwk: Jwk| Some((jwk.common.key_id.clone(), Arc::new(verifier(&jwk, rules)?)))).collect())
}

fn verifier(jwk: &Jwk, rules: &Validation) -> Option<Verifier> {
    let key = DecodingKey::from_jwk(jwk).ok()?;
    // A shared secret that is published is no secret.
    if key.family() == AlgorithmFamily::Hmac || jwk.common.public_key_use == Some(PublicKeyUse::Encryption) {
        return None;
    }
    let mut rules = rules.clone();
    rules.algorithms = match jwk.common.key_algorithm {
        Some(named) => vec![named.to_string().parse::<Algorithm>().ok()?],
        None => key.family().algorithms().to_vec(),
    };
    Some(Verifier { key, rules })
}
