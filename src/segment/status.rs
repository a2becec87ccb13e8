//! A snapshot for health checks and metrics.

use super::supply::Supply;
use crate::error::Error;
use crate::sys::sync::lock;

/// The state of a [`Segments`](crate::Segments) handle at one moment. Taking it does no I/O and uses up no number.
#[derive(Clone, Debug, Default)]
pub struct SegmentsStatus {
    is_ready: bool,
    buffered: u64,
    step: u64,
    waits: u64,
    failed_loads: u64,
    server_changes: u64,
    is_server_unknown: bool,
    last_store_error: Option<Error>,
}

impl SegmentsStatus {
    /// `None` is a child that has not used its handle yet.
    pub(super) fn of(supply: Option<&Supply>) -> Self {
        let Some(supply) = supply else { return Self { is_ready: true, ..Self::default() } };
        let (state, buffered) = (lock(&supply.state), supply.buffer.len());
        Self {
            is_ready: buffered > 0 || state.failure.is_none(),
            buffered,
            step: state.step,
            waits: state.waits,
            failed_loads: state.failed_loads,
            server_changes: state.source.server_changes,
            is_server_unknown: state.source.is_server_unknown,
            last_store_error: state.failure.clone().map(|failure| failure.0),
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
        self.step
    }

    /// How many times a call has had to wait for the store.
    pub fn waits(&self) -> u64 {
        self.waits
    }

    /// How many attempts to load a range have failed.
    pub fn failed_loads(&self) -> u64 {
        self.failed_loads
    }

    /// How many fail-overs and restores this handle has met. Each stops the counter, unless it has a
    /// [skip](crate::SegmentsBuilder::skip_after_failover).
    pub fn server_changes(&self) -> u64 {
        self.server_changes
    }

    /// Whether the store hides which server it is on, so that a fail-over would go unseen. Only a counter with a
    /// skip runs there.
    pub fn is_server_unknown(&self) -> bool {
        self.is_server_unknown
    }

    /// Why the latest attempt to load a range failed. `None` again once the fault has passed.
    pub fn last_store_error(&self) -> Option<&Error> {
        self.last_store_error.as_ref()
    }
}
