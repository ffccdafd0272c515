//! Keeps a flood of refusals from taking the time that purchases need.
//!
//! A refusal costs about half as much as a purchase, and a script asks again the moment that it has one.
//! Only holding its answer back slows it down.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// 4,000 refusals a second, which take about a twentieth of a thread's time.
const INTERVAL: Duration = Duration::from_micros(250);
/// A second's worth may go at once.
const BURST: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_millis(500);

pub struct Brake {
    /// When the allowance is whole again.
    whole_at: Cell<Instant>,
}

impl Brake {
    pub fn new() -> Self {
        Self { whole_at: Cell::new(Instant::now()) }
    }

    pub async fn apply(&self) {
        match self.hold(Instant::now()) {
            // actix-web closes the connection if the answer is ready before it has looked at the body.
            Duration::ZERO => tokio::task::yield_now().await,
            hold => tokio::time::sleep(hold).await,
        }
    }

    fn hold(&self, now: Instant) -> Duration {
        let owed = (self.whole_at.get().saturating_duration_since(now) + INTERVAL).min(BURST + LONGEST_HOLD);
        self.whole_at.set(now + owed);
        owed.saturating_sub(BURST)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_flood_is_held_and_never_for_long() {
        let (brake, start) = (Brake::new(), Instant::now());
        assert!((0..40_000).all(|n| brake.hold(start + INTERVAL * n).is_zero()), "the steady rate");

        let later = start + Duration::from_secs(60);
        let holds: Vec<_> = (0..100_000).map(|_| brake.hold(later)).collect();
        assert_eq!(holds.iter().filter(|hold| hold.is_zero()).count(), 4000);
        assert_eq!((holds[4000], holds[4001], holds[99_999]), (INTERVAL, INTERVAL * 2, LONGEST_HOLD));
        assert!(brake.hold(later + LONGEST_HOLD + INTERVAL).is_zero(), "a flood leaves no debt behind");
    }
}
