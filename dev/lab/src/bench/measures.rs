//! What the benchmark measures, and the targets.

macro_rules! measures {
    ($($name:ident = $title:literal;)*) => {
        $(pub const $name: &str = $title;)*
        pub const MEASURES: &[&str] = &[$($name),*];
    };
}

measures! {
    BARE = "Bare actix-web, requests/s";
    BARE_BY_WRK = "Bare actix-web under `wrk`, requests/s";
    STORED = "Stored/s end to end";
    ACCEPTED = "Accepted/s, worker stopped";
    REFUSED = "Refused/s after the sell-out";
    PAGE_READS = "Sale page reads/s";
    DRAINED = "Draining a backlog, orders/s";
    RAW_INSERTS = "Raw batched inserts, rows/s";
    BASELINE_4 = "Baseline 4, stored/s";
    BEST_BASELINE = "Best right baseline, stored/s";
    REDIS_CPU = "Redis CPU for an accepted order, µs";
    BASELINE_12_REDIS_CPU = "The same for baseline 12, µs";
    LONE_PURCHASE = "A lone purchase, p50, ms";
    LONE_PARTS = "A bare request, a Redis call and a publish, ms";
    HALF_LOAD_P99 = "p99 at half the end-to-end rate, ms";
    HALF_LOAD_ALONE_P99 = "The same with the worker stopped, ms";
    MANY_SALES = "1,000 sales at once, stored/s";
    WITH_NOTICES = "With a webhook and scrapes, stored/s";
    NOTICES_SENT = "Webhooks sent meanwhile, a second";
    STATUS_READS = "Status reads/s";
    CONFIRMS = "Confirm/s";
    CANCELS = "Cancel/s";
    IMPORTED = "Import of 1,000 sales, sales/s";
    JOINS = "A million join a waiting room, joins/s";
    POLLS = "A million in line, polls/s";
    AT_AN_EIGHTH = "Accepted/s at an eighth of capacity, worker running";
    AT_HALF = "The same at half of capacity";
    AT_CAPACITY = "The same at capacity";
    PEAK = "Peak accepted/s";
    OVERLOADED = "Accepted/s at three times capacity";
    SHED_P50 = "Their 503s, p50, ms";
    HALFWAY_MEMORY = "Gateway halfway through that overload, MB";
    OVERLOADED_MEMORY = "Gateway at its end, MB";
    HAMMERED = "Accepted/s if the clients ignore `Retry-After`";
    HAMMERED_SHED_P50 = "Their 503s then, p50, ms";
    HAMMERED_MEMORY = "Gateway then, MB";
    EXPIRED = "Expiry of a million, orders/s";
    STORED_WHILE_EXPIRING = "A purchase in that sale meanwhile, until stored, ms";
    REBUILT = "Rebuild of a million, orders/s";
    AUDITED = "Audit of a million, orders/s";
    EXPORTED = "Export of a million, orders/s";
    LARGE_TABLE = "With 5 million stored, stored/s";
    GATEWAY_MEMORY = "Gateway at 10,000 connections, MB";
    REBUILD_MEMORY = "Worker rebuilding a million, MB";
    WORKER_MEMORY = "Worker with a backlog of 5 million, MB";
    REDIS_BYTES = "Redis for a live order, bytes";
}

/// The peak is the best of these.
pub const UP_TO_CAPACITY: [&str; 3] = [AT_AN_EIGHTH, AT_HALF, AT_CAPACITY];

pub const DOORBUSTER: &str = "Doorbuster";

pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

use Bound::{AtLeast, AtMost};

/// A measure, what it is divided by, and the bound on that ratio.
pub const TARGETS: &[(&str, Option<&str>, Bound)] = &[
    (BARE, Some(BARE_BY_WRK), AtLeast(0.9)),
    (STORED, Some(BASELINE_4), AtLeast(10.0)),
    (STORED, Some(BEST_BASELINE), AtLeast(10.0)),
    (STORED, Some(BARE), AtLeast(0.25)),
    (ACCEPTED, Some(BARE), AtLeast(0.55)),
    (REFUSED, Some(BARE), AtLeast(0.8)),
    (PAGE_READS, Some(BARE), AtLeast(0.8)),
    (DRAINED, Some(RAW_INSERTS), AtLeast(0.8)),
    (REDIS_CPU, Some(BASELINE_12_REDIS_CPU), AtMost(0.5)),
    (LONE_PURCHASE, Some(LONE_PARTS), AtMost(1.5)),
    (HALF_LOAD_P99, Some(LONE_PURCHASE), AtMost(10.0)),
    (MANY_SALES, Some(STORED), AtLeast(0.5)),
    (WITH_NOTICES, Some(STORED), AtLeast(0.85)),
    (STATUS_READS, Some(BASELINE_4), AtLeast(5.0)),
    (CONFIRMS, Some(BASELINE_4), AtLeast(5.0)),
    (CANCELS, Some(BASELINE_4), AtLeast(5.0)),
    (JOINS, Some(BARE), AtLeast(0.6)),
    (POLLS, Some(BARE), AtLeast(0.6)),
    (OVERLOADED, Some(PEAK), AtLeast(0.8)),
    (OVERLOADED_MEMORY, Some(HALFWAY_MEMORY), AtMost(1.1)),
    (HAMMERED, Some(PEAK), AtLeast(0.8)),
    (EXPIRED, Some(DRAINED), AtLeast(0.5)),
    (REBUILT, Some(DRAINED), AtLeast(3.0)),
    (AUDITED, Some(DRAINED), AtLeast(3.0)),
    (EXPORTED, Some(DRAINED), AtLeast(3.0)),
    (LARGE_TABLE, Some(STORED), AtLeast(0.7)),
    (GATEWAY_MEMORY, None, AtMost(200.0)),
    (WORKER_MEMORY, None, AtMost(200.0)),
    (REDIS_BYTES, None, AtMost(200.0)),
];
