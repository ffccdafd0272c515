//! The waiting room's pass: `expiry.signature`, good for one buyer in one sale.

use common::domain::{BuyerId, Product, Time};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Each sale has its own secret, which is what binds the pass to the sale.
fn signature(product: &Product, buyer: &BuyerId, expires_at: u64) -> Hmac<Sha256> {
    let mac = Hmac::new_from_slice(product.secret.expose().as_bytes()).expect("HMAC takes any key");
    mac.chain_update(b"pass").chain_update(expires_at.to_be_bytes()).chain_update(buyer.as_bytes())
}

pub fn issue(product: &Product, buyer: &BuyerId, expires_at: Time) -> String {
    let expires_at = expires_at.millis();
    format!("{expires_at}.{}", hex::encode(signature(product, buyer, expires_at).finalize().into_bytes()))
}

pub fn is_valid(pass: &str, product: &Product, buyer: &BuyerId) -> bool {
    let parts =
        pass.split_once('.').and_then(|(expires_at, tag)| expires_at.parse::<u64>().ok().zip(hex::decode(tag).ok()));
    parts.is_some_and(|(expires_at, tag)| {
        Time::now().millis() < expires_at && signature(product, buyer, expires_at).verify_slice(&tag).is_ok()
    })
}
