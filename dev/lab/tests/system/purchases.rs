use std::collections::BTreeSet;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn five_thousand_buyers_at_two_gateways_get_exactly_five_hundred_units() {
    let site = Site::new().await;
    let ((worker, first), second) = (site.start().await, site.gateway().await);
    worker.sale("phone", 500).await;

    let answers = rush(&[&first, &second], "phone", 0..5000).await;

    assert_eq!(answers.iter().filter(|answer| answer.code() == "sold_out").count(), 4500);
    has(&site.check_books().await["phone"], json!({"orders": 500, "available": 0, "unpaid": 500}));
    let sql = site.sql().await;
    assert_eq!(sql.live_orders("phone").await, accepted_ids(&answers));
    assert_eq!(sql.number("SELECT available FROM variants").await, 0);
    has(second.get("/v1/sales/phone").await.is(200), json!({"available": 0, "state": "sold_out"}));
}

#[tokio::test(flavor = "multi_thread")]
async fn contention_alone_refuses_nobody_and_the_audit_is_right_all_along() {
    let site = Site::new().await;
    let ((worker, gateway), _other_worker) = (site.start().await, site.worker().await);
    worker.sale("phone", 1000).await;
    let buy_and_change_mind = |buyer: usize| {
        let gateway = &gateway;
        async move {
            let first = gateway.buy("phone", &format!("u{buyer}")).await.accepted();
            if buyer.is_multiple_of(3) {
                gateway.stored(&first).await;
                gateway.act(&first, "cancel", json!({})).await.is(200);
                until("a second order", async || gateway.buy("phone", &format!("u{buyer}")).await.accepted() != first)
                    .await;
            }
        }
    };

    let audits = async {
        loop {
            has(&worker.read("/sales/phone/audit").await, json!({"ok": true}));
        }
    };
    tokio::select! { _ = join_all((0..1000).map(buy_and_change_mind)) => {}, () = audits => {} }

    has(&site.check_books().await["phone"], json!({"orders": 1334, "available": 0}));
}

