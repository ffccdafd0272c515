use crate::prelude::*;

/// Makes MySQL refuse the orders of buyers whose id ends in 7.
pub const REFUSE_SOME: &str = "CREATE TRIGGER refuse BEFORE INSERT ON orders FOR EACH ROW \
    IF NEW.buyer_id LIKE '%7' THEN SIGNAL SQLSTATE '45000' SET MESSAGE_TEXT = 'on hold'; END IF";

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_order_keeps_its_unit_until_it_is_replayed() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let sql = site.sql().await;
    worker.sale("phone", 300).await;
    sql.run(REFUSE_SOME).await;
    worker.stop();
    let answers = rush(&[&gateway], "phone", 0..300).await;
    worker.start().await;

    until("the batch", async || worker.read("/pipeline").await["open_dead_letters"] == 30).await;
    has(&site.check_books().await["phone"], json!({"orders": 270, "queued": 30, "available": 0}));
    let held = answers[7].accepted();
    has(
        &site.cli(&format!("dead-letters show {held}")).await,
        json!({"reason": "rejected", "detail": "on hold", "sale_id": "phone"}),
    );

    // They keep units and markers through a rebuild, and are replayed although their epoch is over.
    site.redis::<()>(&["DEL", &site.redis_keys(":state").await[0]]).await;
    gateway.buy_patiently("phone", "newcomer").await.refused(409, "sold_out");
    assert_eq!(gateway.buy("phone", "u7").await.is(202), &answers[7].body);
    has(gateway.order(&held).await.is(200), json!({"status": "queued"}));
    let still_refused = site.try_cli("dead-letters replay --yes --json").await;
    assert!(!still_refused.ok && still_refused.json()["failed"] == 30, "{still_refused:?}");

    sql.run("DROP TRIGGER refuse").await;
    for (filter, matched) in
        [("--sale phone --reason rejected", 30), ("--reason no_stock", 0), ("--until 2020-01-01T00:00:00Z", 0)]
    {
        has(
            &site.cli(&format!("dead-letters replay {filter} --dry-run")).await,
            json!({"matched": matched, "replayed": 0}),
        );
    }
    let slow = ["dead-letters", "replay", "--yes", "--per-second", "4"];
    let interrupted = site.command(binary("order-worker")).args(slow).spawn().unwrap();
    until("some progress", async || sql.live_orders("phone").await.len() > 271).await;
    drop(interrupted);
    assert!(sql.live_orders("phone").await.len() < 300, "the rate limit leaves time to interrupt");
    let (by_command, by_api) =
        tokio::join!(site.cli("dead-letters replay --yes"), worker.post("/dead-letters/replay", Value::Null));

    assert_eq!((&by_command["failed"], &by_api.is(200)["failed"]), (&json!(0), &json!(0)));
    assert_eq!(sql.live_orders("phone").await, accepted_ids(&answers));
    assert_eq!(gateway.story(&held).await, ["created"]);
    assert_eq!(worker.read("/dead-letters?state=replayed").await["data"].as_array().unwrap().len(), 30);
    has(&site.check_books().await["phone"], json!({"orders": 300, "queued": 0}));
}

#[tokio::test(flavor = "multi_thread")]
async fn discarding_returns_the_unit_and_no_replay_brings_the_order_back() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let sql = site.sql().await;
    worker.sale("phone", 1).await;
    sql.run(REFUSE_SOME).await;
    let id = gateway.buy("phone", "u7").await.accepted();
    until("the dead letter", async || worker.read("/pipeline").await["open_dead_letters"] == 1).await;
    sql.run("DROP TRIGGER refuse").await;

    worker.post("/dead-letters/discard", json!({})).await.refused(400, "invalid_request");
    has(
        worker.post("/dead-letters/discard", json!({"ids": [id], "note": "fraud"})).await.is(200),
        json!({"discarded": 1}),
    );

    until("the unit to return", async || gateway.buy("phone", "u8").await.status == 202).await;
    has(gateway.order(&id).await.is(200), json!({"status": "cancelled"}));
    gateway.confirm(&id, "pay-1").await.refused(409, "order_cancelled");
    assert_eq!(gateway.story(&id).await, ["cancelled", "refund_due"]);
    has(&site.cli("replay").await, json!({"stored": 0, "dead_letters": 0}));
    has(&site.check_books().await["phone"], json!({"orders": 1, "open_dead_letters": 0}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_damaged_record_blocks_nothing_and_can_be_corrected() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 3).await;
    worker.stop();
    gateway.buy("phone", "before").await.accepted();
    let sound = site.records("phone").await.remove(0);
    let mut record = sound.clone();
    let id = format!("{}ffff", &sound["order"]["id"].as_str().unwrap()[..28]);
    (record["order"]["id"], record["order"]["request"]["buyer_id"]) = (json!(id), json!("damaged"));
    let (whole, repeat) = (record.to_string(), sound.to_string());
    let impossible = whole.replace(r#""quantity":1"#, r#""quantity":0"#).replace("ffff\"", "fffe\"");
    let damaged = [
        (&*id, &whole.as_bytes()[..60]),
        ("", b"\xff\x00"),
        ("", b""),
        ("", impossible.as_bytes()),
        ("", repeat.as_bytes()),
    ];
    site.produce("phone", &damaged).await;
    let after = gateway.buy("phone", "after").await.accepted();

    worker.start().await;
    gateway.stored(&after).await;
    has(&site.cli("replay").await, json!({"records": 7, "stored": 0}));

    let letters = site.cli("dead-letters list --reason unreadable").await["data"].clone();
    assert_eq!(letters.as_array().unwrap().len(), 3);
    assert!(column(&letters, "payload_hex").contains(&json!("ff00")));
    assert_eq!(column(&worker.read("/dead-letters?reason=invalid_order").await["data"], "is_order"), [false]);
    let letter = site.cli("dead-letters list --sale phone --reason unreadable").await["data"][0]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    site.write("corrected.json", &whole[..70]);
    site.try_cli(&format!("dead-letters replay --id {letter} --payload corrected.json")).await.fails_with(&["payload"]);
    site.write("corrected.json", &whole);
    for replayed in [1, 0] {
        has(
            &site.cli(&format!("dead-letters replay --id {letter} --payload corrected.json")).await,
            json!({"replayed": replayed}),
        );
    }

    has(&gateway.stored(&id).await, json!({"buyer_id": "damaged"}));
    gateway.buy_patiently("phone", "newcomer").await.refused(409, "sold_out");
    has(&site.cli("dead-letters discard --yes").await, json!({"discarded": 3}));
    has(&site.check_books().await["phone"], json!({"orders": 3}));
}
