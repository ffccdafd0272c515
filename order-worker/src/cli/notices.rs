use anyhow::Result;
use common::domain::{Time, page_size};
use serde_json::json;

use super::terminal::{Consent, Terminal};
use crate::ops::notices;
use crate::stores::Stores;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List notices that have not been delivered
    List {
        #[arg(long)]
        receiver: Option<String>,
        #[arg(long)]
        after: Option<String>,
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Send a receiver's undelivered notices now, with all their attempts anew
    Redeliver {
        /// email, or a webhook's name
        #[arg(long)]
        receiver: String,
        /// Also send every event from this time on again
        #[arg(long, value_name = "TIME")]
        since: Option<Time>,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, stores: &Stores, terminal: &Terminal) -> Result<()> {
    match command {
        Command::List { receiver, after, limit } => {
            let page = notices::failed(stores, receiver.as_deref(), after.as_deref(), page_size(limit)?).await?;
            terminal.show_table(&page, "receiver event_id attempts due_at last_error")
        }
        Command::Redeliver { receiver, since, consent } => {
            let also = since.map(|since| format!(", and every event since {since}")).unwrap_or_default();
            let what = format!("the undelivered notices of {receiver}{also}");
            if !consent.given(&format!("Send {what}?"))? {
                return terminal.show(&json!({"since": since, "dry_run": true}), format!("Would send {what}"));
            }
            let redelivery = notices::redeliver(stores, &receiver, since, &terminal.operator).await?;
            terminal.show(&redelivery, format!("{} undelivered notices are due now{also}", redelivery.retried))
        }
    }
}