#[tokio::test(flavor = "multi_thread")]
async fn ten_clicks_at_two_gateways_make_one_order() {
    let site = Site::new().await;
    let ((worker, first), second) = (site.start().await, site.gateway().await);
    worker.sale("phone", 5).await;

    let answers = join_all((0..10).map(|click| [&first, &second][click % 2].buy("phone", "u1"))).await;

    assert_eq!(answers.iter().map(|answer| answer.is(202).to_string()).collect::<BTreeSet<_>>().len(), 1);
    has(&site.check_books().await["phone"], json!({"orders": 1, "available": 4}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_winner_is_told_so_after_the_sell_out_with_the_worker_stopped() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 1).await;
    worker.stop();

    let won = gateway.purchase("phone", "u1").json(&json!({"email": "u1@example.com"})).ask().await;
    let id = won.accepted();
    let path = format!("/v1/orders/{id}");
    assert_eq!(won.header("location"), path);
    let order = json!({
        "sale_id": "phone", "variant": null, "sku": "23", "buyer_id": "u1", "quantity": 1, "unit_price": "3699.00",
        "total": "3699.00", "total_minor": 369_900, "currency": "CNY", "status": "queued", "pay_by": null,
    });
    has(&won.body, order);
    gateway.buy("phone", "u2").await.refused(409, "sold_out");

    assert_eq!(
        gateway.purchase("phone", "u1").json(&json!({"email": "u1@example.com"})).ask().await.is(202),
        &won.body
    );
    assert_eq!(gateway.as_buyer("u1", Method::GET, &path).ask().await.is(200), &won.body);
    assert_eq!(gateway.order(&id).await.is(200), &won.body);
    gateway.as_buyer("u2", Method::GET, &path).ask().await.refused(404, "order_not_found");
    gateway.order(&format!("{}ff", &id[..30])).await.refused(404, "order_not_found");
    gateway.confirm(&id, "pay-1").await.refused(503, "not_stored_yet");
    has(&site.cli("audit").await["sales"][0], json!({"ok": true, "queued": 1, "orders": 0}));

    let waiting = format!("{id}?wait=30");
    let (held, ()) = tokio::join!(gateway.order(&waiting), worker.start());
    has(held.is(200), json!({"status": "pending_payment", "email": "u1@example.com"}));
    assert!(
        held.body["pay_by"].as_str().unwrap() > in_millis(1_790_000).as_str(),
        "the time to pay starts when it is stored"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idempotency_key_tells_a_repeat_from_a_new_request() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 10, json!({"max_per_buyer": 3})).await;
    let buy =
        |key: &str, body: &'static str| gateway.purchase("phone", "u1").header("Idempotency-Key", key).body(body).ask();

    let first = buy("k1", r#"{"quantity": 2, "metadata": {"a": 1, "b": 2}}"#).await;
    let id = first.accepted();
    assert_eq!(buy("k1", r#"{"metadata":{"b":2,"a":1},"quantity":2}"#).await.is(202), &first.body);
    buy("k1", r#"{"quantity": 2, "metadata": {"a": 1}}"#).await.refused(422, "idempotency_key_reused");
    let other_key = buy("k2", r#"{"quantity": 2}"#).await;
    other_key.refused(409, "already_ordered");
    assert_eq!(other_key.body["order_id"], id);
    gateway.buy("phone", "u1").await.refused(409, "already_ordered");

    gateway.stored(&id).await;
    gateway.act(&id, "cancel", json!({})).await.is(200);
    let second = buy("k2", "").await.accepted();
    assert_ne!(second, id);
    assert_eq!(buy("k1", r#"{"quantity": 2, "metadata": {"a": 1, "b": 2}}"#).await.is(202), &first.body);
    has(&site.check_books().await["phone"], json!({"orders": 2, "available": 9}));
}

#[tokio::test(flavor = "multi_thread")]
async fn variants_quantities_prices_and_points_follow_the_sale() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let variants = json!([{"id": "红", "sku": "r", "stock": 3}, {"id": "blue", "stock": 1}]);
    worker
        .sale_with("shirt", 0, json!({"stock": null, "variants": variants, "max_per_buyer": 2, "points_price": 500}))
        .await;
    let buy = |buyer, body: Value| gateway.purchase("shirt", buyer).json(&body).ask();

    assert!(buy("u1", json!({})).await.refused(400, "invalid_request").contains("variant"));
    buy("u1", json!({"variant": "红", "quantity": 3})).await.refused(422, "over_limit");
    buy("u1", json!({"variant": "红", "expected_unit_price": "3599"})).await.refused(409, "price_changed");
    let red = buy("u1", json!({"variant": "红", "quantity": 2, "expected_unit_price": "3699"})).await;
    has(red.is(202), json!({"variant": "红", "sku": "r", "total": "7398.00", "points_total": null}));
    buy("u1", json!({"variant": "blue"})).await.refused(409, "already_ordered");
    buy("u2", json!({"variant": "红", "quantity": 2})).await.refused(409, "not_enough_stock");
    let points = buy("u2", json!({"variant": "blue", "pay_with": "points", "expected_unit_price": "500"})).await;
    has(points.is(202), json!({"sku": "23", "pay_with": "points", "points_total": 500, "total_minor": 0}));
    buy("u3", json!({"variant": "blue"})).await.refused(409, "sold_out");
    has(
        gateway.confirm(&points.accepted(), "debit-1").await.is(200),
        json!({"status": "confirmed", "points_total": 500}),
    );

    has(&site.check_books().await["shirt"], json!({"available": 1, "unpaid": 2, "paid": 1}));
    assert_eq!(column(&gateway.get("/v1/sales/shirt").await.is(200)["variants"], "available"), [1, 0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn buyer_ids_and_text_are_kept_byte_for_byte() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 100, json!({"price": "90071992547409.91"})).await;
    let long = "ü".repeat(64);
    let buyers =
        ["anna", "Anna", "ánna", "anna ", "007", "7", "张三", "a'); DROP TABLE orders; --\\", "\0", long.as_str()];
    let metadata = r#"{"cart":12345678901234567890123,"note":"\\'\"😀","price":1.10}"#;

    for buyer in buyers {
        let id = gateway.purchase("phone", buyer).body(format!(r#"{{"metadata":{metadata}}}"#)).ask().await.accepted();
        assert!(id.parse::<f64>().is_err(), "a spreadsheet would read {id} as a number");
        has(
            &gateway.stored(&id).await,
            json!({"buyer_id": buyer, "total": "90071992547409.91", "total_minor": (1u64 << 53) - 1}),
        );
        assert!(gateway.order(&id).await.text.contains(metadata));
    }

    let sql = site.sql().await;
    assert_eq!(sql.texts("SELECT buyer_id FROM orders_report ORDER BY id").await, buyers);
    assert_eq!(
        sql.number("SELECT COUNT(DISTINCT buyer_id) FROM orders_report WHERE total = 90071992547409.91").await,
        10
    );
    assert_eq!(
        sql.number("SELECT MAX(ABS(TIMESTAMPDIFF(MINUTE, created_at, UTC_TIMESTAMP()))) < 5 FROM orders_report").await,
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sale_opens_and_ends_at_its_instants_whatever_the_time_zones() {
    let mut site = Site::new().await;
    site.settings.insert("TZ".into(), "America/Los_Angeles".into());
    let (worker, gateway) = site.set("LIMITS__BUYER_PER_SECOND", 0).start().await;
    let start = chrono::Utc::now() + chrono::Duration::seconds(4);
    let in_shanghai = start.with_timezone(&chrono::FixedOffset::east_opt(8 * 3600).unwrap()).to_rfc3339();
    site.settings.insert("TZ".into(), "Europe/Berlin".into());
    let create = "sale create --id phone --title Phone --price 1 --currency CNY --stock 9 --starts-at";

    site.try_cli(&format!("{create} 2027-01-02T10:00:00")).await.fails_with(&["starts-at", "no UTC offset"]);
    let naive = worker.post("/sales", sale_spec("phone", 9, json!({"starts_at": "2027-01-02T10:00:00"}))).await;
    assert!(naive.refused(400, "invalid_request").starts_with("starts_at: \"2027-01-02T10:00:00\" has no UTC offset"));
    has(&site.cli(&format!("{create} {in_shanghai}")).await, json!({"state": "scheduled"}));

    let order = within(30, "the start", async || {
        let (asked, answer) = (chrono::Utc::now(), gateway.buy("phone", "u1").await);
        assert!(answer.status == 202 || (answer.code() == "not_started" && asked < start), "{answer:?}");
        Some(answer).filter(|answer| answer.status == 202)
    });
    let order = order.await;
    assert!(
        chrono::DateTime::parse_from_rfc3339(order.body["created_at"].as_str().unwrap()).unwrap().timestamp_millis()
            >= start.timestamp_millis()
    );
    let clock = gateway.get("/v1/time").await.is(200)["unix_ms"].as_i64().unwrap();
    assert!(clock.abs_diff(chrono::Utc::now().timestamp_millis()) < 2000);

    worker.edit("phone", json!({"ends_at": in_millis(1)})).await.is(200);
    until("the end", async || {
        gateway.purchase("phone", "u2").json(&json!({"expected_unit_price": "9"})).ask().await.code() == "ended"
    })
    .await;
    assert_eq!(gateway.buy("phone", "u1").await.is(202), &order.body, "a repeat is answered after the end");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crowd_of_readers_costs_redis_a_few_reads_a_second() {
    let mut site = Site::new().await;
    site.with_own_redis(Topology::default());
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    worker.stop();
    site.redis::<()>(&["CONFIG", "RESETSTAT"]).await;

    let started = Instant::now();
    for _ in 0..10 {
        for page in join_all((0..200).map(|reader| gateway.get(["/v1/sales/phone", "/v1/sales"][reader % 2]))).await {
            assert_eq!((page.status, page.header("cache-control")), (200, "public, max-age=1"));
        }
    }

    let stats: String = site.redis(&["INFO", "commandstats"]).await;
    let reads: f64 = stats.split("cmdstat_evalsha:calls=").nth(1).unwrap().split(',').next().unwrap().parse().unwrap();
    assert!(reads <= 2.0 + 5.0 * started.elapsed().as_secs_f64(), "{reads} reads in {:?}", started.elapsed());
}
