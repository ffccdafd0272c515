//! Confirm, extend, cancel, refund and expire, for many orders in one transaction.

use std::collections::{BTreeSet, HashMap};

use super::Ledger;
use super::books::{Book, Books};
use super::connection::{DbResult, retrying};
use super::events::Happening;
use super::sql::{Literal, Rows, id_value};
use crate::domain::{Action, BuyerId, Cause, EventKind, Life, OrderId, Rules, Status, StoredOrder, Time, Verdict};
use crate::error::Result;

#[derive(Clone)]
pub struct Transition {
    pub id: OrderId,
    pub action: Action,
    pub cause: Cause,
    /// If given, an order of any other buyer counts as not found.
    pub owner: Option<BuyerId>,
}

pub struct Outcome {
    /// As it is after this transition.
    pub order: StoredOrder,
    pub verdict: Verdict,
}

impl Ledger {
    /// Applies them in order. An order that MySQL does not have gives `None`.
    pub async fn transition(&self, transitions: &[Transition]) -> Result<Vec<Option<Outcome>>> {
        retrying(|| async {
            let mut books = self.open_books(transitions.iter().map(|transition| transition.id.sale())).await?;
            let outcomes = self.transition_in(&mut books, transitions, Time::default()).await?;
            books.commit().await?;
            Ok(outcomes)
        })
        .await
    }

    pub(super) async fn transition_in(
        &self,
        books: &mut Books,
        transitions: &[Transition],
        lapsed_until: Time,
    ) -> DbResult<Vec<Option<Outcome>>> {
        let ids: Vec<_> = transitions.iter().map(|transition| transition.id).collect();
        let mut orders = self.orders_by_id_on(&books.db, &ids).await?;
        let (mut outcomes, mut touched, mut owed) = (Vec::with_capacity(ids.len()), BTreeSet::new(), Vec::new());
        for transition @ Transition { id, action, cause, owner } in transitions {
            let order = orders
                .get_mut(id)
                .filter(|order| owner.as_ref().is_none_or(|owner| *owner == order.order.wish.buyer_id));
            let Some((order, book)) = order.zip(books.sales.get_mut(&id.sale())) else {
                outcomes.push(None);
                continue;
            };
            let longest = order.order.pay_within_seconds.unwrap_or(0).saturating_add(book.head.max_extension_seconds);
            let before = order.life.clone();
            let verdict =
                order.life.apply(action, Rules { lapsed_until, latest_pay_by: order.stored_at.plus_seconds(longest) });
            match verdict {
                Verdict::Changed(kind) => {
                    account(book, order, &before);
                    order.updated_at = books.now.max(order.updated_at);
                    touched.insert(*id);
                    books.events.add(*id, &happening(kind, action, cause));
                    if let Action::Extend { pay_by } = action {
                        books.deadlines.entry(*pay_by).or_default().push(*id);
                    }
                }
                Verdict::RefundDue(_) => owed.push(transition),
                Verdict::Unchanged | Verdict::Refused(_) => {}
            }
            outcomes.push(Some(Outcome { order: order.clone(), verdict }));
        }
        for id in record_refunds_due(books, &owed).await? {
            orders.entry(id).and_modify(|order| order.updated_at = books.now.max(order.updated_at));
            touched.insert(id);
        }
        write_orders(books, touched.iter().map(|id| &orders[id]), transitions).await?;
        Ok(outcomes)
    }
}

fn happening(kind: EventKind, action: &Action, cause: &Cause) -> Happening {
    let plain = Happening::new(kind, cause.clone());
    match action {
        Action::Confirm { payment_ref } => Happening { payment_ref: Some(payment_ref.clone()), ..plain },
        Action::Extend { pay_by } => Happening { pay_by: Some(*pay_by), ..plain },
        _ => plain,
    }
}

/// Moves the order's units in its sale's books. Units return to MySQL here, and to Redis only later.
fn account(book: &mut Book, stored: &mut StoredOrder, before: &Life) {
    let (wish, after) = (&stored.order.wish, &stored.life);
    let (variant, units) = (usize::from(wish.variant), i64::from(wish.quantity));
    if before.status == Status::PendingPayment && after.status != Status::PendingPayment {
        book.counts[variant].unpaid -= units;
    }
    if before.holds_units && !after.holds_units {
        book.counts[variant].available += units;
        *book.change().returned.entry(wish.variant).or_default() += units as u64;
    }
    if before.status.is_live() && !after.status.is_live() {
        book.change().closed.push((wish.buyer_id.clone(), stored.order.id));
        stored.closed_by = Some(book.change_number());
    }
    // Even an empty change raises the number in Redis, which is how a restored MySQL is noticed.
    book.change();
}

/// Records each payment that is owed back once, and returns the orders that got a new one.
async fn record_refunds_due(books: &mut Books, owed: &[&Transition]) -> DbResult<Vec<OrderId>> {
    let ids: Vec<_> = owed.iter().map(|transition| id_value(transition.id)).collect();
    let mut rows =
        books.db.rows_in("SELECT order_id, payment_ref FROM refunds_due WHERE order_id IN (?*)", ids).await?;
    let mut recorded =
        rows.iter_mut().map(|row| Ok((row.id()?, row.take()?))).collect::<DbResult<BTreeSet<(_, String)>>>()?;
    let (mut rows, mut orders) =
        (Rows::after("INSERT INTO refunds_due (order_id, payment_ref, at) VALUES "), Vec::new());
    for Transition { id, action, cause, .. } in owed {
        if let Action::Confirm { payment_ref } = action
            && recorded.insert((*id, payment_ref.clone()))
        {
            rows.add(&[id, payment_ref, &books.now]);
            books.events.add(*id, &happening(EventKind::RefundDue, action, cause));
            books.sales.get_mut(&id.sale()).map(Book::change);
            orders.push(*id);
        }
    }
    rows.execute(&books.db, "").await?;
    Ok(orders)
}

async fn write_orders(
    books: &Books,
    orders: impl Iterator<Item = &StoredOrder>,
    transitions: &[Transition],
) -> DbResult<()> {
    // A column that no action here can change is assigned to itself, which keeps the statement short.
    let extends = transitions.iter().any(|transition| matches!(transition.action, Action::Extend { .. }));
    let confirms = transitions.iter().any(|transition| matches!(transition.action, Action::Confirm { .. }));
    let mut times = HashMap::new();
    let rows = orders.map(|StoredOrder { order, life, updated_at, closed_by, .. }| {
        [
            order.id.rendered(),
            (life.status as u8).rendered(),
            life.holds_units.rendered(),
            closed_by.rendered(),
            times.entry(*updated_at).or_insert_with(|| updated_at.rendered()).clone(),
            if extends { life.pay_by.rendered() } else { "pay_by".into() },
            if confirms { life.payment_ref.rendered() } else { "payment_ref".into() },
        ]
    });
    let columns = ["id", "status", "holds_units", "closed_by", "updated_at", "pay_by", "payment_ref"];
    books.db.update_each("orders", columns, &rows.collect::<Vec<_>>()).await
}
