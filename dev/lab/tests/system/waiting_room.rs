use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_util::{StreamExt, stream};

use crate::prelude::*;

async fn visit(gateway: &Gateway, method: Method, buyer: usize) -> Answer {
    gateway.as_buyer(&format!("u{buyer}"), method, "/v1/sales/drop/queue").ask().await
}

async fn positions(gateway: &Gateway, method: Method, buyers: std::ops::Range<usize>) -> Vec<u64> {
    let position = async |buyer| visit(gateway, method.clone(), buyer).await.is(200)["position"].as_u64().unwrap();
    stream::iter(buyers).map(position).buffered(if method == Method::POST { 1 } else { 50 }).collect().await
}

#[tokio::test(flavor = "multi_thread")]
async fn early_joiners_are_shuffled_later_ones_queue_and_losing_redis_moves_nobody() {
    let mut site = Site::new().await;
    site.with_own_redis(Topology::default());
    let ((worker, gateway), other) = (site.start().await, site.gateway().await);
    worker
        .sale_with("drop", 5, json!({"starts_at": in_millis(600_000), "waiting_room": {"admit_per_second": 1}}))
        .await;
    visit(&gateway, Method::GET, 0).await.refused(404, "not_in_queue");
    positions(&gateway, Method::POST, 0..600).await;
    has(
        visit(&other, Method::GET, 0).await.is(200),
        json!({"state": "before_start", "pass": null, "poll_after_seconds": 30}),
    );

    // Paused, so that the line stands still while it is looked at.
    worker.post("/sales/drop/pause", Value::Null).await.is(200);
    worker.edit("drop", json!({"starts_at": in_millis(0)})).await.is(200);
    assert_eq!(positions(&other, Method::POST, 600..610).await, Vec::from_iter(601..611));
    let drawn = positions(&gateway, Method::GET, 0..600).await;

    let mut sorted = drawn.clone();
    sorted.sort();
    assert_eq!(sorted, Vec::from_iter(1..601));
    // Of the first 300 places, the first 300 joiners get 150, give or take 6. This allows six times that.
    let firsts_in_front = drawn[..300].iter().filter(|position| **position <= 300).count();
    assert!(firsts_in_front.abs_diff(150) <= 37, "{firsts_in_front}");
    assert_eq!(positions(&other, Method::POST, 0..20).await, drawn[..20], "joining again keeps the place");

    site.redis::<()>(&["FLUSHALL"]).await;
    until("the rebuild", async || visit(&gateway, Method::GET, 0).await.status == 200).await;
    assert_eq!(positions(&gateway, Method::GET, 0..600).await, drawn);
    assert_eq!(positions(&gateway, Method::POST, 609..611).await, [610, 611]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_line_moves_at_its_rate_whoever_leaves_and_saves_nothing_up() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale_with("drop", 500, json!({"waiting_room": {"admit_per_second": 10}})).await;
    tokio::time::sleep(Duration::from_secs(3)).await;

    let started = Instant::now();
    let last = *positions(&gateway, Method::POST, 0..300).await.last().unwrap();
    assert!(
        (300 - last) as f64 <= 2.0 + 10.0 * started.elapsed().as_secs_f64(),
        "three idle seconds let a burst in: {last}"
    );
    let waiting = visit(&gateway, Method::GET, 299).await;
    has(waiting.is(200), json!({"state": "waiting", "pass": null}));
    assert_eq!(waiting.body["estimated_wait_seconds"], waiting.body["position"].as_u64().unwrap().div_ceil(10));

    // None of those in front ever comes back.
    until("the line to move", async || positions(&gateway, Method::GET, 299..300).await[0] < last - 10).await;
    worker.edit("drop", json!({"waiting_room": {"admit_per_second": 1000}})).await.is(200);
    within(10, "the new rate", async || visit(&gateway, Method::GET, 299).await.body["pass"].as_str().map(drop)).await;
    has(&worker.read("/sales/drop").await, json!({"joined": 300, "admitted": 300}));

    tokio::time::sleep(Duration::from_millis(100)).await;
    worker.edit("drop", json!({"waiting_room": {"admit_per_second": 1}})).await.is(200);
    assert!(positions(&gateway, Method::POST, 300..340).await[39] > 0, "the higher rate left a burst behind");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pass_is_for_one_buyer_one_sale_and_a_while_and_the_line_hears_of_the_sell_out() {
    let site = Site::new().await;
    let ((worker, gateway), other) = (site.start().await, site.gateway().await);
    let room = |pass_seconds| json!({"waiting_room": {"admit_per_second": 100, "pass_seconds": pass_seconds}});
    worker.sale_with("drop", 1, room(1)).await;
    worker.sale_with("other", 1, room(1)).await;
    let pass = async || {
        within(30, "a pass", async || visit(&gateway, Method::POST, 1).await.body["pass"].as_str().map(String::from))
            .await
    };
    let buy = |sale, buyer, pass: &str| other.purchase(sale, buyer).header("X-Sale-Pass", pass).ask();

    let brief = pass().await;
    tokio::time::sleep(Duration::from_millis(1100)).await;
    worker.edit("drop", room(600)).await.is(200);
    let good = pass().await;
    let prolonged = format!("9{brief}");
    for (sale, buyer, pass) in [
        ("drop", "u1", ""),
        ("drop", "u1", &brief),
        ("drop", "u1", &prolonged),
        ("drop", "u2", &good),
        ("other", "u1", &good),
    ] {
        buy(sale, buyer, pass).await.refused(403, "pass_required");
    }
    let id = buy("drop", "u1", &good).await.accepted();
    assert_eq!(buy("drop", "u1", &brief).await.accepted(), id, "a winner's retry needs no pass");

    has(
        visit(&gateway, Method::POST, 2).await.is(200),
        json!({"state": "sold_out", "units_may_return": true, "poll_after_seconds": 5}),
    );
    gateway.stored(&id).await;
    gateway.confirm(&id, "pay-1").await.is(200);
    until("the payment to show", async || visit(&gateway, Method::GET, 2).await.body["units_may_return"] == false)
        .await;
    has(visit(&gateway, Method::GET, 2).await.is(200), json!({"state": "sold_out", "poll_after_seconds": null}));
    worker.edit("drop", json!({"ends_at": in_millis(0)})).await.is(200);
    has(visit(&gateway, Method::POST, 3).await.is(200), json!({"state": "ended", "position": null}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_solved_challenge_works_once_and_only_for_its_buyer() {
    let site = Site::new().await;
    let ((worker, gateway), other) = (site.start().await, site.gateway().await);
    worker.sale_with("drop", 5, json!({"challenge": {"difficulty": 2}})).await;
    let challenge = async || {
        serde_json::from_value(
            gateway.as_buyer("u1", Method::GET, "/v1/sales/drop/challenge").ask().await.is(200).clone(),
        )
        .unwrap()
    };
    let encode = |challenge, solution| {
        BASE64_STANDARD.encode(serde_json::to_vec(&altcha::Payload { challenge, solution }).unwrap())
    };
    let solve = |challenge: &altcha::Challenge| {
        altcha::solve_challenge(altcha::SolveChallengeOptions::new(challenge)).unwrap().unwrap()
    };
    let buy = |buyer, proof: &str| other.purchase("drop", buyer).header("X-Sale-Proof", proof).ask();
    let (first, second): (altcha::Challenge, altcha::Challenge) = (challenge().await, challenge().await);
    let proof = encode(first.clone(), solve(&first));

    for (buyer, proof) in [("u1", ""), ("u1", &encode(second.clone(), solve(&first))), ("u2", &proof)] {
        buy(buyer, proof).await.refused(403, "challenge_required");
    }
    let id = buy("u1", &proof).await.accepted();
    assert_eq!(buy("u1", &proof).await.accepted(), id, "a retry is no second use");
    gateway.stored(&id).await;
    gateway.act(&id, "cancel", json!({})).await.is(200);
    buy("u1", &proof).await.refused(403, "challenge_required");

    site.redis::<()>(&["DEL", &site.redis_keys(":spent").await[0]]).await;
    gateway.buy_patiently("drop", "u9").await.refused(403, "challenge_required");
    buy("u1", &proof).await.refused(403, "challenge_required");
    let fresh = challenge().await;
    buy("u1", &encode(fresh.clone(), solve(&fresh))).await.accepted();
    has(&site.check_books().await["drop"], json!({"orders": 2}));
}
