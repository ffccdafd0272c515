//! Commands on many orders or buyers.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn orders_at_a_wrong_price_or_of_listed_buyers_are_cancelled_together() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 100, json!({"price": "36.99"})).await;
    worker.sale("tablet", 100).await;
    let cheap = rush(&[&gateway], "phone", 0..30).await;
    worker.edit("phone", json!({"price": "3699"})).await.is(200);
    rush(&[&gateway], "phone", 30..50).await;
    rush(&[&gateway], "tablet", 30..50).await;
    gateway.stored(&cheap[0].accepted()).await;
    gateway.confirm(&cheap[0].accepted(), "pay-1").await.is(200);
    let by_price = "orders cancel --sale phone --unit-price 36.99 --reason typo --operator ann";

    site.try_cli("orders cancel --yes").await.fails_with(&["--sale"]);
    site.try_cli(by_price).await.fails_with(&["Cancel 29 unpaid orders?", "--yes"]);
    has(&site.cli(&format!("{by_price} --dry-run")).await, json!({"cancelled": 29, "dry_run": true}));
    has(&site.cli(&format!("{by_price} --yes")).await, json!({"cancelled": 29, "paid": 1}));
    has(&site.cli(&format!("{by_price} --yes")).await, json!({"cancelled": 0}));
    has(
        gateway.events().await.last().unwrap(),
        json!({"type": "order.cancelled", "actor": "operator:ann", "reason": "typo"}),
    );

    site.write("bots.csv", "\u{feff}Suspects\r\n\r\nScore;Buyer ID\r\n9;u30\r\n8; u31 \r\n7;nobody\r\n");
    has(&site.cli("orders cancel --buyers-file bots.csv --sale phone --yes").await, json!({"cancelled": 2}));
    has(&site.cli("orders cancel --buyers-file bots.csv --yes").await, json!({"cancelled": 2}));
    has(&site.cli("orders cancel --sale tablet --yes").await, json!({"cancelled": 18}));
    let books = site.check_books().await;
    has(&books["phone"], json!({"available": 81, "paid": 1, "unpaid": 18}));
    has(&books["tablet"], json!({"available": 100}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_ban_holds_at_every_gateway_and_in_every_sale() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 100).await;
    let earlier = gateway.buy("phone", "bot-1").await;
    site.write("bots.txt", "bot-1\nbot-2\n\n");

    has(&site.cli("buyers ban --file bots.txt --yes --reason scripts").await, json!({"buyers": 2}));
    worker.sale("tablet", 100).await;

    for gateway in [&gateway, &site.gateway().await] {
        gateway.buy("tablet", "bot-1").await.refused(403, "banned");
        gateway.buy("phone", "bot-2").await.refused(403, "banned");
        assert_eq!(gateway.buy("phone", "bot-1").await.is(202), &earlier.body, "what was accepted stays accepted");
        gateway.buy("phone", "Bot-2").await.accepted();
    }
    worker.post("/buyers/unban", json!({"buyers": ["bot-2"]})).await.is(200);
    until("the ban to lift", async || gateway.buy("phone", "bot-2").await.status == 202).await;
    assert_eq!(
        column(&worker.read("/actions?limit=3").await["data"], "action"),
        ["buyers.unban", "sale.create", "buyers.ban"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_export_has_every_order_and_no_formula() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("phone", 5000, json!({"sku": "=1+1"})).await;
    let hostile = ["=HYPERLINK(\"x\")", "+1", "-2", "@SUM(A1)", "\t=1", " =1", "a;=1", "a,\"b\"\nc"];
    for buyer in hostile {
        gateway.buy("phone", buyer).await.accepted();
    }
    rush(&[&gateway], "phone", 0..4100).await;
    site.check_books().await;

    has(&site.cli("orders export --sale phone --output all.csv").await, json!({"orders": 4108}));
    let lines = site.try_cli("orders export --format jsonl").await.out;

    let rows: Vec<_> =
        csv::Reader::from_path(site.dir.join("all.csv")).unwrap().into_records().map(Result::unwrap).collect();
    assert_eq!(rows.iter().map(|row| &row[0]).collect::<Vec<_>>(), site.sql().await.live_orders("phone").await);
    let mut cells = rows.iter().flatten().flat_map(|cell| cell.split([';', '\t']));
    assert_eq!(cells.find(|cell| cell.trim_start().starts_with(['=', '+', '-', '@'])), None);
    assert_eq!((&rows[0][3], &rows[0][6], &rows[7][4]), ("'=1+1", "3699.00", hostile[7]));
    let orders: Value = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect();
    assert_eq!(column(&orders, "buyer_id")[..8], hostile);
    let page = site.cli("orders list --sale phone --limit 2").await;
    assert_eq!(page["data"].as_array().unwrap()[..], orders.as_array().unwrap()[..2]);
    site.try_cli("orders export --sale tablet --output none.csv").await.fails_with(&["tablet"]);
    assert!(!site.dir.join("none.csv").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sheet_is_imported_whole_or_not_at_all_and_may_be_repeated() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    let header = "Sale ID,Title,Price,Currency,Stock,Variant,Starts at,Notes\n";
    let good =
        "phone,Phone,3699.00,CNY,500,,2020-01-02 10:00,hot\nshirt,Shirt,99,CNY,3,S,2020-01-02 10:00,\nshirt,,,,4,M,,\n";
    let import = "sale import sales.csv --timezone Asia/Shanghai --yes";

    site.write(
        "sales.csv",
        format!("{header}{good}\nwatch,Watch,9.999.9,CNY,1,,2020-01-02 10:00\nring,Ring,1,CNY,1,,\n"),
    );
    site.try_cli(import).await.fails_with(&["row 6, column C (Price)", "row 7, column G (Starts at): is blank"]);
    site.write("sales.csv", format!("{header}{good}"));
    site.try_cli("sale import sales.csv --yes").await.fails_with(&["row 2, column G", "--timezone"]);
    has(
        &site.cli(&format!("{import} --dry-run")).await,
        json!({"created": ["phone", "shirt"], "ignored_columns": ["Notes"]}),
    );
    assert_eq!(worker.read("/sales").await["data"], json!([]));

    site.cli(import).await;
    has(
        &worker.read("/sales/shirt").await,
        json!({"stock": 7, "starts_at": "2020-01-02T02:00:00.000Z", "loaded": true}),
    );
    gateway.buy("phone", "u1").await.accepted();
    site.cli("sale restock phone --delta 5").await;
    site.cli("sale edit phone --group kept").await;
    has(&site.cli(import).await, json!({"created": [], "updated": [], "unchanged": ["phone", "shirt"]}));

    site.write("sales.csv", format!("{header}{}cap,Cap,5,CNY,1,,2020-01-02 10:00\n", good.replace("3699.00", "3599")));
    site.try_cli(import).await.fails_with(&["row 2, column C", "--update"]);
    gateway.get("/v1/sales/cap").await.refused(404, "sale_not_found");
    has(&site.cli(&format!("{import} --update")).await, json!({"created": ["cap"], "updated": ["phone"]}));
    has(&worker.read("/sales/phone").await, json!({"price": "3599.00", "group": "kept", "available": 504}));
    site.write("sales.csv", format!("{header}{}", good.replace("500", "600")));
    site.try_cli(&format!("{import} --update")).await.fails_with(&["row 2, column E", "restock"]);
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn commands_that_read_kafka_end_cleanly_and_warn_of_nothing() {
    let site = Site::new().await;
    site.cli("migrate").await;

    let replayed = site.try_cli("replay").await;
    assert!(replayed.ok && !replayed.err.contains("WARN"), "{replayed:?}");
    // Each exits while Kafka's threads are still connecting, so a race there needs many tries to show.
    for _ in 0..25 {
        join_all((0..6).map(|_| site.cli("doctor"))).await;
    }
}
