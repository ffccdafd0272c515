//! Creating and changing sales. Each action is recorded in its own transaction.

use serde_json::json;

use super::Ledger;
use super::books::{Book, Books, Frozen};
use super::claims::{HELD, LAPSED, set_claims};
use super::connection::{Db, DbResult, Failure, retrying};
use super::sql::{Rows, json_value, time_value};
use crate::domain::{Product, SalePatch, Shelf, Switch, Terms, Time};
use crate::error::{Code, Result, sale_not_found};

/// What the other stores know of a sale, which a decision about it must come after.
pub struct Known {
    pub sale: u32,
    pub switched_at: Time,
    pub epoch: u32,
}

impl Ledger {
    /// Creates and edits sales, all or none. The new ones get numbers above `last_number`, and the
    /// caller holds the claim on their first epoch.
    pub async fn save_sales(
        &self,
        new: &[(Product, Terms)],
        edited: &[(u32, Terms)],
        (last_number, partitions): (u32, i32),
        operator: &str,
    ) -> Result<Vec<Shelf>> {
        retrying(|| async {
            let db = self.db().begin().await?;
            let bump = "UPDATE counters SET value = GREATEST(value, ?) + ? WHERE name = 'sale'";
            db.execute(bump, [last_number.into(), (new.len() as u64).into()]).await?;
            let last = db.value::<u64>("SELECT value FROM counters WHERE name = 'sale'", []).await?.unwrap_or(0) as u32;
            let numbered = (last + 1 - new.len() as u32..).zip(new).map(|(number, (product, terms))| {
                (Product { number, partition: (number % partitions as u32) as i32, ..product.clone() }, terms)
            });
            let mut books = Books::lock(db, edited.iter().map(|(number, _)| *number).collect()).await?;
            let mut shelves = Vec::new();
            for (product, terms) in numbered {
                insert_sale(&books.db, &product, terms, 1, Frozen::No).await?;
                books
                    .record(
                        operator,
                        "sale.create",
                        Some(product.number),
                        &json!({"variants": product.variants, "terms": terms}),
                    )
                    .await?;
                shelves.push(Shelf { sale: product.number, epoch: 1 });
            }
            for (number, terms) in edited {
                books.set_terms(*number, terms).await?;
                books.record(operator, "sale.edit", Some(*number), terms).await?;
            }
            // Last, because writing many sales may take longer than a claim lasts.
            set_claims(&books.db, &shelves, HELD).await?;
            books.commit().await?;
            Ok(shelves)
        })
        .await
    }

    pub async fn edit_sale(&self, number: u32, patch: &SalePatch, operator: &str) -> Result<()> {
        retrying(|| async {
            let mut books = self.open_books([number]).await?;
            let terms = patch.apply(&self.sale_on(&books.db, number).await?.sale)?;
            books.set_terms(number, &terms).await?;
            books.record(operator, "sale.edit", Some(number), patch).await?;
            books.commit().await
        })
        .await
    }

    /// Pauses, or resumes and thaws.
    pub async fn switch_sales(&self, sales: &[Known], paused: bool, operator: &str) -> Result<()> {
        retrying(|| async {
            let mut books = self.open_books(sales.iter().map(|known| known.sale)).await?;
            for Known { sale: number, switched_at, epoch } in sales {
                let (now, head) = (books.now, books.current(*number)?.head.clone());
                let after = |time: Time| Time::from_millis(time.millis() + 1);
                match head.frozen {
                    Frozen::UntilReplay if !paused => {
                        return Err(Code::SaleFrozen
                            .because("MySQL is behind Kafka; run `order-worker replay` first")
                            .into());
                    }
                    Frozen::UntilResume if !paused => {
                        // An epoch above all others leaves behind whatever showed MySQL to be behind.
                        let thaw =
                            format!("UPDATE sales SET frozen = 0, epoch = ?, claim_until = {LAPSED} WHERE number = ?");
                        books.db.execute(&thaw, [(head.epoch.max(*epoch) + 1).into(), (*number).into()]).await?;
                    }
                    _ => {}
                }
                let at = now.max(after(*switched_at)).max(after(head.switched_at));
                books.switch(*number, Switch { paused, at }, operator).await?;
            }
            books.commit().await
        })
        .await
    }
}

