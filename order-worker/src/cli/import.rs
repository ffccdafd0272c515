use std::path::PathBuf;

use anyhow::Result;

use super::terminal::{Consent, Terminal, table};
use crate::ops::import::{self, Imported};
use crate::sheets::{FileOptions, ValueOptions, read_sales};
use crate::stores::Stores;

#[derive(clap::Args)]
pub struct Arguments {
    file: PathBuf,
    /// Change the terms of sales that exist with other values
    #[arg(long)]
    update: bool,
    #[command(flatten)]
    values: ValueOptions,
    #[command(flatten)]
    reading: FileOptions,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(arguments: Arguments, stores: &Stores, terminal: &Terminal) -> Result<()> {
    let sheet = read_sales(&arguments.file, &arguments.reading, &arguments.values)?;
    let plan = import::plan(stores, sheet, arguments.update).await?;
    let Imported { created, updated, .. } = &plan.summary;
    let question = format!("{}\nCreate {} and update {} sales?", as_read(&plan.summary)?, created.len(), updated.len());
    let imported =
        match created.len() + updated.len() == 0 && !arguments.consent.dry_run || arguments.consent.given(&question)? {
            true => import::run(stores, plan, &terminal.operator).await?,
            false => plan.summary,
        };
    let (created, updated, unchanged) = (imported.created.len(), imported.updated.len(), imported.unchanged.len());
    let text = match imported.dry_run {
        true => {
            format!("{}\nWould create {created} and update {updated}; {unchanged} are unchanged", as_read(&imported)?)
        }
        false => format!("Created {created} and updated {updated}; {unchanged} are unchanged{}", ignored(&imported)),
    };
    terminal.show(&imported, text)
}

/// The values as they were understood, which is what a person should check.
fn as_read(imported: &Imported) -> Result<String> {
    Ok(table(
        &serde_json::to_value(&imported.sales)?,
        "id starts_at ends_at price currency stock max_per_buyer group title",
    ) + &ignored(imported))
}

fn ignored(imported: &Imported) -> String {
    match &imported.ignored_columns[..] {
        [] => String::new(),
        columns => format!("\nColumns that were not read: {columns:?}"),
    }
}
