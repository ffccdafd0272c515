use common::metrics::{Labelled, seconds, sizes};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;

common::metrics! {
    STORED_ORDERS: Counter = Counter::default(), "stored_orders", "Orders that this worker stored";
    VOID_ORDERS: Counter = Counter::default(), "void_orders", "Reservations that arrived behind a barrier and were promised to nobody";
    EXPIRED_ORDERS: Counter = Counter::default(), "expired_orders", "Unpaid orders that this worker let lapse";
    STORE_BATCH: Histogram = sizes(), "store_batch_size", "Records that one transaction stored";
    STORE_SECONDS: Histogram = seconds(), "store_duration_seconds", "Time that one such transaction took";
    STORE_DELAY: Histogram = seconds(), "accepted_to_stored_seconds", "Time from an order's reservation to its commit";
    CONSUMER_LAG: Gauge = Gauge::default(), "consumer_lag_records", "Records of the orders topic that MySQL does not have";
    OUTBOX_AGE: Gauge = Gauge::default(), "outbox_age_seconds", "Age of the oldest reservation that Kafka may not have";
    DEAD_LETTERS: Labelled<Counter, 1> = Family::default(), "dead_letters", "Records that could not be stored, by reason";
    OPEN_DEAD_LETTERS: Gauge = Gauge::default(), "open_dead_letters", "Dead letters that wait for an operator";
    REBUILDS: Labelled<Counter, 1> = Family::default(), "rebuilds", "Rebuilds of a sale, by outcome";
    UNLOADED_SALES: Gauge = Gauge::default(), "unloaded_sales", "Sales that are stopped for a rebuild";
    FROZEN_SALES: Gauge = Gauge::default(), "frozen_sales", "Sales that are frozen because MySQL was behind";
    AUDITS: Counter = Counter::default(), "audits", "Audits that this worker ran by itself";
    AUDIT_FAULTS: Gauge = Gauge::default(), "audit_faults", "Faults in the last audit of each current sale";
    NOTICES: Labelled<Counter, 2> = Family::default(), "notices", "Attempts to deliver a notice, by receiver and outcome";
    NOTICE_DELAY: Labelled<Gauge, 1> = Family::default(), "notice_delay_seconds", "Age of the event that a receiver is being sent";
}

pub fn count(family: &Labelled<Counter, 1>, label: &'static str, value: impl Into<String>, by: usize) {
    family.get_or_create(&[(label, value.into())]).inc_by(by as u64);
}

/// A counter that is born at 1 shows no increase, so those that alerts watch start at 0.
pub fn start_at_zero() {
    expose();
    for reason in <common::ledger::Reason as clap::ValueEnum>::value_variants() {
        count(&DEAD_LETTERS, "reason", common::domain::name_of(reason), 0);
    }
    ["loaded", "failed", "archived"].into_iter().for_each(|outcome| count(&REBUILDS, "outcome", outcome, 0));
}
