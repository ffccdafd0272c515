//! The record of what operators did.

use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Ledger;
use super::books::Books;
use super::connection::{Db, DbResult};
use super::sql::{Conditions, json_value};
use crate::domain::Time;
use crate::error::Result;

#[derive(Serialize, ToSchema)]
pub struct OperatorAction {
    pub id: u64,
    pub at: Time,
    pub operator: String,
    pub action: String,
    pub sale_id: Option<String>,
    #[schema(value_type = Object)]
    pub detail: Box<RawValue>,
}

pub(super) async fn record(
    db: &Db,
    operator: &str,
    action: &str,
    sale: Option<u32>,
    detail: sea_orm::Value,
) -> DbResult<()> {
    let sql =
        "INSERT INTO operator_actions (at, operator, action, sale_no, detail) VALUES (UTC_TIMESTAMP(6), ?, ?, ?, ?)";
    let operator = operator.as_bytes()[..operator.floor_char_boundary(128)].to_vec();
    db.execute(sql, [operator.into(), action.into(), sale.into(), detail]).await.map(drop)
}

impl Books {
    pub async fn record(
        &self,
        operator: &str,
        action: &str,
        sale: Option<u32>,
        detail: &(impl Serialize + Sync),
    ) -> DbResult<()> {
        record(&self.db, operator, action, sale, json_value(detail)).await
    }
}

impl Ledger {
    /// For an action that is not one transaction.
    pub async fn record_action(
        &self,
        operator: &str,
        action: &str,
        sale: Option<u32>,
        detail: serde_json::Value,
    ) -> Result<()> {
        Ok(record(&self.db(), operator, action, sale, json_value(&detail)).await?)
    }

    /// Newest first.
    pub async fn actions(&self, sale: Option<u32>, before: Option<u64>, limit: u32) -> Result<Vec<OperatorAction>> {
        let mut conditions = Conditions::default();
        conditions.and("a.sale_no = ?", sale).and("a.id < ?", before);
        let sql = format!(
            "SELECT a.id, a.at, a.operator, a.action, s.id, a.detail FROM operator_actions a \
             LEFT JOIN sales s ON s.number = a.sale_no WHERE {} ORDER BY a.id DESC LIMIT ?",
            conditions.sql()
        );
        let rows = self.db().rows(sql, conditions.values.into_iter().chain([limit.into()])).await?;
        let actions = rows.into_iter().map(|mut row| -> DbResult<_> {
            let (id, at, operator, action) = (row.take()?, row.time()?, row.take()?, row.take()?);
            Ok(OperatorAction { id, at, operator, action, sale_id: row.take()?, detail: row.json()? })
        });
        Ok(actions.collect::<Result<_, _>>()?)
    }
}
