//! Turns a CSV or xlsx file into rows of cells.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use chrono::{NaiveDate, NaiveDateTime};
use encoding_rs::{Encoding, UTF_8};

use super::FileOptions;
use super::workbook::worksheets;

const MAX_FILE_BYTES: u64 = 32 << 20;
pub const MAX_COLUMNS: usize = 256;
/// Added as a last row. If it ends up inside a cell, a quote was never closed.
const END: &str = "\0";
/// A header is looked for in this many rows that are not empty.
const HEADER_ROWS: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    Number(f64),
    Date(NaiveDate),
    DateTime(NaiveDateTime),
    /// A formula's failure, like `#REF!`.
    Error(String),
}

/// A row that is not empty.
#[derive(Debug)]
pub struct Row {
    /// As a spreadsheet shows it.
    pub number: u64,
    /// The cells that are not empty, by column.
    pub cells: Vec<(usize, Cell)>,
    /// The columns whose value comes from a merged cell that starts in a row above.
    pub merged: Vec<usize>,
}

impl Row {
    pub fn get(&self, column: usize) -> Option<&Cell> {
        self.cells.iter().find(|(at, _)| *at == column).map(|(_, cell)| cell)
    }

    pub fn texts(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().filter_map(
            |(column, cell)| if let Cell::Text(text) = cell { Some((*column, text.as_str())) } else { None },
        )
    }
}

pub fn text_cell(text: &str) -> Option<Cell> {
    let text = text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'));
    (!text.is_empty()).then(|| Cell::Text(text.replace("\r\n", "\n")))
}

impl Cell {
    /// The cell as an id or a name, unless a spreadsheet has visibly rounded it.
    pub fn text(&self) -> Result<String, String> {
        let rounded = |shown: &dyn std::fmt::Display| {
            format!("{shown} has lost digits as a number; format the column as text and enter it again")
        };
        match self {
            Self::Text(text) if text.contains("E+") && text.parse::<f64>().is_ok() => Err(rounded(text)),
            // Some exports write ="007" to keep the zeros.
            Self::Text(text) => {
                Ok(text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(text).into())
            }
            Self::Number(number) if number.abs() >= 1e15 => Err(rounded(number)),
            Self::Number(number) => Ok(number.to_string()),
            Self::Date(date) => Self::DateTime((*date).into()).text(),
            Self::DateTime(time) => {
                Err(format!("the spreadsheet has made the date {time} of it; format the column as text"))
            }
            Self::Error(error) => Err(format!("the cell shows {error}")),
        }
    }
}

/// The rows from the header on. The header is the first row that `is_header` accepts, which also
/// picks the separator or the worksheet. Without one, the result holds every row and `false`.
pub fn read(path: &Path, options: &FileOptions, is_header: impl Fn(&Row) -> bool) -> Result<(Vec<Row>, bool)> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    file.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
    ensure!(
        !bytes.starts_with(b"\xd0\xcf\x11\xe0"),
        "this is an .xls or a protected workbook; save it as plain .xlsx or CSV"
    );
    let header_at = |rows: &[Row]| rows.iter().take(HEADER_ROWS).position(&is_header);

    let mut rows = if bytes.starts_with(b"PK\x03\x04") {
        let mut sheets = worksheets(bytes, options.sheet.as_deref())?;
        if sheets.iter().any(|(_, rows)| header_at(rows).is_some()) {
            sheets.retain(|(_, rows)| header_at(rows).is_some());
        }
        let names: Vec<_> = sheets.iter().map(|(name, _)| name.as_str()).collect();
        ensure!(names.len() <= 1, "several worksheets would fit ({}); choose one with --sheet", names.join(", "));
        sheets.pop().map(|(_, rows)| rows).unwrap_or_default()
    } else {
        let text = decode(&bytes, options.encoding.as_deref())?;
        let fits = |separator: &u8| {
            records(&text, *separator).take(HEADER_ROWS).map_while(Result::ok).any(|row| is_header(&row))
        };
        records(&text, b",;\t|".iter().copied().find(fits).unwrap_or(b',')).collect::<Result<_>>()?
    };
    let header = header_at(&rows);
    rows.drain(..header.unwrap_or(0));
    Ok((rows, header.is_some()))
}

fn decode(bytes: &[u8], label: Option<&str>) -> Result<String> {
    let encoding =
        label.map_or(Some(UTF_8), |label| Encoding::for_label(label.as_bytes())).context("--encoding: unknown name")?;
    let (text, used, malformed) = encoding.decode(bytes);
    if malformed || text.contains('\0') {
        bail!(
            "the file is not {} text; name its encoding with --encoding, like gbk, windows-1252 or utf-16le",
            used.name()
        );
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n") + "\n" + END)
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = Result<Row>> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let mut number = 0;
    let rows = reader.into_records().map(move |record| {
        let record = record?;
        // The reader passes over blank lines, and a spreadsheet counts them.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text[start..].bytes().take_while(|byte| *byte == b'\n').count() as u64;
        if record.as_slice().ends_with(END) {
            ensure!(record.as_slice() == END, "row {number} opens a quote that is never closed");
            return Ok(None);
        }
        let cells: Vec<_> =
            record.iter().enumerate().filter_map(|(column, text)| Some((column, text_cell(text)?))).collect();
        ensure!(cells.len() <= MAX_COLUMNS, "row {number} has more than {MAX_COLUMNS} cells");
        Ok((!cells.is_empty()).then_some(Row { number, cells, merged: Vec::new() }))
    });
    rows.filter_map(Result::transpose)
}
