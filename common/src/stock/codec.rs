//! The packed values that the scripts read and write. Numbers are big-endian; sizes are in bytes.

use bytes::{Buf, BufMut};

use super::{Purchase, Shelf};
use crate::domain::{BuyerId, Extras, Fingerprint, Order, OrderId, PayWith, Time, Wish};

pub const MARKER_SIZE: usize = 46;

/// Request: fingerprint 22, buyer's length 1, buyer, flags 1, expected price 8, challenge 8, length of
/// the extras 4, the extras in JSON.
pub fn put_request(out: &mut Vec<u8>, purchase: &Purchase) {
    let Purchase { wish, expected_amount, banned, has_pass, proof, fingerprint } = purchase;
    put_fingerprint(out, fingerprint);
    out.put_u8(wish.buyer_id.as_bytes().len() as u8);
    out.put_slice(wish.buyer_id.as_bytes());
    let flags = [*banned, *has_pass, proof.is_some(), expected_amount.is_some()];
    out.put_u8(flags.iter().enumerate().map(|(bit, set)| u8::from(*set) << bit).sum());
    out.put_u64(expected_amount.unwrap_or(0));
    out.put_u64(proof.unwrap_or(0));
    let extras = if wish.extras.is_empty() { Vec::new() } else { serde_json::to_vec(&wish.extras).expect("JSON") };
    out.put_u32(extras.len() as u32);
    out.put_slice(&extras);
}

fn take_request(bytes: &mut &[u8]) -> Option<Wish> {
    let Fingerprint { pay_with, variant, quantity, .. } = take_fingerprint(bytes)?;
    let buyer_id = take_buyer(bytes)?;
    bytes.split_off(..17)?;
    let length = bytes.try_get_u32().ok()? as usize;
    let extras =
        if length == 0 { Extras::default() } else { serde_json::from_slice(bytes.split_off(..length)?).ok()? };
    Some(Wish { buyer_id, variant, quantity, pay_with, extras })
}

pub fn take_buyer(bytes: &mut &[u8]) -> Option<BuyerId> {
    let length = usize::from(bytes.try_get_u8().ok()?);
    str::from_utf8(bytes.split_off(..length)?).ok()?.parse().ok()
}

/// Fingerprint: hash of the key 8, hash of the details 8, way to pay 1, variant 1, quantity 4.
fn put_fingerprint(out: &mut Vec<u8>, fingerprint: &Fingerprint) {
    out.put_u64(fingerprint.key);
    out.put_u64(fingerprint.details);
    out.put_slice(&[fingerprint.pay_with as u8, fingerprint.variant]);
    out.put_u32(fingerprint.quantity);
}

fn take_fingerprint(bytes: &mut &[u8]) -> Option<Fingerprint> {
    let mut bytes = bytes.split_off(..22)?;
    let (key, details) = (bytes.get_u64(), bytes.get_u64());
    Some(Fingerprint {
        key,
        details,
        pay_with: bytes.get_u8().into(),
        variant: bytes.get_u8(),
        quantity: bytes.get_u32(),
    })
}

fn order_id(sale: u32, time_and_epoch: u64, serial: u32) -> OrderId {
    OrderId::from_bytes((u128::from(sale) << 96 | u128::from(time_and_epoch) << 32 | u128::from(serial)).to_be_bytes())
}

/// Names an outbox entry: its first serial 4, and the time part of its orders' ids 6.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct OutboxKey(pub(super) [u8; 10]);

impl OutboxKey {
    pub fn first_serial(self) -> u32 {
        (&self.0[..]).get_u32()
    }

    pub fn written_at(self) -> Time {
        Time::from_millis((&self.0[4..]).get_uint(6) >> 4)
    }
}

/// Marker: first serial of its outbox entry 4, id without the sale 12, unit amount 8, fingerprint 22.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marker {
    pub id: OrderId,
    pub unit_amount: u64,
    pub fingerprint: Fingerprint,
}

impl Marker {
    pub fn of(order: &Order) -> Self {
        Self { id: order.id, unit_amount: order.unit_amount, fingerprint: order.wish.fingerprint() }
    }

    pub(super) fn decode(sale: u32, bytes: &[u8]) -> Option<Self> {
        let mut bytes = bytes.get(4..MARKER_SIZE)?;
        let id = order_id(sale, bytes.get_u64(), bytes.get_u32());
        Some(Self { id, unit_amount: bytes.get_u64(), fingerprint: take_fingerprint(&mut bytes)? })
    }

    /// For an order that is in MySQL, and so in no outbox entry.
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(MARKER_SIZE);
        out.put_u32(0);
        out.put_slice(&self.id.to_bytes()[4..]);
        out.put_u64(self.unit_amount);
        put_fingerprint(&mut out, &self.fingerprint);
        out
    }

    /// As much of the order as a marker knows, which is all that a queued order shows.
    pub fn order(&self, epoch: u32, buyer_id: BuyerId) -> Order {
        let Fingerprint { pay_with, variant, quantity, .. } = self.fingerprint;
        let wish = Wish { buyer_id, variant, quantity, pay_with, extras: Extras::default() };
        Order { id: self.id, epoch, unit_amount: self.unit_amount, pay_within_seconds: None, wish }
    }
}

/// Entry: its key 10, epoch 2, price 8, price in points 8, seconds to pay 4, then the winners' requests.
#[derive(Debug)]
pub struct OutboxEntry {
    pub key: OutboxKey,
    pub orders: Vec<Order>,
}

impl OutboxEntry {
    pub(super) fn decode(shelf: Shelf, mut bytes: &[u8]) -> Option<Self> {
        let mut head = bytes.split_off(..32)?;
        let key = OutboxKey(*head.first_chunk()?);
        let (first_serial, time_and_epoch) = (head.get_u32(), head.get_u64());
        let (price, points_price, pay_within) = (head.get_u64(), head.get_u64(), head.get_u32());
        let mut orders = Vec::new();
        while !bytes.is_empty() {
            let wish = take_request(&mut bytes)?;
            orders.push(Order {
                id: order_id(shelf.sale, time_and_epoch, first_serial + orders.len() as u32),
                epoch: shelf.epoch,
                unit_amount: if wish.pay_with == PayWith::Money { price } else { points_price },
                pay_within_seconds: Some(pay_within).filter(|seconds| *seconds > 0),
                wish,
            });
        }
        Some(Self { key, orders })
    }
}
