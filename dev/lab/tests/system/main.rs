//! System tests: the real binaries against real Redis, Kafka and MySQL. Run them with `cargo xtask test`.

mod auth;
mod bad_input;
mod browser;
mod chaos;
mod crashes;
mod crowd;
mod dead_letters;
mod deployment;
mod docs;
mod lifecycle;
mod notices;
mod observability;
mod openapi;
mod operators;
mod purchases;
mod redis_loss;
mod restore;
mod sales;
mod topologies;
mod waiting_room;

mod prelude {
    pub use std::time::{Duration, Instant};

    pub use futures_util::future::join_all;
    pub use lab::api::{Admin, Answer, Ask, Gateway, accepted_ids, in_millis, rush, sale_spec};
    pub use lab::proxy::{Flow, Proxy};
    pub use lab::site::{Ran, Site, binary};
    pub use lab::{until, within};
    pub use nix::sys::signal::Signal;
    pub use reqwest::Method;
    pub use serde_json::{Value, json};
    pub use servers::Topology;

    /// Requires that these fields of an object have these values.
    #[track_caller]
    pub fn has(object: &Value, fields: Value) {
        for (name, value) in fields.as_object().unwrap() {
            assert_eq!(&object[name], value, "{name} of {object}");
        }
    }

    /// One field of each item of a list.
    pub fn column(list: &Value, field: &str) -> Vec<Value> {
        list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
    }

    /// Buys until the sale is sold out, and returns how many units that took.
    pub async fn sell_out(gateway: &Gateway, sale: &str) -> usize {
        for sold in 0.. {
            let answer = gateway.buy_patiently(sale, &format!("late-{sold}")).await;
            if answer.status != 202 {
                answer.refused(409, "sold_out");
                return sold;
            }
        }
        unreachable!()
    }
}
