//! Adds up a sale's orders, and compares the sums with what each store counts.

use std::collections::HashSet;

use common::domain::{BuyerId, OrderId, Shelf, Status, StoredOrder};
use common::error::Result;
use common::ledger::{Counts, Snapshot};
use common::stock::LiveSale;

use super::Audit;
use crate::stores::Stores;

const LOG_PAGE: usize = 10_000;

#[derive(Clone, Copy, Default)]
struct Units {
    held: i64,
    unpaid: i64,
    /// What Redis should have counted as taken when it was read.
    taken: i64,
}

pub struct Tally<'a> {
    shelf: Shelf,
    live: Option<&'a LiveSale>,
    variants: Vec<Units>,
    orders: u64,
    markers: u64,
    /// For each serial of this epoch, whether MySQL has its order.
    stored: Vec<bool>,
    highest_serial: u32,
    /// An open dead letter has its buyer's marker, even if the buyer has a stored order too.
    letter_buyers: HashSet<&'a BuyerId>,
    without_marker: Vec<OrderId>,
}

impl<'a> Tally<'a> {
    pub fn new(snapshot: &'a Snapshot, live: Option<&'a LiveSale>) -> Self {
        let mut tally = Self {
            shelf: snapshot.stored.head.shelf(),
            live,
            variants: vec![Units::default(); snapshot.stored.counts.len()],
            orders: 0,
            markers: 0,
            stored: vec![false; live.map_or(0, |live| live.serial as usize)],
            highest_serial: 0,
            letter_buyers: HashSet::new(),
            without_marker: Vec::new(),
        };
        for letter in snapshot.letters.iter().filter(|letter| letter.life.holds_units) {
            if tally.add_to_redis_side(letter) {
                tally.markers += u64::from(tally.letter_buyers.insert(&letter.order.wish.buyer_id));
            }
        }
        tally
    }

    /// Returns whether the order had a marker when Redis was read.
    fn add_to_redis_side(&mut self, StoredOrder { order, life, closed_by, .. }: &StoredOrder) -> bool {
        let Some(live) = self.live else { return false };
        if order.epoch == self.shelf.epoch {
            self.highest_serial = self.highest_serial.max(order.id.serial());
            match self.stored.get_mut((order.id.serial() as usize).wrapping_sub(1)) {
                Some(stored) => *stored = true,
                None => return false,
            }
        }
        let closed_later = closed_by.is_some_and(|change| change > live.change);
        if life.holds_units || closed_later {
            self.variants[usize::from(order.wish.variant)].taken += i64::from(order.wish.quantity);
        }
        life.status.is_live() || closed_later
    }

    pub async fn add_page(&mut self, stores: &Stores, page: &[StoredOrder]) -> Result<()> {
        let mut marked = Vec::new();
        for stored @ StoredOrder { order, life, .. } in page {
            let (units, quantity) =
                (&mut self.variants[usize::from(order.wish.variant)], i64::from(order.wish.quantity));
            units.held += if life.holds_units { quantity } else { 0 };
            units.unpaid += if life.status == Status::PendingPayment { quantity } else { 0 };
            self.orders += 1;
            if self.add_to_redis_side(stored) && !self.letter_buyers.contains(&order.wish.buyer_id) {
                self.markers += 1;
                marked.extend(life.status.is_live().then_some(order));
            }
        }
        let markers = stores
            .stock
            .markers(self.shelf, &marked.iter().map(|order| &order.wish.buyer_id).collect::<Vec<_>>())
            .await?;
        let wrong =
            marked.iter().zip(markers).filter(|(order, marker)| marker.is_none_or(|marker| marker.id != order.id));
        // A marker is rightly gone if its order has been closed since the snapshot.
        let now = stores.ledger.orders_by_id(&wrong.map(|(order, _)| order.id).collect::<Vec<_>>()).await?;
        self.without_marker
            .extend(now.values().filter(|order| order.life.status.is_live()).map(|order| order.order.id));
        Ok(())
    }

