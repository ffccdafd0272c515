use std::path::PathBuf;

use anyhow::Result;
use common::domain::{BuyerId, check_text};
use serde_json::json;

use super::terminal::{Consent, Terminal};
use crate::ops::buyers::set_bans;
use crate::sheets::{FileOptions, read_buyers};
use crate::stores::Stores;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Refuse these buyers' purchases in every sale. Their orders stay
    Ban(Arguments),
    /// Let them buy again
    Unban(Arguments),
}

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(required_unless_present = "file")]
    buyers: Vec<BuyerId>,
    /// One buyer in each row, or a sheet with a buyer_id column
    #[arg(long)]
    file: Option<PathBuf>,
    /// For the record
    #[arg(long)]
    reason: Option<String>,
    #[command(flatten)]
    reading: FileOptions,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(command: Command, stores: &Stores, terminal: &Terminal) -> Result<()> {
    let (banned, verb, Arguments { mut buyers, file, reason, reading, consent }) = match command {
        Command::Ban(arguments) => (true, "Ban", arguments),
        Command::Unban(arguments) => (false, "Unban", arguments),
    };
    reason.iter().try_for_each(|reason| check_text("--reason", reason, 256))?;
    buyers.extend(file.as_ref().map(|file| read_buyers(file, &reading)).transpose()?.unwrap_or_default());
    let (count, sample) = (buyers.len(), buyers.iter().take(5).map(BuyerId::as_str).collect::<Vec<_>>());
    let what = format!("{count} buyers, starting with {sample:?}");
    if !(Consent { yes: consent.yes || file.is_none(), ..consent }).given(&format!("{verb} {what}?"))? {
        let dry = json!({"buyers": count, "banned": banned, "ids": buyers, "dry_run": true});
        return terminal.show(&dry, format!("Would {} {what}", verb.to_lowercase()));
    }
    terminal.show(
        &set_bans(stores, &buyers, banned, &terminal.operator, reason.as_deref()).await?,
        format!("{verb}ned {count} buyers"),
    )
}
