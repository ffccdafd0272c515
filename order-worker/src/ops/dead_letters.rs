//! Finding, replaying and discarding dead letters.

use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use common::domain::{OrderId, Page, Record, Time, Unreadable};
use common::error::{Code, Result, invalid};
use common::ledger::{DeadLetter, LetterFilter, LetterState, Reason, Replayed};
use serde::Serialize;
use utoipa::ToSchema;

use crate::keeper;
use crate::stores::Stores;

const LETTERS_PER_TRANSACTION: u32 = 500;
const MAX_IDS: usize = 1000;

/// A letter must match all that is given.
#[derive(Clone, Default, clap::Args)]
pub struct Selection {
    /// Only these letters
    #[arg(long = "id", value_name = "ID")]
    pub ids: Vec<OrderId>,
    #[arg(long)]
    pub sale: Option<String>,
    #[arg(long)]
    pub reason: Option<Reason>,
    /// Failed at or after this time
    #[arg(long, value_name = "TIME")]
    pub since: Option<Time>,
    /// Failed before this time
    #[arg(long, value_name = "TIME")]
    pub until: Option<Time>,
}

impl Selection {
    async fn filter(&self, stores: &Stores, state: LetterState) -> Result<LetterFilter> {
        if self.ids.len() > MAX_IDS {
            return Err(invalid("ids", format_args!("give at most {MAX_IDS}")).into());
        }
        let sale = super::sale_number(stores, self.sale.as_deref()).await?;
        Ok(LetterFilter {
            ids: self.ids.clone(),
            sale,
            reason: self.reason,
            state: Some(state),
            since: self.since,
            until: self.until,
        })
    }

    pub fn is_everything(&self) -> bool {
        self.ids.is_empty()
            && self.sale.is_none()
            && self.reason.is_none()
            && self.since.is_none()
            && self.until.is_none()
    }
}

#[derive(Default, Serialize, ToSchema)]
pub struct LettersDone {
    /// Open letters that matched.
    pub matched: u64,
    pub replayed: u64,
    /// They stay open, with the new reason.
    pub failed: u64,
    pub discarded: u64,
    pub dry_run: bool,
}

pub enum Work<'a> {
    Count,
    Replay { per_second: Option<NonZeroU32> },
    Discard { note: Option<&'a str> },
}

pub async fn page(
    stores: &Stores,
    selection: &Selection,
    state: LetterState,
    after: Option<OrderId>,
    size: u32,
) -> Result<Page<DeadLetter>> {
    let letters = stores.ledger.dead_letters(&selection.filter(stores, state).await?, after, size + 1).await?;
    Ok(Page::of(letters, size, |last| last.id.to_string()))
}

pub async fn find(stores: &Stores, id: OrderId) -> Result<DeadLetter> {
    let found =
        stores.ledger.dead_letters(&LetterFilter { ids: vec![id], ..LetterFilter::default() }, None, 1).await?.pop();
    Ok(found.ok_or_else(|| Code::NotFound.because("there is no such dead letter"))?)
}

/// Each page is a transaction of its own, so the work can be interrupted and run again.
pub async fn work_on(
    stores: &Stores,
    selection: &Selection,
    work: Work<'_>,
    operator: &str,
    progress: impl Fn(u64),
) -> Result<LettersDone> {
    let filter = selection.filter(stores, LetterState::Open).await?;
    let per_second = match work {
        Work::Count => {
            return Ok(LettersDone {
                matched: stores.ledger.count_dead_letters(&filter).await?,
                dry_run: true,
                ..LettersDone::default()
            });
        }
        Work::Replay { per_second } => per_second,
        Work::Discard { .. } => None,
    };
    let page_size =
        per_second.map_or(LETTERS_PER_TRANSACTION, |rate| rate.get().div_ceil(10).min(LETTERS_PER_TRANSACTION));
    let (mut done, mut after, started) = (LettersDone::default(), None, Instant::now());
    while let page @ [.., last] = &stores.ledger.dead_letters(&filter, after, page_size).await?[..] {
        if let Some(rate) = per_second {
            tokio::time::sleep_until((started + Duration::from_secs(done.matched) / rate.get()).into()).await;
        }
        if let Work::Discard { note } = work {
            done.discarded +=
                stores.ledger.discard_letters(page, operator, note.unwrap_or("dead letter discarded")).await?;
        } else {
            let Replayed { replayed, failed } = stores.ledger.replay_letters(page, operator).await?;
            (done.replayed, done.failed) = (done.replayed + replayed, done.failed + failed);
        }
        (done.matched, after) = (done.matched + page.len() as u64, Some(last.id));
        progress(done.matched);
    }
    Ok(done)
}

/// Stores a corrected record in place of one letter. Its sale stops for a few seconds.
pub async fn correct(
    stores: &Stores,
    selection: &Selection,
    payload: &[u8],
    dry_run: bool,
    operator: &str,
) -> Result<LettersDone> {
    let [id] = selection.ids[..] else { return Err(invalid("payload", "needs exactly one id").into()) };
    let order = match Record::decode(payload) {
        Ok(Record::Order(order)) => order,
        Err(Unreadable::Invalid(problem)) => return Err(invalid("payload", problem).into()),
        _ => return Err(invalid("payload", "must be an order record of this version").into()),
    };
    let letter = find(stores, id).await?;
    if letter.is_order && order.id != letter.id {
        return Err(invalid("payload", "must keep the order's id, which its buyer has been given").into());
    }
    let matched = u64::from(letter.state == LetterState::Open);
    if dry_run || matched == 0 {
        return Ok(LettersDone { matched, dry_run, ..LettersDone::default() });
    }
    let replay = |shelf| stores.ledger.replay_corrected(id, &order, shelf, operator);
    let Replayed { replayed, failed } = keeper::while_stopped(stores, order.id.sale(), replay).await?;
    Ok(LettersDone { matched, replayed, failed, ..LettersDone::default() })
}
