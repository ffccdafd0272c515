//! Webhooks by the Standard Webhooks specification.

use anyhow::{Context, ensure};
use common::domain::{Event, EventKind, EventView, Time};
use common::settings::{self, Secret};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url, redirect};
use serde::Serialize;
use standardwebhooks::{HEADER_WEBHOOK_ID, HEADER_WEBHOOK_SIGNATURE, HEADER_WEBHOOK_TIMESTAMP};

use super::Failure;

/// The base64 of 24 bytes, which is the least that the specification allows.
const MIN_SECRET_LENGTH: usize = 32;

pub struct Webhook {
    client: Client,
    url: Url,
    signers: Vec<standardwebhooks::Webhook>,
}

#[derive(Serialize)]
struct Payload<'a> {
    #[serde(rename = "type")]
    kind: EventKind,
    timestamp: Time,
    data: EventView<'a>,
}

impl Webhook {
    pub fn new(name: &str, settings: &settings::Webhook, notices: &settings::Notices) -> anyhow::Result<Self> {
        let url = Url::parse(settings.url.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let signer = |secret: &Secret| {
            let key = secret.expose().strip_prefix("whsec_").filter(|key| key.len() >= MIN_SECRET_LENGTH);
            let signer = key.and_then(|key| standardwebhooks::Webhook::new(key).ok());
            signer.with_context(|| {
                format!("setting webhooks.{name}.secrets: each is whsec_ and at least 24 bytes in base64")
            })
        };
        ensure!(!settings.secrets.is_empty(), "setting webhooks.{name}.secrets: needs at least one");
        let client = Client::builder().timeout(settings::millis(notices.timeout_ms)).redirect(redirect::Policy::none());
        Ok(Self {
            client: client.user_agent(concat!("Doorbuster/", env!("CARGO_PKG_VERSION"))).build()?,
            url: url.with_context(|| format!("setting webhooks.{name}.url: not an HTTP URL"))?,
            signers: settings.secrets.iter().map(signer).collect::<anyhow::Result<_>>()?,
        })
    }

    pub async fn send(&self, event: &Event) -> Result<(), Failure> {
        let body =
            serde_json::to_vec(&Payload { kind: event.kind, timestamp: event.at, data: event.view() }).expect("JSON");
        let (id, now) = (format!("evt_{}", event.cursor), Time::now().utc().timestamp());
        let signatures: Vec<_> =
            self.signers.iter().map(|signer| signer.sign(&id, now, &body).expect("JSON is UTF-8")).collect();
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header(HEADER_WEBHOOK_ID, id)
            .header(HEADER_WEBHOOK_TIMESTAMP, now)
            .header(HEADER_WEBHOOK_SIGNATURE, signatures.join(" "));
        // The URL may hold a token, so it stays out of the error.
        let failed =
            |error: reqwest::Error| Failure::Passing(format!("{:#}", anyhow::Error::from(error.without_url())));
        let mut response = request.body(body).send().await.map_err(failed)?;
        // Reading a short answer to its end lets the connection be used again.
        for _ in 0..4 {
            let Ok(Some(_)) = response.chunk().await else { break };
        }
        if response.status().is_success() {
            Ok(())
        } else {
            Err(Failure::Passing(format!("HTTP {}", response.status())))
        }
    }
}
