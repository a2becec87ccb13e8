//! The cold path: read the clock, run every check, and take IDs from a lane.

use std::ops::Range;
use std::time::Duration;

use super::grant::Grantor;
use super::lane::{CLOSED, Lane};
use super::quiet::QuietStart;
use crate::beat;
use crate::clock::{Freshness, Reading, RunningClock};
use crate::error::{Reason, Result};
use crate::fork::Origin;
use crate::id::Id;
use crate::layout::Layout;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::Relaxed;

/// What the clones and shards of one built generator have in common.
pub(crate) struct Issuer {
    pub layout: Layout,
    pub clock: RunningClock,
    pub grantor: Box<dyn Grantor>,
    pub origin: Origin,
    pub max_wait: Option<Duration>,
    pub quiet_start: Option<QuietStart>,
    /// Relaxed: the beat that follows publishes it.
    pub closed: AtomicBool,
}

#[derive(Clone, Copy)]
pub(crate) enum Want {
    One,
    RestOfRow,
    /// Up to this many IDs, at least one, with no fast path to follow.
    Batch(usize),
}

/// IDs of one tick that now belong to the caller.
pub(crate) struct Taken {
    origin: u64,
    indices: Range<u64>,
    pub first: u64,
    /// The last ID in the row of `first`.
    pub row_last: u64,
    pub freshness: Freshness,
}

impl Issuer {
    pub(crate) fn take(&self, lane: &Lane, want: Want) -> Result<Taken> {
        self.origin.check()?;
        let (now, freshness) = match want {
            // This spares a batch the counter, and leaves the ticker parked.
            Want::Batch(_) => (self.clock.now(), Freshness::STALE),
            _ => self.clock.now_with_freshness(),
        };
        self.check(now)?;
        let grid = &lane.grid;
        let mut last = lane.last();
        loop {
            let (origin, start) = self.next_free(lane, last, now)?;
            let row_end = grid.row_end(start);
            let end = match want {
                Want::One => start + 1,
                Want::Batch(count) => start + (count as u64).min(grid.capacity - start),
                Want::RestOfRow => row_end,
            };
            match lane.advance(last, grid.id_at(origin, end - 1)) {
                Ok(_) => {
                    let (first, row_last) =
                        (grid.id_at(origin, start), grid.id_at(origin, row_end - 1));
                    return Ok(Taken { origin, indices: start..end, first, row_last, freshness });
                }
                Err(newer) => last = newer,
            }
        }
    }

    /// Fills the front of `ids` from one tick, and returns how many that took.
    pub(crate) fn take_into(&self, lane: &Lane, ids: &mut [Id]) -> Result<usize> {
        if ids.is_empty() {
            return Ok(0);
        }
        let Taken { origin, indices, .. } = self.take(lane, Want::Batch(ids.len()))?;
        let count = indices.end - indices.start;
        lane.grid.write(origin, indices, ids);
        Ok(count as usize)
    }

    /// The checks that do not depend on a lane.
    pub(super) fn check(&self, now: Reading) -> Result<()> {
        if self.closed.load(Relaxed) {
            return Err(Reason::Closed.error());
        }
        if now.millis() >= self.layout.end_millis() {
            return Err(Reason::LayoutEnded { end_millis: self.layout.end_millis() }.error());
        }
        if let Some(limit_millis) = self.clock.max_skew_millis
            && let lead_millis = self.clock.lead_millis(now)
            && lead_millis > limit_millis.into()
        {
            return Err(Reason::Skew { lead_millis, limit_millis }.error());
        }
        Ok(())
    }

    /// The origin of the tick to use, and the index of its first free ID.
    fn next_free(&self, lane: &Lane, last: u64, now: Reading) -> Result<(u64, u64)> {
        if last == CLOSED {
            return Err(Reason::Closed.error());
        }
        let layout = &self.layout;
        // The word can be ahead of `now` if this thread was delayed, but never ahead of ID time.
        let tick = layout.tick_at(now.millis()).max(layout.tick_of(last));
        let (first_worker, ticks) = self.grantor.grant().get();
        if tick.max(ticks.start) >= ticks.end {
            return Err(Reason::LeaseExpired { renewal_is_near: self.grantor.hurry() }.error());
        }
        let origin_of = |tick: u64| {
            (tick << layout.time_shift())
                + ((first_worker + lane.worker_offset) << layout.worker_shift())
        };
        let used = lane.grid.used(origin_of(tick), last);
        if tick < ticks.start || used == lane.grid.capacity {
            // Counting from the start of `tick` keeps a delayed thread from waiting out its delay.
            let next = now.micros_until(layout.tick_start(ticks.start.max(tick + 1)));
            let wait_micros = next - now.micros_until(layout.tick_start(tick));
            return Err(Reason::TickUsedUp { wait_micros }.error());
        }
        let start = match &self.quiet_start {
            Some(quiet) if used == 0 => {
                let before = tick.checked_sub(1).map(origin_of);
                quiet.first_index(before.map_or(0, |origin| lane.grid.used(origin, last)))
            }
            _ => used,
        };
        Ok((origin_of(tick), start))
    }

    pub(crate) fn close(&self) -> Result<()> {
        self.origin.check()?;
        self.closed.store(true, Relaxed);
        beat::bump();
        self.grantor.release()
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;
    use crate::{Clock, Generator, ManualClock};

    #[test]
    fn a_delayed_thread_is_not_told_to_wait_out_its_delay() {
        let time = ManualClock::at_millis(1_800_000_000_000);
        let ids = Generator::builder().worker(1).clock(Clock::manual(&time)).build().unwrap();
        let before_the_delay = ids.issuer.clock.now();
        time.advance(Duration::from_millis(50));
        ids.try_fill(&mut [Id::MIN; 4096]).unwrap();

        let error = ids.issuer.next_free(&ids.lane, ids.lane.last(), before_the_delay).unwrap_err();
        assert_eq!(error.retry_after(), Some(Duration::from_millis(1)));
    }
}
