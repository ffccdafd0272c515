//! Streams orders as CSV or JSON Lines.

use std::borrow::Cow;
use std::io::Write;

use common::domain::{Metadata, OrderId, OrderView, PayWith, Status, Time};
use common::ledger::OrderFilter;
use serde::Serialize;

use crate::stores::Stores;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Csv,
    Jsonl,
}

const COLUMNS: &str = "id,sale_id,variant,sku,buyer_id,quantity,unit_price,total,currency,pay_with,points_total,status,\
                       payment_ref,email,created_at,pay_by,updated_at,metadata";

#[derive(Serialize)]
struct CsvRow<'a> {
    id: OrderId,
    texts: [Cow<'a, str>; 4],
    amounts: (u32, &'a str, &'a str, &'a str, PayWith, Option<u64>, Status),
    contacts: [Cow<'a, str>; 2],
    times: (Time, Option<Time>, Option<Time>),
    metadata: Cow<'a, str>,
}

/// A spreadsheet runs a cell that starts like a formula. An apostrophe keeps it text.
fn inert(text: Option<&str>) -> Cow<'_, str> {
    let text = text.unwrap_or_default();
    let formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\n']);
    // Where a semicolon or tab separates cells, what follows one starts a cell too.
    let inner = text
        .split([';', '\t', '\r', '\n'])
        .skip(1)
        .any(|part| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']));
    match (formula, inner) {
        (false, false) => text.into(),
        (true, false) => format!("'{text}").into(),
        _ => text.split_inclusive([';', '\t', '\r', '\n']).map(|part| format!("'{part}")).collect::<String>().into(),
    }
}

impl<'a> From<&'a OrderView<'a>> for CsvRow<'a> {
    fn from(order: &'a OrderView<'a>) -> Self {
        Self {
            id: order.id,
            texts: [Some(order.sale_id), order.variant, order.sku, Some(order.buyer_id)].map(inert),
            amounts: (
                order.quantity,
                &order.unit_price,
                &order.total,
                order.currency,
                order.pay_with,
                order.points_total,
                order.status,
            ),
            contacts: [order.payment_ref, order.email].map(inert),
            times: (order.created_at, order.pay_by, order.updated_at),
            metadata: inert(order.metadata.map(Metadata::text)),
        }
    }
}

/// Returns how many orders it wrote.
pub async fn export(
    stores: &Stores,
    filter: OrderFilter,
    format: Format,
    out: &mut dyn Write,
    progress: impl Fn(u64),
) -> anyhow::Result<u64> {
    let (mut scan, mut count, mut text) = (stores.ledger.scan(filter), 0, Vec::new());
    if format == Format::Csv {
        writeln!(out, "{COLUMNS}")?;
    }
    while let Some(page) = scan.next().await? {
        text.clear();
        match format {
            Format::Csv => {
                let mut csv = csv::WriterBuilder::new().has_headers(false).from_writer(&mut text);
                page.iter().try_for_each(|order| csv.serialize(CsvRow::from(&order.view())))?;
                csv.flush()?;
            }
            Format::Jsonl => {
                for order in &page {
                    serde_json::to_writer(&mut text, &order.view())?;
                    text.push(b'\n');
                }
            }
        }
        out.write_all(&text)?;
        count += page.len() as u64;
        progress(count);
    }
    out.flush()?;
    Ok(count)
}
