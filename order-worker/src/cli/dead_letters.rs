use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result};
use common::domain::{OrderId, check_text, page_size};
use common::ledger::LetterState;

use super::terminal::{Consent, Terminal, progress};
use crate::ops::dead_letters::{self, LettersDone, Selection, Work};
use crate::stores::Stores;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters
    List {
        #[command(flatten)]
        selection: Selection,
        #[arg(long, default_value = "open")]
        state: LetterState,
        #[arg(long, value_name = "ID")]
        after: Option<OrderId>,
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Show one, with its payload
    Show { id: OrderId },
    /// Try to store open letters again; exit 1 if some still fail. Safe to repeat and to interrupt
    Replay {
        #[command(flatten)]
        selection: Selection,
        /// The most letters in a second
        #[arg(long, value_name = "N")]
        per_second: Option<NonZeroU32>,
        /// A corrected record for the one --id. Its sale stops for a few seconds
        #[arg(long, value_name = "FILE", requires = "ids")]
        payload: Option<PathBuf>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give open letters up: their orders count as cancelled, and their units go on sale again
    Discard {
        #[command(flatten)]
        selection: Selection,
        /// The reason that the orders' events give
        #[arg(long)]
        note: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(command: Command, stores: &Stores, terminal: &Terminal) -> Result<bool> {
    let operator = &terminal.operator;
    let work_on = async |selection, work, verb, consent: Consent| -> Result<LettersDone> {
        let counted = dead_letters::work_on(stores, &selection, Work::Count, operator, drop).await?;
        let consent = Consent { yes: consent.yes || counted.matched == 0, ..consent };
        match consent.given(&format!("{verb} {} dead letters?", counted.matched))? {
            true => Ok(dead_letters::work_on(stores, &selection, work, operator, progress(counted.matched)).await?),
            false => Ok(counted),
        }
    };
    let done = match &command {
        Command::List { selection, state, after, limit } => {
            let page = dead_letters::page(stores, selection, *state, *after, page_size(*limit)?).await?;
            return terminal.show_table(&page, "id sale_id failed_at reason detail").map(|()| true);
        }
        Command::Show { id } => return terminal.show_fields(&dead_letters::find(stores, *id).await?).map(|()| true),
        Command::Replay { selection, payload: Some(file), consent, .. } => {
            let payload = std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            dead_letters::correct(stores, selection, &payload, consent.dry_run, operator).await?
        }
        Command::Replay { selection, per_second, consent, .. } => {
            work_on(selection.clone(), Work::Replay { per_second: *per_second }, "Replay", *consent).await?
        }
        Command::Discard { selection, note, consent } => {
            note.iter().try_for_each(|note| check_text("--note", note, 256))?;
            work_on(selection.clone(), Work::Discard { note: note.as_deref() }, "Discard", *consent).await?
        }
    };
    let LettersDone { matched, replayed, failed, discarded, dry_run } = done;
    let text = match dry_run {
        true => format!("{matched} open dead letters match"),
        false => format!(
            "Of {matched} dead letters, {replayed} were replayed, {discarded} discarded, and {failed} failed again"
        ),
    };
    terminal.show(&done, text).map(|()| failed == 0)
}
