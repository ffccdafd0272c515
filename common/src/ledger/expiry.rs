//! Letting unpaid orders lapse.

use std::collections::BTreeSet;

use super::books::{Books, Frozen};
use super::connection::retrying;
use super::sql::{list, unpack_ids};
use super::{Ledger, Transition};
use crate::domain::{Action, Cause, OrderId, Verdict};
use crate::error::Result;

/// Short enough that the consumer never waits long for a sale's row.
const ORDERS_PER_TRANSACTION: u64 = 2000;
const FROZEN_RECHECK_SECONDS: i32 = 2;

/// Deadlines that have passed. Their orders may have been paid or extended since.
pub struct Due {
    deadlines: Vec<u64>,
    orders: Vec<OrderId>,
    grace_seconds: u32,
}

impl Due {
    pub fn sales(&self) -> BTreeSet<u32> {
        self.orders.iter().map(|id| id.sale()).collect()
    }
}

impl Ledger {
    pub async fn due(&self, grace_seconds: u32) -> Result<Option<Due>> {
        let sizes = "SELECT id, CAST(LENGTH(order_ids) DIV 16 AS UNSIGNED) FROM deadlines \
                     WHERE pay_by <= UTC_TIMESTAMP(6) - INTERVAL ? SECOND ORDER BY pay_by LIMIT 256";
        let (mut deadlines, mut count) = (Vec::new(), 0);
        for mut row in self.db().rows(sizes, [grace_seconds.into()]).await? {
            if count < ORDERS_PER_TRANSACTION {
                deadlines.push(row.take::<u64>()?);
                count += row.take::<u64>()?;
            }
        }
        let mut orders = Vec::new();
        let ids = deadlines.iter().map(|id| (*id).into()).collect::<Vec<_>>();
        for mut row in self.db().rows_in("SELECT order_ids FROM deadlines WHERE id IN (?*)", ids).await? {
            orders.extend(unpack_ids(&row.take::<Vec<u8>>()?));
        }
        Ok((!orders.is_empty()).then_some(Due { deadlines, orders, grace_seconds }))
    }

    /// Returns how many orders expired. Another worker may have been first.
    pub async fn expire(&self, due: &Due) -> Result<usize> {
        retrying(|| async {
            let mut books = Books::lock(self.db().begin().await?, due.sales()).await?;
            let delete =
                format!("DELETE d FROM deadlines d FORCE INDEX (PRIMARY) WHERE id IN ({})", list(&due.deadlines));
            if books.db.execute_rendered(delete).await? == 0 {
                return Ok(0);
            }
            let lapsed_until = books.now.plus_seconds(-i64::from(due.grace_seconds));
            let frozen = |id: &OrderId| books.sales.get(&id.sale()).is_some_and(|book| book.head.frozen != Frozen::No);
            let (postponed, ready): (Vec<_>, Vec<_>) = due.orders.iter().copied().partition(frozen);
            if !postponed.is_empty() {
                books.deadlines.insert(lapsed_until.plus_seconds(FROZEN_RECHECK_SECONDS), postponed);
            }
            let cause = Cause::new("system", "not paid in time");
            let expire = |id| Transition { id, action: Action::Expire, cause: cause.clone(), owner: None };
            let outcomes = self
                .transition_in(&mut books, &ready.into_iter().map(expire).collect::<Vec<_>>(), lapsed_until)
                .await?;
            books.commit().await?;
            Ok(outcomes.iter().flatten().filter(|outcome| matches!(outcome.verdict, Verdict::Changed(_))).count())
        })
        .await
    }
}
