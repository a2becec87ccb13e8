//! The word that uniqueness rests on.

use std::ops::Range;

use super::grid::Grid;
use crate::layout::Layout;
use crate::sys::sync::atomic::Ordering::Relaxed;
use crate::sys::sync::atomic::{AtomicBool, AtomicU64};

/// A closed word. It is above every ID, so no path accepts it.
pub(super) const CLOSED: u64 = u64::MAX;

/// The highest ID taken from a slice of the worker ids.
///
/// IDs are taken only by `advance`, which replaces the newest value of the word with a larger one
/// and owns what lies between. So none is taken twice, and a call that returned before another
/// began has the smaller ID. That holds under `Relaxed`, since all writes to one word are totally
/// ordered and nothing else is published through it. Models: `racing_threads_never_share_an_id`,
/// `an_id_taken_after_a_hand_off_is_larger`.
// What starts a tick comes first, to share a cache line with the anchor before it.
#[repr(C)]
pub(crate) struct Word {
    last: AtomicU64,
    /// Varies where quiet ticks start.
    pub(super) turn: std::sync::atomic::AtomicU64,
    /// From a tick's base to the slice's first ID in it.
    pub offset: u64,
    pub grid: Grid,
    /// For a shard: whether a thread or a handle owns it.
    pub is_owned: AtomicBool,
}

impl Word {
    /// It starts at 0, so the ID 0 is never issued.
    pub(super) fn new(layout: &Layout, slice: &Range<u64>, seed: u64) -> Self {
        Self {
            is_owned: AtomicBool::new(false),
            grid: Grid::new(layout, slice.end - slice.start),
            offset: slice.start << layout.worker_shift(),
            turn: (seed << 16).into(),
            last: AtomicU64::new(0),
        }
    }

    #[inline(always)]
    pub(crate) fn last(&self) -> u64 {
        self.last.load(Relaxed)
    }

    /// Takes the IDs above `seen` up to `new`, or returns what the word holds instead of `seen`.
    #[inline(always)]
    pub(crate) fn advance(&self, seen: u64, new: u64) -> Result<u64, u64> {
        self.last.compare_exchange(seen, new, Relaxed, Relaxed)
    }

    /// Returns the unissued end of what a shard took, unless the word has moved on since.
    ///
    /// Only the IDs above `issued` become free, and their one owner has let go of them. The word
    /// stays in the same tick. Model: `a_returned_shard_continues_above_its_last_id`.
    pub(crate) fn give_back(&self, taken: u64, issued: u64) {
        self.last.compare_exchange(taken, issued, Relaxed, Relaxed).ok();
    }

    /// Returns the last ID, and lets nobody take another.
    ///
    /// Each `advance` comes before the swap and is counted, or after it and fails.
    /// Model: `no_id_is_issued_past_a_released_ceiling`.
    pub(super) fn close(&self) -> u64 {
        self.last.swap(CLOSED, Relaxed)
    }
}
