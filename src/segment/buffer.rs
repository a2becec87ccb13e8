//! The numbers that are in hand: the current range and, behind it, the one loaded last.

use std::ops::Range;

use crossbeam_utils::CachePadded;

use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::{Race, unlikely};

/// The positions in hand, which are the numbers themselves unless the counter has a [stride](super::stride).
///
/// `next` is the first that nobody has taken, the fast path may take those below `limit`, and `start..end` is the
/// range loaded last.
///
/// Numbers are taken only by a compare-and-swap that raises `next`, so none is taken twice and
/// they rise. The rest makes sure that what is taken was granted, and that nothing granted is lost:
///
/// - `limit` is released only after `next` has entered the range that holds it, and is acquired
///   before the swap. A swap that succeeds below it is therefore inside that range.
/// - The store's queue releases `start` and then `end`, and a caller acquires them in the other order.
///   Ranges rise, so a mixed pair is empty.
/// - The queue replaces the pair only once `limit` covers the old one. A caller that sees the new
///   pair sees that limit too, so it finishes the old range before it jumps.
///
/// The jump to the next range is that same swap, so no caller ever waits for another.
/// Models: `a_switch_of_range_repeats_and_loses_nothing`, `a_fill_across_a_switch_takes_only_granted_numbers`.
pub(crate) struct Buffer {
    next: CachePadded<AtomicU64>,
    limit: AtomicU64,
    start: AtomicU64,
    end: AtomicU64,
}

impl Buffer {
    pub(crate) fn new() -> Self {
        let [next, limit, start, end] = [0; 4].map(AtomicU64::new);
        Self { next: CachePadded::new(next), limit, start, end }
    }

    /// The fast path. `None` only says to call `take`.
    #[inline(always)]
    pub(crate) fn take_one(&self) -> Option<u64> {
        let limit = self.limit.load(Acquire);
        let (mut next, mut race) = (self.next.load(Relaxed), Race::default());
        while next < limit {
            let Err(newer) = self.next.compare_exchange(next, next + 1, Relaxed, Relaxed) else {
                return Some(next);
            };
            unlikely();
            race.lost(newer - next, 1, false);
            next = newer;
        }
        None
    }

    /// Takes up to `count` adjacent numbers, and calls `on_room` if the queue may now `offer`.
    pub(crate) fn take(&self, count: u64, on_room: impl FnOnce()) -> Option<Range<u64>> {
        loop {
            // `next` comes first, so that finding nothing is never the effect of a stale range.
            let next = self.next.load(Acquire);
            let (latest, limit) = self.bounds();
            let is_in_latest = next >= limit;
            let open = if is_in_latest { next.max(latest.start)..latest.end } else { next..limit };
            if open.is_empty() {
                return None;
            }
            let taken = open.start..open.end.min(open.start.saturating_add(count));
            if self.next.compare_exchange(next, taken.end, Release, Relaxed).is_err() {
                continue;
            }
            if is_in_latest {
                // The fast path first stops a tenth of the way in, so that a process which needs
                // few numbers does not load a second range only to throw it away.
                let tenth = latest.start + (latest.end - latest.start) / 10;
                let limit = if taken.end <= tenth { tenth } else { latest.end };
                if self.limit.fetch_max(limit, Release) < limit && limit == latest.end {
                    on_room();
                }
            }
            return Some(taken);
        }
    }

    /// Whether the range loaded last is well under way, so that another can wait behind it.
    pub(crate) fn has_room(&self) -> bool {
        let (latest, limit) = self.bounds();
        limit >= latest.end
    }

    /// Adds a range, which must lie above all earlier ones. Only the store's queue calls this, after `has_room`.
    pub(crate) fn offer(&self, range: Range<u64>) {
        self.start.store(range.start, Release);
        self.end.store(range.end, Release);
    }

    /// How many positions are in hand.
    pub(crate) fn len(&self) -> u64 {
        let next = self.next.load(Relaxed);
        let (latest, limit) = self.bounds();
        limit.saturating_sub(next) + latest.end.saturating_sub(latest.start.max(limit).max(next))
    }

    /// The range loaded last and `limit`, read in the order that the argument above needs.
    fn bounds(&self) -> (Range<u64>, u64) {
        let end = self.end.load(Acquire);
        (self.start.load(Acquire)..end, self.limit.load(Acquire))
    }
}
