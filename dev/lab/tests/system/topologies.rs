//! Sentinel, Cluster, three brokers, and TLS with passwords.

use lab::site::{flavor, run_dir};
use servers::{RedisLayout, Stack};

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread")]
async fn every_server_is_reached_over_tls_with_a_password_and_an_unknown_authority_is_refused() {
    let stack =
        Stack::up(&run_dir().join("tls"), Topology { tls: true, flavor: flavor(), ..Topology::default() }).unwrap();
    let mut site = Site::on(&stack).await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 5).await;

    assert_eq!(sell_out(&gateway, "phone").await, 5);
    has(&site.check_books().await["phone"], json!({"orders": 5}));
    has(&site.cli("doctor").await, json!({"ok": true}));

    let without_authority = site.get("MYSQL__URL").split("&ssl-ca").next().unwrap().to_owned();
    site.set("REDIS__CA_FILE", "")
        .set("KAFKA__CA_FILE", "")
        .set("MYSQL__URL", without_authority)
        .set("KAFKA__TIMEOUT_MS", 1500);
    assert_eq!(column(&site.try_cli("doctor --json").await.json()["checks"], "ok"), [true, false, false, false]);
    let logs = worker.server.latest_log() + &gateway.server.latest_log();
    assert!(!logs.contains(site.get("KAFKA__PASSWORD")));
    stack.down();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sentinel_failover_over_tls_needs_no_operator() {
    let mut site = Site::new().await;
    let stack = site.with_own_redis(Topology { redis: RedisLayout::Sentinel, tls: true, ..Topology::default() });
    for sentinel in &stack.servers[2..] {
        until("the sentinels to meet", async || sentinel.latest_log().matches("+sentinel ").count() == 2).await;
    }
    until("the replica to be known", async || {
        stack.servers[2..].iter().all(|sentinel| sentinel.latest_log().contains("+slave "))
    })
    .await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 50).await;
    let first = gateway.buy_patiently("phone", "u1").await;

    stack.server("redis").unwrap().process().end(Signal::SIGKILL);

    assert_eq!(gateway.buy_patiently("phone", "u1").await.is(202), &first.body);
    assert_eq!(sell_out(&gateway, "phone").await, 49);
    has(&site.check_books().await["phone"], json!({"orders": 50}));
}

#[tokio::test(flavor = "multi_thread")]
async fn in_a_cluster_only_the_sales_of_a_restarted_node_are_rebuilt() {
    let mut site = Site::new().await;
    let stack = site.with_own_redis(Topology { redis: RedisLayout::Cluster, tls: true, ..Topology::default() });
    let (worker, gateway) = site.start().await;
    let sales: Vec<_> = (0..30).map(|sale| format!("s{sale}")).collect();
    for sale in &sales {
        until("the cluster", async || !worker.post("/sales", sale_spec(sale, 3, Value::Null)).await.is_transient())
            .await;
        gateway.buy_patiently(sale, "u1").await.accepted();
    }
    let epochs = async || column(&worker.read("/sales").await["data"], "epoch");
    let before = epochs().await;

    stack.servers[1].process().end(Signal::SIGKILL);
    stack.servers[1].start().unwrap();

    assert_eq!(join_all(sales.iter().map(|sale| sell_out(&gateway, sale))).await, [2; 30]);
    let rebuilt = epochs().await.iter().zip(before).filter(|(now, before)| *now != before).count();
    assert!((1..30).contains(&rebuilt), "{rebuilt} were rebuilt");
    site.check_books().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn with_three_brokers_an_order_is_accepted_only_when_two_have_it() {
    let stack =
        Stack::up(&run_dir().join("brokers"), Topology { kafka_brokers: 3, flavor: flavor(), ..Topology::default() })
            .unwrap();
    let site = Site::on(&stack).await;
    let (worker, gateway) = site.start().await;
    worker.sale("phone", 10).await;
    let admin: rdkafka::admin::AdminClient<_> = site.kafka().create().unwrap();
    for topic in ["orders", "epochs"].map(|topic| format!("{}.{topic}", site.namespace)) {
        let metadata = admin.inner().fetch_metadata(Some(&topic), Duration::from_secs(20)).unwrap();
        assert!(metadata.topics()[0].partitions().iter().all(|partition| partition.replicas().len() == 3));
        let config = admin
            .describe_configs([&rdkafka::admin::ResourceSpecifier::Topic(&topic)], &Default::default())
            .await
            .unwrap();
        assert_eq!(config[0].as_ref().unwrap().get("min.insync.replicas").unwrap().value.as_deref(), Some("2"));
    }
    let [first, second] = ["kafka", "kafka-2"].map(|name| stack.server(name).unwrap());

    first.process().end(Signal::SIGKILL);
    gateway.stored_order("phone", "with-two").await;
    second.process().end(Signal::SIGKILL);
    assert!(gateway.buy("phone", "with-one").await.is_transient());

    [first, second].iter().for_each(|broker| broker.spawn().unwrap());
    gateway.buy_patiently("phone", "with-one").await.accepted();
    assert_eq!(sell_out(&gateway, "phone").await, 8);
    has(&site.check_books().await["phone"], json!({"orders": 10}));
    stack.down();
}