    pub fn check_mysql(&self, snapshot: &Snapshot, mut faults: Vec<String>) -> Audit {
        let counts = &snapshot.stored.counts;
        for (position, (units, Counts { stock, available, unpaid })) in self.variants.iter().zip(counts).enumerate() {
            let (name, held) = (variant_name(snapshot, position), units.held);
            if held > *stock {
                faults.push(format!("{name}oversold: orders hold {held} units of {stock}"));
            } else if stock - available != held {
                faults.push(format!("{name}MySQL has {available} of {stock} units available, but orders hold {held}"));
            } else if units.unpaid != *unpaid {
                faults
                    .push(format!("{name}MySQL counts {unpaid} unpaid units, but unpaid orders hold {}", units.unpaid));
            }
        }
        let letters = || snapshot.letters.iter().filter(|letter| letter.life.holds_units);
        let queued = letters().map(|letter| i64::from(letter.order.wish.quantity)).sum();
        Audit {
            sale_id: snapshot.stored.sale.product.id.clone(),
            orders: self.orders,
            stock: counts.iter().map(|counts| counts.stock).sum(),
            available: match self.live {
                Some(live) => live.levels.iter().map(|level| level.available).sum(),
                None => counts.iter().map(|counts| counts.available).sum::<i64>() - queued,
            },
            queued,
            unpaid: counts.iter().map(|counts| counts.unpaid).sum(),
            paid: counts.iter().map(Counts::paid).sum(),
            open_dead_letters: letters().count() as u64,
            faults,
            ok: false,
        }
    }

    /// Counts the reservations that MySQL does not have. One that had left the outbox, and so was in
    /// Kafka, is lost if MySQL has everything that Kafka then had.
    pub async fn add_queued(
        &mut self,
        stores: &Stores,
        live: &LiveSale,
        drained: bool,
        audit: &mut Audit,
    ) -> Result<()> {
        let first_in_outbox = live.outbox.iter().map(|key| key.first_serial()).min().unwrap_or(u32::MAX);
        let mut lost = 0;
        for (first, stored) in (1u32..).step_by(LOG_PAGE).zip(self.stored.chunks(LOG_PAGE)) {
            if !stored.contains(&false) {
                continue;
            }
            let log = stores.stock.log(self.shelf, first..=first + stored.len() as u32 - 1).await?;
            for ((serial, logged), _) in (first..).zip(log).zip(stored).filter(|(_, stored)| !**stored) {
                self.variants[usize::from(logged.variant)].taken += i64::from(logged.quantity);
                self.markers += 1;
                audit.queued += i64::from(logged.quantity);
                lost += u64::from(drained && serial < first_in_outbox);
            }
        }
        if lost > 0 {
            audit
                .faults
                .push(format!("{lost} reserved orders are neither in MySQL nor on their way; see `dead-letters list`"));
        }
        Ok(())
    }

    pub fn check_redis(&self, snapshot: &Snapshot, live: &LiveSale, later: &LiveSale, faults: &mut Vec<String>) {
        let (sale, change) = (&snapshot.stored.sale, snapshot.stored.head.change_no);
        for (position, ((units, redis), mysql)) in self.variants.iter().zip(&live.levels).zip(&sale.levels).enumerate()
        {
            let (name, taken) = (variant_name(snapshot, position), redis.stock as i64 - redis.available);
            if taken != units.taken {
                faults.push(format!("{name}Redis counts {taken} units as taken, but orders hold {}", units.taken));
            }
            if redis.stock > mysql.stock || (live.change == change && redis.stock != mysql.stock) {
                faults.push(format!("{name}the stock is {} in Redis and {} in MySQL", redis.stock, mysql.stock));
            }
        }
        let checks = [
            (
                live.markers != self.markers,
                format!("Redis has {} markers for {} live orders", live.markers, self.markers),
            ),
            (!self.without_marker.is_empty(), format!("{} live orders lack their marker", self.without_marker.len())),
            (self.highest_serial > later.serial, "MySQL has orders that Redis never reserved".into()),
            (live.change > change, format!("Redis has change {}, and MySQL only {change}", live.change)),
            (live.change == change && live.terms != sale.terms, "the terms in Redis are not those in MySQL".into()),
        ];
        faults.extend(checks.into_iter().filter(|(failed, _)| *failed).map(|(_, fault)| fault));
    }
}

fn variant_name(snapshot: &Snapshot, position: usize) -> String {
    snapshot.stored.sale.product.variants[position].id.as_ref().map(|id| format!("variant {id}: ")).unwrap_or_default()
}
