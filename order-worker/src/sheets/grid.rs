//! Turns a CSV or xlsx file into rows of cells.

use std::io::{Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Reader, Xlsx};
use chrono::NaiveDateTime;
use encoding_rs::{Encoding, UTF_8};

use super::FileOptions;

const MAX_FILE_BYTES: u64 = 32 << 20;
const MAX_UNPACKED_BYTES: u128 = 256 << 20;
const MAX_COLUMNS: usize = 256;
/// A header is looked for in this many rows that are not empty.
const HEADER_ROWS: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Text(String),
    Number(f64),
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
    cells: Vec<(usize, Cell)>,
}

impl Row {
    pub fn get(&self, column: usize) -> Option<&Cell> {
        self.cells.iter().find(|(at, _)| *at == column).map(|(_, cell)| cell)
    }

    pub fn cells(&self) -> &[(usize, Cell)] {
        &self.cells
    }

    pub fn texts(&self) -> impl Iterator<Item = (usize, &str)> {
        self.cells.iter().filter_map(
            |(column, cell)| if let Cell::Text(text) = cell { Some((*column, text.as_str())) } else { None },
        )
    }
}

fn text_cell(text: &str) -> Option<Cell> {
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
        let fits =
            |separator: &u8| records(&text, *separator, HEADER_ROWS).is_ok_and(|rows| header_at(&rows).is_some());
        records(&text, b",;\t|".iter().copied().find(fits).unwrap_or(b','), usize::MAX)?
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
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

fn records(text: &str, separator: u8, limit: usize) -> Result<Vec<Row>> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let (mut rows, mut record, mut number) = (Vec::new(), csv::StringRecord::new(), 0);
    while rows.len() < limit && reader.read_record(&mut record)? {
        // The reader passes over blank lines, and a spreadsheet counts them.
        let start = record.position().map_or(0, |position| position.byte() as usize);
        number += 1 + text[start..].bytes().take_while(|byte| *byte == b'\n').count() as u64;
        let cells: Vec<_> =
            record.iter().enumerate().filter_map(|(column, text)| Some((column, text_cell(text)?))).collect();
        ensure!(cells.len() <= MAX_COLUMNS, "row {number} has more than {MAX_COLUMNS} cells");
        rows.extend((!cells.is_empty()).then_some(Row { number, cells }));
    }
    Ok(rows)
}

/// The worksheets that are not empty.
fn worksheets(bytes: Vec<u8>, only: Option<&str>) -> Result<Vec<(String, Vec<Row>)>> {
    let unpacked =
        zip::ZipArchive::new(Cursor::new(&bytes)).context("the file is not a whole xlsx workbook")?.decompressed_size();
    ensure!(
        unpacked.is_none_or(|size| size <= MAX_UNPACKED_BYTES),
        "the workbook unpacks to more than {} MiB",
        MAX_UNPACKED_BYTES >> 20
    );
    let mut workbook = Xlsx::new(Cursor::new(bytes)).context("the file is not an xlsx workbook")?;
    let all = workbook.sheets_metadata().to_vec();
    let visible = |sheet: &&calamine::Sheet| {
        sheet.visible == calamine::SheetVisible::Visible && sheet.typ == calamine::SheetType::WorkSheet
    };
    let wanted: Vec<_> =
        all.iter().filter(|sheet| only.map_or_else(|| visible(sheet), |only| only == sheet.name)).collect();
    ensure!(
        !wanted.is_empty(),
        "--sheet: the workbook has {}",
        all.iter().map(|sheet| &*sheet.name).collect::<Vec<_>>().join(", ")
    );

    let mut sheets = Vec::new();
    for sheet in wanted {
        // Cell by cell: one stray value far out would make a dense range enormous.
        let (mut reader, mut rows) = (workbook.worksheet_cells_reader(&sheet.name)?, Vec::<Row>::new());
        while let Some(found) = reader.next_cell()? {
            let Some(cell) = xlsx_cell(found.get_value()) else { continue };
            let (number, column) = (u64::from(found.get_position().0) + 1, found.get_position().1 as usize);
            match rows.last_mut().filter(|row| row.number == number) {
                Some(row) if row.cells.len() == MAX_COLUMNS => bail!("row {number} has more than {MAX_COLUMNS} cells"),
                Some(row) => row.cells.push((column, cell)),
                None => rows.push(Row { number, cells: vec![(column, cell)] }),
            }
        }
        sheets.extend((!rows.is_empty()).then(|| (sheet.name.clone(), rows)));
    }
    Ok(sheets)
}

fn xlsx_cell(value: &DataRef) -> Option<Cell> {
    match value {
        DataRef::Empty => None,
        DataRef::Int(number) => Some(Cell::Number(*number as f64)),
        // A spreadsheet shows 15 digits; the rest is the noise of its arithmetic.
        DataRef::Float(number) => format!("{number:.14e}").parse().ok().map(Cell::Number),
        DataRef::SharedString(text) => text_cell(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text_cell(text),
        DataRef::Bool(flag) => text_cell(&flag.to_string()),
        DataRef::DateTime(time) => {
            Some(time.as_datetime().map_or(Cell::Error("an impossible date".into()), Cell::DateTime))
        }
        DataRef::Error(error) => Some(Cell::Error(error.to_string())),
    }
}
