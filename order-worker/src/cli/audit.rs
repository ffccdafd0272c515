use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::terminal::{Terminal, table};
use crate::ops::audit::{audit, repair};
use crate::ops::sale_number;
use crate::stores::Stores;

#[derive(clap::Args)]
pub struct Arguments {
    /// [default: every sale that is not archived]
    #[arg(long, value_name = "ID")]
    sale: Option<String>,
    /// Rebuild each sale that has a fault from MySQL's orders. It stops for a few seconds
    #[arg(long)]
    repair: bool,
    /// With --repair, only audit
    #[arg(long, requires = "repair")]
    dry_run: bool,
    /// Accepted for scripts; a repair loses nothing, so it never asks
    #[arg(long, short, requires = "repair")]
    yes: bool,
}

pub async fn run(arguments: Arguments, stores: &Stores, terminal: &Terminal) -> Result<bool> {
    let sales = match sale_number(stores, arguments.sale.as_deref()).await? {
        Some(sale) => vec![sale],
        None => stores.ledger.current_heads().await?.iter().map(|head| head.number).collect(),
    };
    let check = async |sale| match arguments.repair && !arguments.dry_run {
        true => repair(stores, sale, &terminal.operator).await,
        false => audit(stores, sale).await,
    };
    let audits: Vec<_> = stream::iter(sales).map(check).buffered(4).try_collect().await?;
    let ok = audits.iter().all(|audit| audit.ok);
    let mut text = table(
        &serde_json::to_value(&audits)?,
        "sale_id ok orders stock available queued unpaid paid open_dead_letters",
    );
    for audit in &audits {
        text.extend(audit.faults.iter().map(|fault| format!("\nFAULT {}: {fault}", audit.sale_id)));
    }
    text.extend(ok.then_some("\nThe audit is clean"));
    terminal.show(&json!({"ok": ok, "sales": audits}), text).map(|()| ok)
}
