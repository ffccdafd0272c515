//! Buyers who may not buy. Gateways learn of them from the epochs topic.

use serde_json::json;

use super::Ledger;
use super::actions::record;
use super::connection::{DbResult, retrying, unreadable};
use super::sql::{Rows, json_value, list};
use crate::domain::{BuyerId, Time};
use crate::error::Result;

const PAGE: usize = 2000;

pub struct Ban {
    pub buyer_id: BuyerId,
    pub banned: bool,
    pub version: u64,
}

impl Ledger {
    pub async fn set_bans(&self, buyers: &[BuyerId], banned: bool, operator: &str, reason: Option<&str>) -> Result<()> {
        retrying(|| async {
            let db = self.db().begin().await?;
            // The time keeps versions rising across a restore.
            let next = "UPDATE counters SET value = GREATEST(value + 1, ?) WHERE name = 'ban'";
            db.execute(next, [Time::now().millis().into()]).await?;
            let version: Option<u64> = db.value("SELECT value FROM counters WHERE name = 'ban'", []).await?;
            for buyers in buyers.chunks(PAGE) {
                let mut rows = Rows::after("INSERT INTO bans (buyer_id, banned, version, published) VALUES ");
                buyers.iter().for_each(|buyer| rows.add(&[&buyer.as_bytes(), &banned, &version, &false]));
                rows.execute(
                    &db,
                    " ON DUPLICATE KEY UPDATE banned = VALUES(banned), version = VALUES(version), published = FALSE",
                )
                .await?;
                let action = if banned { "buyers.ban" } else { "buyers.unban" };
                record(&db, operator, action, None, json_value(&json!({"buyers": buyers, "reason": reason}))).await?;
            }
            db.commit().await
        })
        .await
    }

    pub async fn unpublished_bans(&self) -> Result<Vec<Ban>> {
        let rows = self
            .db()
            .rows("SELECT buyer_id, banned, version FROM bans WHERE published = FALSE LIMIT ?", [(PAGE as u32).into()])
            .await?;
        let bans = rows.into_iter().map(|mut row| -> DbResult<_> {
            Ok(Ban {
                buyer_id: row.take::<String>()?.try_into().map_err(unreadable)?,
                banned: row.take()?,
                version: row.take()?,
            })
        });
        Ok(bans.collect::<Result<_, _>>()?)
    }

    pub async fn mark_bans_published(&self, bans: &[Ban]) -> Result<()> {
        // Versions are taken in the order of commits, so a decision made since then has a higher one.
        let Some(newest) = bans.iter().map(|ban| ban.version).max() else { return Ok(()) };
        let buyers = list(bans.iter().map(|ban| ban.buyer_id.as_bytes()));
        let sql = format!(
            "UPDATE bans FORCE INDEX (PRIMARY) SET published = TRUE WHERE buyer_id IN ({buyers}) AND version <= {newest}"
        );
        retrying(|| async { self.db().execute_rendered(sql.clone()).await.map(drop) }).await
    }
}
