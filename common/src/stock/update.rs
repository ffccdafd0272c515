//! Bringing a loaded sale up to date.

use super::state::{stock_field, taken_field, terms_fields};
use super::{Shelf, Stock, StockResult, script};
use crate::domain::{Change, Time};

impl Stock {
    /// Applies the change if it is the next one. Returns the number of the last one that is applied.
    pub async fn apply(&self, shelf: Shelf, number: u64, change: &Change) -> StockResult<u64> {
        let set = change.terms.as_ref().map(terms_fields).unwrap_or_default();
        let restocked = change.restocked.iter().map(|(variant, units)| (stock_field(*variant), *units as i64));
        let returned = change.returned.iter().map(|(variant, units)| (taken_field(*variant), -(*units as i64)));
        let added: Vec<_> = restocked.chain(returned).chain([("settled".into(), change.settled)]).collect();
        let switch = change.switch.unwrap_or_default();
        let switched_at = change.switch.map_or(-1, |switch| switch.at.millis() as i64);
        let arguments = |command: &mut redis::Cmd| {
            command.arg(number).arg(change.follows).arg(u8::from(switch.paused)).arg(switched_at);
            command.arg(set.len()).arg(&set).arg(added.len()).arg(&added);
            for (buyer, id) in &change.closed {
                command.arg(buyer.as_bytes()).arg(&id.to_bytes()[4..]);
            }
        };
        self.run(&script::SYNC, shelf, arguments).await
    }

    /// Stops the sale at once, and returns the time of that decision.
    pub async fn pause(&self, shelf: Shelf) -> StockResult<Time> {
        self.run(&script::PAUSE, shelf, |_| {}).await.map(Time::from_millis)
    }
}
