//! Processes that die, and Kafka or MySQL out of reach.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_order_whose_gateway_dies_before_publishing_still_appears() {
    let mut site = Site::new().await;
    let (worker, healthy) = site.start().await;
    worker.sale("phone", 5).await;
    let redis = Proxy::before(&mut site, "REDIS__URL").await;
    site.set("GATEWAY__THREADS", 1);

    // One buyer comes back and the other does not. Each order must appear either way.
    for (buyer, available) in [("retries", 4), ("vanishes", 3)] {
        redis.set(Flow::Open);
        let doomed = site.gateway().await;
        doomed.purchase("phone", "warm-up").json(&json!({"quantity": 2})).ask().await.refused(422, "over_limit");
        redis.set(Flow::Deaf);
        let dies = async {
            until("the reservation", async || worker.read("/sales/phone").await["available"] == available).await;
            doomed.kill();
        };
        assert!(tokio::join!(doomed.buy("phone", buyer), dies).0.is_transient());
        if buyer == "retries" {
            let id = healthy.buy("phone", buyer).await.accepted();
            assert!(
                site.records("phone").await.iter().any(|record| record["order"]["id"] == id),
                "a 202 means that Kafka has it"
            );
        }
    }

    site.bypass_proxy("REDIS__URL");
    has(&site.check_books().await["phone"], json!({"orders": 2, "available": 3}));
    assert!(site.sql().await.live_orders("phone").await.contains(&healthy.buy("phone", "vanishes").await.accepted()));
}

#[tokio::test(flavor = "multi_thread")]
async fn killing_everything_twice_in_a_sell_out_loses_nothing() {
    let site = Site::new().await;
    let ((worker, gateway), other_worker) = (site.start().await, site.worker().await);
    worker.sale("phone", 2000).await;
    let done = std::cell::Cell::new(0);
    let buy =
        async |buyer: usize| (gateway.buy_patiently("phone", &format!("u{buyer}")).await, done.set(done.get() + 1)).0;
    let kills = async {
        for after in [300, 1200] {
            until("progress", async || done.get() >= after).await;
            [&gateway.client, &worker.client, &other_worker.client].iter().for_each(|node| node.kill());
            tokio::join!(gateway.start(), worker.start(), other_worker.start());
        }
    };

    let (answers, ()) = tokio::join!(stream::iter(0..2400).map(buy).buffer_unordered(100).collect::<Vec<_>>(), kills);

    has(&site.check_books().await["phone"], json!({"orders": 2000, "available": 0}));
    assert_eq!(site.sql().await.live_orders("phone").await, accepted_ids(&answers));
}

#[tokio::test(flavor = "multi_thread")]
async fn buying_goes_on_without_mysql_and_a_pause_still_works() {
    let mut site = Site::new().await;
    let redis = site.with_own_redis(Topology::default());
    let mysql = Proxy::before(&mut site, "MYSQL__URL").await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 500, json!({"group": "10h"})).await;
    worker.sale("tablet", 5).await;
    let stored = gateway.stored_order("phone", "early").await;

    mysql.set(Flow::Cut);
    let late_gateway = site.gateway().await;
    let answers = rush(&[&gateway, &late_gateway], "phone", 0..300).await;
    assert_eq!(accepted_ids(&answers).len(), 300);
    has(late_gateway.get("/v1/sales/phone").await.is(200), json!({"available": 199}));
    assert!(gateway.confirm(&stored, "pay-1").await.is_transient());
    assert_eq!(site.cli("sale pause --group 10h --yes").await["sales"], json!(["phone"]));
    worker.post("/sales/tablet/pause", Value::Null).await.is(200);
    gateway.buy("phone", "too-late").await.refused(409, "paused");
    gateway.buy("tablet", "too-late").await.refused(409, "paused");

    // The pauses must outlive Redis too, although MySQL has never heard of them.
    redis.down();
    redis.servers[0].start().unwrap();
    mysql.set(Flow::Open);
    gateway.buy_patiently("phone", "too-late").await.refused(409, "paused");
    gateway.buy_patiently("tablet", "too-late").await.refused(409, "paused");
    has(&site.check_books().await["phone"], json!({"orders": 301, "available": 199}));
    site.cli("sale resume phone").await;
    gateway.buy("phone", "too-late").await.accepted();
}

