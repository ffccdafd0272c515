//! A lone purchase, beside the three round trips that it cannot do without.

use std::time::{Duration, Instant};

use rdkafka::producer::{FutureProducer, FutureRecord};

use super::measures::*;
use super::rig::{AMPLE_STOCK, Product, Rig, baseline};
use crate::load::{Load, purchases};

/// Far enough apart for every thread to fall asleep, as it does between real lone requests.
const PER_SECOND: f64 = 200.0;
const SECONDS: f64 = 1.5;

pub async fn run(rig: &mut Rig) {
    let site = rig.site().await;
    let lone = async |port| {
        let load = Load { connections: 1, per_second: Some(PER_SECOND), ..Load::new(port, SECONDS) };
        load.run(purchases(&rig.tokens, &["hot".into()], 0)).await.millis(202, 0.5)
    };
    let bare = lone(baseline(&site, "bare").await.server.port).await;
    let product = Product::on(site).await;
    product.worker.sale("hot", AMPLE_STOCK).await;
    let purchase = lone(product.port()).await;
    product.worker.kill();

    let connection =
        redis::Client::open(product.site.get("REDIS__URL")).unwrap().get_multiplexed_async_connection().await.unwrap();
    let redis =
        median_millis(async || redis::cmd("INCR").arg("lone").exec_async(&mut connection.clone()).await.unwrap()).await;
    let mut config = product.site.kafka();
    config
        .remove("group.id")
        .set("enable.idempotence", "true")
        .set("linger.ms", "0")
        .set("socket.nagle.disable", "true");
    let (producer, topic): (FutureProducer, _) =
        (config.create().unwrap(), format!("{}.orders", product.site.namespace));
    let record = || FutureRecord::to(&topic).partition(0).key(&[0; 32]).payload(&[0; 200]);
    let publish = median_millis(async || _ = producer.send(record(), Duration::from_secs(5)).await.unwrap()).await;

    rig.results.add(LONE_PURCHASE, purchase);
    rig.results.add(LONE_PARTS, bare + redis + publish);
}

async fn median_millis(call: impl AsyncFn()) -> f64 {
    let mut times = Vec::new();
    for _ in 0..(PER_SECOND * SECONDS) as usize {
        tokio::time::sleep(Duration::from_secs_f64(1.0 / PER_SECOND)).await;
        let started = Instant::now();
        call().await;
        times.push(started.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1000.0
}
