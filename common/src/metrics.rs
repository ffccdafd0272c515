//! The registry of Prometheus metrics, and those that both binaries have.

use std::sync::{LazyLock, Mutex};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(|| Mutex::new(Registry::with_prefix("doorbuster")));

/// Labels never carry a buyer, an order or a sale, so their number is bounded.
pub type Labelled<M, const N: usize> = Family<[(&'static str, String); N], M>;

pub fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY.lock().expect("no panic holds this lock").register(name, help, metric.clone());
    metric
}

/// Declares metrics, and a function that makes them show before their first use.
#[macro_export]
macro_rules! metrics {
    ($($name:ident: $kind:ty = $metric:expr, $exposed:literal, $help:literal;)*) => {
        $(pub static $name: std::sync::LazyLock<$kind> =
            std::sync::LazyLock::new(|| $crate::metrics::register($exposed, $help, $metric));)*

        pub fn expose() {
            $(std::sync::LazyLock::force(&$name);)*
        }
    };
}

/// From a quarter of a millisecond to about two minutes.
pub fn seconds() -> Histogram {
    Histogram::new(exponential_buckets(0.000_25, 2.0, 20))
}

pub fn sizes() -> Histogram {
    Histogram::new(exponential_buckets(1.0, 2.0, 13))
}

crate::metrics! {
    SWEPT_ORDERS: Counter = Counter::default(), "swept_orders", "Orders that the sweep published from the outbox";
    STORE_FAILURES: Labelled<Counter, 1> = Family::default(), "store_failures", "Failed calls to Redis, Kafka or MySQL";
}

pub fn store_failed(store: &str) {
    STORE_FAILURES.get_or_create(&[("store", store.to_lowercase())]).inc();
}

pub fn render() -> String {
    expose();
    for store in ["kafka", "mysql", "redis"] {
        drop(STORE_FAILURES.get_or_create(&[("store", store.into())]));
    }
    let mut text = String::new();
    let registry = REGISTRY.lock().expect("no panic holds this lock");
    prometheus_client::encoding::text::encode(&mut text, &registry).expect("a String takes all");
    text
}
