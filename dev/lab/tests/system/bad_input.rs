use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_purchase_is_refused_by_name_and_changes_nothing() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let nested = format!(r#"{{"metadata":{{"a":{}{}}}}}"#, "[".repeat(400), "]".repeat(400));
    let bulky = format!(r#"{{"metadata":{{"a":"{}"}}}}"#, "x".repeat(1100));

    for (body, named) in [
        ("{", "malformed JSON"),
        (r#"{"quantity": 1} x"#, "malformed JSON"),
        ("[1]", "JSON object"),
        (r#"{"quantity": 0}"#, "quantity"),
        (r#"{"quantity": -1}"#, "quantity"),
        (r#"{"quantity": 1.5}"#, "quantity"),
        (r#"{"quantity": "1"}"#, "quantity"),
        (r#"{"quantity": 9223372036854775808}"#, "quantity"),
        (r#"{"quantiy": 1}"#, "quantiy"),
        (r#"{"variant": "red"}"#, "variant"),
        (r#"{"pay_with": "points"}"#, "pay_with"),
        (r#"{"expected_unit_price": 3699.0}"#, "expected_unit_price"),
        (r#"{"expected_unit_price": "3699.001"}"#, "expected_unit_price"),
        (r#"{"email": "a@example.com\r\nBcc: b@example.com"}"#, "email"),
        (r#"{"metadata": [1]}"#, "metadata"),
        (&nested, "metadata"),
        (&bulky, "metadata"),
    ] {
        let answer = gateway.purchase("phone", "u1").body(body.to_owned()).ask().await;
        assert!(answer.refused(400, "invalid_request").contains(named), "{body}: {}", answer.text);
    }
    let long_key = gateway.purchase("phone", "u1").header("Idempotency-Key", "k".repeat(256)).ask().await;
    assert!(long_key.refused(400, "invalid_request").contains("Idempotency-Key"));
    gateway.purchase("phone", "u1").body(" ".repeat(5000)).ask().await.refused(413, "too_large");
    for sale in ["tablet", "Phone", "%00", &"x".repeat(3000)] {
        gateway.buy(sale, "u1").await.refused(404, "sale_not_found");
    }
    gateway.order("not-an-id").await.refused(404, "order_not_found");
    gateway.order(&"0".repeat(32)).await.refused(404, "order_not_found");
    assert!(gateway.get("/v1/sales?limit=0").await.refused(400, "invalid_request").contains("limit"));
    assert!(gateway.get("/v1/sales?state=gone").await.refused(400, "invalid_request").contains("state"));
    gateway.get("/v1/sales/phone/orders").await.refused(405, "method_not_allowed");
    gateway.get("/v2").await.refused(404, "not_found");

    has(&site.check_books().await["phone"], json!({"orders": 0, "available": 5}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_body_that_never_ends_is_cut_off() {
    let site = Site::new().await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;
    let send = async |rest: String| {
        let mut socket = TcpStream::connect(("127.0.0.1", gateway.server.port)).await.unwrap();
        let head = format!(
            "POST /v1/sales/phone/orders HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {}\r\n",
            site.token("u1")
        );
        socket.write_all((head + &rest).as_bytes()).await.unwrap();
        let mut answer = String::new();
        tokio::time::timeout(Duration::from_secs(20), socket.read_to_string(&mut answer))
            .await
            .expect("it is closed")
            .unwrap();
        answer
    };

    let (stalled, huge, chunked) = tokio::join!(
        send("Content-Length: 100\r\n\r\n{".into()),
        send("Content-Length: 99999999999\r\n\r\n".into()),
        send(format!("Transfer-Encoding: chunked\r\n\r\n2000\r\n{}\r\n", " ".repeat(0x2000))),
    );

    assert!(stalled.starts_with("HTTP/1.1 408") && stalled.contains("request_timeout"), "{stalled}");
    assert!(huge.starts_with("HTTP/1.1 413") && chunked.starts_with("HTTP/1.1 413"), "{huge} {chunked}");
    has(&site.check_books().await["phone"], json!({"orders": 0}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_sale_is_refused_by_name() {
    let site = Site::new().await;
    let worker = site.worker().await;
    let twice = json!([{"id": "a", "stock": 1}, {"id": "a", "stock": 1}]);

    for (fields, named) in [
        (json!({"id": "../x"}), "id"),
        (json!({"title": " "}), "title"),
        (json!({"price": 36.99}), "price"),
        (json!({"price": "-1"}), "price"),
        (json!({"price": "1.5", "currency": "JPY"}), "price"),
        (json!({"price": "90071992547409.91", "max_per_buyer": 2}), "price"),
        (json!({"currency": "RMB"}), "currency"),
        (json!({"stock": -1}), "stock"),
        (json!({"stock": 1_000_000_001}), "stock"),
        (json!({"variants": []}), "stock"),
        (json!({"stock": null, "variants": twice}), "variant"),
        (json!({"max_per_buyer": 0}), "max_per_buyer"),
        (json!({"starts_at": null}), "starts_at"),
        (json!({"ends_at": "2019-01-01T00:00:00Z"}), "ends_at"),
        (json!({"waiting_room": {"admit_per_second": 0}}), "admit_per_second"),
        (json!({"stok": 1}), "stok"),
    ] {
        let answer = worker.post("/sales", sale_spec("phone", 5, fields)).await;
        assert!(answer.refused(400, "invalid_request").starts_with(named), "{named}: {}", answer.text);
    }
    assert_eq!(worker.read("/sales").await, json!({"data": [], "next": null}));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_setting_stops_the_start_by_name_and_shows_no_secret() {
    let site = Site::new().await;
    let start = async |program: &str, toml: &str, variables: &[(&str, &str)]| -> Ran {
        site.write("settings.toml", toml);
        let mut command = site.command(binary(program));
        for listener in ["GATEWAY__LISTEN", "GATEWAY__METRICS_LISTEN", "WORKER__LISTEN"] {
            command.env(format!("DOORBUSTER_{listener}"), "127.0.0.1:0");
        }
        command.args(["--config", "settings.toml"]).args((program == "order-worker").then_some("run"));
        command.envs(variables.iter().map(|(key, value)| (format!("DOORBUSTER_{key}"), value)));
        let ran = Ran::from(
            tokio::time::timeout(Duration::from_secs(30), command.output()).await.expect("it stops").unwrap(),
        );
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
        ran
    };
    let with_password = |key| site.get(key).replacen("@127", "hunter2@127", 1);

    start("gateway", "[gateway]\nlisen = 1", &[]).await.fails_with(&["gateway", "lisen"]);
    start("gateway", "[orders]\npay_grace_seconds = 1.5", &[]).await.fails_with(&["orders.pay_grace_seconds"]);
    start("gateway", "[auth]\njwt_secret = \"hunter2", &[]).await.fails_with(&["line 2"]);
    start("gateway", "", &[("REDIS__ULR", "hunter2")]).await.fails_with(&["redis", "ulr"]);
    start("gateway", "", &[("REDIS__URL", "http://:hunter2@localhost")]).await.fails_with(&["redis.url"]);
    start("gateway", "", &[("REDIS__URL", &with_password("REDIS__URL"))]).await.fails_with(&["Redis", "password"]);
    start("gateway", "", &[("MYSQL__URL", "")]).await.fails_with(&["mysql.url", "DOORBUSTER_MYSQL__URL"]);
    start("gateway", "", &[("GATEWAY__LISTEN", "8080")]).await.fails_with(&["gateway.listen"]);
    start("gateway", "", &[("GATEWAY__CORS_ORIGINS", "shop.example.com")]).await.fails_with(&["gateway.cors_origins"]);
    start("gateway", "", &[("GATEWAY__TRUSTED_PROXIES", "10.0.0.0/33")]).await.fails_with(&["gateway.trusted_proxies"]);
    start("gateway", "", &[("AUTH__JWT_SECRET", "hunter2")]).await.fails_with(&["auth.jwt_secret", "32"]);
    start("gateway", "", &[("AUTH__JWT_SECRET", ""), ("AUTH__SERVICE_KEYS", "")])
        .await
        .fails_with(&["auth.jwt_secret"]);
    start("gateway", "", &[("AUTH__JWKS_URL", "http://127.0.0.1:1/")]).await.fails_with(&["auth.issuer"]);
    start("order-worker", "", &[("AUTH__ADMIN_KEYS", "")]).await.fails_with(&["auth.admin_keys"]);
    start("order-worker", "", &[("MYSQL__URL", &with_password("MYSQL__URL"))])
        .await
        .fails_with(&["MySQL", "Access denied"]);
    start("order-worker", "[webhooks.a]\nurl = 'http://127.0.0.1:1'\nsecrets = ['hunter2']", &[])
        .await
        .fails_with(&["webhooks.a.secrets"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redis_that_evicts_or_hides_its_identity_is_refused() {
    let mut site = Site::new().await;
    site.with_own_redis(Topology::default());
    site.set("GATEWAY__LISTEN", "127.0.0.1:0").set("GATEWAY__METRICS_LISTEN", "127.0.0.1:0");
    has(&site.cli("doctor").await, json!({"ok": true}));
    site.cli("migrate").await;
    has(&site.cli("doctor").await, json!({"ok": true}));

    for (harm, named) in [
        (&["CONFIG", "SET", "maxmemory-policy", "allkeys-lru"][..], "noeviction"),
        (&["ACL", "SETUSER", "default", "-info"], "+info"),
    ] {
        site.redis::<()>(harm).await;
        let doctor = site.try_cli("doctor").await;
        assert!(!doctor.ok && doctor.out.contains(named), "{doctor:?}");
        Ran::from(site.command(binary("gateway")).output().await.unwrap()).fails_with(&[named]);
    }
}
