//! The feed of everything that happened to orders.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::Ledger;
use super::connection::{Db, DbResult, Row};
use super::sql::{id_value, json_value, pack_ids, time_value, unpack_ids};
use crate::domain::{Cause, Event, EventCursor, EventKind, OrderId, StoredOrder, Time};
use crate::error::Result;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Happening {
    pub kind: EventKind,
    pub cause: Cause,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payment_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pay_by: Option<Time>,
}

impl Happening {
    pub fn new(kind: EventKind, cause: Cause) -> Self {
        Self { kind, cause, payment_ref: None, pay_by: None }
    }
}

/// One transaction's events. Neighbours that differ only in their order share an entry.
#[derive(Default)]
pub struct EventLog {
    runs: Vec<(usize, Happening)>,
    ids: Vec<OrderId>,
}

impl EventLog {
    pub fn add(&mut self, id: OrderId, happening: &Happening) {
        self.ids.push(id);
        match self.runs.last_mut() {
            Some((count, last)) if last == happening => *count += 1,
            _ => self.runs.push((1, happening.clone())),
        }
    }

    /// The last step before a commit. The counter stays locked until then, so numbers become visible
    /// in order, and a reader never passes one that commits late.
    pub async fn write(self, db: &Db, now: Time) -> DbResult<()> {
        if self.ids.is_empty() {
            return Ok(());
        }
        let next = "UPDATE counters SET value = GREATEST(value + 1, ?) WHERE name = 'event'";
        db.execute(next, [(now.millis() * 1000).into()]).await?;
        let insert =
            "INSERT INTO events (batch, at, runs, order_ids) SELECT value, ?, ?, ? FROM counters WHERE name = 'event'";
        db.execute(insert, [time_value(now), json_value(&self.runs), pack_ids(&self.ids).into()]).await.map(drop)
    }
}

struct Entry {
    cursor: EventCursor,
    at: Time,
    id: OrderId,
    happening: Happening,
}

const SELECT: &str = "SELECT batch, at, runs, order_ids FROM events";

/// The first `limit` events in these rows that are wanted.
fn entries(
    rows: Vec<Row>,
    limit: usize,
    wanted: impl Fn(EventCursor, OrderId, EventKind) -> bool,
) -> DbResult<Vec<Entry>> {
    let mut found = Vec::new();
    for mut row in rows {
        let (batch, at, runs, ids) =
            (row.take()?, row.time()?, row.json::<Vec<(usize, Happening)>>()?, row.take::<Vec<u8>>()?);
        let happenings = runs.iter().flat_map(|(count, happening)| std::iter::repeat_n(happening, *count));
        for (index, (id, happening)) in (1..).zip(unpack_ids(&ids).zip(happenings)) {
            let cursor = EventCursor { batch, index };
            if found.len() < limit && wanted(cursor, id, happening.kind) {
                found.push(Entry { cursor, at, id, happening: happening.clone() });
            }
        }
    }
    Ok(found)
}

impl Ledger {
    /// The next events of these kinds (of all, if none is given), and the cursor to go on from.
    pub async fn events(
        &self,
        after: EventCursor,
        limit: u32,
        kinds: &[EventKind],
    ) -> Result<(Vec<Event>, EventCursor)> {
        // Sizes first, so that a small page does not fetch a thousand large batches.
        let sizes = "SELECT batch, CAST(LENGTH(order_ids) DIV 16 AS UNSIGNED) FROM events WHERE batch >= ? ORDER BY batch LIMIT ?";
        let (mut end, mut seen) = (after, 0);
        for mut row in self.db().rows(sizes, [after.batch.into(), (limit + 1).into()]).await? {
            let last = EventCursor { batch: row.take()?, index: row.take::<u64>()? as u32 };
            if seen < limit && last > after {
                seen += last.index - if last.batch == after.batch { after.index } else { 0 };
                end = last;
            }
        }
        if end == after {
            return Ok((Vec::new(), after));
        }
        let range = format!("{SELECT} WHERE batch BETWEEN ? AND ? ORDER BY batch");
        let rows = self.db().rows(range, [after.batch.into(), end.batch.into()]).await?;
        let found = entries(rows, limit as usize, |cursor, _, kind| {
            cursor > after && (kinds.is_empty() || kinds.contains(&kind))
        })?;
        let next = found.get(limit as usize - 1).map_or(end, |last| last.cursor);
        Ok((self.with_orders(found).await?, next))
    }

    /// A number that rises whenever something happens to any order.
    pub async fn last_event_batch(&self) -> Result<u64> {
        Ok(self.db().value("SELECT value FROM counters WHERE name = 'event'", []).await?.unwrap_or(0))
    }

    pub async fn events_at(&self, cursors: &BTreeSet<EventCursor>) -> Result<Vec<Event>> {
        let batches: BTreeSet<_> = cursors.iter().map(|cursor| cursor.batch).collect();
        let rows =
            self.db().rows_in(&format!("{SELECT} WHERE batch IN (?*)"), batches.into_iter().map(Into::into)).await?;
        self.with_orders(entries(rows, usize::MAX, |cursor, _, _| cursors.contains(&cursor))?).await
    }

    pub async fn history(&self, order: &StoredOrder) -> Result<Vec<Event>> {
        // A batch's number is its time in microseconds, or a little more, which spares an index.
        let (id, from, to) = (order.order.id, order.stored_at, order.updated_at.plus_seconds(60));
        let sql = format!("{SELECT} WHERE batch BETWEEN ? AND ? AND LOCATE(?, order_ids) > 0 ORDER BY batch");
        let rows =
            self.db().rows(sql, [(from.millis() * 1000).into(), (to.millis() * 1000).into(), id_value(id)]).await?;
        self.with_orders(entries(rows, usize::MAX, |_, found, _| found == id)?).await
    }

    async fn with_orders(&self, entries: Vec<Entry>) -> Result<Vec<Event>> {
        let ids: Vec<_> = entries.iter().map(|entry| entry.id).collect();
        let orders: HashMap<_, _> = self.orders_by_id(&ids).await?;
        let events = entries.into_iter().filter_map(|Entry { cursor, at, id, happening }| {
            let Happening { kind, cause, payment_ref, pay_by } = happening;
            Some(Event { cursor, kind, at, cause, payment_ref, pay_by, order: orders.get(&id)?.clone() })
        });
        Ok(events.collect())
    }
}
