//! Where each receiver of notices stands in the event feed, and what it has yet to get.

use serde::Serialize;
use utoipa::ToSchema;

use super::Ledger;
use super::connection::{DbResult, Row, retrying};
use super::dead_letters::short;
use super::sql::{Conditions, Rows};
use crate::domain::{EventCursor, Time};
use crate::error::Result;

/// A notice that has not been delivered.
#[derive(Clone, Serialize, ToSchema)]
#[schema(as = FailedNotice)]
pub struct Retry {
    pub receiver: String,
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub event_id: EventCursor,
    pub attempts: u32,
    /// When it is tried next; `null` once the attempts are used up.
    pub due_at: Option<Time>,
    pub last_error: String,
}

fn as_text<S: serde::Serializer>(cursor: &EventCursor, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(cursor)
}

const SELECT: &str = "SELECT receiver, batch, position, attempts, due_at, last_error FROM notice_retries";

fn decode(mut row: Row) -> DbResult<Retry> {
    let (receiver, event_id) = (row.take()?, EventCursor { batch: row.take()?, index: row.take()? });
    Ok(Retry { receiver, event_id, attempts: row.take()?, due_at: row.optional_time()?, last_error: row.take()? })
}

impl Ledger {
    /// A new receiver starts at the end of the feed, so that nobody is told of last year's orders.
    pub async fn add_receiver(&self, name: &str) -> Result<()> {
        let end = self.last_event_batch().await?;
        let sql = "INSERT INTO receivers (name, batch, position) VALUES (?, ?, 0) ON DUPLICATE KEY UPDATE name = name";
        self.db().execute(sql, [name.into(), (end + 1).into()]).await?;
        Ok(())
    }

    /// Makes this worker the one that serves the receiver for so many seconds, unless another is.
    pub async fn own_receiver(&self, name: &str, owner: u64, seconds: u32) -> Result<bool> {
        let sql = "UPDATE receivers SET owner = ?, owned_until = UTC_TIMESTAMP(6) + INTERVAL ? SECOND \
                   WHERE name = ? AND (owner = ? OR owned_until <= UTC_TIMESTAMP(6))";
        Ok(self.db().execute(sql, [owner.into(), seconds.into(), name.into(), owner.into()]).await? == 1)
    }

    pub async fn receiver_cursor(&self, name: &str) -> Result<Option<EventCursor>> {
        let row = self.db().rows("SELECT batch, position FROM receivers WHERE name = ?", [name.into()]).await?.pop();
        Ok(row.map(|mut row| DbResult::Ok(EventCursor { batch: row.take()?, index: row.take()? })).transpose()?)
    }

    pub async fn due_retries(&self, name: &str, limit: u32) -> Result<Vec<Retry>> {
        let sql = format!("{SELECT} WHERE receiver = ? AND due_at <= UTC_TIMESTAMP(6) ORDER BY due_at LIMIT ?");
        Ok(self.db().rows(sql, [name.into(), limit.into()]).await?.into_iter().map(decode).collect::<Result<_, _>>()?)
    }

    pub async fn failed_notices(
        &self,
        name: Option<&str>,
        (receiver, event): (String, EventCursor),
        limit: u32,
    ) -> Result<Vec<Retry>> {
        let mut conditions = Conditions::default();
        conditions.and("receiver = ?", name);
        let sql = format!(
            "{SELECT} WHERE {} AND (receiver, batch, position) > (?, ?, ?) ORDER BY receiver, batch, position LIMIT ?",
            conditions.sql()
        );
        let rows = self
            .db()
            .rows(
                sql,
                conditions.values.into_iter().chain([
                    receiver.into(),
                    event.batch.into(),
                    event.index.into(),
                    limit.into(),
                ]),
            )
            .await?;
        Ok(rows.into_iter().map(decode).collect::<Result<_, _>>()?)
    }

    /// Records a round of deliveries at once: the cursor moves only together with the failures behind it.
    /// The retries that were `tried` are deleted, and those that `failed` are written anew.
    pub async fn save_deliveries(
        &self,
        name: &str,
        (from, to): (EventCursor, EventCursor),
        tried: &[EventCursor],
        failed: &[Retry],
    ) -> Result<()> {
        retrying(|| async {
            let db = self.db().begin().await?;
            // An operator may have moved the cursor meanwhile.
            let sql = "UPDATE receivers SET batch = ?, position = ? WHERE name = ? AND batch = ? AND position = ?";
            db.execute(sql, [to.batch.into(), to.index.into(), name.into(), from.batch.into(), from.index.into()])
                .await?;
            let mut delivered = Rows::after("DELETE FROM notice_retries WHERE (receiver, batch, position) IN (");
            tried.iter().for_each(|event| delivered.add(&[&name, &event.batch, &event.index]));
            delivered.execute(&db, ")").await?;
            let mut rows = Rows::after(
                "REPLACE INTO notice_retries (receiver, batch, position, attempts, due_at, last_error) VALUES ",
            );
            for Retry { event_id, attempts, due_at, last_error, .. } in failed {
                rows.add(&[&name, &event_id.batch, &event_id.index, attempts, due_at, &short(last_error)]);
            }
            rows.execute(&db, "").await?;
            db.commit().await
        })
        .await
    }

    /// Makes every undelivered notice of the receiver due now, with all its attempts. Returns how many.
    pub async fn retry_notices_now(&self, name: &str) -> Result<u64> {
        let sql = "UPDATE notice_retries SET attempts = 0, due_at = UTC_TIMESTAMP(6) WHERE receiver = ?";
        Ok(self.db().execute(sql, [name.into()]).await?)
    }

    /// Moves the receiver back, so that it gets everything since then again.
    pub async fn rewind_receiver(&self, name: &str, since: Time) -> Result<()> {
        let (sql, batch) =
            ("UPDATE receivers SET batch = ?, position = 0 WHERE name = ? AND batch >= ?", since.millis() * 1000);
        self.db().execute(sql, [batch.into(), name.into(), batch.into()]).await?;
        Ok(())
    }
}
