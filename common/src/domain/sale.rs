use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Currency, Metadata, Time};
use crate::error::{Refusal, invalid};
use crate::settings::Secret;

/// What a sale sells. It never changes, so orders refer to it and any process may cache it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Product {
    pub number: u32,
    pub id: String,
    /// Where its orders go in the orders topic.
    pub partition: i32,
    pub currency: Currency,
    pub sku: Option<String>,
    /// A plain sale has one, without an id.
    pub variants: Vec<Variant>,
    /// Signs its passes and challenges, and seeds its shuffle.
    pub secret: Secret,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub id: Option<String>,
    pub sku: Option<String>,
    pub initial_stock: u64,
}

impl Product {
    /// The position of the variant that a request names. It may name none where there is only one.
    pub fn variant_named(&self, id: Option<&str>) -> Result<u8, Refusal> {
        let position = match id {
            None if self.variants.len() == 1 => Some(0),
            None => None,
            Some(_) => self.variants.iter().position(|variant| variant.id.as_deref() == id),
        };
        position.map(|position| position as u8).ok_or_else(|| {
            let ids: Vec<_> = self.variants.iter().filter_map(|variant| variant.id.as_deref()).collect();
            match ids.as_slice() {
                [] => invalid("variant", "this sale has no variants"),
                ids => invalid("variant", format_args!("must be one of {}", ids.join(", "))),
            }
        })
    }
}

/// One epoch of one sale. Each has Redis keys of its own, so a late write to an old one harms nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shelf {
    pub sale: u32,
    pub epoch: u32,
}

/// What an operator may edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terms {
    pub title: String,
    pub group: Option<String>,
    pub price_minor: u64,
    pub points_price: Option<u64>,
    pub max_per_buyer: u32,
    pub starts_at: Time,
    pub ends_at: Option<Time>,
    pub pay_within_seconds: Option<u32>,
    pub max_extension_seconds: u32,
    pub waiting_room: Option<WaitingRoom>,
    pub challenge: Option<Challenge>,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitingRoom {
    #[schema(minimum = 1, maximum = 1000000)]
    pub admit_per_second: u32,
    /// How long a pass is good for; 300 if not given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(minimum = 1, maximum = 86400)]
    pub pass_seconds: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Challenge {
    /// About how many PBKDF2 rounds a solution costs, in thousands.
    #[schema(minimum = 1, maximum = 100000)]
    pub difficulty: u32,
}

/// Paused or not. Redis may hear of a pause before MySQL does, so the later decision wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Switch {
    pub paused: bool,
    pub at: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Level {
    pub stock: u64,
    /// Below zero only when dead letters hold units that MySQL does not have.
    pub available: i64,
}

#[derive(Clone, Debug)]
pub struct Sale {
    pub product: Arc<Product>,
    pub terms: Terms,
    pub switch: Switch,
    /// One for each variant.
    pub levels: Vec<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum SaleState {
    Scheduled,
    Open,
    SoldOut,
    Paused,
    Ended,
}

impl Sale {
    pub fn new(product: Product, terms: Terms) -> Self {
        let level = |variant: &Variant| Level { stock: variant.initial_stock, available: variant.initial_stock as i64 };
        Self {
            levels: product.variants.iter().map(level).collect(),
            product: Arc::new(product),
            terms,
            switch: Switch::default(),
        }
    }

    pub fn available(&self) -> u64 {
        self.levels.iter().map(|level| level.available.max(0) as u64).sum()
    }

    pub fn state(&self, now: Time) -> SaleState {
        if self.terms.ends_at.is_some_and(|end| now >= end) {
            SaleState::Ended
        } else if self.switch.paused {
            SaleState::Paused
        } else if now < self.terms.starts_at {
            SaleState::Scheduled
        } else if self.available() == 0 {
            SaleState::SoldOut
        } else {
            SaleState::Open
        }
    }
}
