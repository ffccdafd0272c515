//! Cancelling many orders at once.

use std::collections::BTreeSet;
use std::time::Duration;

use common::domain::{Action, BuyerId, Cause, OrderId, Status, StoredOrder, Verdict};
use common::error::{Result, invalid};
use common::ledger::{OrderFilter, Transition};
use serde::Serialize;
use serde_json::json;

use super::sales::follow;
use crate::stores::Stores;

const ORDERS_PER_TRANSACTION: usize = 2000;
const BACKLOG_PATIENCE: Duration = Duration::from_secs(10);

/// An order must match all that is given.
#[derive(Default, Serialize)]
pub struct Selection {
    pub sale: Option<String>,
    pub unit_price: Option<String>,
    #[serde(skip)]
    pub buyers: Option<Vec<BuyerId>>,
    pub ids: Vec<OrderId>,
}

#[derive(Default, Serialize)]
pub struct Cancelled {
    pub cancelled: u64,
    /// They match, but are paid: only the shop's refund ends them.
    pub paid: u64,
    /// Records that were still queued, and were not looked at.
    pub queued: i64,
    pub dry_run: bool,
}

/// With no cause it only counts.
pub async fn cancel(
    stores: &Stores,
    selection: &Selection,
    cause: Option<(&str, &str)>,
    progress: impl Fn(u64),
) -> Result<Cancelled> {
    let mut filter = OrderFilter::default();
    if let Some(id) = &selection.sale {
        let stored = stores.ledger.sale(id).await?;
        let price = selection.unit_price.as_deref().map(|price| stored.sale.product.currency.parse(price)).transpose();
        (filter.sale, filter.unit_price) =
            (Some(stored.head.number), price.map_err(|problem| invalid("unit-price", problem))?);
    }
    let mut run =
        Run { stores, selection, filter, cause, total: Cancelled { dry_run: cause.is_none(), ..Cancelled::default() } };
    run.total.queued = run.backlog().await?;

    if !selection.ids.is_empty() {
        run.cancel(stores.ledger.orders_by_id(&selection.ids).await?.into_values().collect()).await?;
    } else if let Some(buyers) = &selection.buyers {
        for buyers in buyers.chunks(1000) {
            run.cancel(stores.ledger.live_orders_of(buyers).await?).await?;
            progress(run.total.cancelled);
        }
    } else {
        let mut scan = stores.ledger.scan(run.filter.clone());
        while let Some(page) = scan.next().await? {
            run.cancel(page).await?;
            progress(run.total.cancelled);
        }
    }
    if let Some((operator, reason)) = cause {
        let detail = json!({"selection": selection, "buyers": selection.buyers.as_ref().map(Vec::len), "reason": reason, "outcome": run.total});
        stores.ledger.record_action(operator, "orders.cancel", run.filter.sale, detail).await?;
    }
    Ok(run.total)
}

struct Run<'a> {
    stores: &'a Stores,
    selection: &'a Selection,
    filter: OrderFilter,
    cause: Option<(&'a str, &'a str)>,
    total: Cancelled,
}

impl Run<'_> {
    /// Only a stored order can be cancelled, so queued ones get a moment. Returns what is left.
    async fn backlog(&self) -> Result<i64> {
        let heads = self.stores.ledger.current_heads().await?;
        let concerned = heads.iter().filter(|head| self.filter.sale.is_none_or(|sale| sale == head.number));
        let (mut left, mut patience) = (0, BACKLOG_PATIENCE);
        for partition in concerned.map(|head| head.partition).collect::<BTreeSet<_>>() {
            left += super::wait_for_backlog(self.stores, partition, patience).await?.1;
            patience = if left > 0 { Duration::ZERO } else { patience };
        }
        Ok(left)
    }

    async fn cancel(&mut self, mut orders: Vec<StoredOrder>) -> Result<()> {
        orders.retain(|order| self.filter.matches(&order.order));
        if let (Some(buyers), false) = (&self.selection.buyers, self.selection.ids.is_empty()) {
            orders.retain(|order| buyers.contains(&order.order.wish.buyer_id));
        }
        self.total.paid += orders.iter().filter(|order| order.life.status == Status::Confirmed).count() as u64;
        orders.retain(|order| order.life.status == Status::PendingPayment);
        let Some((operator, reason)) = self.cause else {
            self.total.cancelled += orders.len() as u64;
            return Ok(());
        };
        let cause = Cause::new(format!("operator:{operator}"), reason);
        let cancel = |order: &StoredOrder| Transition {
            id: order.order.id,
            action: Action::Cancel,
            cause: cause.clone(),
            owner: None,
        };
        for orders in orders.chunks(ORDERS_PER_TRANSACTION) {
            for outcome in self
                .stores
                .ledger
                .transition(&orders.iter().map(cancel).collect::<Vec<_>>())
                .await?
                .into_iter()
                .flatten()
            {
                self.total.cancelled += u64::from(matches!(outcome.verdict, Verdict::Changed(_)));
                self.total.paid += u64::from(outcome.order.life.status == Status::Confirmed);
            }
            follow(
                self.stores,
                Vec::from_iter(orders.iter().map(|order| order.product.number).collect::<BTreeSet<_>>()),
            )
            .await;
        }
        Ok(())
    }
}
