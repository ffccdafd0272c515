//! A value that a crowd reads and only one of them fetches.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use common::error::Result;
use tokio::sync::Mutex;

pub struct Cached<T> {
    /// A failure is kept too, so that an outage does not turn the crowd loose on the store.
    latest: ArcSwapOption<(Instant, Result<Arc<T>>)>,
    fetching: Mutex<()>,
}

impl<T> Default for Cached<T> {
    fn default() -> Self {
        Self { latest: ArcSwapOption::empty(), fetching: Mutex::new(()) }
    }
}

impl<T> Cached<T> {
    pub async fn get<F: Future<Output = Result<T>>>(
        &self,
        max_age: Duration,
        fetch: impl FnOnce() -> F,
    ) -> Result<Arc<T>> {
        let newer_than =
            |age| self.latest.load().as_ref().filter(|latest| latest.0.elapsed() < age).map(|latest| latest.1.clone());
        if let Some(value) = newer_than(max_age) {
            return value;
        }
        let _turn = match self.fetching.try_lock() {
            Ok(turn) => turn,
            // Somebody is fetching. A value that has only just aged is better than a queue.
            Err(_) => match newer_than(max_age * 2) {
                Some(value) => return value,
                None => self.fetching.lock().await,
            },
        };
        if let Some(value) = newer_than(max_age) {
            return value;
        }
        // Boxed, so that the rare fetch does not enlarge every reader's future.
        let value = Box::pin(fetch()).await.map(Arc::new);
        self.latest.store(Some(Arc::new((Instant::now(), value.clone()))));
        value
    }
}