impl Books {
    /// The sale, unless it is archived.
    pub fn current(&mut self, number: u32) -> DbResult<&mut Book> {
        match self.sales.get_mut(&number) {
            Some(book) if book.head.archived => Err(Code::Ended.because("the sale is archived").into()),
            Some(book) => Ok(book),
            None => Err(sale_not_found(&number.to_string()).into()),
        }
    }

    /// The sale, if nobody has taken over its rebuild.
    pub fn stopped(&mut self, shelf: Shelf) -> DbResult<&mut Book> {
        let book = self.sales.get_mut(&shelf.sale).filter(|book| book.head.epoch == shelf.epoch);
        Ok(book.ok_or_else(|| Code::Unavailable.because("another rebuild of the sale began; nothing was done"))?)
    }

    async fn set_terms(&mut self, number: u32, terms: &Terms) -> DbResult<()> {
        self.current(number)?.change().terms = Some(terms.clone());
        let sql = "UPDATE sales SET terms = ?, group_name = ?, ends_at = ?, max_extension_seconds = ? WHERE number = ?";
        let (group, ends_at) =
            (terms.group.clone().map(String::into_bytes), terms.ends_at.map(|end| end.utc().naive_utc()));
        let values =
            [json_value(terms), group.into(), ends_at.into(), terms.max_extension_seconds.into(), number.into()];
        self.db.execute(sql, values).await.map(drop)
    }

    /// Does nothing unless this is the latest decision.
    pub async fn switch(&mut self, number: u32, switch: Switch, operator: &str) -> DbResult<()> {
        let Some(book) = self.sales.get_mut(&number).filter(|book| switch.at > book.head.switched_at) else {
            return Ok(());
        };
        book.head.switched_at = switch.at;
        book.change().switch = Some(switch);
        let sql = "UPDATE sales SET paused = ?, switched_at = ? WHERE number = ?";
        self.db.execute(sql, [switch.paused.into(), time_value(switch.at), number.into()]).await?;
        self.record(operator, if switch.paused { "sale.pause" } else { "sale.resume" }, Some(number), &json!({})).await
    }
}

pub(super) async fn insert_sale(db: &Db, product: &Product, terms: &Terms, epoch: u32, frozen: Frozen) -> DbResult<()> {
    let mut sale = Rows::after(
        "INSERT INTO sales (number, id, partition_no, currency, decimals, product, terms, group_name, ends_at, \
         max_extension_seconds, epoch, frozen, claim_until) VALUES ",
    );
    let (product_json, terms_json) =
        (serde_json::to_string(product).expect("JSON"), serde_json::to_string(terms).expect("JSON"));
    let (currency, frozen) = (&product.currency, frozen as u8);
    sale.add(&[
        &product.number,
        &product.id,
        &product.partition,
        &currency.code,
        &currency.decimals,
        &product_json,
        &terms_json,
        &terms.group,
        &terms.ends_at,
        &terms.max_extension_seconds,
        &epoch,
        &frozen,
        &Time::default(),
    ]);
    let mut variants =
        Rows::after("INSERT INTO variants (sale_no, position, id, sku, stock, available, unpaid) VALUES ");
    for (position, variant) in (0u8..).zip(&product.variants) {
        variants.add(&[
            &product.number,
            &position,
            &variant.id,
            &variant.sku,
            &variant.initial_stock,
            &variant.initial_stock,
            &0u8,
        ]);
    }
    sale.execute(db, "").await.map_err(|failure| match failure {
        Failure::Rejected { duplicate: true, .. } => {
            Code::SaleExists.because(format!("id: the sale {:?} exists", product.id)).into()
        }
        other => other,
    })?;
    variants.execute(db, "").await.map(drop)
}
