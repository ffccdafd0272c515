use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{OrderId, OrderView, StoredOrder, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub enum EventKind {
    #[serde(rename = "order.created")]
    Created,
    #[serde(rename = "order.confirmed")]
    Confirmed,
    #[serde(rename = "order.extended")]
    Extended,
    #[serde(rename = "order.cancelled")]
    Cancelled,
    #[serde(rename = "order.expired")]
    Expired,
    #[serde(rename = "order.refunded")]
    Refunded,
    #[serde(rename = "order.refund_due")]
    RefundDue,
}

impl FromStr for EventKind {
    type Err = serde_json::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        serde_json::from_value(name.into())
    }
}

/// Who did something, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    /// `buyer`, `shop`, `system` or `operator:NAME`.
    pub actor: String,
    pub reason: String,
}

impl Cause {
    pub fn new(actor: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { actor: actor.into(), reason: reason.into() }
    }
}

/// An event's place in the feed: its transaction, and its position in that.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventCursor {
    pub batch: u64,
    /// Counts from 1.
    pub index: u32,
}

impl fmt::Display for EventCursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:016}-{:05}", self.batch, self.index)
    }
}

impl FromStr for EventCursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse =
            |(batch, index): (&str, &str)| Some(Self { batch: batch.parse().ok()?, index: index.parse().ok()? });
        text.split_once('-').and_then(parse).ok_or("is not a cursor of the event feed")
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub cursor: EventCursor,
    pub kind: EventKind,
    pub at: Time,
    pub cause: Cause,
    pub payment_ref: Option<String>,
    pub pay_by: Option<Time>,
    pub order: StoredOrder,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Event)]
pub struct EventView<'a> {
    /// Also the cursor that continues after this event.
    pub id: String,
    #[serde(rename = "type")]
    kind: EventKind,
    at: Time,
    order_id: OrderId,
    sale_id: &'a str,
    /// `buyer`, `shop`, `system` or `operator:NAME`.
    actor: &'a str,
    reason: &'a str,
    /// The payment that was accepted, or that is to be refunded.
    payment_ref: Option<&'a str>,
    /// The new time to pay, for `order.extended`.
    pay_by: Option<Time>,
    /// The order as it is now, which may be after later events.
    order: OrderView<'a>,
}

impl Event {
    pub fn view(&self) -> EventView<'_> {
        EventView {
            id: self.cursor.to_string(),
            kind: self.kind,
            at: self.at,
            order_id: self.order.order.id,
            sale_id: &self.order.product.id,
            actor: &self.cause.actor,
            reason: &self.cause.reason,
            payment_ref: self.payment_ref.as_deref(),
            pay_by: self.pay_by,
            order: self.order.view(),
        }
    }
}
