//! Redis loses data, and no operator is needed.

use lab::stores::redis;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_restarts_from_an_older_snapshot_sells_nothing_twice() {
    let mut site = Site::new().await;
    let stack = site.with_own_redis(Topology::default());
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 100).await;
    let keyed = || {
        gateway
            .purchase("phone", "keyed")
            .header("Idempotency-Key", "k1")
            .json(&json!({"email": "k@example.com"}))
            .ask()
    };
    site.redis::<()>(&["SAVE"]).await;
    let cancelled = keyed().await;
    gateway.stored(&cancelled.accepted()).await;
    gateway.act(&cancelled.accepted(), "cancel", json!({})).await.is(200);
    // With the worker away, these orders are in Kafka alone when Redis forgets them.
    worker.stop();
    let answers = rush(&[&gateway], "phone", 0..60).await;

    stack.servers[0].process().end(Signal::SIGKILL);
    stack.servers[0].start().unwrap();

    for _ in 0..5 {
        assert!(gateway.buy("phone", "newcomer").await.is_transient());
    }
    gateway.order(&answers[0].accepted()).await.refused(503, "not_stored_yet");
    worker.start().await;
    assert_eq!(gateway.buy_patiently("phone", "u0").await.is(202), &answers[0].body);
    assert_eq!(keyed().await.is(202), &cancelled.body);
    assert_eq!(sell_out(&gateway, "phone").await, 40);
    has(&site.check_books().await["phone"], json!({"orders": 101, "available": 0}));
    assert_eq!(site.redis_keys(":state").await.len(), 1, "the old epoch's keys are gone");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_loss_of_any_one_key_or_entry_is_noticed() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let harms = ["state", "markers", "log", "outbox", "entry"];
    for (number, sale) in (1..).zip(harms) {
        worker.sale(sale, 10).await;
        rush(&[&gateway], sale, 0..4).await;
        let key = |name| format!("{0}:{{{0}:{number}}}:1:{name}", site.namespace);
        let removed: u32 = if sale == "entry" {
            site.redis(&["HDEL", &key("markers"), "u0"]).await
        } else {
            site.redis(&["DEL", &key(sale)]).await
        };
        assert_eq!(removed, 1);
        gateway.buy(sale, "u0").await.refused(503, "unavailable");
    }

    for sale in harms {
        gateway.buy_patiently(sale, "u0").await.accepted();
        assert_eq!(sell_out(&gateway, sale).await, 6);
    }
    let books = site.check_books().await;
    harms.iter().for_each(|sale| has(&books[sale], json!({"orders": 10})));
}

#[tokio::test(flavor = "multi_thread")]
async fn many_sales_rebuild_together_after_a_wipe() {
    let mut site = Site::new().await;
    site.with_own_redis(Topology::default());
    let ((_worker, gateway), _other) = (site.start().await, site.worker().await);
    let rows: String = (0..1000).map(|sale| format!("s{sale},Sale,1,CNY,2,2020-01-01T00:00:00Z\n")).collect();
    site.write("sales.csv", format!("id,title,price,currency,stock,starts_at\n{rows}"));
    site.cli("sale import sales.csv --yes").await;
    let id = gateway.buy("s999", "u1").await.accepted();

    site.redis::<()>(&["FLUSHALL"]).await;

    // One after another, their leases alone would take more than half an hour.
    until("every sale", async || site.redis_keys(":state").await.len() == 1000).await;
    assert_eq!(gateway.buy_patiently("s999", "u1").await.accepted(), id);
    assert_eq!(sell_out(&gateway, "s999").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_that_still_reaches_the_old_master_promises_nothing() {
    let mut site = Site::new().await;
    let _old = site.with_own_redis(Topology::default());
    let worker = site.worker().await;
    worker.sale("phone", 3).await;
    let direct = site.settings.clone();
    let kafka = Proxy::before(&mut site, "KAFKA__BROKERS").await;
    let stranded = site.set("KAFKA__TIMEOUT_MS", 30_000).gateway().await;
    let kept = stranded.stored_order("phone", "early").await;
    worker.stop();

    // The stranded gateway reserves in the old Redis, and its record reaches Kafka only after the barrier.
    kafka.set(Flow::Stalled);
    let rebuild = async {
        until("the reservation", async || site.cli("sale show phone").await["available"] == 1).await;
        let mut elsewhere = Site::new().await;
        let new = elsewhere.with_own_redis(Topology::default());
        elsewhere.settings = direct.into_iter().chain(new.settings).collect();
        let (_worker, gateway) = elsewhere.start().await;
        assert_eq!(sell_out(&gateway, "phone").await, 2);
        kafka.set(Flow::Open);
        let sql = site.sql().await;
        until("the void order", async || sql.number("SELECT COUNT(*) FROM orders WHERE status = 6").await == 1).await;
        has(&elsewhere.check_books().await["phone"], json!({"orders": 3, "available": 0, "open_dead_letters": 0}));
    };
    let (late, ()) = tokio::join!(stranded.buy("phone", "late"), rebuild);

    late.refused(503, "outcome_unknown");
    stranded.buy("phone", "later").await.refused(503, "unavailable");
    assert!(site.sql().await.live_orders("phone").await.contains(&kept));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_redis_refuses_cleanly_and_still_takes_units_back() {
    let mut site = Site::new().await;
    site.with_own_redis(Topology::default());
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 2).await;
    let id = gateway.stored_order("phone", "u1").await;

    site.redis::<()>(&["CONFIG", "SET", "maxmemory", "1"]).await;
    gateway.buy("phone", "u2").await.refused(503, "unavailable");
    gateway.act(&id, "cancel", json!({})).await.is(200);
    has(&worker.read("/sales/phone").await, json!({"available": 2, "epoch": 1}));

    redis::<()>(site.get("REDIS__URL"), &["CONFIG", "SET", "maxmemory", "0"]).await.unwrap();
    assert_eq!(sell_out(&gateway, "phone").await, 2);
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_audit_finds_drift_in_either_store_and_repairs_it() {
    let mut site = Site::new().await;
    site.set("WORKER__AUDIT_INTERVAL_SECONDS", 1);
    let (worker, gateway) = site.start().await;
    for sale in ["in-redis", "in-mysql"] {
        worker.sale(sale, 10).await;
        rush(&[&gateway], sale, 0..4).await;
    }
    site.check_books().await;

    site.redis::<()>(&["HINCRBY", &site.redis_keys(":1}:1:state").await[0], "taken:0", "3"]).await;
    site.sql().await.run("UPDATE variants SET available = 1 WHERE sale_no = 2").await;

    let audit = site.try_cli("audit").await;
    assert!(
        !audit.ok && audit.out.contains("FAULT in-redis: Redis counts 7 units as taken, but orders hold 4"),
        "{audit:?}"
    );
    assert!(audit.out.contains("FAULT in-mysql: MySQL has 1 of 10 units available, but orders hold 4"), "{audit:?}");
    until("the worker's own audit", async || worker.metric("audit_faults").await == 2.0).await;
    has(&site.cli("audit --repair").await, json!({"ok": true}));
    assert_eq!((sell_out(&gateway, "in-redis").await, sell_out(&gateway, "in-mysql").await), (6, 6));
    until("the fault to clear", async || worker.metric("audit_faults").await == 0.0).await;
}
