use lab::api::Client;
use lab::receiver::Receiver;
use servers::Server;
use servers::install::PROMETHEUS;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_what_happened_and_a_real_prometheus_runs_the_alerts_and_the_dashboard() {
    let (mut site, receiver) = (Site::new().await, Receiver::start());
    site.set("WEBHOOKS__SHOP__URL", &receiver.url)
        .set("WEBHOOKS__SHOP__SECRETS", format!("whsec_{}", servers::secret()));
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 3).await;
    rush(&[&gateway], "phone", 0..10).await;
    gateway.get("/v1/sales/some-sale").await;
    until("the notices", async || worker.metric(r#"notices_total{receiver="shop",outcome="delivered""#).await == 3.0)
        .await;

    assert_eq!(gateway.metric(r#"requests_total{route="purchase",status="202""#).await, 3.0);
    assert_eq!(gateway.metric(r#"requests_total{route="purchase",status="409",code="sold_out""#).await, 7.0);
    assert_eq!((gateway.metric("reserve_batch_size_sum").await, gateway.metric("lease_held").await), (10.0, 1.0));
    assert_eq!(
        (worker.metric("stored_orders_total").await, worker.metric("accepted_to_stored_seconds_count").await),
        (3.0, 3.0)
    );
    let (of_gateway, of_worker) = (gateway.metrics().await, worker.metrics().await);
    assert!(!of_gateway.contains("some-sale") && !of_worker.contains("phone"), "labels are bounded");
    gateway.get("/metrics").await.refused(404, "not_found");

    let monitoring = lab::workspace().join("deploy/monitoring");
    let read = |file: &str| std::fs::read_to_string(monitoring.join(file)).unwrap();
    let targets =
        read("prometheus.yml").replace("gateway:9080", &gateway.server.env["DOORBUSTER_GATEWAY__METRICS_LISTEN"]);
    site.write(
        "prometheus.yml",
        targets.replace("order-worker:8081", &worker.url["http://".len()..]).replace("5s", "1s"),
    );
    site.write("alerts.yml", read("alerts.yml"));
    let port = servers::free_port();
    let listen = vec![
        "--config.file=prometheus.yml".into(),
        "--storage.tsdb.path=tsdb".into(),
        format!("--web.listen-address=127.0.0.1:{port}"),
    ];
    let prometheus = Client::new(Server::new("prometheus", &site.dir, &PROMETHEUS.find().unwrap(), listen, port));
    prometheus.server.start().unwrap();
    let query = async |query: &str| {
        prometheus
            .get(&format!(
                "/api/v1/query?query=%{}",
                query.bytes().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join("%")
            ))
            .await
    };
    site.produce("phone", &[("", b"junk")]).await;
    until("an alert", async || query("ALERTS").await.text.contains("DoorbusterDeadLetters")).await;
    until("both scrapes", async || query("sum(up)").await.body["data"]["result"][0]["value"][1] == "2").await;
    let dashboard: Value = serde_json::from_str(&read("dashboard.json")).unwrap();
    for panel in dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| column(&panel["targets"], "expr")) {
        let panel = panel.as_str().unwrap().replace("$__rate_interval", "1m");
        until(&panel, async || query(&panel).await.is(200)["data"]["result"] != json!([])).await;
    }

    let exposed = of_gateway + &of_worker;
    let names = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter(|word| word.starts_with("doorbuster_")).map(String::from).collect()
    };
    let manual = std::fs::read_to_string(lab::workspace().join("docs/monitoring.md")).unwrap();
    for name in names(&(dashboard.to_string() + &read("alerts.yml"))) {
        assert!(names(&exposed).contains(&name), "{name} is not a metric");
    }
    for name in exposed.lines().filter_map(|line| line.strip_prefix("# TYPE doorbuster_")?.split(' ').next()) {
        assert!(manual.contains(&format!("`{name}")), "{name} is not in the manual");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_trace_follows_an_order_into_the_worker_and_the_log_has_request_ids_and_no_secret() {
    let (mut site, collector) = (Site::new().await, Receiver::start());
    site.set("LOG__OTLP_ENDPOINT", &collector.url).set("LOG__ACCESS_ONE_IN", 1).set("LOG__LEVEL", "debug");
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 3).await;
    let trace_id = "4bf92f3577b34da6a3ce929d0e0e4736";

    let traced = gateway.purchase("phone", "u1").header("traceparent", format!("00-{trace_id}-00f067aa0ba902b7-01"));
    let answer = traced.header("X-Request-Id", "request-7").ask().await;
    let id = answer.accepted();
    gateway.stored(&id).await;
    assert_eq!(
        gateway.purchase("phone", "u2").header("traceparent", "nonsense").ask().await.header("x-request-id").len(),
        16
    );
    [&gateway.client, &worker.client].iter().for_each(|node| node.stop());

    let contains = |body: &[u8], part: &[u8]| body.windows(part.len()).any(|window| window == part);
    for name in ["purchase", "store order"] {
        let parts = [name.as_bytes(), id.as_bytes(), &hex::decode(trace_id).unwrap()];
        assert!(
            collector.requests().iter().any(|export| parts.iter().all(|part| contains(&export.body, part))),
            "no span {name}"
        );
    }
    let log = gateway.server.latest_log() + &worker.server.latest_log();
    let lines: Vec<Value> =
        log.lines().filter(|line| !line.is_empty()).map(|line| serde_json::from_str(line).unwrap()).collect();
    has(
        lines.iter().find(|line| line["request_id"] == answer.header("x-request-id")).unwrap(),
        json!({"request_id": "request-7", "status": 202}),
    );
    has(lines.iter().find(|line| line["trace_id"] == trace_id).unwrap(), json!({"order_id": id}));
    let password = |key| site.get(key).split([':', '@']).nth(2).unwrap();
    for secret in
        [&gateway.secret, &gateway.service_key, &worker.key, password("REDIS__URL"), password("MYSQL__URL"), "eyJ"]
    {
        assert!(!log.contains(secret), "{secret} is in the log");
    }
}
