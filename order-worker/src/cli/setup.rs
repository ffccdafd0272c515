//! Commands for getting started.

use anyhow::{Context, Result};
use common::domain::{BuyerId, Time};
use common::settings::Settings;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use super::terminal::Terminal;
use crate::stores::Stores;
use crate::{ops, service};

#[derive(clap::Args)]
pub struct TokenArguments {
    #[arg(long, value_name = "ID")]
    buyer: BuyerId,
    #[arg(long, default_value_t = 3600)]
    valid_seconds: u32,
}

pub fn token(
    TokenArguments { buyer, valid_seconds }: TokenArguments,
    settings: &Settings,
    terminal: &Terminal,
) -> Result<()> {
    let secret = settings.auth.jwt_secret.as_ref().context("signing a token needs the setting auth.jwt_secret")?;
    let expires_at = Time::now().plus_seconds(valid_seconds);
    let mut claims = json!({"sub": buyer, "exp": expires_at.utc().timestamp()});
    for (claim, value) in [("iss", &settings.auth.issuer), ("aud", &settings.auth.audience)] {
        value.iter().for_each(|value| claims[claim] = json!(value));
    }
    let token =
        jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(secret.expose().as_bytes())?)?;
    terminal.show(&json!({"token": token, "expires_at": expires_at}), &token)
}

pub async fn migrate(stores: &Stores, terminal: &Terminal) -> Result<()> {
    stores.ledger.check_connection().await??;
    service::migrate(stores).await?;
    terminal.show(&json!({"ok": true}), "The schema and the topics are up to date")
}

pub async fn doctor(stores: &Stores, terminal: &Terminal) -> Result<bool> {
    let checks = ops::doctor::doctor(stores).await;
    let ok = checks.iter().all(|check| check.ok);
    let lines = checks
        .iter()
        .map(|check| format!("{:<5} {:<9}{}", if check.ok { "ok" } else { "FAULT" }, check.name, check.detail));
    terminal.show(&json!({"ok": ok, "checks": checks}), lines.collect::<Vec<_>>().join("\n")).map(|()| ok)
}
