//! Sales and the pipeline as an operator sees them.

use common::domain::{Page, SaleState, SaleView, Time, page_size};
use common::error::{Code, Result};
use common::ledger::{Claim, Counts, Frozen, LetterFilter, LetterState, SaleFilter, StoredSale};
use futures_util::{StreamExt, stream};
use serde::Serialize;
use utoipa::ToSchema;

use crate::stores::Stores;

const CHART_STEPS: u32 = 60;

#[derive(Serialize, ToSchema)]
pub struct SaleOverview {
    #[serde(flatten)]
    pub sale: SaleView,
    /// Units that are accepted and not stored yet.
    pub queued: u64,
    pub unpaid: u64,
    /// Units of confirmed orders, and of refunds without a restock.
    pub paid: u64,
    /// Whether Redis holds the sale, so that it can sell.
    pub loaded: bool,
    pub rebuilding: bool,
    /// 1 after the first load, and one more for each rebuild.
    pub epoch: u32,
    pub frozen: Frozen,
    pub archived: bool,
    /// How many have joined the waiting room, and how many of them are admitted.
    pub joined: u32,
    pub admitted: u32,
    #[serde(skip)]
    number: u32,
}

async fn overview(stores: &Stores, stored: StoredSale) -> SaleOverview {
    let StoredSale { sale, head, counts } = &stored;
    let live = if head.archived { None } else { stores.stock.inspect(head.shelf()).await.ok() };
    let view = live.as_ref().map_or_else(|| stored.view(), |live| live.sale(sale.product.clone()).view(live.now));
    let line = live.as_ref().map(|live| live.line).unwrap_or_default();
    SaleOverview {
        queued: sale.available().saturating_sub(view.available),
        unpaid: counts.iter().map(|counts| counts.unpaid).sum::<i64>() as u64,
        paid: counts.iter().map(Counts::paid).sum::<i64>() as u64,
        loaded: live.is_some(),
        rebuilding: head.claim != Claim::None && head.frozen == Frozen::No,
        epoch: head.epoch,
        frozen: head.frozen,
        archived: head.archived,
        joined: line.joined,
        admitted: line.admitted.min(line.joined),
        number: head.number,
        sale: view,
    }
}

pub async fn sale(stores: &Stores, id: &str) -> Result<SaleOverview> {
    Ok(overview(stores, stores.ledger.sale(id).await?).await)
}

/// The change is committed, so a failure here must not say that nothing was done.
pub async fn after_change(stores: &Stores, id: &str) -> Result<SaleOverview> {
    sale(stores, id)
        .await
        .map_err(|_| Code::OutcomeUnknown.because("the change is saved, but the sale cannot be read just now").into())
}

pub async fn sales(
    stores: &Stores,
    filter: &SaleFilter,
    state: Option<SaleState>,
    after: Option<u32>,
    limit: usize,
) -> Result<Vec<SaleOverview>> {
    let stored = stores.ledger.sales(filter).await?.into_iter().filter(|sale| Some(sale.head.number) > after);
    let overviews = stream::iter(stored).map(|stored| overview(stores, stored)).buffered(32);
    Ok(overviews
        .filter(|overview| std::future::ready(state.is_none_or(|state| state == overview.sale.state)))
        .take(limit)
        .collect()
        .await)
}

pub async fn sale_page(
    stores: &Stores,
    filter: &SaleFilter,
    state: Option<SaleState>,
    after: Option<u32>,
    limit: Option<u32>,
) -> Result<Page<SaleOverview>> {
    let size = page_size(limit)?;
    Ok(Page::of(sales(stores, filter, state, after, size as usize + 1).await?, size, |last| last.number.to_string()))
}

#[derive(Serialize, ToSchema)]
pub struct Activity {
    from: Time,
    step_seconds: u32,
    /// Stored orders, by the step in which they were accepted.
    orders: Vec<u64>,
}

/// From the first order to the last, in sixty steps or fewer.
pub async fn activity(stores: &Stores, id: &str) -> Result<Activity> {
    let sale = stores.ledger.sale(id).await?.head.number;
    let Some((first, last)) = stores.ledger.first_and_last_order(sale).await? else {
        return Ok(Activity { from: Time::now(), step_seconds: 1, orders: Vec::new() });
    };
    let from = Time::from_millis(first.created_at().millis() / 1000 * 1000);
    let seconds = last.created_at().since(from).as_secs() as u32 + 1;
    let step_seconds = seconds.div_ceil(CHART_STEPS);
    let orders = stores.ledger.orders_over_time(sale, from, step_seconds, seconds.div_ceil(step_seconds)).await?;
    Ok(Activity { from, step_seconds, orders })
}

#[derive(Serialize, ToSchema)]
pub struct Pipeline {
    /// Records that MySQL does not have; `null` while Kafka does not answer.
    consumer_lag: Option<i64>,
    open_dead_letters: u64,
    redis_up: bool,
}

pub async fn pipeline(stores: &Stores) -> Result<Pipeline> {
    let open = LetterFilter { state: Some(LetterState::Open), ..LetterFilter::default() };
    Ok(Pipeline {
        consumer_lag: stores.directory().has_lease().then(|| crate::metrics::CONSUMER_LAG.get()),
        open_dead_letters: stores.ledger.count_dead_letters(&open).await?,
        redis_up: stores.stock.time().await.is_ok(),
    })
}
