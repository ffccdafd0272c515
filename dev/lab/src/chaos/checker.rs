//! Judges a run by what the clients were told and by plain SQL. It uses nothing of the product.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use crate::stores::Sql;

/// What the clients saw.
#[derive(Clone, Default)]
pub struct History {
    pub requests: u64,
    /// Each sale's stock, as the test set it.
    pub stock: BTreeMap<String, u64>,
    /// The orders of the 202 answers, by id.
    pub accepted: HashMap<String, Purchase>,
    /// The ids that each request got, by sale, buyer and idempotency key.
    pub answers: HashMap<(String, String, String), BTreeSet<String>>,
    /// Ids that any other answer named, like `already_ordered`.
    pub named: BTreeSet<String>,
    /// The payments that were answered with 200, by order.
    pub paid: HashMap<String, String>,
    pub cancelled: BTreeSet<String>,
    /// Answers that no fault excuses, like a 404 for an accepted order.
    pub wrong_answers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Purchase {
    pub sale: String,
    pub buyer: String,
    pub quantity: u64,
}

#[derive(Clone, Debug)]
pub struct Row {
    pub id: String,
    pub purchase: Purchase,
    pub status: String,
    pub payment_ref: String,
    pub key: String,
}

/// What MySQL holds after every sale has been bought until it said `sold_out`.
#[derive(Clone, Default)]
pub struct Books {
    pub rows: Vec<Row>,
    pub void: usize,
    pub dead_letters: usize,
}

pub async fn read_books(sql: &Sql) -> Books {
    let rows = "SELECT CONCAT_WS('|', r.id, r.sale_id, r.buyer_id, r.quantity, r.status, COALESCE(r.payment_ref, ''), \
                COALESCE(o.idempotency_key, '')) FROM orders_report r JOIN orders o ON o.id = UNHEX(r.id)";
    let row = |line: String| {
        let [id, sale, buyer, quantity, status, payment_ref, key] =
            line.split('|').map(String::from).collect::<Vec<_>>().try_into().unwrap();
        Row { id, purchase: Purchase { sale, buyer, quantity: quantity.parse().unwrap() }, status, payment_ref, key }
    };
    Books {
        rows: sql.texts(rows).await.into_iter().map(row).collect(),
        void: sql.number("SELECT COUNT(*) FROM orders WHERE status = 6").await as usize,
        dead_letters: sql.number("SELECT COUNT(*) FROM dead_letters").await as usize,
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Violations {
    pub oversold: u64,
    /// Missing, void, or stored with other contents.
    pub lost: Vec<String>,
    pub doubled: Vec<String>,
    pub stranded: u64,
    pub other: Vec<String>,
}

impl Violations {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { oversold, lost, doubled, stranded, other } = self;
        let (lost, doubled, other) = (lost.len(), doubled.len(), other.len());
        write!(
            out,
            "{oversold} oversold, {lost} accepted orders lost or void, {doubled} duplicates, {stranded} stranded units, {other} other faults"
        )
    }
}

pub fn check(history: &History, books: &Books) -> Violations {
    let mut found = Violations { other: history.wrong_answers.clone(), ..Violations::default() };
    let rows: HashMap<_, _> = books.rows.iter().map(|row| (&row.id, row)).collect();
    let status = |id: &String| rows.get(id).map_or("missing", |row| &row.status);

    let kept = |(id, purchase): &(&String, &Purchase)| rows.get(id).is_some_and(|row| row.purchase == **purchase);
    found.lost.extend(history.accepted.iter().filter(|order| !kept(order)).map(|(id, _)| id.clone()));
    found.lost.extend(history.named.iter().filter(|id| !rows.contains_key(id)).cloned());
    let doubled_answers = history.answers.iter().filter(|(_, ids)| ids.len() > 1);
    found.doubled.extend(doubled_answers.map(|(request, ids)| format!("{request:?} got {ids:?}")));

    let (mut held, mut live_buyers, mut keys) = (BTreeMap::<&String, u64>::new(), BTreeSet::new(), BTreeSet::new());
    for Row { purchase: Purchase { sale, buyer, quantity }, status, key, .. } in &books.rows {
        let live = status == "pending_payment" || status == "confirmed";
        *held.entry(sale).or_default() += if live { *quantity } else { 0 };
        if (live && !live_buyers.insert((sale, buyer))) || (!key.is_empty() && !keys.insert((sale, buyer, key))) {
            found.doubled.push(format!("{buyer} has two orders in {sale}"));
        }
    }
    for (sale, stock) in &history.stock {
        let held = held.get(sale).copied().unwrap_or(0);
        found.oversold += held.saturating_sub(*stock);
        found.stranded += stock.saturating_sub(held);
    }

    for (id, payment) in &history.paid {
        let recorded = rows.get(id).is_some_and(|row| row.status == "confirmed" && row.payment_ref == *payment);
        found.other.extend((!recorded).then(|| format!("{id} was paid and is {}", status(id))));
    }
    let revived = history.cancelled.iter().filter(|id| status(id) != "cancelled");
    found.other.extend(revived.map(|id| format!("{id} was cancelled and is {}", status(id))));
    found.other.extend((books.dead_letters > 0).then(|| format!("{} records are dead letters", books.dead_letters)));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(id: &str, buyer: &str) -> Row {
        let purchase = Purchase { sale: "s".into(), buyer: buyer.into(), quantity: 1 };
        Row {
            id: id.into(),
            purchase,
            status: "pending_payment".into(),
            payment_ref: String::new(),
            key: String::new(),
        }
    }

    fn sound_run() -> (History, Books) {
        let rows = vec![row("1", "ann"), row("2", "bob")];
        let accepted = rows.iter().map(|row| (row.id.clone(), row.purchase.clone())).collect();
        (
            History { stock: [("s".into(), 2)].into(), accepted, ..History::default() },
            Books { rows, ..Books::default() },
        )
    }

    fn after(harm: impl FnOnce(&mut History, &mut Books)) -> Violations {
        let (mut history, mut books) = sound_run();
        harm(&mut history, &mut books);
        check(&history, &books)
    }

    #[test]
    fn a_sound_run_passes() {
        assert!(after(|_, _| {}).is_empty());
    }

    #[test]
    fn a_lost_order_is_caught_even_if_its_unit_was_sold_again() {
        assert_eq!(
            after(|_, books| books.rows[0] = row("3", "cy")),
            Violations { lost: vec!["1".into()], ..Violations::default() }
        );
    }

    #[test]
    fn a_doubled_order_is_caught_in_the_rows_and_in_the_answers() {
        let in_rows = after(|history, books| {
            history.stock.insert("s".into(), 3);
            books.rows.push(row("3", "ann"));
        });
        let two_ids = BTreeSet::from(["1".into(), "2".into()]);
        let in_answers =
            after(|history, _| drop(history.answers.insert(("s".into(), "ann".into(), "k".into()), two_ids)));
        assert_eq!((in_rows.doubled.len(), in_answers.doubled.len()), (1, 1));
    }

    #[test]
    fn an_oversold_unit_is_caught() {
        assert_eq!(
            after(|_, books| books.rows.push(row("3", "cy"))),
            Violations { oversold: 1, ..Violations::default() }
        );
    }

    #[test]
    fn a_stranded_unit_is_caught() {
        assert_eq!(
            after(|_, books| books.rows[0].status = "expired".into()),
            Violations { stranded: 1, ..Violations::default() }
        );
    }

    #[test]
    fn a_forgotten_payment_is_caught() {
        assert_eq!(
            after(|history, _| drop(history.paid.insert("1".into(), "pay".into()))).other,
            ["1 was paid and is pending_payment"]
        );
    }
}
