//! Sending notices again.

use common::domain::{Page, Time};
use common::error::{Code, Result, invalid};
use common::ledger::Retry;
use serde::Serialize;
use utoipa::ToSchema;

use crate::stores::Stores;

#[derive(Serialize, ToSchema)]
pub struct Redelivery {
    /// Undelivered notices that are due again.
    pub retried: u64,
    /// Every event from this time on is sent again too.
    pub since: Option<Time>,
}

pub async fn failed(stores: &Stores, receiver: Option<&str>, after: Option<&str>, size: u32) -> Result<Page<Retry>> {
    let parse = |after: &str| {
        after.split_once('/').and_then(|(receiver, event)| Some((receiver.to_owned(), event.parse().ok()?)))
    };
    let after =
        after.map(|after| parse(after).ok_or_else(|| invalid("after", "is not a cursor of this list"))).transpose()?;
    let notices = stores.ledger.failed_notices(receiver, after.unwrap_or_default(), size + 1).await?;
    Ok(Page::of(notices, size, |last| format!("{}/{}", last.receiver, last.event_id)))
}

pub async fn redeliver(stores: &Stores, receiver: &str, since: Option<Time>, operator: &str) -> Result<Redelivery> {
    if stores.ledger.receiver_cursor(receiver).await?.is_none() {
        return Err(Code::NotFound
            .because("receiver: must be `email`, or the name of a webhook in the settings")
            .into());
    }
    if let Some(since) = since {
        stores.ledger.rewind_receiver(receiver, since).await?;
    }
    let redelivery = Redelivery { retried: stores.ledger.retry_notices_now(receiver).await?, since };
    let detail = serde_json::json!({"receiver": receiver, "redelivery": redelivery});
    stores.ledger.record_action(operator, "notices.redeliver", None, detail).await?;
    Ok(redelivery)
}
