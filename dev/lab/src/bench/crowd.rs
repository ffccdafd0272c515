//! A million people in a waiting room.

use std::sync::Arc;

use serde_json::json;

use super::measures::*;
use super::rig::Rig;
use crate::api::in_millis;
use crate::load::{Load, write_request};

const IN_LINE: usize = 1_000_000;

pub async fn run(rig: &mut Rig) {
    let product = rig.product().await;
    product
        .worker
        .sale_with("drop", 500, json!({"starts_at": in_millis(3_600_000), "waiting_room": {"admit_per_second": 10}}))
        .await;
    for (measure, method) in [(JOINS, "POST"), (POLLS, "GET")] {
        let tokens = rig.tokens.clone();
        // Polls come in another order than the joins did.
        let request = move |n: usize, out: &mut _| {
            write_request(
                out,
                method,
                "/v1/sales/drop/queue",
                tokens.get(if method == "GET" { n * 7919 % IN_LINE } else { n }),
                "",
            )
        };
        rig.results.add(measure, Load::counted(product.port(), IN_LINE).run(Arc::new(request)).await.rate_of_only(200));
        product.worker.edit("drop", json!({"starts_at": in_millis(0)})).await.is(200);
    }
}
