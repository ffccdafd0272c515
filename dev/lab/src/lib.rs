//! Runs the real binaries against real servers: for the system tests, the demo, the benchmark and the fault test.

pub mod api;
pub mod bench;
pub mod chaos;
pub mod demo;
pub mod load;
pub mod proxy;
pub mod receiver;
pub mod site;
pub mod stores;
pub mod usage;

use std::time::{Duration, Instant};

/// Polls until the check gives a value, and fails after `seconds`.
pub async fn within<T>(seconds: u64, what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        if let Some(value) = check().await {
            return value;
        }
        assert!(Instant::now() < deadline, "after {seconds} s, still waiting for: {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// Polls until the condition holds. The limit is generous, because it only ends a test that has failed.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    within(60, what, async || condition().await.then_some(())).await;
}

pub fn workspace() -> &'static std::path::Path {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .expect("lab lies two levels below the workspace")
}
