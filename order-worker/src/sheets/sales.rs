//! A sheet with one row for each sale, or for each of its variants.

use std::collections::HashMap;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Result, ensure};
use common::domain::{Challenge, Metadata, Product, SaleSpec, Terms, Time, VariantSpec, WaitingRoom};

use super::columns::{Columns, is_header, letters, plain};
use super::grid::{self, Cell, Row};
use super::{FileOptions, Problems, ValueOptions, numbers, times};

const MAX_ROWS: usize = 10_000;
/// These belong to a row. The others belong to its sale, and its later rows may leave them blank.
const VARIANT_FIELDS: [&str; 3] = ["variant", "sku", "stock"];

pub struct SheetSale {
    pub row: u64,
    pub product: Product,
    pub terms: Terms,
}

pub struct SheetSales {
    pub sales: Vec<SheetSale>,
    pub ignored_columns: Vec<String>,
    columns: Columns,
}

/// A field and what is wrong with it.
type Fault = (&'static str, String);

pub fn read_sales(path: &Path, file: &FileOptions, values: &ValueOptions) -> Result<SheetSales> {
    let (rows, has_header) = grid::read(path, file, is_header)?;
    ensure!(has_header, "no row names the columns; it needs id, title, price, currency, stock and starts_at");
    let (columns, header) = (Columns::of(&rows[0])?, &rows[0]);
    let rows: Vec<_> = rows.iter().filter(|row| row.cells != header.cells).collect();
    ensure!(
        (1..=MAX_ROWS).contains(&rows.len()),
        "a sheet has 1 to {MAX_ROWS} rows below its header, and this has {}",
        rows.len()
    );
    let needed = ["id", "title", "price", "stock", "starts_at"]
        .into_iter()
        .chain(values.currency.is_none().then_some("currency"));
    let missing: Vec<_> = needed.filter(|field| columns.position(field).is_none()).collect();
    ensure!(missing.is_empty(), "row {}: there is no column for {}", header.number, missing.join(", "));

    let reader = Reader::new(&columns, &rows, values);
    let (mut problems, mut groups, mut group_of) = (Problems::default(), Vec::<Vec<&Row>>::new(), HashMap::new());
    for row in rows {
        if let Some((column, _)) = row.cells.iter().find(|(column, _)| *column >= columns.width) {
            let place = format!("row {}, column {}", row.number, letters(*column));
            problems.add(place, "has a value and no header; is a separator inside a cell not quoted?");
        }
        match reader.required(row, "id", Cell::text) {
            Ok(id) => {
                let group = *group_of.entry(id).or_insert(groups.len());
                groups.resize_with(group_of.len(), Vec::new);
                groups[group].push(row);
            }
            Err((field, problem)) => problems.add(columns.place(row.number, field), problem),
        }
    }
    let mut sales = Vec::new();
    for rows in groups {
        match reader.sale(&rows) {
            Ok(sale) => sales.push(sale),
            Err((row, field, problem)) => problems.add(columns.place(row, &field), problem),
        }
    }
    problems.finish()?;
    Ok(SheetSales { sales, ignored_columns: columns.ignored.clone(), columns })
}

struct Reader<'a> {
    columns: &'a Columns,
    options: ValueOptions,
    mark: Option<char>,
}

/// The one value that all the evidence agrees on.
fn unanimous<T: PartialEq>(mut evidence: impl Iterator<Item = T>) -> Option<T> {
    evidence.next().filter(|first| evidence.all(|other| other == *first))
}

