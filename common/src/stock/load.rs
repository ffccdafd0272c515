//! Filling a new epoch's keys, and deleting those of earlier ones.

use super::state::{stock_field, taken_field, terms_fields};
use super::{KEY_NAMES, Key, Line, Marker, Shelf, Stock, StockResult, script};
use crate::domain::{BuyerId, Sale, StoredOrder};

/// A load in progress. Nothing is on sale until [`Loader::open`].
pub struct Loader<'a> {
    stock: &'a Stock,
    shelf: Shelf,
    markers: u64,
    spent: u64,
    tickets: u64,
}

impl Stock {
    pub async fn begin_load(&self, shelf: Shelf) -> StockResult<Loader<'_>> {
        self.clear_before(shelf).await?;
        self.link.query::<()>(redis::cmd("SADD").arg(self.epochs_key(shelf.sale)).arg(shelf.epoch)).await?;
        self.run::<()>(&script::BEGIN, shelf, |_| {}).await?;
        Ok(Loader { stock: self, shelf, markers: 0, spent: 0, tickets: 0 })
    }

    /// Deletes the keys of every earlier epoch of the sale.
    pub async fn clear_before(&self, shelf: Shelf) -> StockResult<()> {
        let epochs_key = self.epochs_key(shelf.sale);
        let listed: Vec<u32> = self.link.query(redis::cmd("SMEMBERS").arg(&epochs_key)).await?;
        // The list itself may have been lost, so the last epoch is always tried.
        for epoch in listed.into_iter().filter(|epoch| *epoch < shelf.epoch - 1).chain([shelf.epoch - 1]) {
            let keys = KEY_NAMES.map(|name| self.named_key(Shelf { epoch, ..shelf }, name));
            self.link.query::<()>(redis::cmd("UNLINK").arg(&keys)).await?;
            self.link.query::<()>(redis::cmd("SREM").arg(&epochs_key).arg(epoch)).await?;
        }
        Ok(())
    }

    /// Lists the epochs that have keys. No real epoch is 0.
    fn epochs_key(&self, sale: u32) -> String {
        self.named_key(Shelf { sale, epoch: 0 }, "epochs")
    }
}

impl Loader<'_> {
    /// Sets the markers of live orders, and keeps the idempotency keys of closed ones.
    pub async fn add_orders(&mut self, orders: &[StoredOrder]) -> StockResult<()> {
        let (mut live, mut closed) = (Vec::new(), Vec::new());
        for StoredOrder { order, life, .. } in orders {
            let (marker, buyer) = (Marker::of(order), order.wish.buyer_id.as_bytes());
            if life.status.is_live() {
                live.push((buyer, marker.encode()));
            } else if marker.fingerprint.key != 0 {
                closed.push(([&marker.fingerprint.key.to_be_bytes(), buyer].concat(), marker.encode()));
            }
        }
        self.markers += self.set(Key::Markers, &live).await?;
        self.spent += self.set(Key::Spent, &closed).await?;
        Ok(())
    }

    pub async fn add_tickets(&mut self, tickets: &[(BuyerId, u32)]) -> StockResult<()> {
        let fields: Vec<_> =
            tickets.iter().map(|(buyer, ticket)| (buyer.as_bytes(), (ticket + 1).to_be_bytes().to_vec())).collect();
        self.tickets += self.set(Key::Tickets, &fields).await?;
        Ok(())
    }

    /// Returns how many fields are new.
    async fn set(&self, key: Key, fields: &[(impl AsRef<[u8]>, Vec<u8>)]) -> StockResult<u64> {
        if fields.is_empty() {
            return Ok(0);
        }
        let mut command = redis::cmd("HSET");
        command.arg(self.stock.key(self.shelf, key));
        for (field, value) in fields {
            command.arg(field.as_ref()).arg(value);
        }
        self.stock.link.query(&command).await
    }

    pub async fn open(self, sale: &Sale, change: u64, settled: u64, line: Line) -> StockResult<()> {
        let mut fields = terms_fields(&sale.terms);
        let numbers = [
            ("change", change),
            ("settled", settled),
            ("paused", sale.switch.paused.into()),
            ("switched_at", sale.switch.at.millis()),
            ("variants", sale.levels.len() as u64),
            ("joined", line.joined.into()),
            ("early", line.early.into()),
            ("admitted", line.admitted.into()),
        ];
        fields.extend(numbers.map(|(name, number)| (name.into(), number.to_string())));
        for (variant, level) in (0..).zip(&sale.levels) {
            fields.push((stock_field(variant), level.stock.to_string()));
            fields.push((taken_field(variant), (level.stock as i64 - level.available).to_string()));
        }
        let counts = [self.markers, self.spent, self.tickets];
        self.stock.run(&script::OPEN, self.shelf, |command| _ = command.arg(&counts).arg(&fields)).await
    }
}
