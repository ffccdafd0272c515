//! Redis, which decides who gets the next unit. All that it holds can be rebuilt.

mod codec;
mod link;
mod load;
mod read;
mod reserve;
mod room;
mod script;
mod state;
mod update;

use std::sync::Arc;

use anyhow::{anyhow, ensure};

pub use self::codec::{Marker, OutboxEntry, OutboxKey};
use self::link::Link;
pub use self::load::Loader;
pub use self::read::Logged;
pub use self::reserve::{MAX_BATCH, Purchase, Reservations, Verdict};
pub use self::room::Visits;
pub use self::state::LiveSale;
use crate::domain::{Line, Shelf, Time};
use crate::error::{Code, Error, Outage};
use crate::settings::Settings;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StockError {
    /// Redis answers, but does not hold this epoch of the sale whole.
    #[error("Redis: {0}")]
    Stale(String),
    #[error(transparent)]
    Outage(#[from] Outage),
}

impl From<StockError> for Error {
    fn from(error: StockError) -> Self {
        match error {
            StockError::Stale(_) => Code::Unavailable.because("the sale is being loaded; nothing was done").into(),
            StockError::Outage(outage) => outage.into(),
        }
    }
}

pub type StockResult<T> = Result<T, StockError>;

/// The keys that plain commands use too, as positions in `KEY_NAMES`.
#[derive(Clone, Copy)]
enum Key {
    Markers = 1,
    Log,
    Outbox,
    Spent,
    Tickets,
}

/// In the order of the scripts' `KEYS`.
const KEY_NAMES: [&str; 6] = ["state", "markers", "log", "outbox", "spent", "tickets"];

#[derive(Clone)]
pub struct Stock {
    link: Arc<Link>,
    namespace: Arc<str>,
}

impl Stock {
    /// Connects on first use, on the runtime of that use.
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self { link: Arc::new(Link::new(&settings.redis)?), namespace: settings.namespace.as_str().into() })
    }

    /// The same server through a connection of its own.
    pub fn with_own_connection(&self) -> Self {
        Self { link: Arc::new(self.link.sibling()), namespace: self.namespace.clone() }
    }

    /// The clock that opens sales.
    pub async fn time(&self) -> StockResult<Time> {
        let (seconds, micros): (u64, u64) = self.link.query(&redis::cmd("TIME")).await?;
        Ok(Time::from_millis(seconds * 1000 + micros / 1000))
    }

    /// The outer error means that Redis did not answer; the inner one, that it is unfit for use.
    pub async fn check(&self) -> Result<anyhow::Result<()>, Outage> {
        let answer = self.run(&script::CHECK, Shelf { sale: 0, epoch: 0 }, |_| {}).await;
        let (server, policy, _): (String, String, u64) = match answer {
            Ok(answer) => answer,
            Err(StockError::Outage(outage)) if !link::is_refusal(&outage) => return Err(outage),
            Err(error) if error.to_string().contains("assword") => return Ok(Err(error.into())),
            Err(error) => {
                let needs =
                    "Doorbuster needs Redis 7 or later, and INFO and TIME in scripts (an ACL needs +info +time)";
                return Ok(Err(anyhow!("{error}. {needs}")));
            }
        };
        Ok((|| {
            ensure!(
                !server.is_empty(),
                "Redis: the server is a replica; set redis.url to the master, or use sentinels"
            );
            ensure!(policy == "noeviction", "Redis: maxmemory-policy is {policy}; it must be noeviction");
            Ok(())
        })())
    }

    /// Waits for Redis to answer, and fails if it is unfit for use.
    pub async fn wait_until_fit(&self) -> anyhow::Result<()> {
        loop {
            match self.check().await {
                Ok(verdict) => return verdict,
                Err(outage) => outage.log(),
            }
            tokio::time::sleep(std::time::Duration::from_millis(250)).await;
        }
    }

    fn key(&self, shelf: Shelf, key: Key) -> String {
        self.named_key(shelf, KEY_NAMES[key as usize])
    }

    fn named_key(&self, Shelf { sale, epoch }: Shelf, name: &str) -> String {
        format!("{0}:{{{0}:{sale}}}:{epoch}:{name}", self.namespace)
    }
}
