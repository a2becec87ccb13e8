//! Which cells a generator may use: a run of worker ids, over a range of ticks.

use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};

use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The ceiling of a grant that is not leased.
pub(crate) const NO_CEILING: u64 = u64::MAX;

/// The first worker id, and the ticks from a floor up to but not including a ceiling.
///
/// One thread writes it and any may read, without waiting. The writer stores `start` and then
/// releases `ceiling`; a reader acquires `ceiling` and then loads `start`. So a new ceiling is never
/// paired with the old worker. The old ceiling may be paired with the new start, but a new floor is
/// never below the old ceiling, so that pair allows no tick at all.
/// Model: `a_new_grant_never_mixes_with_the_old`.
pub(crate) struct Grant {
    /// The floor, packed above the first worker id.
    start: AtomicU64,
    ceiling: AtomicU64,
    worker_bits: u32,
    pub worker_count: u64,
}

impl Grant {
    pub(crate) fn new(layout: &Layout, workers: Range<u64>, ceiling: u64) -> Self {
        Self {
            start: AtomicU64::new(workers.start),
            ceiling: AtomicU64::new(ceiling),
            worker_bits: layout.worker_bits(),
            worker_count: workers.end - workers.start,
        }
    }

    /// The first worker id and the ticks.
    pub(crate) fn get(&self) -> (u64, Range<u64>) {
        let ceiling = self.ceiling.load(Acquire);
        let start = self.start.load(Relaxed);
        (start % (1 << self.worker_bits), (start >> self.worker_bits)..ceiling)
    }

    pub(crate) fn raise(&self, ceiling: u64) {
        self.ceiling.fetch_max(ceiling, Release);
    }

    /// Moves to another first worker or past a gap, starting no lower than the old ceiling.
    pub(crate) fn replace(&self, first_worker: u64, ticks: Range<u64>) {
        let floor = ticks.start.max(self.ceiling.load(Relaxed)).min(u64::MAX >> self.worker_bits);
        self.start.store((floor << self.worker_bits) + first_worker, Relaxed);
        self.raise(ticks.end);
    }
}

/// Whoever stands behind a grant: this process's table of claims, or a lease.
pub(crate) trait Grantor: Send + Sync + UnwindSafe + RefUnwindSafe {
    fn grant(&self) -> &Grant;

    /// Says, without blocking, that a caller is at the ceiling. True if it may rise soon.
    fn hurry(&self) -> bool {
        false
    }

    fn last_error(&self) -> Option<Error> {
        None
    }

    /// Gives the worker ids up. Calling it again does nothing.
    fn release(&self) -> Result<()>;
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;

    #[test]
    fn a_new_grant_starts_above_the_old_ceiling_and_never_wraps() {
        let grant = Grant::new(&Layout::DEFAULT, 3..4, 50);
        grant.replace(1023, 40..60);
        assert_eq!(grant.get(), (1023, 50..60));
        grant.replace(7, Range { start: 1 << 60, end: 70 });
        assert!(grant.get().0 == 7 && grant.get().1.is_empty());
    }
}
