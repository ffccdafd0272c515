use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use common::domain::{SalePatch, SaleSpec, SaleState, from_json};
use common::ledger::SaleFilter;
use serde_json::json;
use serde_json::value::RawValue;

use super::import;
use super::sale_flags::{Fields, ProductFlags, TermsFlags};
use super::terminal::{Consent, Terminal};
use crate::ops::pause::{self, Target};
use crate::ops::{overview, sales};
use crate::stores::Stores;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a sale and load it into Redis
    Create {
        /// The sale as the admin API takes it; flags override its fields
        #[arg(long, value_name = "JSON_FILE")]
        file: Option<PathBuf>,
        #[command(flatten)]
        product: ProductFlags,
        #[command(flatten)]
        terms: TermsFlags,
    },
    /// Create the sales of a CSV or xlsx sheet, all or none
    Import(import::Arguments),
    /// List sales
    List {
        #[arg(long)]
        group: Option<String>,
        #[arg(long)]
        state: Option<SaleState>,
        /// Include archived sales
        #[arg(long)]
        archived: bool,
    },
    /// Show a sale
    Show { id: String },
    /// Change a sale's terms; never its stock, or an accepted order
    Edit {
        id: String,
        #[command(flatten)]
        terms: TermsFlags,
        /// Remove an optional field
        #[arg(long, value_name = "FIELD", value_parser = ["ends_at", "group", "points_price", "waiting_room", "challenge", "metadata"])]
        clear: Vec<String>,
    },
    /// Stop selling. It works while MySQL is down
    Pause(Which),
    /// Sell again after a pause or a freeze
    Resume(Which),
    /// Add stock, or remove some, which stops the sale for a few seconds
    Restock {
        id: String,
        /// Units to add; below zero, units to remove
        #[arg(long, value_name = "N", allow_negative_numbers = true)]
        delta: i64,
        #[arg(long)]
        variant: Option<String>,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("target").required(true))]
pub struct Which {
    #[arg(group = "target")]
    id: Option<String>,
    /// Every sale of this group
    #[arg(long, group = "target")]
    group: Option<String>,
    /// Every frozen sale
    #[arg(long, group = "target")]
    frozen: bool,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(command: Command, stores: &Stores, terminal: &Terminal) -> Result<()> {
    let operator = &terminal.operator;
    let sale = match command {
        Command::Import(arguments) => return import::run(arguments, stores, terminal).await,
        Command::Pause(which) => return switch(which, true, stores, terminal).await,
        Command::Resume(which) => return switch(which, false, stores, terminal).await,
        Command::List { group, state, archived } => {
            let sales =
                overview::sales(stores, &SaleFilter { group, with_archived: archived }, state, None, usize::MAX)
                    .await?;
            let columns = "id state group starts_at price currency stock available queued unpaid paid frozen title";
            return terminal.show_table(&json!({"data": sales, "next": null}), columns);
        }
        Command::Show { id } => overview::sale(stores, &id).await?,
        Command::Create { file, product, terms } => {
            let text = file
                .map(|file| std::fs::read(&file).with_context(|| format!("cannot read {}", file.display())))
                .transpose()?;
            let mut fields: Fields = from_json(text.as_deref().unwrap_or(b"{}"))?;
            fields.extend(product.fields().into_iter().chain(terms.fields()));
            for field in ["id", "title", "price", "currency", "starts_at"] {
                ensure!(fields.contains_key(field), "--{} is required", field.replace('_', "-"));
            }
            let spec: SaleSpec = from_json(&serde_json::to_vec(&fields)?)?;
            sales::create(stores, &spec, operator).await?;
            overview::sale(stores, &spec.id).await?
        }
        Command::Edit { id, terms, clear } => {
            let mut fields = terms.fields();
            fields.extend(clear.into_iter().map(|field| (field, RawValue::NULL.to_owned())));
            ensure!(!fields.is_empty(), "name a field to change; see --help");
            sales::edit(stores, &id, &SalePatch(fields), operator).await?
        }
        Command::Restock { id, delta, variant } => {
            sales::restock(stores, &id, variant.as_deref(), delta, operator).await?
        }
    };
    terminal.show_fields(&sale)
}

async fn switch(
    Which { id, group, consent, .. }: Which,
    paused: bool,
    stores: &Stores,
    terminal: &Terminal,
) -> Result<()> {
    let target = id.map(Target::Sale).or(group.map(Target::Group)).unwrap_or(Target::Frozen);
    let verb = if paused { "Pause" } else { "Resume" };
    if consent.dry_run || !(consent.yes || matches!(target, Target::Sale(_))) {
        let (sales, _) = pause::select_for_pause(stores, &target).await?;
        let ids: Vec<_> = sales.iter().map(|(product, _)| product.id.as_str()).collect();
        if !consent.given(&format!("{verb} {}?", ids.join(", ")))? {
            return terminal.show(
                &json!({"sales": ids, "paused": paused, "dry_run": true}),
                format!("Would {}: {}", verb.to_lowercase(), ids.join(", ")),
            );
        }
    }
    let switched = match paused {
        true => pause::pause(stores, &target, &terminal.operator).await?,
        false => pause::resume(stores, &target, &terminal.operator).await?,
    };
    terminal.show(&switched, format!("{verb}d: {}", switched.sales.join(", ")))
}
