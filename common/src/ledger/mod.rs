//! MySQL, which has the last word on sales and orders.
//!
//! Every write to a sale or its orders goes through [`books::Books`], which locks the sales' rows in
//! order. So one row settles each race, and transactions do not deadlock.

mod actions;
mod bans;
mod books;
mod changes;
mod claims;
mod connection;
mod dead_letters;
mod events;
mod expiry;
mod insert;
mod letter_work;
mod migrate;
mod notices;
mod orders;
mod restore;
mod room;
mod sale_edits;
mod sales;
mod snapshot;
mod sql;
mod stock_edits;
mod store;
mod transitions;

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

pub use self::actions::OperatorAction;
pub use self::bans::Ban;
pub use self::books::{Claim, Counts, Frozen, Head};
use self::connection::{Db, Pool};
pub use self::dead_letters::{DeadLetter, LetterFilter, LetterState, Reason};
pub use self::expiry::Due;
pub use self::letter_work::Replayed;
pub use self::notices::Retry;
pub use self::orders::OrderFilter;
pub use self::restore::Ahead;
pub use self::sale_edits::Known;
pub use self::sales::{SaleFilter, StoredSale};
pub use self::snapshot::{Scan, Snapshot};
pub use self::store::{Hold, Reading, Stored};
pub use self::transitions::{Outcome, Transition};
use crate::domain::Product;
use crate::settings::Settings;

#[derive(Clone)]
pub struct Ledger {
    pool: Arc<Pool>,
    products: Arc<RwLock<HashMap<u32, Arc<Product>>>>,
}

impl Ledger {
    /// Connects on first use. Statements run on the runtime of this call, whoever asks.
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self { pool: Arc::new(Pool::new(&settings.mysql)?), products: Arc::default() })
    }

    fn db(&self) -> Db {
        Db::autocommit(&self.pool)
    }
}
