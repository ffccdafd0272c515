//! Payment, expiry, cancelling and refunds, always with two gateways and two workers.

use std::collections::BTreeSet;

use crate::prelude::*;

struct Shop {
    site: Site,
    workers: [Admin; 2],
    gateways: [Gateway; 2],
}

async fn shop(grace_seconds: u32) -> Shop {
    let mut site = Site::new().await;
    site.set("ORDERS__PAY_GRACE_SECONDS", grace_seconds);
    let ((first_worker, first), (second_worker, second)) = tokio::join!(site.start(), site.start());
    Shop { site, workers: [first_worker, second_worker], gateways: [first, second] }
}

fn millis(time: &Value) -> i64 {
    chrono::DateTime::parse_from_rfc3339(time.as_str().unwrap()).unwrap().timestamp_millis()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_same_payment_notice_many_times_at_once_makes_one_change() {
    let Shop { site, workers, gateways } = &shop(60).await;
    workers[0].sale("phone", 5).await;
    let id = gateways[0].stored_order("phone", "u1").await;

    for answer in join_all((0..20).map(|notice| gateways[notice % 2].confirm(&id, "pay-1"))).await {
        has(answer.is(200), json!({"status": "confirmed", "payment_ref": "pay-1"}));
    }
    for answer in join_all((0..4).map(|notice| gateways[notice % 2].confirm(&id, "pay-2"))).await {
        answer.refused(409, "already_paid");
    }
    gateways[1].act(&id, "cancel", json!({})).await.refused(409, "already_paid");

    let events = Value::from(gateways[1].events().await);
    assert_eq!(column(&events, "type"), ["order.created", "order.confirmed", "order.refund_due"]);
    assert_eq!(column(&events, "actor"), ["buyer", "shop", "shop"]);
    assert_eq!(column(&events, "payment_ref"), [Value::Null, json!("pay-1"), json!("pay-2")]);
    assert_eq!(workers[1].read(&format!("/orders/{id}")).await["history"], events);
    has(&site.check_books().await["phone"], json!({"paid": 1, "unpaid": 0, "available": 4}));
}

#[tokio::test(flavor = "multi_thread")]
async fn when_payments_race_the_expiry_one_wins_and_no_payment_vanishes() {
    let Shop { site, workers, gateways } = &shop(0).await;
    workers[0].sale_with("phone", 200, json!({"pay_within_seconds": 3})).await;
    let ids = accepted_ids(&rush(&[&gateways[0], &gateways[1]], "phone", 0..200).await);

    let pay = async |(index, id): (usize, &String)| {
        let deadline = millis(&gateways[0].stored(id).await["pay_by"]);
        let wait = deadline - 600 + index as i64 * 10 - chrono::Utc::now().timestamp_millis();
        tokio::time::sleep(Duration::from_millis(wait.max(0) as u64)).await;
        gateways[index % 2].confirm(id, &format!("pay-{index}")).await
    };
    let answers = join_all(ids.iter().enumerate().map(pay)).await;

    let (books, events) = (site.check_books().await, gateways[0].events().await);
    let paid = answers.iter().filter(|answer| answer.status == 200).count();
    println!("{paid} payments won");
    has(&books["phone"], json!({"paid": paid, "unpaid": 0}));
    for (id, answer) in ids.iter().zip(answers) {
        let story: Vec<_> =
            events.iter().filter(|event| event["order_id"] == *id).map(|event| &event["type"]).collect();
        if answer.status == 200 {
            assert_eq!(story, ["order.created", "order.confirmed"]);
        } else {
            answer.refused(409, "order_expired");
            assert_eq!(story, ["order.created", "order.expired", "order.refund_due"]);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_unpaid_order_lapses_after_its_grace_and_its_unit_sells_again() {
    let Shop { site, workers, gateways } = &shop(2).await;
    workers[0].sale_with("phone", 2, json!({"pay_within_seconds": 2, "max_extension_seconds": 600})).await;
    let (left, extended) =
        tokio::join!(gateways[0].stored_order("phone", "leaves"), gateways[0].stored_order("phone", "asks-for-time"));
    let later = in_millis(300_000);
    let extend = |pay_by: &str| gateways[1].act(&extended, "extend", json!({"pay_by": pay_by}));
    has(extend(&later).await.is(200), json!({"pay_by": later}));
    has(extend(&in_millis(100_000)).await.is(200), json!({"pay_by": later}));
    extend(&in_millis(700_000)).await.refused(422, "over_limit");

    until("the unit to return", async || gateways[1].buy("phone", "next").await.status == 202).await;

    let lapsed = gateways[0].order(&left).await.body;
    assert_eq!(lapsed["status"], "expired");
    assert!(millis(&lapsed["updated_at"]) >= millis(&lapsed["pay_by"]) + 2000, "it had its grace: {lapsed}");
    gateways[0].act(&left, "cancel", json!({})).await.refused(409, "order_expired");
    gateways[0].act(&left, "extend", json!({"pay_by": later})).await.refused(409, "order_expired");
    has(gateways[0].confirm(&extended, "pay-1").await.is(200), json!({"status": "confirmed"}));
    assert_eq!(gateways[0].story(&extended).await, ["created", "extended", "confirmed"]);
    has(&site.check_books().await["phone"], json!({"orders": 3, "paid": 1}));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_bought_and_then_cancelled_is_on_sale_again_at_every_gateway() {
    let Shop { site, workers, gateways } = &shop(60).await;
    let both = [&gateways[0], &gateways[1]];
    workers[0].sale("phone", 100).await;
    let first = rush(&both, "phone", 0..100).await;
    site.check_books().await;

    let cancel = |(buyer, order): (usize, &Answer)| {
        gateways[0]
            .as_buyer(&format!("u{buyer}"), Method::POST, &format!("/v1/orders/{}/cancel", order.accepted()))
            .ask()
    };
    for answer in join_all(first.iter().enumerate().chain(first.iter().enumerate()).map(cancel)).await {
        has(answer.is(200), json!({"status": "cancelled"}));
    }
    until("every gateway to show the units", async || {
        gateways[1].get("/v1/sales/phone").await.body["available"] == 100
    })
    .await;
    let second = rush(&both, "phone", 0..101).await;

    assert_eq!(accepted_ids(&first).into_iter().chain(accepted_ids(&second)).collect::<BTreeSet<_>>().len(), 200);
    gateways[1].confirm(&first[0].accepted(), "late").await.refused(409, "order_cancelled");
    assert_eq!(gateways[0].story(&first[0].accepted()).await, ["created", "cancelled", "refund_due"]);
    has(&site.check_books().await["phone"], json!({"orders": 200, "available": 0, "unpaid": 100}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refund_returns_the_unit_only_when_asked_to() {
    let Shop { site, workers, gateways: [gateway, other] } = &shop(60).await;
    workers[0].sale("phone", 2).await;
    workers[0].sale_with("gift", 2, json!({"pay_within_seconds": null})).await;
    let (kept, returned) = (gateway.stored_order("phone", "u1").await, gateway.stored_order("phone", "u2").await);
    gateway.act(&kept, "refund", json!({})).await.refused(409, "not_paid");

    for (id, restock) in [(&kept, false), (&returned, true)] {
        gateway.confirm(id, "pay").await.is(200);
        for gateway in [gateway, other] {
            has(
                gateway.act(id, "refund", json!({"restock": restock, "reason": "损坏"})).await.is(200),
                json!({"status": "refunded"}),
            );
        }
        has(other.confirm(id, "pay").await.is(200), json!({"status": "refunded"}));
        assert_eq!(gateway.story(id).await, ["created", "confirmed", "refunded"]);
    }

    has(gateway.events().await.last().unwrap(), json!({"actor": "shop", "reason": "损坏"}));
    assert_ne!(other.buy("phone", "u1").await.accepted(), kept);
    other.buy("phone", "u2").await.refused(409, "sold_out");
    let gift = gateway.stored_order("gift", "u1").await;
    has(gateway.order(&gift).await.is(200), json!({"status": "confirmed", "pay_by": null}));
    assert_eq!(gateway.story(&gift).await, ["created", "confirmed"]);
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reader_of_the_feed_misses_nothing_that_commits_while_it_reads() {
    let Shop { site, workers, gateways } = &shop(60).await;
    let sales = ["a", "b", "c", "d"];
    for sale in sales {
        workers[0].sale(sale, 100).await;
    }
    let live = async |buyer: usize| {
        let gateway = &gateways[buyer / 4 % 2];
        let id = gateway.stored_order(sales[buyer % 4], &format!("u{buyer}")).await;
        gateway.confirm(&id, &format!("pay-{buyer}")).await.is(200);
        gateway.act(&id, "refund", json!({})).await.is(200);
    };
    let follow = async {
        let (mut seen, mut after) = (Vec::new(), String::new());
        until("every event", async || {
            let page = gateways[0].as_shop(Method::GET, &format!("/v1/events?limit=37&after={after}")).ask().await;
            seen.extend(column(&page.is(200)["data"], "id"));
            after = page.body["next"].as_str().unwrap().into();
            seen.len() >= 1200
        })
        .await;
        seen
    };

    let (_, seen) = tokio::join!(join_all((0..400).map(live)), follow);

    assert_eq!(seen, column(&gateways[1].events().await.into(), "id"));
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_buyer_pages_through_their_own_orders() {
    let Shop { workers, gateways: [gateway, _], .. } = &shop(60).await;
    let mut ids = Vec::new();
    for sale in ["a", "b", "c", "d", "e"] {
        workers[0].sale(sale, 5).await;
        ids.insert(0, Value::from(gateway.stored_order(sale, "u1").await));
        gateway.stored_order(sale, "u2").await;
    }

    let (mut listed, mut after) = (Vec::new(), json!(""));
    while let Some(cursor) = after.as_str() {
        let page = gateway.as_buyer("u1", Method::GET, &format!("/v1/orders?limit=2&after={cursor}")).ask().await;
        assert_eq!(page.header("cache-control"), "no-store");
        listed.extend(column(&page.is(200)["data"], "id"));
        after = page.body["next"].clone();
    }

    assert_eq!(listed, ids);
}
