//! Background work: each loop is one bounded step, repeated.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::error::{Error, Result};
use tokio_util::sync::CancellationToken;

/// A step's calls all time out, so one that takes this long is stuck.
const STUCK_AFTER: Duration = Duration::from_secs(120);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub trait Step: Send + 'static {
    /// Does some work, and says how long to rest.
    fn step(&mut self) -> impl Future<Output = Result<Duration>> + Send;
}

#[derive(Clone, Default)]
pub struct Loops {
    beats: Arc<Mutex<BTreeMap<&'static str, Instant>>>,
    /// Is cancelled once the schema and the topics exist and the loops run.
    pub started: CancellationToken,
    pub stopping: CancellationToken,
}

impl Loops {
    /// Runs the loop, and fails the health check if it stops reporting.
    pub fn watch(&self, name: &'static str, step: impl Step) {
        self.run(Some(name), step);
    }

    /// For a loop whose step may rightly take long.
    pub fn unwatched(&self, step: impl Step) {
        self.run(None, step);
    }

    fn run(&self, name: Option<&'static str>, mut step: impl Step) {
        let loops = self.clone();
        tokio::spawn(async move {
            while !loops.stopping.is_cancelled() {
                name.inspect(|name| loops.beat(name));
                let rest = step.step().await.inspect_err(log).unwrap_or(PAUSE_AFTER_FAILURE);
                if !rest.is_zero() {
                    tokio::time::sleep(rest).await;
                }
            }
        });
    }

    pub fn beat(&self, name: &'static str) {
        self.beats.lock().expect("no panic holds this lock").insert(name, Instant::now());
    }

    pub fn stuck(&self) -> Vec<&'static str> {
        let beats = self.beats.lock().expect("no panic holds this lock");
        beats.iter().filter(|(_, at)| at.elapsed() > STUCK_AFTER).map(|(name, _)| *name).collect()
    }
}

pub fn log(error: &Error) {
    match error {
        Error::Outage(outage) => outage.log(),
        Error::Refused(refusal) => tracing::warn!("{refusal}"),
    }
}
