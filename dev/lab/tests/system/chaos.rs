use lab::chaos::{Options, run};

/// One fault of each family. `cargo xtask chaos` has them all, alone and together.
#[tokio::test(flavor = "multi_thread")]
async fn a_short_run_of_faults_breaks_no_promise() {
    let only = [
        "snapshot",
        "failover",
        "before it publishes",
        "rebuild: barrier",
        "SIGKILL Kafka",
        "SIGKILL MySQL",
        "FLUSHALL",
    ];
    let valkey_mariadb = lab::site::flavor() == servers::Flavor::ValkeyAndMariadb;
    let only = only.map(String::from).into();
    run(Options { seed: Some(1), faults: 9, requests: 5000, per_second: 200, timed_orders: 200, only, valkey_mariadb })
        .await
        .unwrap();
}
