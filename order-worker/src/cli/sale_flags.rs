//! A sale's fields as flags. They become the same JSON that the admin API takes.

use anyhow::{Context, Result};
use common::domain::{Metadata, Time};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

pub type Fields = std::collections::BTreeMap<String, Box<RawValue>>;

#[derive(clap::Args)]
pub struct TermsFlags {
    #[arg(long)]
    title: Option<String>,
    /// Like 3699.00
    #[arg(long)]
    price: Option<String>,
    /// Like 2027-01-02T10:00:00+08:00, or now
    #[arg(long, value_name = "TIME", value_parser = time_or_now)]
    starts_at: Option<Time>,
    #[arg(long, value_name = "TIME", value_parser = time_or_now)]
    ends_at: Option<Time>,
    #[arg(long, value_name = "N")]
    max_per_buyer: Option<u32>,
    #[arg(long, value_name = "N")]
    pay_within_seconds: Option<u32>,
    /// Confirm orders as they are stored
    #[arg(long, conflicts_with = "pay_within_seconds")]
    no_payment: bool,
    #[arg(long, value_name = "N")]
    max_extension_seconds: Option<u32>,
    /// A session, like 2027-01-02-10h
    #[arg(long)]
    group: Option<String>,
    #[arg(long, value_name = "N")]
    points_price: Option<u64>,
    /// Have a waiting room that admits this many a second
    #[arg(long, value_name = "N")]
    admit_per_second: Option<u32>,
    /// How long the waiting room's pass is good for
    #[arg(long, value_name = "N", requires = "admit_per_second")]
    pass_seconds: Option<u32>,
    /// Require a proof of work of about this many thousand PBKDF2 rounds
    #[arg(long, value_name = "N")]
    difficulty: Option<u32>,
    /// A JSON object of your own
    #[arg(long, value_name = "JSON", value_parser = Metadata::parse)]
    metadata: Option<Metadata>,
}

#[derive(clap::Args)]
pub struct ProductFlags {
    /// The sale's name in URLs, like phone-10am
    #[arg(long)]
    id: Option<String>,
    #[arg(long)]
    sku: Option<String>,
    /// Like CNY
    #[arg(long)]
    currency: Option<String>,
    #[arg(long, value_name = "N")]
    stock: Option<u64>,
    /// In place of --stock, once for each variant
    #[arg(long, value_name = "ID=STOCK[=SKU]", value_parser = variant)]
    variant: Vec<Value>,
}

fn time_or_now(text: &str) -> Result<Time, String> {
    if text == "now" { Ok(Time::now()) } else { text.parse() }
}

fn variant(text: &str) -> Result<Value> {
    let mut parts = text.splitn(3, '=');
    let (id, stock) = (parts.next(), parts.next().and_then(|stock| stock.parse::<u64>().ok()));
    Ok(json!({"id": id, "stock": stock.context("write it like large=20")?, "sku": parts.next()}))
}

fn given(object: Value) -> Fields {
    let fields = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    fields.map(|(name, value)| (name.clone(), to_raw_value(value).expect("JSON"))).collect()
}

impl TermsFlags {
    pub fn fields(self) -> Fields {
        let mut fields = given(json!({
            "title": self.title, "price": self.price, "starts_at": self.starts_at, "ends_at": self.ends_at,
            "max_per_buyer": self.max_per_buyer, "pay_within_seconds": self.pay_within_seconds,
            "max_extension_seconds": self.max_extension_seconds, "group": self.group, "points_price": self.points_price,
            "waiting_room": self.admit_per_second.map(|rate| json!({"admit_per_second": rate, "pass_seconds": self.pass_seconds})),
            "challenge": self.difficulty.map(|difficulty| json!({"difficulty": difficulty})),
        }));
        fields.extend(self.metadata.map(|metadata| ("metadata".into(), to_raw_value(&metadata).expect("JSON"))));
        fields.extend(self.no_payment.then(|| ("pay_within_seconds".into(), RawValue::NULL.to_owned())));
        fields
    }
}

impl ProductFlags {
    pub fn fields(self) -> Fields {
        let variants = Some(self.variant).filter(|variants| !variants.is_empty());
        given(
            json!({"id": self.id, "sku": self.sku, "currency": self.currency, "stock": self.stock, "variants": variants}),
        )
    }
}
