//! Imports a sheet of sales: all or nothing, and safe to repeat.

use std::collections::HashMap;

use anyhow::Result;
use common::domain::{Product, Sale, SaleView, Terms, Time};
use serde::Serialize;

use super::sales::{self, fixed_difference};
use crate::sheets::{Problems, SheetSales};
use crate::stores::Stores;

#[derive(Default, Serialize)]
pub struct Imported {
    pub created: Vec<String>,
    pub updated: Vec<String>,
    pub unchanged: Vec<String>,
    /// Every sale as the sheet was understood.
    pub sales: Vec<SaleView>,
    pub ignored_columns: Vec<String>,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Plan {
    new: Vec<(Product, Terms)>,
    edited: Vec<(u32, Terms)>,
    pub summary: Imported,
}

/// A sale that exists with other values is an error unless `update` is set, so that an old sheet
/// never undoes a later edit by accident.
pub async fn plan(stores: &Stores, sheet: SheetSales, update: bool) -> Result<Plan> {
    let ids: Vec<_> = sheet.sales.iter().map(|sale| sale.product.id.as_str()).collect();
    let existing = stores.ledger.sales_named(&ids).await?;
    let existing: HashMap<_, _> = existing.iter().map(|stored| (stored.sale.product.id.as_str(), stored)).collect();
    let (mut plan, mut problems) = (Plan::default(), Problems::default());
    for sale in &sheet.sales {
        let id = sale.product.id.clone();
        plan.summary.sales.push(Sale::new(sale.product.clone(), sale.terms.clone()).view(Time::now()));
        let Some(stored) = existing.get(id.as_str()) else {
            plan.new.push((sale.product.clone(), sale.terms.clone()));
            plan.summary.created.push(id);
            continue;
        };
        let (terms, changed) = sheet.overlay(&stored.sale.terms, &sale.terms);
        let mut problem =
            |field, text: &str| problems.add(sheet.place(sale.row, field), format_args!("the sale {id} exists {text}"));
        match (fixed_difference(stored, &sale.product), changed) {
            (Some("stock"), _) => problem("stock", "with another stock; change that with `sale restock`"),
            (Some(field), _) => problem(field, "with another value, which cannot change"),
            (None, None) => plan.summary.unchanged.push(id),
            (None, Some(field)) if !update => problem(field, "with another value; --update would change it"),
            (None, Some(_)) if terms.ends_at.is_some_and(|end| end <= terms.starts_at) => {
                problem("starts_at", "and ends before that")
            }
            (None, Some(_)) => {
                plan.edited.push((stored.head.number, terms));
                plan.summary.updated.push(id);
            }
        }
    }
    problems.finish()?;
    (plan.summary.ignored_columns, plan.summary.dry_run) = (sheet.ignored_columns, true);
    Ok(plan)
}

pub async fn run(stores: &Stores, plan: Plan, operator: &str) -> Result<Imported> {
    if !plan.new.is_empty() || !plan.edited.is_empty() {
        sales::save(stores, &plan.new, &plan.edited, operator).await?;
    }
    Ok(Imported { dry_run: false, ..plan.summary })
}
