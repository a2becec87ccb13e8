//! A snapshot for health checks and metrics.

use super::Segments;
use super::refill::Counts;
use crate::error::Error;
use crate::sys::sync::lock;

/// The state of a [`Segments`] handle at one moment. Taking it does no I/O and uses up no number.
#[derive(Clone, Debug, Default)]
pub struct SegmentsStatus {
    is_ready: bool,
    buffered: u64,
    counts: Counts,
    last_store_error: Option<Error>,
}

impl SegmentsStatus {
    pub(super) fn of(Segments { refill, process, .. }: &Segments) -> Self {
        let (is_own, buffered) = (!process.is_inherited(), refill.buffer.len());
        // In a child, the lock may be held by a thread that is not there.
        let state = if is_own { Some(lock(&refill.state)) } else { refill.state.try_lock().ok() };
        let (counts, failure) =
            state.map(|state| (state.counts, state.failure.clone())).unwrap_or_default();
        let last_store_error = failure.map(|failure| failure.0);
        Self {
            is_ready: is_own && (buffered > 0 || last_store_error.is_none()),
            buffered,
            counts,
            last_store_error,
        }
    }

    /// Whether numbers can be had: some are in hand, or the store was working when last tried.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// How many numbers are in hand.
    pub fn buffered(&self) -> u64 {
        self.buffered
    }

    /// How many numbers the latest load asked for.
    pub fn step(&self) -> u64 {
        self.counts.step
    }

    /// How many times a call has had to wait for the store.
    pub fn waits(&self) -> u64 {
        self.counts.waits
    }

    /// How many attempts to load a range have failed.
    pub fn failed_loads(&self) -> u64 {
        self.counts.failed_loads
    }

    /// How many times the counter was found on another server. Numbers can repeat after that,
    /// unless the fail-over lost nothing or [is skipped](crate::SegmentsBuilder::skip_after_failover).
    pub fn server_changes(&self) -> u64 {
        self.counts.server_changes
    }

    /// Whether the store hides which server it is on, so that a fail-over is neither counted nor skipped.
    pub fn is_server_unknown(&self) -> bool {
        self.counts.is_server_unknown
    }

    /// Why the latest attempt to load a range failed. `None` again once the fault has passed.
    pub fn last_store_error(&self) -> Option<&Error> {
        self.last_store_error.as_ref()
    }
}
