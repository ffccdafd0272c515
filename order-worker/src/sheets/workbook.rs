//! Reads an xlsx workbook into rows of cells.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, Dimensions, Reader, Style, Xlsx};
use chrono::NaiveTime;

use super::grid::{Cell, MAX_COLUMNS, Row, text_cell};

const MAX_UNPACKED_BYTES: u128 = 256 << 20;

/// The worksheets that are not empty.
pub fn worksheets(bytes: Vec<u8>, only: Option<&str>) -> Result<Vec<(String, Vec<Row>)>> {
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
        while let Some((found, style)) = reader.next_cell_with_style_id()? {
            let Some(cell) = xlsx_cell(found.get_value(), reader.styles().get(style)) else { continue };
            let (number, column) = (u64::from(found.get_position().0) + 1, found.get_position().1 as usize);
            match rows.last_mut().filter(|row| row.number == number) {
                Some(row) if row.cells.len() == MAX_COLUMNS => bail!("row {number} has more than {MAX_COLUMNS} cells"),
                Some(row) => row.cells.push((column, cell)),
                None => rows.push(Row { number, cells: vec![(column, cell)], merged: Vec::new() }),
            }
        }
        drop(reader);
        for region in workbook.merge_cells_by_sheet_name(&sheet.name)? {
            fill_down(&mut rows, region)?;
        }
        sheets.extend((!rows.is_empty()).then(|| (sheet.name.clone(), rows)));
    }
    Ok(sheets)
}

/// A merged cell holds its value in its first row only, and means it for all of them.
fn fill_down(rows: &mut [Row], Dimensions { start: (top, column), end: (bottom, _) }: Dimensions) -> Result<()> {
    let Ok(first) = rows.binary_search_by_key(&(u64::from(top) + 1), |row| row.number) else { return Ok(()) };
    let (column, Some(cell)) = (column as usize, rows[first].get(column as usize).cloned()) else { return Ok(()) };
    for row in rows[first + 1..].iter_mut().take_while(|row| row.number <= u64::from(bottom) + 1) {
        ensure!(row.merged.len() < MAX_COLUMNS, "row {} has more than {MAX_COLUMNS} merged cells", row.number);
        if let Err(at) = row.cells.binary_search_by_key(&column, |(column, _)| *column) {
            row.cells.insert(at, (column, cell.clone()));
        }
        row.merged.push(column);
    }
    Ok(())
}

fn xlsx_cell(value: &DataRef, style: Option<&Style>) -> Option<Cell> {
    let shows_hours = || {
        style
            .and_then(|style| style.number_format.as_ref())
            .is_none_or(|format| format.format_code.contains(['h', 'H']))
    };
    match value {
        DataRef::Empty => None,
        DataRef::Int(number) => Some(Cell::Number(*number as f64)),
        // A spreadsheet shows 15 digits; the rest is the noise of its arithmetic.
        DataRef::Float(number) => format!("{number:.14e}").parse().ok().map(Cell::Number),
        DataRef::SharedString(text) => text_cell(text),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text_cell(text),
        DataRef::Bool(flag) => text_cell(&flag.to_string()),
        DataRef::DateTime(time) => Some(match time.as_datetime() {
            // Only its format tells a bare date from midnight.
            Some(time) if time.time() == NaiveTime::MIN && !shows_hours() => Cell::Date(time.date()),
            Some(time) => Cell::DateTime(time),
            None => Cell::Error("an impossible date".into()),
        }),
        DataRef::Error(error) => Some(Cell::Error(error.to_string())),
    }
}
