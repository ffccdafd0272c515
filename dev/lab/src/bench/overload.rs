//! More purchases at once than the gateway takes.

use std::time::Duration;

use super::measures::*;
use super::rig::{AMPLE_STOCK, Rig};
use crate::load::{Load, Report, purchases};
use crate::usage::peak_megabytes;

const SECONDS: f64 = 10.0;
const MANY_CONNECTIONS: usize = 10_000;

struct Rush {
    report: Report,
    /// The gateway's peak memory in the first half, and in all.
    megabytes: [f64; 2],
}

pub async fn run(rig: &mut Rig) {
    let capacity = capacity(rig).await;
    for (measure, clients) in UP_TO_CAPACITY.into_iter().zip([capacity / 8, capacity / 2, capacity]) {
        let rate = rush(rig, clients, true).await.report.rate(202);
        rig.results.add(measure, rate);
    }

    let Rush { report, megabytes } = rush(rig, capacity * 3, true).await;
    rig.results.add(OVERLOADED, report.rate(202));
    rig.results.add(SHED_P50, report.millis(503, 0.5));
    rig.results.add(HALFWAY_MEMORY, megabytes[0]);
    rig.results.add(OVERLOADED_MEMORY, megabytes[1]);

    let Rush { report, megabytes } = rush(rig, capacity * 3, false).await;
    rig.results.add(HAMMERED, report.rate(202));
    rig.results.add(HAMMERED_SHED_P50, report.millis(503, 0.5));
    rig.results.add(HAMMERED_MEMORY, megabytes[1]);

    let Rush { megabytes, .. } = rush(rig, MANY_CONNECTIONS, true).await;
    rig.results.add(GATEWAY_MEMORY, megabytes[1]);
}

/// The purchases that a gateway with default settings works on at once.
async fn capacity(rig: &mut Rig) -> usize {
    let defaults = rig.site().await.try_cli("settings").await.out;
    let for_each_thread = defaults.lines().find_map(|line| line.strip_prefix("max_in_flight = ")).unwrap();
    for_each_thread.parse::<usize>().unwrap() * std::thread::available_parallelism().unwrap().get()
}

/// On a new gateway and an empty database, so that no rate inherits a larger table.
async fn rush(rig: &mut Rig, connections: usize, obeys_retry_after: bool) -> Rush {
    let product = rig.product().await;
    product.worker.sale("hot", AMPLE_STOCK).await;
    let load =
        Load { connections, obeys_retry_after, max_requests: rig.tokens.count(), ..Load::new(product.port(), SECONDS) };
    let memory = || peak_megabytes(&product.gateway.server);
    let halfway = async {
        tokio::time::sleep(Duration::from_secs_f64(SECONDS / 2.0)).await;
        memory()
    };
    let (report, halfway) = tokio::join!(load.run(purchases(&rig.tokens, &["hot".into()], 0)), halfway);
    assert_eq!(report.count(202) + report.count(503), report.total());
    assert_eq!(product.site.check_books().await["hot"]["orders"], report.count(202));
    Rush { report, megabytes: [halfway, memory()] }
}
