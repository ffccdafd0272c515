use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::Time;

/// An order's id: 32 hex digits.
// They are the sale's number (8), the time in milliseconds (11), the letter `a`, the low bits of the
// epoch (4) and the order's serial in that epoch (8). So a sale's orders lie together and in order in
// MySQL, and the letter keeps a spreadsheet from reading an id as a number. `reserve.lua` makes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, pattern = "^[0-9a-fA-F]{32}$")]
pub struct OrderId(u128);

impl OrderId {
    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self(u128::from_be_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }

    /// The smallest and the largest id that an order of this sale can have.
    pub fn range_of(sale: u32) -> (Self, Self) {
        (Self::first_at(sale, Time::default()), Self(u128::from(sale) << 96 | u128::MAX >> 32))
    }

    pub fn first_at(sale: u32, time: Time) -> Self {
        Self(u128::from(sale) << 96 | u128::from(time.millis().min((1 << 44) - 1)) << 52)
    }

    pub fn sale(self) -> u32 {
        (self.0 >> 96) as u32
    }

    pub fn created_at(self) -> Time {
        Time::from_millis((self.0 >> 52) as u64 & ((1 << 44) - 1))
    }

    /// Counts from 1 in each epoch.
    pub fn serial(self) -> u32 {
        self.0 as u32
    }

    pub fn with_hex<T>(self, read: impl FnOnce(&str) -> T) -> T {
        let mut digits = [0; 32];
        hex::encode_to_slice(self.to_bytes(), &mut digits).expect("two digits for each byte");
        read(str::from_utf8(&digits).expect("hex digits are ASCII"))
    }
}

impl FromStr for OrderId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut bytes = [0; 16];
        hex::decode_to_slice(text, &mut bytes).map_err(|_| "an order id is 32 hex digits")?;
        Ok(Self::from_bytes(bytes))
    }
}

impl fmt::Display for OrderId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.with_hex(|hex| out.write_str(hex))
    }
}

impl fmt::Debug for OrderId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

impl Serialize for OrderId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.with_hex(|hex| serializer.serialize_str(hex))
    }
}

impl<'de> Deserialize<'de> for OrderId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
