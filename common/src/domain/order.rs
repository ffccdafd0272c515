use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use super::{BuyerId, Life, Metadata, OrderId, Product, Time, check_email, check_text};
use crate::error::Refusal;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PayWith {
    #[default]
    Money,
    Points,
}

impl From<u8> for PayWith {
    fn from(stored: u8) -> Self {
        if stored == 0 { Self::Money } else { Self::Points }
    }
}

/// The optional parts of a purchase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extras {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub traceparent: Option<String>,
}

impl Extras {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self) -> Result<(), Refusal> {
        self.idempotency_key.iter().try_for_each(|key| check_text("Idempotency-Key", key, 255))?;
        self.email.as_deref().map_or(Ok(()), check_email)
    }
}

/// What a buyer asks for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wish {
    pub buyer_id: BuyerId,
    /// A position in the sale's variants.
    pub variant: u8,
    pub quantity: u32,
    pub pay_with: PayWith,
    #[serde(default, skip_serializing_if = "Extras::is_empty")]
    pub extras: Extras,
}

/// Tells a repeat from a different request. Only one buyer's requests are ever compared with each
/// other, so 64 bits of each hash are plenty. Zero stands for "none".
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub key: u64,
    pub details: u64,
    pub pay_with: PayWith,
    pub variant: u8,
    pub quantity: u32,
}

impl Wish {
    pub fn fingerprint(&self) -> Fingerprint {
        let hash = |text: &str| u64::from_be_bytes(Sha256::digest(text)[..8].try_into().expect("8 bytes")).max(1);
        let Extras { idempotency_key, email, metadata, .. } = &self.extras;
        let details = match (email, metadata) {
            (None, None) => 0,
            _ => hash(&serde_json::json!([email, metadata.as_ref().map(Metadata::canonical)]).to_string()),
        };
        let key = idempotency_key.as_deref().map_or(0, hash);
        Fingerprint { key, details, pay_with: self.pay_with, variant: self.variant, quantity: self.quantity }
    }
}

/// An accepted order: a wish, with the terms that held when it was reserved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub id: OrderId,
    pub epoch: u32,
    /// In minor units of the sale's currency, or in points.
    pub unit_amount: u64,
    pub pay_within_seconds: Option<u32>,
    #[serde(rename = "request")]
    pub wish: Wish,
}

#[derive(Clone, Debug)]
pub struct StoredOrder {
    pub order: Order,
    pub product: Arc<Product>,
    pub life: Life,
    pub stored_at: Time,
    pub updated_at: Time,
    /// The number of the sale's change that closed it.
    pub closed_by: Option<u64>,
}
