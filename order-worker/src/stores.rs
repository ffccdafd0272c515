use std::sync::{Arc, OnceLock};

use common::journal::{Directory, Journal};
use common::ledger::Ledger;
use common::settings::Settings;
use common::stock::Stock;

/// The three stores, for loops, routes and commands alike.
#[derive(Clone)]
pub struct Stores {
    pub settings: Arc<Settings>,
    pub ledger: Ledger,
    pub stock: Stock,
    pub journal: Journal,
    directory: Arc<OnceLock<Directory>>,
}

impl Stores {
    pub fn new(settings: Settings) -> anyhow::Result<Self> {
        let (ledger, stock, journal) = (Ledger::new(&settings)?, Stock::new(&settings)?, Journal::new(&settings)?);
        Ok(Self { settings: Arc::new(settings), ledger, stock, journal, directory: Arc::default() })
    }

    /// The highest one, or 0 for a sale that was never announced.
    pub fn announced_epoch(&self, sale: u32) -> u32 {
        self.directory().by_number(sale).map_or(0, |listing| listing.shelf().epoch)
    }

    /// Read on first use, because most commands do not need it.
    pub fn directory(&self) -> &Directory {
        self.directory.get_or_init(|| self.journal.directory())
    }
}
