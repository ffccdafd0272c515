//! What the epochs topic holds. Its records only ever gain optional fields.

use serde::{Deserialize, Serialize};

use crate::domain::{BuyerId, Product, Terms};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Epoch(Box<Announcement>),
    Ban { buyer_id: BuyerId, banned: bool, version: u64 },
    Ping { from: u64, number: u64 },
}

/// It carries the whole sale, so that one which MySQL has lost can be made again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Announcement {
    pub epoch: u32,
    pub archived: bool,
    pub product: Product,
    pub terms: Terms,
}

impl Notice {
    /// An epoch is part of the key, so a late low one never makes compaction drop a high one.
    pub fn encode(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) {
        let name = match self {
            Self::Epoch(announcement) => format!("epoch/{}/{}", announcement.product.number, announcement.epoch),
            Self::Ban { buyer_id, version, .. } => format!("ban/{version}/{buyer_id}"),
            Self::Ping { .. } => "ping".into(),
        };
        key.extend(name.as_bytes());
        serde_json::to_writer(value, self).expect("JSON");
    }
}
