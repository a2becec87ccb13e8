//! Which cells a generator may use: a run of worker ids, over a range of ticks.

use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The ceiling of worker ids that are not leased.
pub(crate) const NO_CEILING: u64 = u64::MAX;

/// The first worker id, and the ticks from a floor up to but not including a ceiling.
///
/// One thread writes it and any may read, without waiting. The writer stores `start` and then
/// releases `ceiling`; a reader acquires `ceiling` and then loads `start`. So a new ceiling is never
/// paired with the old worker. The old ceiling may be paired with the new start, but a new floor is
/// never below the old ceiling, so that pair allows no tick at all.
/// Model: `a_new_permit_never_mixes_with_the_old`.
pub(crate) struct Permit {
    /// The floor, packed above the first worker id.
    start: AtomicU64,
    ceiling: AtomicU64,
    worker_bits: u32,
    pub worker_count: u64,
}

impl Permit {
    pub(crate) fn new(layout: &Layout, workers: Range<u64>, ceiling: u64) -> Arc<Self> {
        Arc::new(Self {
            start: AtomicU64::new(workers.start),
            ceiling: AtomicU64::new(ceiling),
            worker_bits: layout.worker_bits(),
            worker_count: workers.end - workers.start,
        })
    }

    /// The first worker id and the ticks.
    #[inline]
    pub(crate) fn get(&self) -> (u64, Range<u64>) {
        let ceiling = self.ceiling.load(Acquire);
        let start = self.start.load(Relaxed);
        (start % (1 << self.worker_bits), (start >> self.worker_bits)..ceiling)
    }

    pub(crate) fn raise(&self, ceiling: u64) {
        self.ceiling.fetch_max(ceiling, Release);
    }

    /// Allows no tick until it is replaced. The anchor has to be expired afterwards.
    pub(crate) fn revoke(&self) {
        let (first_worker, ticks) = self.get();
        self.replace(first_worker, ticks);
    }

    /// Moves to another first worker or past a gap, starting no lower than the old ceiling.
    pub(crate) fn replace(&self, first_worker: u64, ticks: Range<u64>) {
        let floor = ticks.start.max(self.ceiling.load(Relaxed)).min(u64::MAX >> self.worker_bits);
        self.start.store((floor << self.worker_bits) + first_worker, Relaxed);
        self.raise(ticks.end);
    }
}

/// A lease's part of a [`Status`](super::Status).
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseReport {
    pub last_error: Option<Error>,
    pub renewals: u64,
    pub failed_renewals: u64,
    pub worker_changes: u64,
    pub damaged_records: u64,
    pub is_server_unknown: bool,
}

/// Where worker ids come from: this process's table of fixed ones, or a lease.
pub(crate) trait WorkerSource: Send + Sync + UnwindSafe + RefUnwindSafe {
    /// Says, without blocking, that a caller is at the ceiling. True if it may rise soon.
    fn hurry(&self, _now_millis: u64) -> bool {
        false
    }

    fn report(&self) -> LeaseReport {
        LeaseReport::default()
    }

    /// Gives the worker ids up. Calling it again does nothing.
    fn release(&self) -> Result<()>;
}
