//! Rate limits, overload, slow clients and CORS.

use std::collections::BTreeSet;

use lab::api::Client;
use lab::load::{Load, Tokens, purchases};
use lab::usage::peak_megabytes;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::prelude::*;

fn limited(answers: &[Answer]) -> usize {
    answers
        .iter()
        .filter(|answer| answer.status == 429)
        .inspect(|answer| _ = answer.refused(429, "rate_limited"))
        .count()
}

#[tokio::test(flavor = "multi_thread")]
async fn by_default_one_buyer_is_limited_and_a_shop_behind_one_address_is_not() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5000).await;
    let for_buyer = |buyer: usize| {
        gateway.as_shop(Method::POST, "/v1/sales/phone/orders").header("X-Buyer-Id", format!("s{buyer}")).ask()
    };

    let hammered = join_all((0..400).map(|_| gateway.buy("phone", "bot"))).await;

    assert!((1..=300).contains(&limited(&hammered)), "{} were limited", limited(&hammered));
    assert_eq!(accepted_ids(&rush(&[&gateway], "phone", 0..1500).await).len(), 1500);
    assert_eq!(accepted_ids(&join_all((0..400).map(for_buyer)).await).len(), 400);
    let wait = hammered.iter().find(|answer| answer.status == 429).unwrap().header("retry-after").parse().unwrap();
    tokio::time::sleep(Duration::from_secs(wait)).await;
    gateway.buy("phone", "bot").await.accepted();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_address_is_believed_only_from_a_trusted_proxy() {
    let mut site = Site::new().await;
    site.set("LIMITS__ADDRESS_PER_SECOND", 1).set("LIMITS__ADDRESS_BURST", 5);
    let (_worker, direct) = site.start().await;
    let proxied = site.set("GATEWAY__TRUSTED_PROXIES", "127.0.0.0/8").gateway().await;
    let thirty = async |gateway: &Gateway, forwarded: fn(usize) -> String| {
        limited(
            &join_all(
                (0..30).map(|n| gateway.request(Method::GET, "/v1/time").header("X-Forwarded-For", forwarded(n)).ask()),
            )
            .await,
        )
    };

    assert!(thirty(&direct, |n| format!("192.0.2.{n}")).await >= 10);
    assert_eq!(thirty(&proxied, |n| format!("192.0.2.{n}")).await, 0);
    assert!(
        thirty(&proxied, |n| format!("192.0.2.{n}, 198.51.100.1")).await >= 10,
        "what a client puts in front counts for nothing"
    );
    assert_eq!(limited(&join_all((0..30).map(|_| direct.as_shop(Method::GET, "/v1/events").ask())).await), 0);
    direct.get("/readyz").await.is(200);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_exceeds_the_bound_is_refused_at_once_and_reserves_nothing() {
    let mut site = Site::new().await;
    let worker = site.worker().await;
    worker.sale("phone", 500).await;
    let redis = Proxy::before(&mut site, "REDIS__URL").await;
    let gateway = site
        .set("GATEWAY__THREADS", 1)
        .set("GATEWAY__MAX_IN_FLIGHT", 100)
        .set("REDIS__TIMEOUT_MS", 60_000)
        .gateway()
        .await;
    site.bypass_proxy("REDIS__URL");

    redis.set(Flow::Stalled);
    let release = async {
        until("the excess to be refused", async || {
            gateway.metric(r#"requests_total{route="purchase",status="503""#).await == 200.0
        })
        .await;
        redis.set(Flow::Open);
    };
    let gateways = [&gateway];
    let (answers, ()) = tokio::join!(rush(&gateways, "phone", 0..300), release);

    assert_eq!(
        (accepted_ids(&answers).len(), answers.iter().filter(|answer| answer.code() == "unavailable").count()),
        (100, 200)
    );
    let pauses = answers.iter().filter(|answer| answer.status == 503).map(|answer| answer.header("retry-after"));
    assert_eq!(BTreeSet::from_iter(pauses), BTreeSet::from(["1", "2", "3"]));
    has(&site.check_books().await["phone"], json!({"orders": 100}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lasting_overload_stores_what_it_accepts_keeps_its_connections_and_takes_no_more_memory() {
    let mut site = Site::new().await;
    let (worker, gateway) = site.set("GATEWAY__MAX_IN_FLIGHT", 32).start().await;
    worker.sale("phone", 100_000).await;
    let tokens = Tokens::sign(site.get("AUTH__JWT_SECRET"), 60_000);
    let (mut accepted, mut megabytes) = (0, Vec::new());

    for first_buyer in [0, 20_000, 40_000] {
        let load = Load { connections: 3 * 2 * 32, ..Load::counted(gateway.server.port, 20_000) };
        let report = load.run(purchases(&tokens, &["phone".into()], first_buyer)).await;
        assert!(report.count(202) > 0 && report.count(503) > 0);
        assert_eq!(report.count(202) + report.count(503), 20_000, "a connection was closed");
        accepted += report.count(202);
        megabytes.push(peak_megabytes(&gateway.server));
    }

    has(&site.check_books().await["phone"], json!({"orders": accepted}));
    // The buyers' rate limit fills its 8 MB as they come.
    assert!(megabytes[2] < megabytes[0] + 16.0, "{megabytes:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_flood_from_one_buyer_or_with_a_bad_token_is_slowed_and_keeps_its_connections() {
    let mut site = Site::new().await;
    let (worker, gateway) = site.set("GATEWAY__THREADS", 1).start().await;
    worker.sale("phone", 5).await;
    let flood = async |secret: &str, requests| {
        let load = Load { connections: 32, ..Load::counted(gateway.server.port, requests) };
        load.run(purchases(&Tokens::sign(secret, 1), &["phone".into()], 0)).await
    };

    let one_buyer = flood(site.get("AUTH__JWT_SECRET"), 2000).await;
    let forged = flood("not the secret", 16_000).await;

    assert_eq!(one_buyer.count(202) + one_buyer.count(429), 2000);
    assert!(forged.rate_of_only(401) < 16_000.0 / 3.0, "4,000 go at once, and then 4,000 a second");
    gateway.buy("phone", "honest").await.accepted();
}

#[tokio::test(flavor = "multi_thread")]
async fn idle_and_slow_clients_long_polls_and_unknown_sales_starve_nobody_and_spare_mysql() {
    use nix::sys::resource::{Resource, getrlimit, setrlimit};
    getrlimit(Resource::RLIMIT_NOFILE).and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard)).unwrap();
    let mut site = Site::new().await;
    let worker = site.worker().await;
    worker.sale("phone", 5000).await;
    worker.stop();
    let mysql = Proxy::before(&mut site, "MYSQL__URL").await;
    let gateway = site.gateway().await;
    let queued = accepted_ids(&rush(&[&gateway], "phone", 0..500).await);

    for answer in join_all((0..1000).map(|n| gateway.buy(format!("guess-{n}").leak(), format!("g{n}").leak()))).await {
        answer.refused(404, "sale_not_found");
    }
    assert_eq!(mysql.writes(), 0, "neither a purchase nor an unknown sale reaches MySQL");

    let slow_body = format!(
        "POST /v1/sales/phone/orders HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\nContent-Length: 9\r\n\r\n{{",
        gateway.service_key
    );
    let mut idlers = Vec::new();
    for n in 0..10_000 {
        let mut socket = TcpStream::connect(("127.0.0.1", gateway.server.port)).await.unwrap();
        let sent = [
            "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n",
            "GET /v1/sa",
            &slow_body.replace("Content", &format!("X-Buyer-Id: slow-{n}\r\nContent")),
        ];
        socket.write_all(sent[n % 3].as_bytes()).await.unwrap();
        idlers.push(socket);
    }
    // A connection that the old client opened and never used would be timing out about now.
    let gateway = Gateway { client: Client::new(gateway.server.clone()), ..gateway };
    let waits: Vec<_> = queued.iter().map(|id| format!("{id}?wait=6")).collect();
    let gateways = [&gateway];
    let started = Instant::now();
    let (polls, bought) =
        tokio::join!(join_all(waits.iter().map(|wait| gateway.order(wait))), rush(&gateways, "phone", 500..700));

    bought.iter().for_each(|answer| _ = answer.accepted());
    assert!(polls.iter().all(|poll| poll.is(200)["status"] == "queued"));
    // Each waiter asking for itself would make some 50,000.
    assert!((mysql.writes() as f64) < 3000.0 + 400.0 * started.elapsed().as_secs_f64(), "{} packets", mysql.writes());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_listed_origins_may_read_answers_and_only_sale_pages_may_be_cached() {
    let mut site = Site::new().await;
    site.set("GATEWAY__CORS_ORIGINS", "https://shop.example.com");
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let preflight = |origin| {
        let request = gateway.request(Method::OPTIONS, "/v1/sales/phone/orders").header("Origin", origin);
        request
            .header("Access-Control-Request-Method", "POST")
            .header("Access-Control-Request-Headers", "authorization,idempotency-key,x-sale-pass")
            .ask()
    };

    assert_eq!(
        preflight("https://shop.example.com").await.header("access-control-allow-origin"),
        "https://shop.example.com"
    );
    assert_eq!(preflight("https://elsewhere.example.com").await.header("access-control-allow-origin"), "");
    for sale in ["phone", "missing"] {
        let answer = gateway.purchase(sale, "u1").header("Origin", "https://shop.example.com").ask().await;
        assert!(
            ["location", "retry-after"]
                .iter()
                .all(|name| answer.header("access-control-expose-headers").contains(name))
        );
        assert_eq!(
            (answer.header("access-control-allow-origin"), answer.header("cache-control")),
            ("https://shop.example.com", "no-store")
        );
    }
    let page = gateway.get("/v1/sales/phone").await;
    assert!(page.header("cache-control").starts_with("public") && page.header("vary").contains("Origin"), "{page:?}");
    assert_eq!(gateway.get("/v1/time").await.header("cache-control"), "no-store");
}
