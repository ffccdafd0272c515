//! Times as spreadsheets write them.

use std::str::FromStr;

use chrono::{FixedOffset, MappedLocalTime, NaiveDate, NaiveDateTime, NaiveTime, TimeZone, Timelike};
use common::domain::Time;

use super::ValueOptions;
use super::grid::Cell;

#[derive(Clone, Copy)]
pub enum Zone {
    Named(chrono_tz::Tz),
    Fixed(FixedOffset),
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named =
            chrono_tz::TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text)).copied().map(Self::Named);
        named.or(offset(text).map(Self::Fixed)).ok_or_else(|| "not a zone like Asia/Shanghai or +08:00".into())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

/// Chinese keyboards write digits and punctuation at full width.
pub fn narrow(c: char) -> char {
    if ('！'..='～').contains(&c) { char::from_u32(c as u32 - 0xfee0).unwrap_or(c) } else { c }
}

/// Reads `Z`, `UTC`, `+08:00`, `+0800`, `+8` or `GMT+8`.
fn offset(text: &str) -> Option<FixedOffset> {
    let text = ["Z", "UTC", "GMT"].iter().find_map(|name| text.strip_prefix(name)).unwrap_or(text);
    if text.is_empty() {
        return FixedOffset::east_opt(0);
    }
    let (sign, digits) = (text.get(..1).filter(|sign| "+-".contains(sign))?, text[1..].replace(':', ""));
    let minutes = if digits.len() <= 2 { "00" } else { "" };
    Some(format!("{sign}{:0>4}", format!("{digits}{minutes}"))).filter(|text| text.len() == 5)?.parse().ok()
}

const YEAR_FIRST: &[&str] = &["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y年%m月%d日", "%Y%m%d"];
const NAMED_MONTH: &[&str] = &["%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%A %B %d %Y", "%A %d %B %Y"];
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// The readings of a date: with the day first, and with the month first.
fn dates(text: &str) -> (Option<NaiveDate>, Option<NaiveDate>) {
    let parse = |format: &str| {
        // Year first needs all four digits, or 02/01/27 would have a third reading.
        let short_year = (!format.starts_with("%Y")).then(|| format.replace("%Y", "%y"));
        let recent = |format: &str| {
            NaiveDate::parse_from_str(text, format).ok().filter(|date| chrono::Datelike::year(date) >= 2000)
        };
        recent(format).or_else(|| recent(&short_year?))
    };
    if let Some(date) = YEAR_FIRST.iter().chain(NAMED_MONTH).find_map(|format| parse(format)) {
        return (Some(date), Some(date));
    }
    // 27/01/13 may have its year first, and a wrong guess would open the sale at once.
    let short_year_first = |separator| NaiveDate::parse_from_str(text, &["%y", "%m", "%d"].join(separator)).ok();
    if ["/", "-", "."].into_iter().filter_map(short_year_first).any(|date| chrono::Datelike::year(&date) >= 2026) {
        return (None, None);
    }
    let any_separator =
        |order: &str| ["/", "-", "."].iter().find_map(|separator| parse(&order.replace(' ', separator)));
    (any_separator("%d %m %Y"), any_separator("%m %d %Y"))
}

/// Splits `2027-01-02 10:00 +08:00` into its three parts.
fn parts(text: &str) -> Option<(String, NaiveTime, Option<FixedOffset>)> {
    let text = text.chars().map(narrow).collect::<String>().to_uppercase().replace(',', " ");
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let clock_at = text[..text.find(':')?].trim_end_matches(|c: char| c.is_ascii_digit()).len();
    let (date, rest) = text.split_at(clock_at);
    let (clock, zone) = rest.split_at(rest.find(['+', '-', 'Z', 'U', 'G']).unwrap_or(rest.len()));
    let zone = if zone.is_empty() { None } else { Some(offset(&zone.replace(' ', ""))?) };
    let clock = CLOCKS.iter().find_map(|format| NaiveTime::parse_from_str(clock.trim(), format).ok())?;
    Some((date.trim_end_matches([' ', 'T']).into(), clock, zone))
}

/// The order of day and month, if this cell can be read with only one.
pub fn evident_order(cell: &Cell) -> Option<DateOrder> {
    match dates(&parts(&cell.text().ok()?)?.0) {
        (Some(_), None) => Some(DateOrder::Dmy),
        (None, Some(_)) => Some(DateOrder::Mdy),
        _ => None,
    }
}

pub fn time(cell: &Cell, options: &ValueOptions) -> Result<Time, String> {
    let (local, written_offset) = match cell {
        // A date is a fraction of a day there, so it is rarely a whole second.
        Cell::DateTime(time) => {
            ((*time + chrono::Duration::milliseconds(500)).with_nanosecond(0).unwrap_or(*time), None)
        }
        Cell::Date(date) => from_text(&date.to_string(), None)?,
        cell => from_text(&cell.text()?, options.date_order)?,
    };
    let utc = match written_offset.map(Zone::Fixed).or(options.timezone) {
        None => return Err(format!("{local} has no UTC offset; give the zone with --timezone, like Asia/Shanghai")),
        Some(Zone::Fixed(offset)) => offset.from_local_datetime(&local).map(|time| time.naive_utc()),
        Some(Zone::Named(zone)) => zone.from_local_datetime(&local).map(|time| time.naive_utc()),
    };
    match utc {
        MappedLocalTime::Single(utc) if chrono::Datelike::year(&utc) >= 2000 => Ok(utc.into()),
        MappedLocalTime::Single(_) => Err(format!("{local} has no date")),
        MappedLocalTime::Ambiguous(..) => {
            Err(format!("{local} happens twice, as the clocks go back; write its offset"))
        }
        MappedLocalTime::None => Err(format!("{local} does not happen, as the clocks go forward")),
    }
}

fn from_text(text: &str, order: Option<DateOrder>) -> Result<(NaiveDateTime, Option<FixedOffset>), String> {
    let unreadable = || format!("{text:?} is not a date with a time of day, like 2027-01-02 10:00");
    let (date, clock, offset) = parts(text).ok_or_else(unreadable)?;
    let date = match (dates(&date), order) {
        ((Some(day_first), Some(month_first)), None) if day_first != month_first => {
            return Err(format!("{text:?} could be {day_first} or {month_first}; say which with --date-order"));
        }
        ((date, _), Some(DateOrder::Dmy)) | ((_, date), Some(DateOrder::Mdy)) => date,
        ((day_first, month_first), None) => day_first.or(month_first),
    };
    Ok((date.ok_or_else(unreadable)?.and_time(clock), offset))
}
