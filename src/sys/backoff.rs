//! How long to wait before a store is tried again.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::event::WaitNotice;

/// Delays that double up to a cap. Each is cut by up to half at random, so that a crowd spreads out.
pub(crate) struct Backoff {
    first: Duration,
    cap: Duration,
    delay: Duration,
    until: Instant,
}

impl Backoff {
    pub(crate) const FIRST: Duration = Duration::from_millis(10);
    pub(crate) const LONGEST: Duration = Duration::from_millis(500);

    pub(crate) fn up_to(cap: Duration) -> Self {
        Self::between(Self::FIRST, cap)
    }

    pub(crate) fn between(first: Duration, cap: Duration) -> Self {
        Self { first, cap, delay: Duration::ZERO, until: Instant::now() }
    }

    /// Counts a failure, and returns the delay that follows it.
    pub(crate) fn fail(&mut self) -> Duration {
        self.delay = (self.delay * 2).max(self.first).min(self.cap);
        let delay = self.delay - self.delay * (random() % 512) as u32 / 1024;
        self.until = Instant::now() + delay;
        delay
    }

    /// Starts again from the shortest delay, after a success.
    pub(crate) fn reset(&mut self) {
        *self = Self::between(self.first, self.cap);
    }

    /// Zero when it is time for another attempt.
    pub(crate) fn left(&self) -> Duration {
        self.until.saturating_duration_since(Instant::now())
    }
}

/// Repeats `attempt` for up to `limit`, as long as it fails in a way that may pass.
pub(crate) fn retry<T>(limit: Duration, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (started, mut backoff) = (Instant::now(), Backoff::up_to(Backoff::LONGEST));
    let mut notice = WaitNotice::new();
    loop {
        match attempt() {
            Err(error) if error.is_transient() && started.elapsed() + backoff.fail() <= limit => {
                notice.retrying(&error, limit.saturating_sub(started.elapsed()));
                std::thread::sleep(backoff.left());
            }
            outcome => return outcome,
        }
    }
}

/// A random number, for jitter and for holders' names. The process id and the time are mixed in, since a forked child
/// inherits the hasher's keys.
pub(crate) fn random() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::SystemTime::now()))
}
