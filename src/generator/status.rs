//! A snapshot for health checks and metrics.

use std::ops::Range;
use std::time::Duration;

use super::Generator;
use super::permit::NO_CEILING;
use super::slow_path::Shared;
use crate::error::Error;

/// The state of a generator at one moment. Taking it does no I/O and uses up no ID.
#[derive(Clone, Debug)]
pub struct Status {
    is_ready: bool,
    workers: Range<u64>,
    lease_remaining: Option<Duration>,
    clock_lead: Duration,
    last_store_error: Option<Error>,
}

impl Status {
    pub(super) fn of(ids: &Generator) -> Self {
        let shared = &*ids.shared;
        let Shared { clock, permit, layout, .. } = shared;
        let (now, (first_worker, ticks)) = (clock.now(), permit.get());
        let remaining = layout.tick_start(ticks.end).saturating_sub(now.millis());
        Self {
            is_ready: ids.check_time(now).is_ok() && !now.is_leap && remaining > 0,
            workers: first_worker..first_worker + permit.worker_count,
            lease_remaining: (ticks.end != NO_CEILING).then_some(Duration::from_millis(remaining)),
            clock_lead: Duration::from_millis(clock.lead_millis(now)),
            // In a child, the lock around the error may be held by a thread that is not there.
            last_store_error: shared
                .process
                .check()
                .ok()
                .and_then(|()| shared.workers.last_error()),
        }
    }

    /// Whether IDs can be issued: the generator is open, and its lease, clock and layout allow it.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// The worker ids in use. They can change after a lease was lost.
    pub fn workers(&self) -> Range<u64> {
        self.workers.clone()
    }

    /// How long IDs would keep flowing if the store went away now. `None` without a lease.
    pub fn lease_remaining(&self) -> Option<Duration> {
        self.lease_remaining
    }

    /// How far ID time is ahead of the wall clock. Zero unless the wall clock stepped back.
    pub fn clock_lead(&self) -> Duration {
        self.clock_lead
    }

    /// Why the latest attempt to renew the lease failed. `None` again once one succeeds.
    pub fn last_store_error(&self) -> Option<&Error> {
        self.last_store_error.as_ref()
    }
}
