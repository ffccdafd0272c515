//! A sale as an operator writes it, and the checks that it must pass.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use utoipa::ToSchema;

use super::money::MAX_AMOUNT;
use super::{Challenge, Currency, Metadata, Product, Sale, Terms, Time, Variant, WaitingRoom};
use super::{check_name, check_text, from_json};
use crate::error::{Refusal, invalid};
use crate::settings::Secret;

pub const MAX_STOCK: u64 = 1_000_000_000;
const MAX_VARIANTS: u64 = 200;
const MAX_PAY_SECONDS: u64 = 30 * 86_400;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SaleSpec {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$")]
    pub id: String,
    #[schema(min_length = 1, max_length = 256)]
    pub title: String,
    pub sku: Option<String>,
    /// A decimal in a string, so that nothing rounds it.
    #[schema(pattern = r"^[0-9]+(\.[0-9]+)?$", example = "3699.00")]
    pub price: String,
    #[schema(example = "CNY")]
    pub currency: String,
    /// Give either this or `variants`.
    #[schema(maximum = 1000000000)]
    pub stock: Option<u64>,
    pub variants: Option<Vec<VariantSpec>>,
    /// 1 if not given.
    #[schema(minimum = 1, maximum = 1000000)]
    pub max_per_buyer: Option<u32>,
    pub starts_at: Time,
    pub ends_at: Option<Time>,
    /// 1800 if not given. With `null`, orders are confirmed as they are stored.
    #[serde(default = "SaleSpec::usual_time_to_pay")]
    pub pay_within_seconds: Option<u32>,
    /// How far the shop may extend an order's time to pay; 1800 if not given.
    pub max_extension_seconds: Option<u32>,
    pub group: Option<String>,
    pub points_price: Option<u64>,
    pub waiting_room: Option<WaitingRoom>,
    pub challenge: Option<Challenge>,
    pub metadata: Option<Metadata>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VariantSpec {
    pub id: String,
    pub sku: Option<String>,
    #[schema(maximum = 1000000000)]
    pub stock: u64,
}

fn within(field: &str, value: Option<impl Into<u64>>, range: RangeInclusive<u64>) -> Result<(), Refusal> {
    match value.map(Into::into) {
        Some(value) if !range.contains(&value) => {
            Err(invalid(field, format_args!("must be between {} and {}", range.start(), range.end())))
        }
        _ => Ok(()),
    }
}

impl SaleSpec {
    pub fn usual_time_to_pay() -> Option<u32> {
        Some(1800)
    }

    /// Checks everything. The sale has no number or partition yet: storing it assigns those.
    pub fn check(&self) -> Result<(Product, Terms), Refusal> {
        check_name("id", &self.id)?;
        let currency = Currency::from_code(&self.currency).map_err(|problem| invalid("currency", problem))?;
        let terms = self.terms(&currency)?;
        let (id, sku, variants) = (self.id.clone(), self.sku.clone(), self.checked_variants()?);
        Ok((Product { number: 0, id, partition: 0, currency, sku, variants, secret: Secret::random() }, terms))
    }

    fn checked_variants(&self) -> Result<Vec<Variant>, Refusal> {
        let variants = match (self.stock, &self.variants) {
            (Some(stock), None) => vec![Variant { id: None, sku: self.sku.clone(), initial_stock: stock }],
            (None, Some(variants)) => (variants.iter().cloned())
                .map(|spec| Variant {
                    id: Some(spec.id),
                    sku: spec.sku.or(self.sku.clone()),
                    initial_stock: spec.stock,
                })
                .collect(),
            _ => return Err(invalid("stock", "give either stock or variants")),
        };
        within("variants", Some(variants.len() as u64), 1..=MAX_VARIANTS)?;
        let mut seen = HashSet::new();
        for variant in &variants {
            within("stock", Some(variant.initial_stock), 0..=MAX_STOCK)?;
            variant.sku.iter().chain(&self.sku).try_for_each(|sku| check_text("sku", sku, 128))?;
            variant.id.iter().try_for_each(|id| check_text("variant", id, 64))?;
            if !seen.insert(&variant.id) {
                return Err(invalid(
                    "variant",
                    format_args!("{:?} is given twice", variant.id.as_deref().unwrap_or("")),
                ));
            }
        }
        Ok(variants)
    }

    fn terms(&self, currency: &Currency) -> Result<Terms, Refusal> {
        check_text("title", &self.title, 256)?;
        self.group.iter().try_for_each(|group| check_text("group", group, 64))?;
        within("max_per_buyer", self.max_per_buyer, 1..=1_000_000)?;
        let max_per_buyer = self.max_per_buyer.unwrap_or(1);
        let max_unit_amount = MAX_AMOUNT / u64::from(max_per_buyer);
        let price_minor = currency.parse(&self.price).map_err(|problem| invalid("price", problem))?;
        if price_minor > max_unit_amount {
            return Err(invalid("price", "times max_per_buyer is too large"));
        }
        within("points_price", self.points_price, 1..=max_unit_amount)?;
        within("pay_within_seconds", self.pay_within_seconds, 1..=MAX_PAY_SECONDS)?;
        within("max_extension_seconds", self.max_extension_seconds, 0..=MAX_PAY_SECONDS)?;
        within("admit_per_second", self.waiting_room.map(|room| room.admit_per_second), 1..=1_000_000)?;
        within("pass_seconds", self.waiting_room.and_then(|room| room.pass_seconds), 1..=86_400)?;
        within("difficulty", self.challenge.map(|challenge| challenge.difficulty), 1..=100_000)?;
        if self.ends_at.is_some_and(|end| end <= self.starts_at) {
            return Err(invalid("ends_at", "must be after starts_at"));
        }
        Ok(Terms {
            title: self.title.clone(),
            group: self.group.clone(),
            price_minor,
            points_price: self.points_price,
            max_per_buyer,
            starts_at: self.starts_at,
            ends_at: self.ends_at,
            pay_within_seconds: self.pay_within_seconds,
            max_extension_seconds: self.max_extension_seconds.unwrap_or(1800),
            waiting_room: self.waiting_room,
            challenge: self.challenge,
            metadata: self.metadata.clone(),
        })
    }
}

/// Fields of a sale to replace. `null` clears an optional one.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(value_type = Object, example = json!({"price": "3499.00"}))]
pub struct SalePatch(pub BTreeMap<String, Box<RawValue>>);

impl SalePatch {
    pub fn apply(&self, sale: &Sale) -> Result<Terms, Refusal> {
        for field in self.0.keys() {
            match field.as_str() {
                "stock" | "variants" | "available" => {
                    return Err(invalid(field, "an edit never changes stock; restock"));
                }
                "id" | "sku" | "currency" => return Err(invalid(field, "cannot change, because orders refer to it")),
                _ => {}
            }
        }
        let product = &sale.product;
        let mut fields: BTreeMap<String, Box<RawValue>> = from_json(&serde_json::to_vec(&sale.terms).expect("JSON"))?;
        fields.remove("price_minor");
        let price = product.currency.format(sale.terms.price_minor);
        for (field, value) in [("id", &product.id), ("currency", &product.currency.code), ("price", &price)] {
            fields.insert(field.into(), to_raw_value(value).expect("a string is JSON"));
        }
        fields.extend(self.0.clone());
        let mut terms = from_json::<SaleSpec>(&serde_json::to_vec(&fields).expect("JSON"))?.terms(&product.currency)?;
        // Changing the rate of a waiting room leaves its passes as they are.
        if let Some((room, before)) = terms.waiting_room.as_mut().zip(sale.terms.waiting_room) {
            room.pass_seconds = room.pass_seconds.or(before.pass_seconds);
        }
        Ok(terms)
    }
}
