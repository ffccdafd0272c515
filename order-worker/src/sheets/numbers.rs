//! Numbers as spreadsheets write them.

use super::grid::Cell;

/// Drops a currency's sign or code, and turns spaces and apostrophes between digits into `_`.
fn bare(text: &str, currency: &str) -> String {
    let text: String = text.chars().map(super::times::narrow).collect();
    let symbol =
        iso_currency::Currency::from_code(currency).map(|currency| currency.symbol().symbol).unwrap_or_default();
    let local = if currency == "CNY" { &["RMB", "元", "￥"][..] } else { &[] };
    let signs = [currency, &symbol].into_iter().chain(local.iter().copied()).filter(|sign| !sign.is_empty());
    let text = signs
        .fold(text, |text, sign| text.strip_prefix(sign).or(text.strip_suffix(sign)).unwrap_or(&text).trim().into());
    text.replace([' ', '\u{a0}', '\u{202f}', '\'', '’'], "_")
}

/// The number with a plain decimal point, if this mark gives it a sound reading.
fn reading(text: &str, mark: char) -> Option<String> {
    let digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once(mark).unwrap_or((text, ""));
    let groups: Vec<_> = whole.split([if mark == '.' { ',' } else { '.' }, '_']).collect();
    let grouped = match &groups[..] {
        [only] => !only.is_empty() || !fraction.is_empty(),
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && last.len() == 3
                && middle.iter().all(|group| matches!(group.len(), 2 | 3))
        }
        [] => false,
    };
    let fraction = fraction.trim_end_matches('0');
    let whole = if whole.is_empty() { "0".into() } else { groups.concat() };
    (grouped && digits(&whole) && digits(fraction))
        .then(|| if fraction.is_empty() { whole } else { format!("{whole}.{fraction}") })
}

/// The decimal mark, if this cell can be read with only one.
pub fn evident_mark(cell: &Cell) -> Option<char> {
    let Cell::Text(text) = cell else { return None };
    let text: String = text.chars().filter(|c| c.is_ascii_digit() || ".,".contains(*c)).collect();
    match (reading(&text, '.'), reading(&text, ',')) {
        (Some(_), None) => Some('.'),
        (None, Some(_)) => Some(','),
        _ => None,
    }
}

/// The number as plain digits with a decimal point. `mark` settles only what has two readings.
pub fn decimal(cell: &Cell, mark: Option<char>, currency: &str) -> Result<String, String> {
    let shown = cell.text()?;
    let text = bare(&shown, currency);
    let mark = if matches!(cell, Cell::Number(_)) { Some('.') } else { mark };
    match (reading(&text, '.'), reading(&text, ','), mark) {
        (Some(point), Some(comma), None) if point != comma => {
            Err(format!("{shown:?} could be {point} or {comma}; say which with --decimal-mark"))
        }
        (_, Some(number), Some(',')) | (Some(number), _, _) | (_, Some(number), _) => Ok(number),
        (None, None, _) => Err(format!("{shown:?} is not a number of 0 or more")),
    }
}
