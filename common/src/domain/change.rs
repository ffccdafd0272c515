use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BuyerId, OrderId, Switch, Terms};

/// What one MySQL transaction did to one sale, for Redis to follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
    /// The number of the change before it. Numbers follow the clock, so a MySQL that was restored never
    /// gives one out again, and a Redis that has seen a lost change never takes a later one.
    pub follows: u64,
    pub terms: Option<Terms>,
    pub switch: Option<Switch>,
    /// Units added, by variant.
    pub restocked: BTreeMap<u8, u64>,
    /// Units that closed orders gave back, by variant.
    pub returned: BTreeMap<u8, u64>,
    /// Orders that are no longer live, so that their buyers may buy again.
    pub closed: Vec<(BuyerId, OrderId)>,
    /// The change in the units that are paid for.
    pub settled: i64,
}
