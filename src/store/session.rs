//! The store thread's connection: opened on demand, dropped on failure, reopened with backoff.

use std::time::{Duration, Instant};

use super::backend::Backend;
use super::url::Target;
use crate::error::{Error, ErrorKind, Result};

/// Delays that double from 10 ms up to a cap.
pub(crate) struct Backoff {
    cap: Duration,
    delay: Duration,
    until: Instant,
}

impl Backoff {
    const FIRST: Duration = Duration::from_millis(10);
    pub(crate) const LONGEST: Duration = Duration::from_secs(1);

    pub(crate) fn new(cap: Duration) -> Self {
        Self { cap, delay: Duration::ZERO, until: Instant::now() }
    }

    pub(crate) fn record<T>(&mut self, outcome: &Result<T>) {
        self.delay = match outcome {
            Ok(_) => Duration::ZERO,
            Err(_) => (self.delay * 2).max(Self::FIRST).min(self.cap),
        };
        self.until = Instant::now() + self.delay;
    }

    /// Zero when it is time for another attempt.
    pub(crate) fn left(&self) -> Duration {
        self.until.saturating_duration_since(Instant::now())
    }
}

pub(super) struct Session {
    target: Target,
    /// The connection, or why there is none. `None` before the first attempt and after a break.
    connection: Option<Result<Box<dyn Backend>>>,
    backoff: Backoff,
}

impl Session {
    pub(super) fn new(target: Target) -> Self {
        Self { target, connection: None, backoff: Backoff::new(Backoff::LONGEST / 2) }
    }

    pub(super) fn run<T>(&mut self, request: impl Fn(&mut dyn Backend) -> Result<T>) -> Result<T> {
        let (was_open, started) = (matches!(self.connection, Some(Ok(_))), Instant::now());
        let is_broken = |error: &Error| error.kind() == ErrorKind::Store;
        let mut outcome = self.attempt(&request);
        // Servers and proxies close idle connections, which only the next request finds out.
        if was_open
            && outcome.as_ref().is_err_and(is_broken)
            && started.elapsed() < self.target.timeout / 2
        {
            outcome = self.attempt(&request);
        }
        outcome.map_err(|error| error.within(format_args!("{} store", self.target.kind)))
    }

    fn attempt<T>(&mut self, request: impl Fn(&mut dyn Backend) -> Result<T>) -> Result<T> {
        if self.backoff.left().is_zero() {
            self.connection.take_if(|connection| connection.is_err());
        }
        let connection = self.connection.get_or_insert_with(|| {
            let connection = (self.target.connect)();
            self.backoff.record(&connection);
            connection
        });
        let outcome = request(connection.as_mut().map_err(|error| error.clone())?.as_mut());
        if let Err(error) = &outcome
            && error.kind() == ErrorKind::Store
        {
            #[cfg(feature = "tracing")]
            tracing::debug!(store = self.target.kind, %error, "dropping the connection");
            // A late reply must not be read as the answer to the next request.
            self.connection = None;
        }
        outcome
    }
}
