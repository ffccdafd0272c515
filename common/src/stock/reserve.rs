//! Reserving units, and the outbox that keeps a reservation until Kafka has it.

use super::codec::{self, MARKER_SIZE};
use super::{Key, Marker, OutboxEntry, OutboxKey, Shelf, Stock, StockError, StockResult, script};
use crate::domain::{Fingerprint, Wish};
use crate::error::{Code, Outage, Refusal, invalid};

pub const MAX_BATCH: usize = 256;
/// With more batches than this on their way to Kafka, new purchases are refused.
const MAX_OUTBOX_ENTRIES: u32 = 4096;

pub struct Purchase {
    pub wish: Wish,
    pub fingerprint: Fingerprint,
    pub expected_amount: Option<u64>,
    pub banned: bool,
    pub has_pass: bool,
    /// Identifies the challenge that the buyer has solved.
    pub proof: Option<u64>,
}

pub enum Verdict {
    /// Its order is the next one of the new outbox entry.
    Won,
    /// The buyer already has this order, or had it under the same idempotency key.
    Repeat(Marker),
    Refused(Refusal),
}

pub struct Reservations {
    pub verdicts: Vec<Verdict>,
    /// The winners of this call.
    pub entry: Option<OutboxEntry>,
    /// Earlier entries that hold the order of a repeat.
    pub pending: Vec<OutboxEntry>,
}

fn refusal(letter: u8) -> Option<Refusal> {
    Some(match letter {
        b'b' => Code::Banned.because("this buyer may not buy"),
        b'l' => Code::OverLimit.because("quantity: is more than the sale's max_per_buyer"),
        b't' => invalid("pay_with", "this sale has no price in points"),
        b'e' => Code::Ended.because("the sale has ended"),
        b'p' => Code::Paused.because("the sale is paused"),
        b'n' => Code::NotStarted.because("the sale has not started"),
        b'f' => Code::Unavailable.because("too many orders are on their way to Kafka; nothing was done"),
        b'u' => Code::OutcomeUnknown.because("the order is still on its way to Kafka; send the same request again"),
        b'w' => Code::PassRequired.because("X-Sale-Pass: needs an unexpired pass from this sale's queue"),
        b'c' => Code::ChallengeRequired.because("X-Sale-Proof: needs the solution of a new challenge"),
        b's' => Code::SoldOut.because("nothing is left"),
        b'q' => Code::NotEnoughStock.because("fewer units are left than were asked for"),
        b'x' => Code::PriceChanged.because("the price is not expected_unit_price"),
        _ => return None,
    })
}

pub(super) fn unreadable() -> StockError {
    Outage::new("Redis", "a script's answer is unreadable").maybe_done().into()
}

impl Stock {
    /// Also settles these entries, which spares a call of its own.
    pub async fn reserve(
        &self,
        shelf: Shelf,
        purchases: &[Purchase],
        settled: &[OutboxKey],
    ) -> StockResult<Reservations> {
        let arguments = |command: &mut redis::Cmd| {
            command
                .arg(shelf.epoch & 0xffff)
                .arg(MAX_OUTBOX_ENTRIES)
                .arg(settled.iter().flat_map(|key| key.0).collect::<Vec<_>>());
            let mut request = Vec::new();
            for purchase in purchases {
                request.clear();
                codec::put_request(&mut request, purchase);
                command.arg(purchase.wish.buyer_id.as_bytes()).arg(&request);
            }
        };
        let (letters, markers, entry, pending): (Vec<u8>, Vec<u8>, Vec<u8>, Vec<Vec<u8>>) =
            self.run(&script::RESERVE, shelf, arguments).await?;

        let mut markers = markers.chunks(MARKER_SIZE).map(|bytes| Marker::decode(shelf.sale, bytes));
        let verdicts = letters.into_iter().map(|letter| match letter {
            b'W' => Some(Verdict::Won),
            b'R' => markers.next()?.map(Verdict::Repeat),
            _ => refusal(letter).map(Verdict::Refused),
        });
        let decode = |bytes: Vec<u8>| OutboxEntry::decode(shelf, &bytes).ok_or_else(unreadable);
        Ok(Reservations {
            verdicts: verdicts.collect::<Option<_>>().ok_or_else(unreadable)?,
            entry: Some(entry).filter(|bytes| !bytes.is_empty()).map(decode).transpose()?,
            pending: pending.into_iter().map(decode).collect::<StockResult<_>>()?,
        })
    }

    /// Those of these entries that are still in the outbox.
    pub async fn outbox_entries(&self, shelf: Shelf, keys: &[OutboxKey]) -> StockResult<Vec<OutboxEntry>> {
        let found: Vec<Option<Vec<u8>>> = self.link.query(&self.on_outbox("HMGET", shelf, keys)).await?;
        found.iter().flatten().map(|bytes| OutboxEntry::decode(shelf, bytes).ok_or_else(unreadable)).collect()
    }

    /// Forgets entries that Kafka has acknowledged.
    pub async fn settle(&self, shelf: Shelf, keys: &[OutboxKey]) -> StockResult<()> {
        self.link.query(&self.on_outbox("HDEL", shelf, keys)).await
    }

    fn on_outbox(&self, verb: &str, shelf: Shelf, keys: &[OutboxKey]) -> redis::Cmd {
        let mut command = redis::cmd(verb);
        command.arg(self.key(shelf, Key::Outbox));
        for key in keys {
            command.arg(&key.0);
        }
        command
    }
}
