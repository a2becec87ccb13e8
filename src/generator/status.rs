//! A snapshot for health checks and metrics.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Generator;
use super::source::WorkerSource;
use crate::error::Error;
use crate::lease::LeaseReport;

/// The state of a generator at one moment. Taking it does no I/O and uses up no ID.
///
/// Its counts only rise, so a blip between two snapshots leaves a trace.
#[derive(Clone, Debug, Default)]
pub struct Status {
    is_ready: bool,
    is_private: bool,
    workers: Range<u64>,
    lease_remaining: Option<Duration>,
    clock_lead: Duration,
    waits: u64,
    lease: LeaseReport,
}

impl Status {
    pub(super) fn of(ids: &Generator) -> Self {
        let (anchor, shared) = (&ids.anchor, &*ids.shared);
        let now = anchor.clock.now();
        let is_usable = anchor.check(now).is_ok();
        let lease =
            if let WorkerSource::Leased(lease) = &shared.source { Some(lease) } else { None };
        if is_usable && anchor.process.is_inherited() {
            // A child that gets no calls because it is not ready must still take the lease over.
            shared.source.watch(now);
        }
        let (workers, ceiling) = shared.words.permit();
        let remaining = anchor.layout.tick_start(ceiling).saturating_sub(now.millis());
        Self {
            is_ready: is_usable && !now.is_leap && remaining > 0,
            is_private: matches!(&shared.source, WorkerSource::Fixed(fixed) if fixed.is_private),
            workers,
            lease_remaining: lease.map(|_| Duration::from_millis(remaining)),
            clock_lead: Duration::from_millis(anchor.clock.lead_millis(now)),
            waits: shared.waits.load(Relaxed),
            lease: lease.map(|lease| lease.report(now)).unwrap_or_default(),
        }
    }

    /// Whether IDs can be issued: the generator is open, and its lease, clock and layout allow it.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Whether its fixed worker ids are counted in memory that only this process and its forked
    /// children share. Another process on this host would then repeat its IDs if it used them too.
    ///
    /// That is so on a manual clock, with [`private`](crate::GeneratorBuilder::private), off Linux, and
    /// where `/dev/shm` is missing or full. A lease needs no sharing, so for one this is false.
    pub fn is_private(&self) -> bool {
        self.is_private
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

    /// Why the latest attempt to renew the lease failed, or that another holder has taken its worker ids.
    /// `None` again once it is renewed and in use.
    pub fn last_store_error(&self) -> Option<&Error> {
        self.lease.last_error.as_ref()
    }

    /// How many times the lease was renewed.
    pub fn renewals(&self) -> u64 {
        self.lease.renewals
    }

    /// How many attempts to renew it have failed.
    pub fn failed_renewals(&self) -> u64 {
        self.lease.failed_renewals
    }

    /// How many calls have had to wait for a tick or a renewal.
    pub fn waits(&self) -> u64 {
        self.waits
    }

    /// How many times the lease has moved to other worker ids.
    pub fn worker_changes(&self) -> u64 {
        self.lease.worker_changes
    }

    /// How many worker ids of the pool had a damaged record when it was last read. They count as
    /// taken until they are [reset](crate::Store::reset_worker). Unlike the others, this can fall.
    pub fn damaged_records(&self) -> u64 {
        self.lease.damaged_records
    }

    /// Whether the store hides which server it is on. The [quarantine](crate::Lease::quarantine) then
    /// cannot see a fail-over, unless that loses a write of a running holder.
    pub fn is_server_unknown(&self) -> bool {
        self.lease.is_server_unknown
    }
}
