//! Changing a sale's stock by an operator's hand.

use serde_json::json;

use super::Ledger;
use super::connection::retrying;
use super::sql::id_value;
use crate::domain::{MAX_STOCK, OrderId, Shelf};
use crate::error::{Code, Result, invalid};

impl Ledger {
    pub async fn add_stock(&self, number: u32, variant: u8, units: u64, operator: &str) -> Result<()> {
        retrying(|| async {
            let mut books = self.open_books([number]).await?;
            let book = books.current(number)?;
            let counts = &mut book.counts[usize::from(variant)];
            if (counts.stock as u64).saturating_add(units) > MAX_STOCK {
                return Err(invalid("delta", format_args!("stock can be at most {MAX_STOCK}")).into());
            }
            counts.stock += units as i64;
            counts.available += units as i64;
            book.change().restocked.insert(variant, units);
            books.record(operator, "sale.restock", Some(number), &json!({"variant": variant, "delta": units})).await?;
            books.commit().await
        })
        .await
    }

    /// Only while the sale is stopped behind this epoch's barrier, because only then are free units known.
    pub async fn remove_stock(&self, shelf: Shelf, variant: u8, units: u64, operator: &str) -> Result<()> {
        retrying(|| async {
            let mut books = self.open_books([shelf.sale]).await?;
            let letters = self.letter_orders_of(&books.db, shelf.sale).await?;
            let held = letters.iter().filter(|held| held.life.holds_units && held.order.wish.variant == variant);
            let held: i64 = held.map(|held| i64::from(held.order.wish.quantity)).sum();
            let counts = &mut books.stopped(shelf)?.counts[usize::from(variant)];
            let free = (counts.available - held).max(0) as u64;
            if free < units {
                return Err(Code::NotEnoughStock.because(format!("delta: only {free} units are free")).into());
            }
            counts.stock -= units as i64;
            counts.available -= units as i64;
            books
                .record(
                    operator,
                    "sale.restock",
                    Some(shelf.sale),
                    &json!({"variant": variant, "delta": -(units as i64)}),
                )
                .await?;
            books.commit().await
        })
        .await
    }

    /// Sets the stopped sale's counts to what its orders hold.
    pub async fn recount(&self, shelf: Shelf, operator: &str, detail: serde_json::Value) -> Result<()> {
        retrying(|| async {
            let mut books = self.open_books([shelf.sale]).await?;
            let sql = "SELECT variant, CAST(SUM(quantity) AS SIGNED), CAST(SUM(IF(status = 1, quantity, 0)) AS SIGNED) \
                       FROM orders WHERE id BETWEEN ? AND ? AND holds_units GROUP BY variant";
            let (first, last) = OrderId::range_of(shelf.sale);
            let rows = books.db.rows(sql, [id_value(first), id_value(last)]).await?;
            let counts = &mut books.stopped(shelf)?.counts;
            counts.iter_mut().for_each(|counts| (counts.available, counts.unpaid) = (counts.stock, 0));
            for mut row in rows {
                let counts = &mut counts[usize::from(row.take::<u8>()?)];
                (counts.available, counts.unpaid) = ((counts.stock - row.take::<i64>()?).max(0), row.take()?);
            }
            books.record(operator, "audit.repair", Some(shelf.sale), &detail).await?;
            books.commit().await
        })
        .await
    }
}
