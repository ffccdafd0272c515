use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BuyerId, OrderId, Switch, Terms};

/// What one MySQL transaction did to one sale, for Redis to follow.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Change {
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
