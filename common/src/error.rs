//! The two kinds of failure: "never valid" and "try later".

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::OrderId;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Outage(#[from] Outage),
}

/// The stable name of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    InvalidRequest,
    RequestTimeout,
    TooLarge,
    OverLimit,
    IdempotencyKeyReused,
    Unauthorized,
    Forbidden,
    Banned,
    PassRequired,
    ChallengeRequired,
    NotFound,
    MethodNotAllowed,
    SaleNotFound,
    OrderNotFound,
    NotInQueue,
    NotStarted,
    Ended,
    Paused,
    SoldOut,
    NotEnoughStock,
    PriceChanged,
    AlreadyOrdered,
    AlreadyPaid,
    NotPaid,
    OrderExpired,
    OrderCancelled,
    SaleExists,
    SaleFrozen,
    RateLimited,
    Unavailable,
    OutcomeUnknown,
    NotStoredYet,
}

impl Code {
    pub fn because(self, detail: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { code: self, detail: detail.into(), order_id: None, retry_after_seconds: None }
    }
}

/// An answer that the caller may read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    pub code: Code,
    pub detail: Cow<'static, str>,
    pub order_id: Option<OrderId>,
    pub retry_after_seconds: Option<u32>,
}

pub fn invalid(field: &str, problem: impl Display) -> Refusal {
    Code::InvalidRequest.because(format!("{field}: {problem}"))
}

pub fn sale_not_found(id: &str) -> Refusal {
    Code::SaleNotFound.because(format!("there is no sale {id:?}"))
}

pub fn order_not_found() -> Refusal {
    Code::OrderNotFound.because("there is no such order")
}

/// A store did not answer, or could not do the work now. The cause is for operators, not for buyers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{store}: {cause}")]
pub struct Outage {
    pub store: &'static str,
    pub cause: Arc<str>,
    /// The store may have done the work all the same.
    pub maybe_done: bool,
}

impl Outage {
    pub fn new(store: &'static str, cause: impl Display) -> Self {
        Self { store, cause: cause.to_string().into(), maybe_done: false }
    }

    pub fn maybe_done(self) -> Self {
        Self { maybe_done: true, ..self }
    }

    /// Counts it, and logs at most one a second for each store: in an outage every request fails.
    pub fn log(&self) {
        static LAST_LOGGED: Mutex<BTreeMap<&str, Instant>> = Mutex::new(BTreeMap::new());
        crate::metrics::store_failed(self.store);
        let mut last_logged = LAST_LOGGED.lock().expect("no panic holds this lock");
        if last_logged.get(self.store).is_none_or(|at| at.elapsed().as_secs() >= 1) {
            last_logged.insert(self.store, Instant::now());
            tracing::warn!(store = self.store, cause = &*self.cause, "a store failed");
        }
    }
}
