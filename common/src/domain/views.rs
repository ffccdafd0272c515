//! Orders and sales as every API and command shows them.

use serde::Serialize;
use utoipa::ToSchema;

use super::{Challenge, Metadata, Order, OrderId, PayWith, Product, Sale, SaleState, Status, StoredOrder};
use super::{Time, WaitingRoom};

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderView<'a> {
    pub id: OrderId,
    pub sale_id: &'a str,
    pub variant: Option<&'a str>,
    pub sku: Option<&'a str>,
    pub buyer_id: &'a str,
    pub quantity: u32,
    /// Zero for an order that is paid with points.
    pub unit_price: String,
    pub total: String,
    pub total_minor: u64,
    pub currency: &'a str,
    pub pay_with: PayWith,
    pub points_total: Option<u64>,
    pub status: Status,
    pub created_at: Time,
    pub pay_by: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated_at: Option<Time>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_ref: Option<&'a str>,
    /// Shown once the order is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<&'a str>,
    /// Shown once the order is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<&'a Metadata>,
}

impl Order {
    /// The order as it was accepted. It holds only what Redis remembers, so a repeat gets the same.
    pub fn queued_view<'a>(&'a self, product: &'a Product) -> OrderView<'a> {
        let variant = product.variants.get(usize::from(self.wish.variant));
        let quantity = u64::from(self.wish.quantity);
        let (unit_price, points_total) = match self.wish.pay_with {
            PayWith::Money => (self.unit_amount, None),
            PayWith::Points => (0, Some(self.unit_amount.saturating_mul(quantity))),
        };
        let total_minor = unit_price.saturating_mul(quantity);
        OrderView {
            id: self.id,
            sale_id: &product.id,
            variant: variant.and_then(|variant| variant.id.as_deref()),
            sku: variant.and_then(|variant| variant.sku.as_deref()),
            buyer_id: self.wish.buyer_id.as_str(),
            quantity: self.wish.quantity,
            unit_price: product.currency.format(unit_price),
            total: product.currency.format(total_minor),
            total_minor,
            currency: &product.currency.code,
            pay_with: self.wish.pay_with,
            points_total,
            status: Status::Queued,
            created_at: self.id.created_at(),
            pay_by: None,
            updated_at: None,
            payment_ref: None,
            email: None,
            metadata: None,
        }
    }
}

impl StoredOrder {
    pub fn view(&self) -> OrderView<'_> {
        let (queued, extras) = (self.order.queued_view(&self.product), &self.order.wish.extras);
        if self.life.status == Status::Queued {
            return queued;
        }
        OrderView {
            status: self.life.status,
            pay_by: self.life.pay_by,
            updated_at: Some(self.updated_at),
            payment_ref: self.life.payment_ref.as_deref(),
            email: extras.email.as_deref(),
            metadata: extras.metadata.as_ref(),
            ..queued
        }
    }
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Sale)]
pub struct SaleView {
    pub id: String,
    pub title: String,
    pub sku: Option<String>,
    pub price: String,
    pub currency: String,
    pub points_price: Option<u64>,
    pub state: SaleState,
    pub stock: u64,
    pub available: u64,
    /// Empty for a plain sale.
    pub variants: Vec<VariantView>,
    pub max_per_buyer: u32,
    pub starts_at: Time,
    pub ends_at: Option<Time>,
    pub pay_within_seconds: Option<u32>,
    pub max_extension_seconds: u32,
    pub group: Option<String>,
    pub waiting_room: Option<WaitingRoom>,
    pub challenge: Option<Challenge>,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Variant)]
pub struct VariantView {
    pub id: String,
    pub sku: Option<String>,
    pub stock: u64,
    pub available: u64,
}

impl Sale {
    pub fn view(&self, now: Time) -> SaleView {
        let (product, terms) = (&self.product, self.terms.clone());
        let variants = product.variants.iter().zip(&self.levels).filter_map(|(variant, level)| {
            let available = level.available.max(0) as u64;
            Some(VariantView { id: variant.id.clone()?, sku: variant.sku.clone(), stock: level.stock, available })
        });
        SaleView {
            id: product.id.clone(),
            title: terms.title,
            sku: product.sku.clone(),
            price: product.currency.format(terms.price_minor),
            currency: product.currency.code.clone(),
            points_price: terms.points_price,
            state: self.state(now),
            stock: self.levels.iter().map(|level| level.stock).sum(),
            available: self.available(),
            variants: variants.collect(),
            max_per_buyer: terms.max_per_buyer,
            starts_at: terms.starts_at,
            ends_at: terms.ends_at,
            pay_within_seconds: terms.pay_within_seconds,
            max_extension_seconds: terms.max_extension_seconds,
            group: terms.group,
            waiting_room: terms.waiting_room,
            challenge: terms.challenge,
            metadata: terms.metadata,
        }
    }
}
