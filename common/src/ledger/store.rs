//! The one transaction that stores a batch of the orders topic. Storing a batch again changes nothing.

use std::collections::{BTreeMap, HashSet};

use super::Ledger;
use super::books::Books;
use super::connection::{Db, DbResult, retrying};
use super::dead_letters::{Reason, bury};
use super::insert::{Candidate, Rejection};
use super::sql::{Literal, Rows};
use crate::domain::{Cause, Message, Order, Record, Switch, Time, Unreadable};
use crate::error::Result;

#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// The group's offsets say where to go on, so a gap shows that MySQL has lost something.
    Live,
    /// It starts no later than MySQL's own position, so a gap is only what the topic no longer has.
    Replay,
}

/// Why a partition cannot be stored further for now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    NewerFormat(u32),
    MysqlIsBehind,
}

#[derive(Default)]
pub struct Stored<'a> {
    /// The orders that were new.
    pub orders: Vec<&'a Order>,
    pub void: usize,
    pub dead_letters: Vec<Reason>,
    /// The offset after the last stored record of each partition in the batch.
    pub next_offsets: BTreeMap<i32, i64>,
    /// The first offset that was not stored, for partitions that must wait.
    pub holds: BTreeMap<i32, (i64, Hold)>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub next_offset: i64,
    newest_order_at: Time,
}

pub(super) async fn positions(db: &Db) -> DbResult<BTreeMap<i32, Position>> {
    let mut rows = db.rows("SELECT partition_no, next_offset, newest_order_at FROM positions", []).await?;
    rows.iter_mut()
        .map(|row| Ok((row.take()?, Position { next_offset: row.take()?, newest_order_at: row.time()? })))
        .collect()
}

impl Ledger {
    pub async fn store<'a>(&self, messages: &'a [Message], reading: Reading) -> Result<Stored<'a>> {
        retrying(|| self.store_once(messages, reading)).await
    }

    /// How far each partition is stored.
    pub async fn positions(&self) -> Result<BTreeMap<i32, i64>> {
        Ok(positions(&self.db())
            .await?
            .into_iter()
            .map(|(partition, position)| (partition, position.next_offset))
            .collect())
    }

    async fn store_once<'a>(&self, messages: &'a [Message], reading: Reading) -> DbResult<Stored<'a>> {
        let mut books = self
            .open_books(messages.iter().filter_map(|message| message.record.as_ref().ok()).map(Record::sale))
            .await?;
        let before = positions(&books.db).await?;
        let mut stored = Stored::default();
        let messages = storable(messages, &before, reading, &mut stored);

        let orders = messages.iter().filter_map(|message| match &message.record {
            Ok(Record::Order(order)) => Some((message.partition, order)),
            _ => None,
        });
        let mut newest: BTreeMap<i32, Time> = BTreeMap::new();
        let mut maybe_known = Vec::new();
        for (partition, order) in orders {
            let at_home = books.sales.get(&order.id.sale()).is_some_and(|book| book.head.partition == partition);
            let made_at = order.id.created_at();
            if !at_home || before.get(&partition).is_some_and(|position| made_at <= position.newest_order_at) {
                maybe_known.push(order.id);
            }
            newest.entry(partition).and_modify(|newest| *newest = made_at.max(*newest)).or_insert(made_at);
        }
        let mut known = books.known("orders", maybe_known.iter().copied()).await?;
        known.extend(books.known("dead_letters", maybe_known.into_iter().filter(|id| !known.contains(id))).await?);

        let (mut candidates, mut sources, mut dead) = (Vec::new(), Vec::new(), Vec::new());
        let (mut fences, mut joins) = (BTreeMap::new(), Vec::new());
        for message in messages {
            let fence_of = |books: &Books, sale| books.sales.get(&sale).map_or(0, |book| book.head.fence);
            match &message.record {
                Ok(Record::Order(order)) if known.insert(order.id) => {
                    candidates.push(Candidate { order, void: order.epoch < fence_of(&books, order.id.sale()) });
                    sources.push(message);
                }
                Ok(Record::Order(_)) => {}
                Ok(Record::Barrier(barrier)) => {
                    if let Some(book) =
                        books.sales.get_mut(&barrier.sale).filter(|book| book.head.fence < barrier.epoch)
                    {
                        book.head.fence = barrier.epoch;
                        fences.insert(barrier.sale, [barrier.sale.rendered(), barrier.epoch.rendered()]);
                    }
                }
                Ok(Record::Joins(batch)) => {
                    joins.extend(Some(batch).filter(|batch| batch.epoch >= fence_of(&books, batch.sale)))
                }
                Ok(Record::Pause(pause)) => {
                    books.switch(pause.sale, Switch { paused: true, at: pause.at }, &pause.operator).await?
                }
                Err(Unreadable::Invalid(problem)) => dead.push((message, Rejection::new(Reason::Unreadable, problem))),
                Err(Unreadable::Newer(_)) => unreachable!("its partition is held"),
            }
        }

        let mut rejected = books.insert(&candidates, Cause::new("buyer", "purchase")).await?;
        // The shortcut above can miss an order that came another way, such as a corrected dead letter.
        let repeats: HashSet<_> =
            books.known("orders", rejected.keys().map(|index| candidates[*index].order.id)).await?;
        for (index, Candidate { order, void }) in candidates.into_iter().enumerate() {
            match rejected.remove(&index) {
                None if !void => stored.orders.push(order),
                Some(_) if repeats.contains(&order.id) => {}
                Some(rejection) if !void => dead.push((sources[index], rejection)),
                _ => stored.void += 1,
            }
        }
        stored.dead_letters = dead.iter().map(|(_, rejection)| rejection.reason).collect();
        bury(&books, &dead).await?;
        books.add_joins(&joins).await?;
        books.db.update_each("sales", ["number", "fence"], &fences.into_values().collect::<Vec<_>>()).await?;

        let mut moved = Rows::after("INSERT INTO positions (partition_no, next_offset, newest_order_at) VALUES ");
        for (partition, next_offset) in &stored.next_offsets {
            moved.add(&[partition, next_offset, &newest.get(partition).copied().unwrap_or_default()]);
        }
        let forward_only = " ON DUPLICATE KEY UPDATE next_offset = GREATEST(next_offset, VALUES(next_offset)), \
                            newest_order_at = GREATEST(newest_order_at, VALUES(newest_order_at))";
        moved.execute(&books.db, forward_only).await?;
        books.commit().await?;
        Ok(stored)
    }
}

/// Each partition's messages up to the first one that must wait.
fn storable<'a>(
    messages: &'a [Message],
    before: &BTreeMap<i32, Position>,
    reading: Reading,
    stored: &mut Stored,
) -> Vec<&'a Message> {
    let mut storable = Vec::with_capacity(messages.len());
    for message in messages {
        let (partition, offset) = (message.partition, message.offset);
        if stored.holds.contains_key(&partition) {
            continue;
        }
        let in_batch = stored.next_offsets.get(&partition).copied().unwrap_or(0);
        let expected = in_batch.max(before.get(&partition).map_or(0, |position| position.next_offset));
        if let Err(Unreadable::Newer(version)) = message.record {
            stored.holds.insert(partition, (offset, Hold::NewerFormat(version)));
        } else if reading == Reading::Live && offset > expected {
            stored.holds.insert(partition, (offset, Hold::MysqlIsBehind));
        } else {
            stored.next_offsets.insert(partition, in_batch.max(offset + 1));
            storable.push(message);
        }
    }
    storable
}
