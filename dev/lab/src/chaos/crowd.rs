//! Buyers and their shop, who note every answer that they get.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::Options;
use super::checker::{History, Purchase};
use super::world::World;
use crate::api::{Admin, Answer, Ask, Gateway};
use crate::stores::Sql;
use crate::{until, within};

const BUYERS_AT_ONCE: u32 = 60;
/// Small sales stay near their sell-out, where a lost write would oversell.
const SALES: [(&str, u64); 3] = [("tiny", 60), ("small", 400), ("roomy", 6000)];
const PAY_WITHIN_SECONDS: u32 = 4;
/// Its buyers neither pay nor cancel. It has room for the probes that time each recovery.
const TIMED: &str = "timed";

struct Shared {
    gateways: [Gateway; 2],
    history: Mutex<History>,
    stopping: AtomicBool,
    fresh_buyers: AtomicU64,
}

pub struct Crowd {
    shared: Arc<Shared>,
    admin: Admin,
    sql: Sql,
    buyers: Vec<JoinHandle<()>>,
}

impl Crowd {
    pub async fn start(world: &World, seed: u64, options: &Options) -> Self {
        let (admin, mut history) = (world.workers[1].clone(), History::default());
        for (sale, stock) in SALES {
            admin.sale_with(sale, stock, json!({"max_per_buyer": 2, "pay_within_seconds": PAY_WITHIN_SECONDS})).await;
            history.stock.insert(sale.into(), stock);
        }
        let timed_stock = (options.timed_orders + options.faults * 4 + 100) as u64;
        admin.sale_with(TIMED, timed_stock, json!({"pay_within_seconds": null})).await;
        history.stock.insert(TIMED.into(), timed_stock);
        let (stopping, fresh_buyers) = (AtomicBool::new(false), AtomicU64::new(0));
        let shared =
            Arc::new(Shared { gateways: world.gateways.clone(), history: Mutex::new(history), stopping, fresh_buyers });
        stream::iter(0..options.timed_orders)
            .for_each_concurrent(200, async |n| drop(shared.fresh_purchase(TIMED, n % 2).await))
            .await;

        let pause = Duration::from_secs(BUYERS_AT_ONCE.into()) * 2 / options.per_second;
        // Payments take units for good, so they are rationed to last the run.
        let pay_one_in = (options.requests.max(options.faults as u64 * 5000) / 10_000).max(4) as u32;
        let spawn = |buyer| {
            tokio::spawn(shared.clone().shop(StdRng::seed_from_u64(seed ^ u64::from(buyer)), pause, pay_one_in))
        };
        Self { buyers: (0..BUYERS_AT_ONCE).map(spawn).collect(), shared, admin, sql: world.site.sql().await }
    }

    /// Until a new buyer is accepted at each gateway.
    pub async fn wait_until_selling(&self) {
        let answers = join_all([0, 1].map(|gateway| self.shared.fresh_purchase(TIMED, gateway))).await;
        answers.iter().for_each(|answer| drop(answer.accepted()));
    }

    /// Lets the crowd reach its number of requests, and then buys all that is left.
    pub async fn finish(self, requests: u64) -> History {
        while self.shared.history.lock().unwrap().requests < requests {
            sleep(Duration::from_millis(100)).await;
        }
        self.shared.stopping.store(true, Ordering::Relaxed);
        join_all(self.buyers).await.into_iter().for_each(Result::unwrap);

        // From here on orders need no payment, so the books come to rest once the unpaid ones have lapsed.
        for (sale, _) in SALES {
            until("the edit", async || self.admin.edit(sale, json!({"pay_within_seconds": null})).await.status == 200)
                .await;
        }
        let sales: Vec<_> = self.shared.history.lock().unwrap().stock.keys().cloned().collect();
        let stock: u64 = self.shared.history.lock().unwrap().stock.values().sum();
        let deadline = Instant::now() + Duration::from_secs(45);
        loop {
            for sale in &sales {
                let buy_all =
                    async |lane: usize| while self.shared.fresh_purchase(sale, lane % 2).await.status == 202 {};
                join_all((0..32).map(buy_all)).await;
            }
            sleep(Duration::from_millis(500)).await;
            let unpaid = self.sql.number("SELECT COUNT(*) FROM orders_report WHERE status = 'pending_payment'").await;
            let sold = self.sql.number("SELECT SUM(quantity) FROM orders_report WHERE status = 'confirmed'").await;
            // If units are stranded, the deadline ends the wait and the checker counts them.
            if (unpaid == 0 && sold as u64 >= stock) || Instant::now() > deadline {
                break;
            }
        }
        for sale in &sales {
            let last = self.shared.fresh_purchase(sale, 0).await;
            self.shared.expect(last.code() == "sold_out", "a sale that should be sold out", &last);
        }
        self.shared.history.lock().unwrap().clone()
    }
}

