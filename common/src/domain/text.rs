//! Limits on the text that users send.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::error::{Refusal, invalid};

/// 1 to 128 bytes of UTF-8, compared byte for byte.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct BuyerId(String);

impl BuyerId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl TryFrom<String> for BuyerId {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if (1..=128).contains(&id.len()) { Ok(Self(id)) } else { Err("a buyer id is 1 to 128 bytes of UTF-8") }
    }
}

impl FromStr for BuyerId {
    type Err = &'static str;

    fn from_str(id: &str) -> Result<Self, Self::Err> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for BuyerId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// A name that stands in a URL without escaping.
pub fn check_name(field: &str, name: &str) -> Result<(), Refusal> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain && name.len() <= 64 && name.starts_with(|first: char| first.is_ascii_alphanumeric()) {
        return Ok(());
    }
    Err(invalid(field, "must be 1 to 64 ASCII letters, digits, '-', '_' or '.', and start with a letter or digit"))
}

/// One line of text.
pub fn check_text(field: &str, text: &str, max_bytes: usize) -> Result<(), Refusal> {
    if text.trim().is_empty() || text.len() > max_bytes {
        return Err(invalid(field, format_args!("must be 1 to {max_bytes} bytes, and not blank")));
    }
    if text.chars().any(char::is_control) {
        return Err(invalid(field, "must not contain control characters"));
    }
    Ok(())
}

pub fn check_email(email: &str) -> Result<(), Refusal> {
    check_text("email", email, 254)?;
    let part = |part: &str| !part.is_empty() && !part.contains(|c: char| c.is_whitespace() || "@<>,;\"".contains(c));
    match email.split_once('@') {
        Some((local, domain)) if part(local) && part(domain) => Ok(()),
        _ => Err(invalid("email", "must be one address, like name@example.com")),
    }
}
