use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use common::domain::{BuyerId, OrderId, Status, StoredOrder, check_text, page_size};
use common::ledger::OrderFilter;
use serde_json::json;

use super::terminal::{Consent, Terminal, progress};
use crate::ops::export::{Format, export};
use crate::ops::orders::{Cancelled, Selection, cancel};
use crate::ops::sale_number;
use crate::sheets::{FileOptions, read_buyers};
use crate::stores::Stores;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List stored orders
    List {
        #[command(flatten)]
        filter: Filter,
        #[arg(long, value_name = "ID")]
        after: Option<OrderId>,
        #[arg(long)]
        limit: Option<u32>,
    },
    /// Write stored orders as CSV or JSON Lines
    Export(Export),
    /// Cancel the unpaid orders that match everything given
    Cancel(Cancel),
}

#[derive(clap::Args)]
pub struct Filter {
    #[arg(long)]
    sale: Option<String>,
    #[arg(long)]
    buyer: Option<BuyerId>,
    #[arg(long)]
    status: Option<Status>,
}

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    filter: Filter,
    /// [default: jsonl for a .jsonl file, or with --json and no file; else csv]
    #[arg(long)]
    format: Option<Format>,
    /// Write here, and not to standard output. The file appears only when it is whole
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Start with the mark that makes Excel read UTF-8
    #[arg(long)]
    bom: bool,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("which").required(true).multiple(true))]
pub struct Cancel {
    #[arg(long = "id", value_name = "ID", group = "which")]
    ids: Vec<OrderId>,
    #[arg(long, group = "which")]
    sale: Option<String>,
    /// Orders at this price, like 36.99
    #[arg(long, value_name = "PRICE", requires = "sale")]
    unit_price: Option<String>,
    /// One buyer in each row, or a sheet with a buyer_id column
    #[arg(long, value_name = "FILE", group = "which")]
    buyers_file: Option<PathBuf>,
    /// For the orders' events
    #[arg(long, default_value = "cancelled by an operator")]
    reason: String,
    #[command(flatten)]
    reading: FileOptions,
    #[command(flatten)]
    consent: Consent,
}

impl Filter {
    async fn resolve(self, stores: &Stores) -> Result<OrderFilter> {
        let sale = sale_number(stores, self.sale.as_deref()).await?;
        Ok(OrderFilter { sale, buyer: self.buyer, status: self.status, ..OrderFilter::default() })
    }
}

pub async fn run(command: Command, stores: &Stores, terminal: &Terminal) -> Result<()> {
    match command {
        Command::List { filter, after, limit } => {
            let page = stores.ledger.order_page(&filter.resolve(stores).await?, after, page_size(limit)?).await?;
            terminal.show_table(
                &page.map(StoredOrder::view),
                "id sale_id status variant quantity total currency created_at buyer_id",
            )
        }
        Command::Export(arguments) => run_export(arguments, stores, terminal).await,
        Command::Cancel(arguments) => run_cancel(arguments, stores, terminal).await,
    }
}

async fn run_export(
    Export { filter, format, output, bom }: Export,
    stores: &Stores,
    terminal: &Terminal,
) -> Result<()> {
    let lines =
        output.as_ref().map_or(terminal.json, |path| path.extension().is_some_and(|extension| extension == "jsonl"));
    let (format, filter) =
        (format.unwrap_or(if lines { Format::Jsonl } else { Format::Csv }), filter.resolve(stores).await?);
    let progress = progress(stores.ledger.estimate_orders(&filter).await?);
    let write = async |out: &mut dyn Write| {
        out.write_all(if bom { "\u{feff}" } else { "" }.as_bytes())?;
        export(stores, filter, format, out, progress).await
    };
    let Some(path) = output else {
        let closed = |error: &anyhow::Error| {
            error.downcast_ref().is_some_and(|io: &std::io::Error| io.kind() == std::io::ErrorKind::BrokenPipe)
        };
        return write(&mut std::io::stdout().lock())
            .await
            .map(drop)
            .or_else(|error| if closed(&error) { Ok(()) } else { Err(error) });
    };
    let partial = path.with_added_extension("partial");
    let mut file = File::create(&partial).with_context(|| format!("cannot write {}", path.display()))?;
    let count = write(&mut file).await.inspect_err(|_| drop(std::fs::remove_file(&partial)))?;
    std::fs::rename(&partial, &path).with_context(|| format!("cannot write {}", path.display()))?;
    terminal.show(&json!({"orders": count, "file": path}), format!("Wrote {count} orders to {}", path.display()))
}

async fn run_cancel(arguments: Cancel, stores: &Stores, terminal: &Terminal) -> Result<()> {
    let Cancel { ids, sale, unit_price, buyers_file, reason, reading, consent } = arguments;
    check_text("--reason", &reason, 256)?;
    let selection =
        Selection { sale, unit_price, buyers: buyers_file.map(|file| read_buyers(&file, &reading)).transpose()?, ids };
    let mut outcome = Cancelled::default();
    if consent.dry_run || !consent.yes {
        outcome = cancel(stores, &selection, None, drop).await?;
    }
    if consent.given(&format!("Cancel {} unpaid orders?", outcome.cancelled))? {
        outcome = cancel(stores, &selection, Some((&terminal.operator, &reason)), progress(outcome.cancelled)).await?;
    }
    let mut text =
        format!("{} {} unpaid orders", if outcome.dry_run { "Would cancel" } else { "Cancelled" }, outcome.cancelled);
    text.extend(
        (outcome.paid > 0).then(|| format!("\n{} more match but are paid; the shop's refund ends those", outcome.paid)),
    );
    text.extend(
        (outcome.queued > 0)
            .then(|| format!("\n{} records are still queued; run this again once they are stored", outcome.queued)),
    );
    terminal.show(&outcome, text)
}
