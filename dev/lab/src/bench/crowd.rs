//! Far more people than units.

use std::sync::Arc;

use serde_json::json;

use super::measures::*;
use super::rig::{AMPLE_STOCK, Rig, peak_megabytes};
use crate::api::in_millis;
use crate::load::{Load, purchases, write_request};

const IN_LINE: usize = 1_000_000;
const CONNECTIONS: usize = 10_000;

pub async fn run(rig: &mut Rig) {
    waiting_room(rig).await;
    overload(rig).await;
}

async fn waiting_room(rig: &mut Rig) {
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

/// The gateway's capacity is the purchases that it works on at once. Three times as many clients then
/// buy without a pause, and rest only when a 503 tells them to.
async fn overload(rig: &mut Rig) {
    let product = rig.product().await;
    let capacity = 2048 * std::thread::available_parallelism().unwrap().get();
    let rush = async |sale: &str, connections, obeys_retry_after| {
        product.worker.sale(sale, AMPLE_STOCK).await;
        let load =
            Load { connections, obeys_retry_after, max_requests: rig.tokens.count(), ..Load::new(product.port(), 5.0) };
        let report = load.run(purchases(&rig.tokens, &[sale.into()], 0)).await;
        assert_eq!(report.count(202) + report.count(503), report.total());
        product.site.check_books().await;
        report
    };
    let peak = rush("usual", 256, true).await.rate(202).max(rush("full", capacity / 4, true).await.rate(202));
    let (over, hammered) = (rush("over", capacity * 3, true).await, rush("hammered", capacity * 3, false).await);
    let memory_overloaded = peak_megabytes(&product.gateway.server);
    product.gateway.stop();
    product.gateway.start().await;
    rush("many", CONNECTIONS, true).await;

    rig.results.add(PEAK, peak);
    rig.results.add(OVERLOADED, over.rate(202));
    rig.results.add(SHED_P50, over.millis(503, 0.5));
    rig.results.add(HAMMERED, hammered.rate(202));
    rig.results.add(HAMMERED_SHED, hammered.rate(503));
    rig.results.add(OVERLOADED_MEMORY, memory_overloaded);
    rig.results.add(GATEWAY_MEMORY, peak_megabytes(&product.gateway.server));
}
