//! Large sales and large tables.

use std::time::{Duration, Instant};

use serde_json::json;

use super::fast_path::ORDERS;
use super::measures::*;
use super::rig::{AMPLE_STOCK, Product, Rig, rate_from_first_move, when};
use crate::usage::peak_megabytes;

const MILLION: usize = 1_000_000;

pub async fn million(rig: &mut Rig) {
    let mut site = rig.site().await;
    site.set("ORDERS__PAY_GRACE_SECONDS", 3600);
    let mut product = Product::on(site).await;
    product.worker.sale_with("big", AMPLE_STOCK, json!({"pay_within_seconds": 1})).await;
    let empty = redis_bytes(&product).await;
    product.end_to_end(rig, &["big".into()], MILLION).await;
    rig.results.add(REDIS_BYTES, (redis_bytes(&product).await - empty) / MILLION as f64);

    for (measure, command) in [(AUDITED, "audit --sale big"), (EXPORTED, "orders export --sale big --output big.csv")] {
        let started = Instant::now();
        product.site.cli(command).await;
        rig.results.add(measure, MILLION as f64 / started.elapsed().as_secs_f64());
    }

    // From the step that depends on the size: the lease before it is the same for any sale.
    product.worker.stop();
    product.worker.start().await;
    product.site.redis::<()>(&["FLUSHALL", "SYNC"]).await;
    let logged = |step: &str| {
        product.worker.server.latest_log().contains(&format!("\"sale\":\"big\",\"epoch\":2,\"step\":\"{step}\""))
    };
    let loading = when(async || logged("loading")).await;
    rig.results.add(REBUILT, MILLION as f64 / (when(async || logged("loaded")).await - loading).as_secs_f64());
    rig.results.add(REBUILD_MEMORY, peak_megabytes(&product.worker.server));
    product.site.check_books().await;

    product.worker.stop();
    product.worker.client.server.env.insert("DOORBUSTER_ORDERS__PAY_GRACE_SECONDS".into(), "0".into());
    product.worker.server.spawn().unwrap();
    let unpaid = async || product.stored().await.min(MILLION as u64);
    let expiring = rate_from_first_move(MILLION as u64, async || MILLION as u64 - unpaid().await);
    let meanwhile = async {
        // By then the worker has its partitions, and most of the expiry is still ahead.
        when(async || unpaid().await < MILLION as u64 * 3 / 4).await;
        let started = Instant::now();
        product.gateway.stored_order("big", "meanwhile").await;
        started.elapsed().as_secs_f64() * 1000.0
    };
    let (expired, stored_after) = tokio::join!(expiring, meanwhile);
    rig.results.add(EXPIRED, expired);
    rig.results.add(STORED_WHILE_EXPIRING, stored_after);
    assert_eq!(product.site.check_books().await["big"]["unpaid"], 0);
}

async fn redis_bytes(product: &Product) -> f64 {
    let info: String = product.site.redis(&["INFO", "memory"]).await;
    info.split("used_memory:").nth(1).unwrap().lines().next().unwrap().parse().unwrap()
}

pub async fn five_million(rig: &mut Rig) {
    let product = rig.product().await;
    product.worker.sale("old", AMPLE_STOCK).await;
    product.worker.stop();
    rig.buy(product.port(), "old", 5 * MILLION).await.rate_of_only(202);
    product.worker.start().await;
    when(async || product.stored().await == 5 * MILLION as u64).await;
    rig.results.add(WORKER_MEMORY, peak_megabytes(&product.worker.server));

    // The measure is of a large table, and not of MySQL still writing the last one out.
    tokio::time::sleep(Duration::from_secs(20)).await;
    for sale in ["new-1", "new-2", "new-3"] {
        product.worker.sale(sale, AMPLE_STOCK).await;
        let (_, stored) = product.end_to_end(rig, &[sale.into()], ORDERS).await;
        rig.results.add(LARGE_TABLE, stored);
    }
}
