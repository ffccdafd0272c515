//! Banning buyers.

use common::domain::BuyerId;
use common::error::Result;
use common::journal::Notice;
use common::ledger::Ban;
use serde::Serialize;
use utoipa::ToSchema;

use crate::stores::Stores;

#[derive(Serialize, ToSchema)]
pub struct Banned {
    buyers: usize,
    banned: bool,
}

pub async fn set_bans(
    stores: &Stores,
    buyers: &[BuyerId],
    banned: bool,
    operator: &str,
    reason: Option<&str>,
) -> Result<Banned> {
    stores.ledger.set_bans(buyers, banned, operator, reason).await?;
    publish_bans(stores).await.map(|()| Banned { buyers: buyers.len(), banned })
}

/// Tells the gateways of the decisions that they may not have heard.
pub async fn publish_bans(stores: &Stores) -> Result<()> {
    while let bans @ [_, ..] = &stores.ledger.unpublished_bans().await?[..] {
        let notice = |Ban { buyer_id, banned, version }: &Ban| Notice::Ban {
            buyer_id: buyer_id.clone(),
            banned: *banned,
            version: *version,
        };
        stores.journal.notify(&bans.iter().map(notice).collect::<Vec<_>>()).await?;
        stores.ledger.mark_bans_published(bans).await?;
    }
    Ok(())
}
