//! What the orders topic holds. `docs/storage.md` describes the format.

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::{BuyerId, Order, Time};

/// Raised only for a change that an older worker must not store. New optional fields do not raise it.
const FORMAT: u32 = 1;

/// A record of the orders topic.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    Order(Order),
    Barrier(Barrier),
    Pause(Pause),
    Joins(Joins),
}

/// Every accepted order of an earlier epoch lies before this.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Barrier {
    pub sale: u32,
    pub epoch: u32,
}

/// A pause that was decided while MySQL was away.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub sale: u32,
    pub at: Time,
    pub operator: String,
}

/// Buyers who took consecutive tickets for a waiting room.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Joins {
    pub sale: u32,
    pub epoch: u32,
    pub first_ticket: u32,
    pub early: bool,
    pub buyers: Vec<BuyerId>,
}

#[derive(Debug, PartialEq)]
pub enum Unreadable {
    /// A deploy is in progress, and a newer worker will store it.
    Newer(u32),
    Invalid(String),
}

#[derive(Default, Serialize)]
struct Outgoing<'a> {
    v: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<&'a Order>,
    #[serde(skip_serializing_if = "Option::is_none")]
    barrier: Option<&'a Barrier>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<&'a Pause>,
    #[serde(skip_serializing_if = "Option::is_none")]
    joins: Option<&'a Joins>,
}

#[derive(Deserialize)]
struct Incoming {
    v: u32,
    order: Option<Order>,
    barrier: Option<Barrier>,
    pause: Option<Pause>,
    joins: Option<Joins>,
}

impl Record {
    pub fn sale(&self) -> u32 {
        match self {
            Self::Order(order) => order.id.sale(),
            Self::Barrier(Barrier { sale, .. }) | Self::Pause(Pause { sale, .. }) | Self::Joins(Joins { sale, .. }) => {
                *sale
            }
        }
    }

    /// An order's key is its id, which names the sale even if the value is damaged.
    pub fn encode(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) {
        let mut outgoing = Outgoing { v: FORMAT, ..Outgoing::default() };
        match self {
            Self::Order(order) => outgoing.order = Some(order),
            Self::Barrier(barrier) => outgoing.barrier = Some(barrier),
            Self::Pause(pause) => outgoing.pause = Some(pause),
            Self::Joins(joins) => outgoing.joins = Some(joins),
        }
        match self {
            Self::Order(order) => order.id.with_hex(|id| key.extend(id.as_bytes())),
            other => write!(key, "sale/{}", other.sale()).expect("a Vec takes all"),
        }
        serde_json::to_writer(value, &outgoing).expect("JSON");
    }

    pub fn decode(value: &[u8]) -> Result<Self, Unreadable> {
        #[derive(Deserialize)]
        struct Version {
            v: u32,
        }
        let incoming = match serde_json::from_slice::<Incoming>(value) {
            Ok(incoming) if incoming.v == FORMAT => incoming,
            other => {
                return Err(match (serde_json::from_slice(value), other) {
                    (Ok(Version { v }), _) if v > FORMAT => Unreadable::Newer(v),
                    (_, Err(error)) => Unreadable::Invalid(error.to_string()),
                    (_, Ok(Incoming { v, .. })) => Unreadable::Invalid(format!("there is no format {v}")),
                });
            }
        };
        match (incoming.order, incoming.barrier, incoming.pause, incoming.joins) {
            (Some(order), None, None, None) => Ok(Self::Order(order)),
            (None, Some(barrier), None, None) => Ok(Self::Barrier(barrier)),
            (None, None, Some(pause), None) => Ok(Self::Pause(pause)),
            (None, None, None, Some(joins)) => Ok(Self::Joins(joins)),
            _ => Err(Unreadable::Invalid("a record has exactly one of order, barrier, pause and joins".into())),
        }
    }
}

/// A record with its place in the topic.
pub struct Message {
    pub partition: i32,
    pub offset: i64,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub record: Result<Record, Unreadable>,
}