impl Shared {
    /// One visitor after another, each a buyer out of a pool, so that buyers come back and collide.
    async fn shop(self: Arc<Self>, mut random: StdRng, pause: Duration, pay_one_in: u32) {
        while !self.stopping.load(Ordering::Relaxed) {
            let rest = sleep(pause);
            let (sale, stock) = SALES[random.random_range(0..SALES.len())];
            let purchase = Purchase {
                sale: sale.into(),
                buyer: format!("u{}", random.random_range(0..stock * 5)),
                quantity: random.random_range(1..=2),
            };
            let (key, gateway) = (format!("k{}", random.random::<u64>()), random.random_range(0..2));
            // Some never retry, so that only the sweep can finish their order.
            let attempts = if random.random_ratio(1, 3) { 1 } else { 20 };
            let (choice, pays) = (
                random.random_range(0..10),
                random.random_ratio(1, pay_one_in) && (sale == "roomy" || random.random_ratio(1, 30)),
            );
            let mut answer = Answer::default();
            for attempt in 0..attempts {
                answer = self.buy(&purchase, &key, (gateway + attempt) % 2).await;
                if !answer.is_transient() {
                    break;
                }
                sleep(Duration::from_millis(100)).await;
            }
            if answer.status == 202 {
                self.follow_up(&purchase, &key, &answer.accepted(), (choice, pays), 1 - gateway).await;
            }
            rest.await;
        }
    }

    async fn follow_up(
        &self,
        purchase: &Purchase,
        key: &str,
        id: &str,
        (choice, pays): (u32, bool),
        gateway_number: usize,
    ) {
        let (gateway, path) = (&self.gateways[gateway_number], format!("/v1/orders/{id}"));
        let status = self.send(gateway.as_buyer(&purchase.buyer, Method::GET, &path)).await;
        self.expect(status.status == 200 || status.is_transient(), "the status of an accepted order", &status);
        if pays {
            let payment = format!("pay-{id}");
            let answer = self
                .send(gateway.as_shop(Method::POST, &format!("{path}/confirm")).json(&json!({"payment_ref": payment})))
                .await;
            self.expect(
                answer.status == 200 || answer.is_transient() || answer.code() == "order_expired",
                "a payment",
                &answer,
            );
            self.history.lock().unwrap().paid.extend((answer.status == 200).then(|| (id.into(), payment)));
        } else if choice < 7 {
            let answer = self.send(gateway.as_buyer(&purchase.buyer, Method::POST, &format!("{path}/cancel"))).await;
            self.expect(
                answer.status == 200 || answer.is_transient() || answer.code() == "order_expired",
                "a cancellation",
                &answer,
            );
            self.history.lock().unwrap().cancelled.extend((answer.status == 200).then(|| id.into()));
        }
        if choice % 3 == 0 {
            let again = self.buy(purchase, key, gateway_number).await;
            self.expect(again.status == 202 || again.is_transient(), "the repeat of an accepted purchase", &again);
        }
    }

    async fn fresh_purchase(&self, sale: &str, gateway: usize) -> Answer {
        let buyer = format!("fresh{}", self.fresh_buyers.fetch_add(1, Ordering::Relaxed));
        let purchase = Purchase { sale: sale.into(), buyer, quantity: 1 };
        within(90, "the sale to answer again", async || {
            Some(self.buy(&purchase, "k", gateway).await).filter(|answer| !answer.is_transient())
        })
        .await
    }

    async fn buy(&self, purchase: &Purchase, key: &str, gateway: usize) -> Answer {
        let request = self.gateways[gateway].purchase(&purchase.sale, &purchase.buyer).header("Idempotency-Key", key);
        let answer = self.send(request.json(&json!({"quantity": purchase.quantity}))).await;
        let usual = ["sold_out", "not_enough_stock", "already_ordered"].contains(&answer.code());
        self.expect(answer.status == 202 || usual || answer.is_transient(), "a purchase", &answer);
        let mut history = self.history.lock().unwrap();
        history.named.extend(answer.body["order_id"].as_str().map(String::from));
        if answer.status == 202 {
            history.accepted.insert(answer.accepted(), purchase.clone());
            history
                .answers
                .entry((purchase.sale.clone(), purchase.buyer.clone(), key.into()))
                .or_default()
                .insert(answer.accepted());
        }
        answer
    }

    async fn send(&self, request: RequestBuilder) -> Answer {
        self.history.lock().unwrap().requests += 1;
        request.timeout(Duration::from_secs(8)).ask().await
    }

    fn expect(&self, right: bool, what: &str, answer: &Answer) {
        if !right {
            self.history.lock().unwrap().wrong_answers.push(format!("{what}: {} {}", answer.status, answer.text));
        }
    }
}
