//! Running a catalogue.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_touches_neither_stock_nor_an_accepted_order() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 5, json!({"group": "10h"})).await;
    worker.post("/sales", sale_spec("phone", 5, json!({"group": "10h"}))).await.is(200);
    worker.post("/sales", sale_spec("phone", 6, Value::Null)).await.refused(409, "sale_exists");
    worker.stop();
    let queued = gateway.buy("phone", "u1").await;

    let edited = site.cli("sale edit phone --price 99.5 --no-payment --clear group --operator 李四").await;
    has(&edited, json!({"price": "99.50", "group": null, "stock": 5, "available": 4, "queued": 1, "title": "Phone"}));

    assert_eq!(gateway.buy("phone", "u1").await.is(202), &queued.body);
    has(gateway.buy("phone", "u2").await.is(202), json!({"unit_price": "99.50"}));
    worker.start().await;
    has(&gateway.stored(&queued.accepted()).await, json!({"unit_price": "3699.00", "status": "pending_payment"}));
    for field in ["stock", "currency", "sku", "colour", "title"] {
        assert!(worker.edit("phone", json!({field: null})).await.refused(400, "invalid_request").starts_with(field));
    }
    let actions = worker.read("/actions?sale=phone").await;
    assert_eq!(column(&actions["data"], "action"), ["sale.edit", "sale.create"]);
    assert_eq!(column(&actions["data"], "operator"), ["李四", "admin-key-1"]);
    has(&site.check_books().await["phone"], json!({"unpaid": 1, "paid": 1}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_group_is_listed_paused_and_resumed_as_one() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    for (id, group) in [("a", "10 点"), ("b", "10 点"), ("c", "12h")] {
        worker.sale_with(id, 5, json!({"group": group})).await;
    }
    let first = gateway.buy("a", "u1").await;

    site.try_cli("sale pause --group 12h").await.fails_with(&["--yes"]);
    has(&site.cli("sale pause --group 12h --dry-run").await, json!({"sales": ["c"], "dry_run": true}));
    has(worker.post("/groups/10 点/pause", Value::Null).await.is(200), json!({"sales": ["a", "b"]}));

    gateway.buy("b", "u1").await.refused(409, "paused");
    assert_eq!(gateway.buy("a", "u1").await.is(202), &first.body);
    gateway.buy("c", "u1").await.accepted();
    let page = gateway.get("/v1/sales?group=10 点&state=paused&limit=1").await;
    assert_eq!(column(&page.is(200)["data"], "id"), ["a"]);
    let rest = gateway.get(&format!("/v1/sales?state=paused&after={}", page.body["next"].as_str().unwrap())).await;
    assert_eq!((column(&rest.body["data"], "id"), &rest.body["next"]), (vec![json!("b")], &Value::Null));
    assert_eq!(column(&site.cli("sale list --state open").await["data"], "id"), ["c"]);
    worker.post("/groups/10 点/resume", Value::Null).await.is(200);
    gateway.buy("b", "u1").await.accepted();
    worker.post("/groups/nobody/pause", Value::Null).await.refused(404, "sale_not_found");
}

#[tokio::test(flavor = "multi_thread")]
async fn stock_is_raised_at_once_and_lowered_only_by_free_units() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 1).await;
    gateway.buy("phone", "first").await.accepted();
    has(&site.cli("sale restock phone --delta 999").await, json!({"stock": 1000, "available": 999, "state": "open"}));
    worker.post("/sales/phone/restock", json!({"delta": -1000})).await.refused(409, "not_enough_stock");
    worker.post("/sales/phone/restock", json!({"delta": 0})).await.refused(400, "invalid_request");

    let buying = async {
        let mut answers = Vec::new();
        for buyer in 0..150 {
            answers.push(gateway.buy_patiently("phone", &format!("u{buyer}")).await);
        }
        accepted_ids(&answers).len()
    };
    let (bought, lowered) = tokio::join!(buying, site.cli("sale restock phone --delta -800"));

    has(&lowered, json!({"stock": 200, "epoch": 2}));
    assert_eq!((bought, sell_out(&gateway, "phone").await), (150, 49));
    has(&site.check_books().await["phone"], json!({"stock": 200, "orders": 200}));

    // Queued orders count as taken even with no worker to store them.
    site.cli("sale restock phone --delta 10").await;
    worker.stop();
    rush(&[&gateway], "phone", 200..204).await;
    has(&site.cli("sale restock phone --delta -6").await, json!({"stock": 204, "available": 0, "unpaid": 204}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sale_leaves_redis_some_time_after_its_end_and_its_orders_live_on() {
    let mut site = Site::new().await;
    site.set("WORKER__ARCHIVE_AFTER_SECONDS", 1);
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let id = gateway.buy("phone", "u1").await.accepted();

    worker.edit("phone", json!({"ends_at": in_millis(0)})).await.is(200);
    until("the archiving", async || worker.read("/sales/phone").await["archived"] == true).await;

    assert_eq!(site.redis_keys("").await, Vec::<String>::new());
    gateway.buy("phone", "u2").await.refused(409, "ended");
    has(gateway.get("/v1/sales/phone").await.is(200), json!({"state": "ended", "available": 4}));
    assert_eq!(gateway.get("/v1/sales").await.is(200)["data"], json!([]));
    has(gateway.act(&id, "cancel", json!({})).await.is(200), json!({"status": "cancelled"}));
    worker.edit("phone", json!({"ends_at": null})).await.refused(409, "ended");
    has(&site.cli("audit --sale phone").await["sales"][0], json!({"ok": true, "available": 5}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_locked_sale_holds_up_no_other_even_while_mysql_thinks_its_tables_are_empty() {
    use sea_orm::{ConnectionTrait, TransactionTrait};
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let sql = site.sql().await;
    // As in the seconds after an import.
    sql.run("ALTER TABLE variants STATS_AUTO_RECALC = 0; ANALYZE TABLE variants").await;
    let sales: Vec<_> = (0..40).map(|sale| format!("s{sale}")).collect();
    for sale in sales.iter().map(String::as_str).chain(["locked"]) {
        worker.sale(sale, 5).await;
    }
    worker.stop();
    accepted_ids(&join_all(sales.iter().map(|sale| gateway.buy(sale, "u1"))).await);
    let number = sql.number("SELECT number FROM sales WHERE id = 'locked'").await;
    let lock = sql.0.begin().await.unwrap();
    lock.execute_unprepared(&format!("SELECT * FROM variants WHERE sale_no = {number} AND position = 0 FOR UPDATE"))
        .await
        .unwrap();

    worker.start().await;

    until("the other sales' orders", async || sql.number("SELECT COUNT(*) FROM orders").await == 40).await;
    lock.rollback().await.unwrap();
    site.check_books().await;
}
