//! The slow path: take any number of IDs, and where the anchor does not serve, read the wall
//! clock, run every check and set a new one.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use super::Generator;
use super::permit::{Permit, WorkerSource};
use super::word::{CLOSED, Word};
use crate::clock::anchor::Window;
use crate::clock::{Reading, RunningClock};
use crate::error::{Error, Reason, Result};
use crate::id::Id;
use crate::layout::Layout;
use crate::sys::fork::Process;

/// What the clones and shards of one built generator have in common, off the fast path.
pub(crate) struct Shared {
    pub clock: RunningClock,
    pub permit: Arc<Permit>,
    pub layout: Layout,
    pub workers: Box<dyn WorkerSource>,
    pub process: Process,
    pub max_wait: Option<Duration>,
    /// Relaxed: a statistic.
    pub waits: AtomicU64,
}

impl Generator {
    pub(crate) fn take_one(&self, word: &Word) -> Result<Id> {
        let (first, indices) = self.take(word, 1)?;
        Ok(Id::from_bits(word.grid.id_at(first, indices.start)))
    }

    /// Fills the front of `ids` from one tick, and returns how many that took.
    pub(crate) fn take_into(&self, word: &Word, ids: &mut [Id]) -> Result<usize> {
        if ids.is_empty() {
            return Ok(0);
        }
        let (first, indices) = self.take(word, ids.len() as u64)?;
        let count = indices.end - indices.start;
        word.grid.write(first, indices, ids);
        Ok(count as usize)
    }

    /// Takes 1 to `count` IDs. Returns the word's first ID in their tick, and their indices in it.
    fn take(&self, word: &Word, count: u64) -> Result<(u64, Range<u64>)> {
        let (grid, mut base) = (&word.grid, self.base_on_any_counter());
        let mut last = word.last();
        loop {
            let first =
                match base.filter(|base| grid.used(base + word.offset, last) < grid.capacity) {
                    Some(base) => base + word.offset,
                    None => *base.insert(self.base_by_wall_clock(word, last)?) + word.offset,
                };
            let start = self.tick_start.after(word, first, last);
            let start = start.unwrap_or_else(|| grid.used(first, last));
            let end = start + count.min(grid.capacity - start);
            match word.advance(last, grid.id_at(first, end - 1)) {
                Ok(_) => return Ok((first, start..end)),
                Err(newer) => last = newer,
            }
        }
    }

    /// Reads the wall clock, and returns the base of a tick that passes every check and has room
    /// above `last`.
    #[inline(always)]
    pub(super) fn base_by_wall_clock(&self, word: &Word, last: u64) -> Result<u64> {
        let Shared { layout, clock, permit, .. } = &*self.shared;
        let version = self.anchor().version();
        let (count, now) = (clock.count(), clock.now());
        let (worker, permitted) = permit.get();

        let (tick, end) = (layout.tick_at(now.millis()), permitted.end.min(layout.tick_count()));
        let base = (tick << layout.time_shift()) + (worker << layout.worker_shift());
        let is_usual = (permitted.start..end).contains(&tick)
            && last < base
            && !(now.is_leap || clock.max_skew_millis.is_some() || self.anchor().is_closed());
        if !is_usual
            && let later = self.check(word, last, now, (worker, permitted))?
            && later > base
        {
            return Ok(later);
        }
        let (micros_left, permitted) = (now.micros_until(layout.tick_start(tick + 1)), end - tick);
        self.anchor().set(
            clock,
            &self.anchor_line.calibration,
            Window { version, count, now, base, micros_left, permitted },
        );
        Ok(base)
    }

    /// The base to use at `now`, or why there is none.
    #[cold]
    fn check(
        &self,
        word: &Word,
        last: u64,
        now: Reading,
        permit: (u64, Range<u64>),
    ) -> Result<u64> {
        let (Shared { layout, workers, .. }, (worker, permitted)) = (&*self.shared, permit);
        if last == CLOSED {
            return Err(Reason::Closed.error());
        }
        self.check_time(now)?;
        // The word is ahead of `now` if it was stamped just before the wall clock stepped back.
        let tick = layout.tick_at(now.millis()).max(layout.tick_of(last));
        if now.is_leap || tick.max(permitted.start) >= permitted.end {
            return Err(
                Reason::LeaseExpired { renewal_is_near: workers.hurry(now.millis()) }.error()
            );
        }
        let base = (tick << layout.time_shift()) + (worker << layout.worker_shift());
        if tick < permitted.start || word.grid.used(base + word.offset, last) == word.grid.capacity
        {
            return Err(self.used_up(now, tick, permitted.start.max(tick + 1)));
        }
        Ok(base)
    }

    /// The checks that depend on neither a word nor a lease.
    pub(super) fn check_time(&self, now: Reading) -> Result<()> {
        let Shared { layout, clock, process, .. } = &*self.shared;
        process.check()?;
        if self.anchor().is_closed() {
            return Err(Reason::Closed.error());
        }
        if now.millis() >= layout.end_millis() && !now.is_leap {
            return Err(Reason::LayoutEnded { end_millis: layout.end_millis() }.error());
        }
        if let Some(limit_millis) = clock.max_skew_millis
            && let lead_millis = clock.lead_millis(now)
            && lead_millis > limit_millis.into()
        {
            return Err(Reason::Skew { lead_millis, limit_millis }.error());
        }
        Ok(())
    }

    pub(crate) fn used_up(&self, mut now: Reading, tick: u64, next_tick: u64) -> Error {
        let Shared { layout, clock, .. } = &*self.shared;
        if now.millis() < layout.tick_start(tick) {
            now = clock.catch_up(layout.tick_start(tick));
        }
        Reason::TickUsedUp { wait_micros: now.micros_until(layout.tick_start(next_tick)) }.error()
    }
}