#[tokio::test(flavor = "multi_thread")]
async fn without_kafka_nothing_is_promised_and_nothing_is_stranded() {
    let mut site = Site::new().await;
    let worker = site.worker().await;
    worker.sale("phone", 5).await;
    let kafka = Proxy::before(&mut site, "KAFKA__BROKERS").await;
    let gateway = site.set("KAFKA__TIMEOUT_MS", 1500).gateway().await;
    site.bypass_proxy("KAFKA__BROKERS");

    kafka.set(Flow::Stalled);
    gateway.buy("phone", "u1").await.refused(503, "outcome_unknown");
    until("the lease to lapse", async || gateway.get("/readyz").await.status == 503).await;
    gateway.buy("phone", "u2").await.refused(503, "unavailable");
    gateway.get("/healthz").await.is(200);
    has(&site.check_books().await["phone"], json!({"orders": 1, "available": 4}));

    kafka.set(Flow::Open);
    assert_eq!(site.sql().await.live_orders("phone").await, [gateway.buy_patiently("phone", "u1").await.accepted()]);
    assert_eq!(sell_out(&gateway, "phone").await, 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_answers_the_requests_in_flight() {
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let mut site = Site::new().await;
        let worker = site.worker().await;
        worker.sale("phone", 50).await;
        let kafka = Proxy::before(&mut site, "KAFKA__BROKERS").await;
        let gateway = site.gateway().await;

        kafka.set(Flow::Stalled);
        let stop = async {
            until("the reservations", async || worker.read("/sales/phone").await["available"] == 30).await;
            gateway.server.process().signal(signal);
            until("the stop to begin", async || gateway.server.latest_log().contains("stopping")).await;
            kafka.set(Flow::Open);
        };
        let gateways = [&gateway];
        let (answers, ()) = tokio::join!(rush(&gateways, "phone", 0..20), stop);

        assert_eq!(accepted_ids(&answers).len(), 20, "{answers:?}");
        until("the gateway to exit", async || !gateway.server.process().is_running()).await;
        has(&site.check_books().await["phone"], json!({"orders": 20}));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn workers_that_start_together_come_and_go_store_each_order_once() {
    let site = Site::new().await;
    let workers = join_all((0..3).map(|_| site.worker())).await;
    let gateway = site.gateway().await;
    let sales = ["a", "b", "c", "d"];
    for sale in sales {
        workers[0].sale(sale, 600).await;
    }
    let churn = async {
        workers[0].server.process().signal(Signal::SIGTERM);
        workers[1].server.process().signal(Signal::SIGSTOP);
        tokio::time::sleep(Duration::from_secs(8)).await;
        workers[0].start().await;
        workers[1].server.process().signal(Signal::SIGCONT);
    };
    let buying = async {
        for wave in 0..6 {
            let gateways = [&gateway];
            join_all(sales.map(|sale| rush(&gateways, sale, wave * 100..wave * 100 + 100))).await;
            tokio::time::sleep(Duration::from_millis(1500)).await;
        }
    };

    tokio::join!(churn, buying);

    let books = site.check_books().await;
    sales.iter().for_each(|sale| has(&books[sale], json!({"orders": 600, "available": 0, "open_dead_letters": 0})));
    let events = gateway.events().await;
    assert_eq!(
        (events.len(), events.iter().map(|event| event["order_id"].to_string()).collect::<BTreeSet<_>>().len()),
        (2400, 2400)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_worker_runs_on_a_newer_schema_and_waits_at_a_newer_record() {
    let site = Site::new().await;
    site.cli("migrate").await;
    site.sql().await.run("INSERT INTO seaql_migrations VALUES ('m9999_from_the_future', 0)").await;
    let (worker, gateway) = site.start().await;
    worker.sale("held", 5).await;
    worker.sale("free", 5).await;

    let before = gateway.buy("held", "u1").await.accepted();
    site.produce("held", &[("", br#"{"v": 2, "order": {"shape": "unknown"}}"#)]).await;
    let behind = gateway.buy("held", "u2").await.accepted();

    gateway.stored(&before).await;
    until("the wait to be logged twice", async || worker.server.latest_log().matches("newer worker").count() >= 2)
        .await;
    gateway.stored_order("free", "u1").await;
    has(gateway.order(&behind).await.is(200), json!({"status": "queued"}));
    assert_eq!(worker.read("/dead-letters").await["data"], json!([]));
}