impl<'a> Reader<'a> {
    /// A file has one way of writing numbers and dates, so a clear cell settles the unclear ones.
    fn new(columns: &'a Columns, rows: &[&Row], options: &ValueOptions) -> Self {
        let cells = |fields: &'static [&str]| {
            let positions = fields.iter().filter_map(|field| columns.position(field));
            positions.flat_map(|column| rows.iter().filter_map(move |row| row.get(column)))
        };
        let mark = options.decimal_mark.as_ref().and_then(|mark| mark.chars().next());
        let mark = mark.or_else(|| unanimous(cells(&["price", "stock"]).filter_map(numbers::evident_mark)));
        let date_order =
            options.date_order.or_else(|| unanimous(cells(&["starts_at", "ends_at"]).filter_map(times::evident_order)));
        Self { columns, options: ValueOptions { date_order, ..options.clone() }, mark }
    }

    fn cell<'r>(&self, row: &'r Row, field: &str) -> Option<&'r Cell> {
        row.get(self.columns.position(field)?)
    }

    fn optional<T>(
        &self,
        row: &Row,
        field: &'static str,
        read: impl Fn(&Cell) -> Result<T, String>,
    ) -> Result<Option<T>, Fault> {
        self.cell(row, field).map(read).transpose().map_err(|problem| (field, problem))
    }

    fn required<T>(
        &self,
        row: &Row,
        field: &'static str,
        read: impl Fn(&Cell) -> Result<T, String>,
    ) -> Result<T, Fault> {
        self.optional(row, field, read)?.ok_or((field, "is blank".into()))
    }

    fn whole<T: FromStr>(&self, cell: &Cell) -> Result<T, String> {
        let number = numbers::decimal(cell, self.mark, "")?;
        number.parse().map_err(|_| format!("{number} is not a whole number in range"))
    }

    fn stock(&self, row: &Row) -> Result<u64, Fault> {
        if self.columns.position("stock").is_some_and(|column| row.merged.contains(&column)) {
            return Err(("stock", "is merged with the row above, and rows cannot share a stock".into()));
        }
        self.required(row, "stock", |cell| self.whole(cell))
    }

    fn time(&self, cell: &Cell) -> Result<Time, String> {
        times::time(cell, &self.options)
    }

    fn sale(&self, rows: &[&Row]) -> Result<SheetSale, (u64, String, String)> {
        let first = rows[0];
        let at = |row: &Row| {
            let number = row.number;
            move |(field, problem): Fault| (number, field.to_owned(), problem)
        };
        let mut spec = self.spec(first).map_err(at(first))?;
        if rows.len() > 1 || self.cell(first, "variant").is_some() {
            let variants = rows.iter().map(|row| self.variant(row, first).map_err(at(row)));
            (spec.variants, spec.stock, spec.sku) = (Some(variants.collect::<Result<_, _>>()?), None, None);
        }
        let (product, terms) = spec.check().map_err(|refusal| {
            let (field, problem) = refusal.detail.split_once(": ").unwrap_or(("id", &refusal.detail));
            (first.number, field.into(), problem.into())
        })?;
        Ok(SheetSale { row: first.number, product, terms })
    }

    fn variant(&self, row: &Row, first: &Row) -> Result<VariantSpec, Fault> {
        let twice = || ("id", "is in more than one row; give each row a variant, or another id".into());
        let id = self.optional(row, "variant", Cell::text)?.ok_or_else(twice)?;
        for field in self.columns.fields().filter(|field| !VARIANT_FIELDS.contains(field)) {
            if self.cell(row, field).is_some_and(|cell| Some(cell) != self.cell(first, field)) {
                return Err((field, format!("differs from row {}; a sale's variants share it", first.number)));
            }
        }
        Ok(VariantSpec { id, sku: self.optional(row, "sku", Cell::text)?, stock: self.stock(row)? })
    }

    fn spec(&self, row: &Row) -> Result<SaleSpec, Fault> {
        let currency = self.optional(row, "currency", Cell::text)?.or(self.options.currency.clone());
        let currency = currency.ok_or(("currency", "is blank".into()))?.to_uppercase();
        let no_payment = |cell: &Cell| cell.text().is_ok_and(|text| ["none", "null"].contains(&&*plain(&text)));
        let pay_within =
            self.optional(row, "pay_within_seconds", |cell| (!no_payment(cell)).then(|| self.whole(cell)).transpose())?;
        let one_line = |cell: &Cell| Ok(cell.text()?.replace(['\n', '\t'], " "));
        let admit_per_second = self.optional(row, "admit_per_second", |cell| self.whole(cell))?;
        Ok(SaleSpec {
            id: self.required(row, "id", Cell::text)?,
            title: self.required(row, "title", one_line)?,
            sku: self.optional(row, "sku", Cell::text)?,
            price: self.required(row, "price", |cell| numbers::decimal(cell, self.mark, &currency))?,
            stock: Some(self.stock(row)?),
            variants: None,
            max_per_buyer: self.optional(row, "max_per_buyer", |cell| self.whole(cell))?,
            starts_at: self.required(row, "starts_at", |cell| self.time(cell))?,
            ends_at: self.optional(row, "ends_at", |cell| self.time(cell))?,
            pay_within_seconds: pay_within.unwrap_or(SaleSpec::usual_time_to_pay()),
            max_extension_seconds: self.optional(row, "max_extension_seconds", |cell| self.whole(cell))?,
            group: self.optional(row, "group", Cell::text)?,
            points_price: self.optional(row, "points_price", |cell| self.whole(cell))?,
            waiting_room: admit_per_second.map(|admit_per_second| WaitingRoom { admit_per_second, pass_seconds: None }),
            challenge: self
                .optional(row, "difficulty", |cell| self.whole(cell))?
                .map(|difficulty| Challenge { difficulty }),
            metadata: self.optional(row, "metadata", |cell| Metadata::parse(&cell.text()?))?,
            currency,
        })
    }
}

impl SheetSales {
    pub fn place(&self, row: u64, field: &str) -> String {
        self.columns.place(row, field)
    }

    /// The existing terms with the sheet's columns laid over them, and the first field that this changes.
    pub fn overlay(&self, existing: &Terms, sheet: &Terms) -> (Terms, Option<&'static str>) {
        let (mut terms, mut sheet, mut changed) = (existing.clone(), sheet.clone(), None);
        sheet
            .waiting_room
            .iter_mut()
            .for_each(|room| room.pass_seconds = existing.waiting_room.and_then(|room| room.pass_seconds));
        macro_rules! overlay {
            ($($column:literal => $field:ident),*) => {$(
                if self.columns.position($column).is_some() && terms.$field != sheet.$field {
                    terms.$field = sheet.$field;
                    changed.get_or_insert($column);
                }
            )*};
        }
        overlay!(
            "title" => title, "price" => price_minor, "max_per_buyer" => max_per_buyer, "starts_at" => starts_at,
            "ends_at" => ends_at, "pay_within_seconds" => pay_within_seconds, "max_extension_seconds" => max_extension_seconds,
            "group" => group, "points_price" => points_price, "admit_per_second" => waiting_room, "difficulty" => challenge,
            "metadata" => metadata
        );
        (terms, changed)
    }
}
