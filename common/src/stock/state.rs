//! The fields of a sale's state hash.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::Arc;

use super::OutboxKey;
use crate::domain::{Level, Line, Product, Sale, Switch, Terms, Time};

/// A sale as Redis has it at one instant.
#[derive(Clone, Debug)]
pub struct LiveSale {
    pub now: Time,
    pub terms: Terms,
    pub switch: Switch,
    pub levels: Vec<Level>,
    /// The last change from MySQL that is applied.
    pub change: u64,
    /// Orders reserved in this epoch.
    pub serial: u32,
    pub markers: u64,
    /// Units that cannot come back by expiry, because they were paid for.
    pub settled: i64,
    pub line: Line,
    pub outbox: Vec<OutboxKey>,
}

impl LiveSale {
    pub(super) fn decode(now: u64, fields: &HashMap<String, String>, outbox: &[Vec<u8>]) -> Option<Self> {
        fn get<T: FromStr>(fields: &HashMap<String, String>, name: &str) -> Option<T> {
            fields.get(name)?.parse().ok()
        }
        let level = |variant| {
            let stock: u64 = get(fields, &stock_field(variant))?;
            Some(Level { stock, available: stock as i64 - get::<i64>(fields, &taken_field(variant))? })
        };
        let admitted = get::<f64>(fields, "admitted")? as u32;
        Some(Self {
            now: Time::from_millis(now),
            terms: serde_json::from_str(fields.get("terms")?).ok()?,
            switch: Switch {
                paused: get::<u8>(fields, "paused")? == 1,
                at: Time::from_millis(get(fields, "switched_at")?),
            },
            levels: (0..get(fields, "variants")?).map(level).collect::<Option<_>>()?,
            change: get(fields, "change")?,
            serial: get(fields, "serial")?,
            markers: get(fields, "markers")?,
            settled: get(fields, "settled")?,
            line: Line { joined: get(fields, "joined")?, early: get(fields, "early")?, admitted },
            outbox: outbox.iter().filter_map(|field| field[..].try_into().ok().map(OutboxKey)).collect(),
        })
    }

    pub fn sale(&self, product: Arc<Product>) -> Sale {
        Sale { product, terms: self.terms.clone(), switch: self.switch, levels: self.levels.clone() }
    }

    /// Whether orders that are not paid yet hold units, which may go on sale again.
    pub fn units_may_return(&self) -> bool {
        self.levels.iter().map(|level| level.stock as i64 - level.available).sum::<i64>() > self.settled
    }
}

pub fn stock_field(variant: u8) -> String {
    format!("stock:{variant}")
}

pub fn taken_field(variant: u8) -> String {
    format!("taken:{variant}")
}

/// The terms whole, for readers, and as the numbers that the scripts use. Zero stands for "none".
pub fn terms_fields(terms: &Terms) -> Vec<(String, String)> {
    let numbers = [
        ("starts_at", terms.starts_at.millis()),
        ("ends_at", terms.ends_at.map_or(0, Time::millis)),
        ("price", terms.price_minor),
        ("points_price", terms.points_price.unwrap_or(0)),
        ("max_per_buyer", terms.max_per_buyer.into()),
        ("pay_within", terms.pay_within_seconds.unwrap_or(0).into()),
        ("admit_per_second", terms.waiting_room.map_or(0, |room| room.admit_per_second.into())),
        ("challenge", terms.challenge.is_some().into()),
    ];
    let whole = ("terms".to_owned(), serde_json::to_string(terms).expect("JSON"));
    numbers.into_iter().map(|(name, number)| (name.into(), number.to_string())).chain([whole]).collect()
}
