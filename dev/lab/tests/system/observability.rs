use lab::receiver::Receiver;
use servers::install::PROMTOOL;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_what_happened_follow_the_conventions_and_have_what_the_dashboard_and_alerts_use() {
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

    let (promtool, monitoring) = (PROMTOOL.find().unwrap(), lab::workspace().join("deploy/monitoring"));
    for text in [&of_gateway, &of_worker] {
        // promtool reads the older text format, where a counter's declaration has the suffix too.
        let counters = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
        site.write(
            "metrics.txt",
            counters.fold(text.clone(), |text, name| text.replace(&format!(" {name} "), &format!(" {name}_total "))),
        );
        let mut lint = site.command(&promtool);
        let linted = Ran::from(
            lint.args(["check", "metrics"])
                .stdin(std::fs::File::open(site.dir.join("metrics.txt")).unwrap())
                .output()
                .await
                .unwrap(),
        );
        assert!(linted.ok, "{linted:?}");
    }
    let dashboard: Value = serde_json::from_slice(&std::fs::read(monitoring.join("dashboard.json")).unwrap()).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| column(&panel["targets"], "expr"));
    let rules: Vec<_> = queries
        .map(|query| json!({"record": "panel", "expr": query.as_str().unwrap().replace("$__rate_interval", "1m")}))
        .collect();
    site.write("panels.yml", json!({"groups": [{"name": "panels", "rules": rules}]}).to_string());
    for check in [["rules", "panels.yml"], ["config", monitoring.join("prometheus.yml").to_str().unwrap()]] {
        let checked = Ran::from(site.command(&promtool).arg("check").args(check).output().await.unwrap());
        assert!(checked.ok, "{checked:?}");
    }

    let exposed = of_gateway + &of_worker;
    let names = |text: &str| -> Vec<String> {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.filter(|word| word.starts_with("doorbuster_")).map(String::from).collect()
    };
    let manual = std::fs::read_to_string(lab::workspace().join("docs/monitoring.md")).unwrap();
    for name in names(&(dashboard.to_string() + &std::fs::read_to_string(monitoring.join("alerts.yml")).unwrap())) {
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
