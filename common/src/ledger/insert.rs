//! Inserting new orders and lowering the stock by exactly those: for the consumer and for replays.

use std::collections::{BTreeMap, HashSet};

use super::books::Books;
use super::connection::{DbResult, Failure};
use super::dead_letters::Reason;
use super::events::Happening;
use super::sql::{Literal, Rendered, Rows, id_value};
use crate::domain::{Cause, EventKind, Life, MAX_AMOUNT, Metadata, Order, OrderId, Status};

pub struct Candidate<'a> {
    pub order: &'a Order,
    /// It lies behind a barrier, so nobody was promised it.
    pub void: bool,
}

pub struct Rejection {
    pub reason: Reason,
    pub detail: String,
}

impl Rejection {
    pub fn new(reason: Reason, detail: impl ToString) -> Self {
        Self { reason, detail: detail.to_string() }
    }
}

impl Books {
    /// Which of these ids the table has.
    pub async fn known(&self, table: &str, ids: impl Iterator<Item = OrderId>) -> DbResult<HashSet<OrderId>> {
        let (sql, ids): (_, Vec<_>) =
            (format!("SELECT id FROM {table} FORCE INDEX (PRIMARY) WHERE id IN (?*)"), ids.map(id_value).collect());
        self.db.rows_in(&sql, ids).await?.iter_mut().map(|row| row.id()).collect()
    }

    /// Stores the candidates that can be stored, and says by position why the others cannot.
    pub async fn insert(&mut self, candidates: &[Candidate<'_>], cause: Cause) -> DbResult<BTreeMap<usize, Rejection>> {
        let mut rejected = BTreeMap::new();
        let mut fitting = Vec::with_capacity(candidates.len());
        for (index, candidate) in candidates.iter().enumerate() {
            match self.take_units(candidate) {
                Ok(()) => fitting.push(index),
                Err(rejection) => drop(rejected.insert(index, rejection)),
            }
        }
        fitting.sort_by_key(|index| candidates[*index].order.id);

        // A statement that is rejected is undone alone, so halving it finds the rows at fault.
        let mut parts = vec![&fitting[..]];
        while let Some(part) = parts.pop() {
            match (self.insert_rows(part.iter().map(|index| &candidates[*index])).execute(&self.db, "").await, part) {
                (Ok(_), _) => {}
                (Err(Failure::Rejected { duplicate, message }), [index]) => {
                    self.move_units(&candidates[*index], -1);
                    let reason = if duplicate { Reason::BuyerHasOrder } else { Reason::Rejected };
                    rejected.insert(*index, Rejection::new(reason, message));
                }
                (Err(Failure::Rejected { .. }), _) => parts.extend([&part[part.len() / 2..], &part[..part.len() / 2]]),
                (Err(failure), _) => return Err(failure),
            }
        }

        let created = Happening::new(EventKind::Created, cause);
        let stored = fitting.iter().filter(|index| !candidates[**index].void && !rejected.contains_key(index));
        let mut without_payment = Vec::new();
        for order in stored.map(|index| candidates[*index].order) {
            self.events.add(order.id, &created);
            match Life::new(order.pay_within_seconds, self.now).pay_by {
                Some(pay_by) => self.deadlines.entry(pay_by).or_default().push(order.id),
                None => without_payment.push(order.id),
            }
        }
        // A shop that fulfils on `order.confirmed` must hear of these too.
        let confirmed = Happening::new(EventKind::Confirmed, Cause::new("system", "the sale takes no payment"));
        without_payment.into_iter().for_each(|id| self.events.add(id, &confirmed));
        Ok(rejected)
    }

    fn take_units(&mut self, candidate: &Candidate) -> Result<(), Rejection> {
        let (order, wish) = (candidate.order, &candidate.order.wish);
        let Some(book) = self.sales.get(&order.id.sale()) else {
            return Err(Rejection::new(
                Reason::UnknownSale,
                format_args!("there is no sale number {}", order.id.sale()),
            ));
        };
        let Some(counts) = book.counts.get(usize::from(wish.variant)) else {
            return Err(Rejection::new(Reason::InvalidOrder, format_args!("the sale has no variant {}", wish.variant)));
        };
        if wish.quantity == 0 || order.unit_amount.saturating_mul(wish.quantity.into()) > MAX_AMOUNT {
            return Err(Rejection::new(Reason::InvalidOrder, "the quantity or the amount is out of range"));
        }
        wish.extras.check().map_err(|refusal| Rejection::new(Reason::InvalidOrder, refusal))?;
        if !candidate.void && counts.available < wish.quantity.into() {
            return Err(Rejection::new(
                Reason::NoStock,
                format_args!("{} wanted, {} left", wish.quantity, counts.available),
            ));
        }
        self.move_units(candidate, 1);
        Ok(())
    }

    fn move_units(&mut self, Candidate { order, void }: &Candidate, sign: i64) {
        let book = self.sales.get_mut(&order.id.sale()).expect("the sale was checked");
        let counts = &mut book.counts[usize::from(order.wish.variant)];
        let units = if *void { 0 } else { sign * i64::from(order.wish.quantity) };
        counts.available -= units;
        counts.unpaid += if order.pay_within_seconds.is_some() { units } else { 0 };
    }

    fn insert_rows<'a>(&self, candidates: impl Iterator<Item = &'a Candidate<'a>> + Clone) -> Rows {
        // The server's time grows with the number of values, so columns that nobody uses are left out.
        let has_extras = candidates.clone().any(|candidate| !candidate.order.wish.extras.is_empty());
        let (extra_columns, width) = if has_extras { (", idempotency_key, email, metadata", 16) } else { ("", 13) };
        let mut rows = Rows::after(&format!(
            "INSERT INTO orders (id, sale_no, epoch, buyer_id, variant, quantity, pay_with, unit_amount, status, \
             holds_units, stored_at, pay_within, pay_by{extra_columns}) VALUES "
        ));
        let (now, mut pay_by_texts) = (Rendered(self.now.rendered()), BTreeMap::new());
        for Candidate { order, void } in candidates {
            let life = if *void { Life::unstored(Status::Void) } else { Life::new(order.pay_within_seconds, self.now) };
            let pay_by = pay_by_texts.entry(life.pay_by).or_insert_with(|| Rendered(life.pay_by.rendered()));
            let (wish, extras) = (&order.wish, &order.wish.extras);
            let values: [&dyn Literal; 16] = [
                &order.id,
                &order.id.sale(),
                &order.epoch,
                &wish.buyer_id.as_bytes(),
                &wish.variant,
                &wish.quantity,
                &(wish.pay_with as u8),
                &order.unit_amount,
                &(life.status as u8),
                &life.holds_units,
                &now,
                &order.pay_within_seconds,
                pay_by,
                &extras.idempotency_key,
                &extras.email,
                &extras.metadata.as_ref().map(Metadata::text),
            ];
            rows.add(&values[..width]);
        }
        rows
    }
}
