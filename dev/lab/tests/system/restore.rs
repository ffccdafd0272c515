//! MySQL comes back from a backup.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn lost_orders_and_sales_freeze_until_a_replay_brings_them_back() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let sql = site.sql().await;
    worker.sale("phone", 50).await;
    let mut answers = rush(&[&gateway], "phone", 0..10).await;
    site.check_books().await;
    let backup = sql.back_up().await;
    answers.extend(rush(&[&gateway], "phone", 10..30).await);
    worker.sale("newer", 5).await;
    let newer = gateway.stored_order("newer", "u1").await;
    site.check_books().await;
    let cursor = gateway.events().await.pop().unwrap()["id"].as_str().unwrap().to_owned();

    worker.stop();
    backup.restore().await;
    worker.start().await;

    for sale in ["phone", "newer"] {
        let unsellable = || gateway.purchase(sale, "probe").json(&json!({"quantity": 2})).ask();
        until("the freeze", async || unsellable().await.status == 503).await;
        has(&worker.read(&format!("/sales/{sale}")).await, json!({"frozen": "until_replay"}));
    }
    site.try_cli("sale resume phone").await.fails_with(&["replay"]);
    assert!(!site.try_cli("audit").await.ok);
    has(&site.cli(&format!("replay --from {}", in_millis(0))).await, json!({"stored": 21, "gone": 0}));
    has(&site.cli("replay").await, json!({"records": 31, "stored": 0}));
    gateway.buy("phone", "u99").await.refused(503, "unavailable");
    has(&site.cli("sale resume --frozen --yes").await, json!({"sales": ["phone", "newer"]}));

    assert_eq!(sql.live_orders("phone").await, accepted_ids(&answers));
    assert_eq!(gateway.buy_patiently("newer", "u1").await.accepted(), newer);
    assert_eq!(sell_out(&gateway, "phone").await, 20);
    site.check_books().await;
    let feed = gateway.as_shop(Method::GET, &format!("/v1/events?after={cursor}")).ask().await;
    assert_eq!(feed.is(200)["data"].as_array().unwrap().len(), 41, "a cursor from before the restore skips nothing");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_order_whose_payment_was_lost_does_not_expire() {
    let mut site = Site::new().await;
    site.set("ORDERS__PAY_GRACE_SECONDS", 0);
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 5, json!({"pay_within_seconds": 4})).await;
    let id = gateway.stored_order("phone", "u1").await;
    let others = accepted_ids(&rush(&[&gateway], "phone", 2..5).await);
    site.check_books().await;
    worker.stop();
    let sql = site.sql().await;
    let backup = sql.back_up().await;
    let paid = gateway.confirm(&id, "pay-1").await;
    site.cli("sale edit phone --title Synced").await;
    until("the time to pay to pass", async || in_millis(0).as_str() > paid.body["pay_by"].as_str().unwrap()).await;

    backup.restore().await;
    // New changes must not make MySQL look as if it had caught up.
    for (payment, id) in others.iter().enumerate() {
        gateway.confirm(id, &format!("later-{payment}")).await.is(200);
    }
    let deadline = sql.number("SELECT MAX(id) FROM deadlines").await;
    worker.start().await;

    until("expiry to pass it over", async || sql.number("SELECT MIN(id) FROM deadlines").await > deadline).await;
    has(&worker.read("/sales/phone").await, json!({"frozen": "until_replay"}));
    has(gateway.confirm(&id, "pay-1").await.is(200), json!({"status": "confirmed"}));
    site.cli("replay").await;
    site.cli("sale resume phone").await;
    assert_eq!(sell_out(&gateway, "phone").await, 1);
    has(&site.check_books().await["phone"], json!({"paid": 4}));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_runbook_also_works_with_every_worker_stopped() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let backup = site.sql().await.back_up().await;
    gateway.stored_order("phone", "u1").await;
    site.cli("sale restock phone --delta -1").await;
    worker.stop();

    backup.restore().await;
    site.cli("replay").await;
    site.cli("sale resume phone").await;
    worker.start().await;

    until("the rebuild", async || worker.read("/sales/phone").await["loaded"] == true).await;
    assert_eq!(sell_out(&gateway, "phone").await, 4, "the removal of a unit was lost with the rest");
    site.check_books().await;
}
