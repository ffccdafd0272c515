//! A file of buyers: one id in each row, or a sheet with a `buyer_id` column.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use common::domain::BuyerId;

use super::columns::{letters, plain};
use super::grid::{self, Row};
use super::{FileOptions, Problems};

const HEADERS: [&str; 8] = ["buyerid", "buyer", "buyers", "userid", "customerid", "用户id", "买家id", "买家"];
/// Last in a sheet, each of these could be a buyer or the label of a sum.
const TOTALS: [&str; 6] = ["total", "totals", "grandtotal", "sum", "合计", "总计"];

fn buyer_column(row: &Row) -> Option<usize> {
    // A line like `buyer_id;` is a header only once it is split at the right separator.
    let whole = || row.texts().filter(|(_, text)| !text.contains([';', '\t', '|']));
    HEADERS.iter().find_map(|header| whole().find(|(_, text)| plain(text) == *header)).map(|(column, _)| column)
}

pub fn read_buyers(path: &Path, options: &FileOptions) -> Result<Vec<BuyerId>> {
    let (rows, has_header) = grid::read(path, options, |row| buyer_column(row).is_some())?;
    let column = if has_header { buyer_column(&rows[0]) } else { rows.first().map(|row| row.cells[0].0) }.unwrap_or(0);
    let last = rows.last().map(|row| row.number);
    let (mut buyers, mut problems) = (BTreeSet::new(), Problems::default());
    for row in rows.iter().filter(|row| !has_header || row.cells != rows[0].cells) {
        let place = || format!("row {}, column {}", row.number, letters(column));
        let text = row.get(column).ok_or("is blank".to_owned()).and_then(|cell| cell.text());
        let several = row.cells.len() > 1 || text.as_ref().is_ok_and(|text| text.contains([';', '\t']));
        match text.and_then(|text| Ok(BuyerId::try_from(text)?)) {
            _ if several && !has_header => {
                problems.add(place(), "the row has several values; put buyer_id above the right column")
            }
            Ok(buyer) if Some(row.number) == last && TOTALS.contains(&plain(buyer.as_str()).as_str()) => {
                problems.add(place(), "looks like a row of totals; delete it, or name this buyer on the command line")
            }
            Ok(buyer) => drop(buyers.insert(buyer)),
            Err(problem) => problems.add(place(), problem),
        }
    }
    problems.finish()?;
    ensure!(!buyers.is_empty(), "{} names no buyer", path.display());
    Ok(buyers.into_iter().collect())
}
