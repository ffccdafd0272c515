//! Replaying and discarding dead letters. Both lock the letters, so running two at once is safe.

use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::Ledger;
use super::books::Books;
use super::claims::LAPSED;
use super::connection::{DbResult, retrying};
use super::dead_letters::{DeadLetter, LetterState, Reason, short};
use super::events::Happening;
use super::insert::{Candidate, Rejection};
use super::sql::{Literal, id_value, list};
use crate::domain::{Cause, EventKind, Order, OrderId, Record, Shelf, Unreadable, name_of};
use crate::error::Result;

#[derive(Default, Serialize, ToSchema)]
pub struct Replayed {
    pub replayed: u64,
    /// They stay open, with the new reason.
    pub failed: u64,
}

impl Ledger {
    /// Stores these letters with the consumer's own code, whatever their epoch.
    pub async fn replay_letters(&self, letters: &[DeadLetter], operator: &str) -> Result<Replayed> {
        let decode = |letter: &DeadLetter| match Record::decode(letter.payload.as_bytes()) {
            // Only a letter that has kept its units may be stored while the sale runs.
            Ok(Record::Order(order)) if letter.is_order => Ok(order),
            Err(Unreadable::Invalid(problem)) => Err(Rejection::new(Reason::Unreadable, problem)),
            _ => Err(Rejection::new(letter.reason, &letter.detail)),
        };
        retrying(|| async {
            let books = self.open_books(letters.iter().filter_map(|letter| letter.sale)).await?;
            replay(books, letters.iter().map(|letter| (letter.id, decode(letter))).collect(), operator).await
        })
        .await
    }

    /// Stores this order in place of the letter. Redis holds no units for it, so its sale must be stopped.
    pub async fn replay_corrected(
        &self,
        letter: OrderId,
        order: &Order,
        shelf: Shelf,
        operator: &str,
    ) -> Result<Replayed> {
        retrying(|| async {
            let mut books = self.open_books([shelf.sale]).await?;
            books.stopped(shelf)?;
            books
                .record(operator, "dead_letters.correct", Some(shelf.sale), &json!({"id": letter, "order": order}))
                .await?;
            replay(books, vec![(letter, Ok(order.clone()))], operator).await
        })
        .await
    }

    /// Gives the letters up. Their sales get a new epoch, whose rebuild puts the units on sale again.
    pub async fn discard_letters(&self, letters: &[DeadLetter], operator: &str, reason: &str) -> Result<u64> {
        retrying(|| async {
            let mut books = self.open_books(letters.iter().filter_map(|letter| letter.sale)).await?;
            let open = lock_open(&books, letters.iter().map(|letter| letter.id).collect()).await?;
            let letters: Vec<_> = letters.iter().filter(|letter| open.contains(&letter.id)).collect();
            let cancelled = Happening::new(EventKind::Cancelled, Cause::new(format!("operator:{operator}"), reason));
            letters.iter().filter(|letter| letter.is_order).for_each(|letter| books.events.add(letter.id, &cancelled));
            let sales = list(letters.iter().filter_map(|letter| letter.sale));
            if !sales.is_empty() {
                let rebuild = format!(
                    "SET epoch = epoch + 1, claim_until = {LAPSED} WHERE archived = FALSE AND number IN ({sales})"
                );
                books.db.execute_rendered(format!("UPDATE sales FORCE INDEX (PRIMARY) {rebuild}")).await?;
            }
            close(&books, &open, LetterState::Discarded, operator).await?;
            books.commit().await?;
            Ok(open.len() as u64)
        })
        .await
    }
}

async fn replay(
    mut books: Books,
    mut letters: Vec<(OrderId, Result<Order, Rejection>)>,
    operator: &str,
) -> DbResult<Replayed> {
    let open = lock_open(&books, letters.iter().map(|(id, _)| *id).collect()).await?;
    letters.retain(|(id, _)| open.contains(id));
    let ids: Vec<_> = letters.iter().filter_map(|(_, order)| Some(order.as_ref().ok()?.id)).collect();
    let stored_already = books.known("orders", ids.into_iter()).await?;

    let (mut done, mut failed, mut tried, mut candidates) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (id, order) in &letters {
        match order {
            Ok(order) if stored_already.contains(&order.id) => done.push(*id),
            Ok(order) => {
                tried.push(*id);
                candidates.push(Candidate { order, void: false });
            }
            Err(rejection) => failed.push((*id, rejection)),
        }
    }
    let rejected =
        books.insert(&candidates, Cause::new(format!("operator:{operator}"), "dead letter replayed")).await?;
    for (index, id) in tried.into_iter().enumerate() {
        match rejected.get(&index) {
            Some(rejection) => failed.push((id, rejection)),
            None => done.push(id),
        }
    }
    let row = |(id, why): &(OrderId, &Rejection)| {
        [id.rendered(), name_of(why.reason).rendered(), short(&why.detail).rendered()]
    };
    books
        .db
        .update_each("dead_letters", ["id", "reason", "detail"], &failed.iter().map(row).collect::<Vec<_>>())
        .await?;
    close(&books, &done, LetterState::Replayed, operator).await?;
    books.commit().await?;
    Ok(Replayed { replayed: done.len() as u64, failed: failed.len() as u64 })
}

async fn lock_open(books: &Books, ids: Vec<OrderId>) -> DbResult<Vec<OrderId>> {
    let sql = "SELECT id FROM dead_letters FORCE INDEX (PRIMARY) WHERE id IN (?*) AND state = 0 FOR UPDATE";
    books.db.rows_in(sql, ids.into_iter().map(id_value)).await?.iter_mut().map(|row| row.id()).collect()
}

async fn close(books: &Books, ids: &[OrderId], state: LetterState, operator: &str) -> DbResult<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let rows: Vec<_> = ids.iter().map(|id| [id.rendered(), (state as u8).rendered(), books.now.rendered()]).collect();
    books.db.update_each("dead_letters", ["id", "state", "closed_at"], &rows).await?;
    let action = if state == LetterState::Replayed { "dead_letters.replay" } else { "dead_letters.discard" };
    books.record(operator, action, None, &json!({"ids": ids})).await
}
