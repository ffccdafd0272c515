//! Copies one consistent MySQL snapshot of a sale into Redis, a page at a time.

use common::domain::{Line, Shelf};
use common::error::{Code, Result};
use common::ledger::{Counts, Frozen, StoredSale};
use common::sync::sync;

use crate::stores::Stores;

pub async fn load(Stores { ledger, stock, .. }: &Stores, shelf: Shelf) -> Result<()> {
    let mut loader = stock.begin_load(shelf).await?;
    let snapshot = ledger.snapshot(shelf.sale).await?;
    let StoredSale { mut sale, head, counts } = snapshot.stored.clone();
    if head.shelf() != shelf || head.frozen != Frozen::No {
        return Err(Code::Unavailable.because("another rebuild of the sale began").into());
    }

    let mut orders = snapshot.orders(ledger);
    while let Some(page) = orders.next().await? {
        loader.add_orders(&page).await?;
    }
    // An open dead letter is an accepted order. MySQL's stock does not count it yet, so Redis must.
    for letters in snapshot.letters.chunks(4000) {
        loader.add_orders(letters).await?;
    }
    for wish in snapshot.letters.iter().filter(|letter| letter.life.holds_units).map(|letter| &letter.order.wish) {
        sale.levels[usize::from(wish.variant)].available -= i64::from(wish.quantity);
    }

    let mut joined = 0;
    while let tickets @ [.., (_, last)] = &snapshot.tickets(joined).await?[..] {
        loader.add_tickets(tickets).await?;
        joined = last + 1;
    }
    let line = Line { joined: joined.max(head.line_early), early: head.line_early, admitted: head.line_admitted };
    drop((orders, snapshot));

    loader.open(&sale, head.change_no, counts.iter().map(Counts::paid).sum::<i64>() as u64, line).await?;
    sync(ledger, stock, shelf.sale).await
}
