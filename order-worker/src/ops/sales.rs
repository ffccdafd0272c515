//! Creating, editing and restocking sales.

use common::domain::{MAX_STOCK, Product, SalePatch, SaleSpec, Terms};
use common::error::{Code, Error, Result, invalid};
use common::ledger::{Frozen, StoredSale};

use super::overview::{self, SaleOverview};
use crate::keeper::{self, Rebuild};
use crate::loops;
use crate::stores::Stores;

/// Returns false if the very same sale exists already, so that a request can be repeated.
pub async fn create(stores: &Stores, spec: &SaleSpec, operator: &str) -> Result<bool> {
    let (product, terms) = spec.check()?;
    match stores.ledger.sales_named(&[&product.id]).await?.pop() {
        None => save(stores, &[(product, terms)], &[], operator).await.map(|()| true),
        Some(existing) if fixed_difference(&existing, &product).is_none() && existing.sale.terms == terms => {
            require_loaded(stores, &existing).await.map(|()| false)
        }
        Some(_) => {
            Err(Code::SaleExists.because(format!("id: the sale {:?} exists, with other values", product.id)).into())
        }
    }
}

/// The first field that differs among those that no edit can change.
pub fn fixed_difference(existing: &StoredSale, wanted: &Product) -> Option<&'static str> {
    let (has, levels) = (&existing.sale.product, &existing.sale.levels);
    let pairs = || has.variants.iter().zip(&wanted.variants);
    // A restock since then is no difference, whether or not the sheet has followed it.
    let same_stock =
        pairs().zip(levels).all(|((has, wanted), now)| [has.initial_stock, now.stock].contains(&wanted.initial_stock));
    let checks = [
        ("currency", has.currency == wanted.currency),
        ("variant", has.variants.len() == wanted.variants.len() && pairs().all(|(has, wanted)| has.id == wanted.id)),
        ("sku", pairs().all(|(has, wanted)| has.sku == wanted.sku)),
        ("stock", same_stock),
    ];
    checks.into_iter().find(|(_, same)| !same).map(|(field, _)| field)
}

async fn require_loaded(stores: &Stores, StoredSale { head, .. }: &StoredSale) -> Result<()> {
    if head.archived || head.frozen != Frozen::No {
        return Ok(());
    }
    stores.stock.inspect(head.shelf()).await.map(drop).map_err(|_| not_loaded())
}

fn not_loaded() -> Error {
    Code::OutcomeUnknown
        .because("it is saved but not loaded into Redis yet; a worker will load it, and repeating this is safe")
        .into()
}

/// Saves all of these or none, and loads the new ones.
pub async fn save(stores: &Stores, new: &[(Product, Terms)], edited: &[(u32, Terms)], operator: &str) -> Result<()> {
    // Better to refuse now than to save what cannot be loaded.
    stores.stock.time().await?;
    let directory = stores.directory();
    directory.catch_up().await?;
    if new.iter().any(|(product, _)| directory.by_id(&product.id).is_some()) {
        // Either another request has just made it, or MySQL has lost it. Then the insert must fail.
        keeper::find_restore(stores).await?;
    }
    let last_number = directory.listings().iter().map(|listing| listing.product.number).max().unwrap_or(0);
    let shelves = stores
        .ledger
        .save_sales(new, edited, (last_number, stores.journal.order_partitions().await?), operator)
        .await?;
    Rebuild::holding(stores, shelves).preheat().await.inspect_err(loops::log).map_err(|_| not_loaded())?;
    follow(stores, edited.iter().map(|(number, _)| *number).collect()).await;
    Ok(())
}

pub async fn edit(stores: &Stores, id: &str, patch: &SalePatch, operator: &str) -> Result<SaleOverview> {
    let number = stores.ledger.sale(id).await?.head.number;
    stores.ledger.edit_sale(number, patch, operator).await?;
    follow(stores, vec![number]).await;
    overview::after_change(stores, id).await
}

/// Lowering the stock stops the sale for a few seconds, because only then are its free units known.
pub async fn restock(
    stores: &Stores,
    id: &str,
    variant: Option<&str>,
    delta: i64,
    operator: &str,
) -> Result<SaleOverview> {
    let StoredSale { sale, head, .. } = stores.ledger.sale(id).await?;
    let (variant, units) = (sale.product.variant_named(variant)?, delta.unsigned_abs());
    if !(1..=MAX_STOCK).contains(&units) {
        return Err(invalid("delta", format_args!("must be between 1 and {MAX_STOCK}, or the same below zero")).into());
    }
    if delta > 0 {
        stores.ledger.add_stock(head.number, variant, units, operator).await?;
        follow(stores, vec![head.number]).await;
        return overview::after_change(stores, id).await;
    }
    follow(stores, vec![head.number]).await;
    let levels = stores.stock.inspect(head.shelf()).await.map_or(sale.levels, |live| live.levels);
    let free = levels[usize::from(variant)].available.max(0);
    if (free as u64) < units {
        return Err(Code::NotEnoughStock.because(format!("delta: only {free} units are free")).into());
    }
    keeper::while_stopped(stores, head.number, |shelf| stores.ledger.remove_stock(shelf, variant, units, operator))
        .await?;
    overview::after_change(stores, id).await
}

/// Makes a change that MySQL has committed take effect now. If that fails, a worker does it shortly.
pub async fn follow(stores: &Stores, sales: Vec<u32>) {
    let _ = keeper::sync_all(stores, sales).await.inspect_err(loops::log);
}
