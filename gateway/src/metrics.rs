use std::cell::RefCell;
use std::collections::BTreeMap;

use actix_web::http::{Method, StatusCode};
use common::domain::name_of;
use common::http::Access;
use common::metrics::{Labelled, seconds, sizes};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use serde::Serialize;

common::metrics! {
    REQUESTS: Labelled<Counter, 3> = Family::default(), "requests", "Answered requests, by route, status and error code";
    REQUEST_SECONDS: Labelled<Histogram, 1> = Family::new_with_constructor(seconds), "request_duration_seconds", "Time to answer";
    RESERVE_BATCH: Histogram = sizes(), "reserve_batch_size", "Purchases that one call to Redis served";
    LEASE_HELD: Gauge = Gauge::default(), "lease_held", "1 while this gateway holds its lease and so may sell";
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    Purchase,
    Queue,
    Sale,
    OrderRead,
    OrderChange,
    Events,
    Health,
    Other,
}

impl Route {
    /// Cheaper than asking the router, which matches the path a second time.
    pub fn of(method: &Method, path: &str) -> Self {
        match path {
            "/healthz" | "/readyz" => Self::Health,
            "/v1/events" => Self::Events,
            _ if path.starts_with("/v1/orders") && method == Method::GET => Self::OrderRead,
            _ if path.starts_with("/v1/orders") => Self::OrderChange,
            _ if !path.starts_with("/v1/sales") => Self::Other,
            _ if path.ends_with("/orders") => Self::Purchase,
            _ if path.ends_with("/queue") => Self::Queue,
            _ => Self::Sale,
        }
    }
}

type Outcome = (Route, u16, Option<u8>);

/// One thread's handles on the request metrics, which spare it building labels for each request.
#[derive(Default)]
pub struct Requests(RefCell<BTreeMap<Outcome, (Counter, Histogram)>>);

impl Requests {
    pub fn count(&self, route: Route, status: StatusCode, Access { code, duration }: Access) {
        let mut handles = self.0.borrow_mut();
        let (counter, histogram) =
            handles.entry((route, status.as_u16(), code.map(|code| code as u8))).or_insert_with(|| {
                let (route, code) = (("route", name_of(route)), ("code", code.map_or("none".into(), name_of)));
                let counter = REQUESTS.get_or_create_owned(&[route.clone(), ("status", status.as_str().into()), code]);
                (counter, REQUEST_SECONDS.get_or_create_owned(&[route]))
            });
        counter.inc();
        histogram.observe(duration.as_secs_f64());
    }
}
