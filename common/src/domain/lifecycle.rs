//! The one transition function for an order that is stored.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{EventKind, Time};
use crate::error::{Code, Refusal, order_not_found};

/// The numbers are what MySQL stores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Status {
    Queued = 0,
    PendingPayment = 1,
    Confirmed = 2,
    Refunded = 3,
    Cancelled = 4,
    Expired = 5,
    /// Reserved in a Redis that lost its data, and promised to nobody. No answer ever shows it.
    #[value(skip)]
    #[serde(skip)]
    Void = 6,
}

impl Status {
    pub fn from_stored(number: u8) -> Option<Self> {
        use Status::*;
        [Queued, PendingPayment, Confirmed, Refunded, Cancelled, Expired, Void].get(usize::from(number)).copied()
    }

    /// A live order is the buyer's one order in its sale.
    pub fn is_live(self) -> bool {
        matches!(self, Self::Queued | Self::PendingPayment | Self::Confirmed)
    }
}

/// The part of an order that changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Life {
    pub status: Status,
    pub pay_by: Option<Time>,
    pub payment_ref: Option<String>,
    /// True while it is live, and after a refund without a restock.
    pub holds_units: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Confirm { payment_ref: String },
    Extend { pay_by: Time },
    Cancel,
    Refund { restock: bool },
    Expire,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// An unpaid order lapses if its `pay_by` is no later than this.
    pub lapsed_until: Time,
    pub latest_pay_by: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Changed(EventKind),
    /// A repeat, or a notice that a later one has overtaken.
    Unchanged,
    Refused(Refusal),
    /// Refused, and the shop owes the buyer this payment.
    RefundDue(Refusal),
}

impl Life {
    /// An order as it is first stored.
    pub fn new(pay_within_seconds: Option<u32>, now: Time) -> Self {
        let status = if pay_within_seconds.is_some() { Status::PendingPayment } else { Status::Confirmed };
        let pay_by = pay_within_seconds.map(|seconds| now.plus_seconds(seconds));
        Self { status, pay_by, payment_ref: None, holds_units: true }
    }

    /// An order that has no row, or a void one.
    pub fn unstored(status: Status) -> Self {
        Self { status, pay_by: None, payment_ref: None, holds_units: status.is_live() }
    }

    pub fn apply(&mut self, action: &Action, rules: Rules) -> Verdict {
        use Status::*;
        match (action, self.status) {
            (_, Void) => Verdict::Refused(order_not_found()),
            (_, Queued) => Verdict::Refused(self.refusal()),

            (Action::Confirm { payment_ref }, _) if self.payment_ref.as_ref() == Some(payment_ref) => {
                Verdict::Unchanged
            }
            (Action::Confirm { payment_ref }, PendingPayment) => {
                self.payment_ref = Some(payment_ref.clone());
                self.turn(Confirmed, true, EventKind::Confirmed)
            }
            (Action::Confirm { .. }, _) => Verdict::RefundDue(self.refusal()),

            (Action::Extend { pay_by }, PendingPayment) if Some(*pay_by) <= self.pay_by => Verdict::Unchanged,
            (Action::Extend { pay_by }, PendingPayment) if *pay_by > rules.latest_pay_by => Verdict::Refused(
                Code::OverLimit.because(format!("pay_by: this order can be extended until {}", rules.latest_pay_by)),
            ),
            (Action::Extend { pay_by }, PendingPayment) => {
                self.pay_by = Some(*pay_by);
                Verdict::Changed(EventKind::Extended)
            }

            (Action::Cancel, PendingPayment) => self.turn(Cancelled, false, EventKind::Cancelled),
            (Action::Refund { restock }, Confirmed) => self.turn(Refunded, !restock, EventKind::Refunded),
            (Action::Cancel, Cancelled) | (Action::Refund { .. }, Refunded) => Verdict::Unchanged,
            (Action::Extend { .. } | Action::Cancel | Action::Refund { .. }, _) => Verdict::Refused(self.refusal()),

            (Action::Expire, PendingPayment) if self.pay_by.is_some_and(|pay_by| pay_by <= rules.lapsed_until) => {
                self.turn(Expired, false, EventKind::Expired)
            }
            (Action::Expire, _) => Verdict::Unchanged,
        }
    }

    fn turn(&mut self, status: Status, holds_units: bool, event: EventKind) -> Verdict {
        (self.status, self.holds_units) = (status, holds_units);
        Verdict::Changed(event)
    }

    /// Why an order in this status refuses an action.
    pub fn refusal(&self) -> Refusal {
        match self.status {
            Status::Queued => Code::NotStoredYet.because("the order is still queued; send the request again"),
            Status::PendingPayment => Code::NotPaid.because("the order is not paid"),
            Status::Confirmed | Status::Refunded => Code::AlreadyPaid.because("the order has been paid"),
            Status::Cancelled => Code::OrderCancelled.because("the order was cancelled"),
            Status::Expired => Code::OrderExpired.because("the order has expired"),
            Status::Void => order_not_found(),
        }
    }
}
