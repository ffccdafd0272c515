//! Reading a sale without changing it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use bytes::Buf;

use super::reserve::unreadable;
use super::{Key, LiveSale, Marker, Shelf, Stock, StockError, StockResult, codec, script};
use crate::domain::{BuyerId, Order, OrderId};

/// What the log keeps of a reservation: variant 1, quantity 4, buyer's length 1, buyer.
pub struct Logged {
    pub variant: u8,
    pub quantity: u32,
    pub buyer_id: BuyerId,
}

impl Logged {
    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let (variant, quantity) = (bytes.try_get_u8().ok()?, bytes.try_get_u32().ok()?);
        Some(Self { variant, quantity, buyer_id: codec::take_buyer(&mut bytes)? })
    }
}

impl Stock {
    pub async fn inspect(&self, shelf: Shelf) -> StockResult<LiveSale> {
        let (now, fields, outbox): (u64, HashMap<String, String>, Vec<Vec<u8>>) =
            self.run(&script::INSPECT, shelf, |_| {}).await?;
        LiveSale::decode(now, &fields, &outbox).ok_or_else(|| StockError::Stale("the state has lost a field".into()))
    }

    /// Those of these orders that were reserved in this epoch and still hold their buyer's marker.
    pub async fn reserved_orders(&self, shelf: Shelf, ids: &[OrderId]) -> StockResult<HashMap<OrderId, Order>> {
        let serials: Vec<_> = ids.iter().map(|id| id.serial()).collect();
        type Bytes = Option<Vec<u8>>;
        let found: Vec<(Bytes, Bytes)> = self.run(&script::LOOKUP, shelf, |command| _ = command.arg(&serials)).await?;
        let orders = ids.iter().zip(found).filter_map(|(id, (logged, marker))| {
            let marker = Marker::decode(shelf.sale, &marker?).filter(|marker| marker.id == *id)?;
            Some((*id, marker.order(shelf.epoch, Logged::decode(&logged?)?.buyer_id)))
        });
        Ok(orders.collect())
    }

    pub async fn markers(&self, shelf: Shelf, buyers: &[&BuyerId]) -> StockResult<Vec<Option<Marker>>> {
        if buyers.is_empty() {
            return Ok(Vec::new());
        }
        let mut command = redis::cmd("HMGET");
        command.arg(self.key(shelf, Key::Markers));
        for buyer in buyers {
            command.arg(buyer.as_bytes());
        }
        let found: Vec<Option<Vec<u8>>> = self.link.query(&command).await?;
        Ok(found.into_iter().map(|bytes| Marker::decode(shelf.sale, &bytes?)).collect())
    }

    pub async fn log(&self, shelf: Shelf, serials: RangeInclusive<u32>) -> StockResult<Vec<Logged>> {
        let mut command = redis::cmd("LRANGE");
        command.arg(self.key(shelf, Key::Log)).arg(serials.start() - 1).arg(serials.end() - 1);
        let found: Vec<Vec<u8>> = self.link.query(&command).await?;
        found.iter().map(|bytes| Logged::decode(bytes).ok_or_else(unreadable)).collect()
    }
}
