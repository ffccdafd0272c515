//! The lasting copy of the waiting room, from which a rebuild gives everybody their place back.

use super::Ledger;
use super::books::Books;
use super::connection::DbResult;
use super::sql::{Literal, Rows};
use crate::domain::{Joins, Line, Shelf};
use crate::error::Result;

impl Books {
    pub async fn add_joins(&mut self, batches: &[&Joins]) -> DbResult<()> {
        let mut rows = Rows::after("INSERT INTO room_joins (sale_no, first_ticket, buyers) VALUES ");
        let mut early = std::collections::BTreeMap::new();
        for Joins { sale, first_ticket, early: is_early, buyers, .. } in batches {
            let Some(book) = self.sales.get_mut(sale) else { continue };
            rows.add(&[sale, first_ticket, &serde_json::to_string(buyers).expect("JSON")]);
            if *is_early {
                book.head.line_early = book.head.line_early.max(first_ticket.saturating_add(buyers.len() as u32));
                early.insert(*sale, [sale.rendered(), book.head.line_early.rendered()]);
            }
        }
        rows.execute(&self.db, " ON DUPLICATE KEY UPDATE sale_no = sale_no").await?;
        self.db.update_each("sales", ["number", "line_early"], &early.into_values().collect::<Vec<_>>()).await
    }
}

impl Ledger {
    /// Notes how far the line has moved.
    pub async fn save_line(&self, shelf: Shelf, line: Line) -> Result<()> {
        let sql =
            "UPDATE sales SET line_early = GREATEST(line_early, ?), line_admitted = ? WHERE number = ? AND epoch = ?";
        self.db()
            .execute(sql, [line.early.into(), line.admitted.into(), shelf.sale.into(), shelf.epoch.into()])
            .await?;
        Ok(())
    }
}
