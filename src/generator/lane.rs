//! The state word that uniqueness rests on.

use std::ops::Range;
use std::sync::Arc;

use crossbeam_utils::CachePadded;

use super::grid::Grid;
use crate::layout::Layout;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;

/// The word of a closed lane. It is above every ID and every limit, so no fast path accepts it.
pub(super) const CLOSED: u64 = u64::MAX;

/// A slice of worker ids, and the highest ID taken from it.
///
/// IDs are taken only by `advance`, which replaces the newest value of the word with a larger one
/// and owns what lies between. So none is taken twice, and a call that returned before another
/// began has the smaller ID. That holds under `Relaxed`, since all writes to one word are totally
/// ordered and nothing else is published through it. Models: `racing_threads_never_share_an_id`,
/// `an_id_taken_after_a_hand_off_is_larger`.
pub(crate) struct Lane {
    last: CachePadded<AtomicU64>,
    /// Counted from the grant's first worker.
    pub(super) worker_offset: u64,
    pub(crate) grid: Grid,
}

impl Lane {
    /// One lane per slice. The word starts at 0, so the ID 0 is never issued.
    pub(crate) fn each(layout: &Layout, slices: &[Range<u64>]) -> Vec<Arc<Self>> {
        let lane = |slice: &Range<u64>| Self {
            last: CachePadded::new(AtomicU64::new(0)),
            worker_offset: slice.start,
            grid: Grid::new(layout, slice.end - slice.start),
        };
        slices.iter().map(lane).map(Arc::new).collect()
    }

    #[inline(always)]
    pub(super) fn last(&self) -> u64 {
        self.last.load(Relaxed)
    }

    /// Takes the IDs above `seen` up to `new`, or returns what the word holds instead of `seen`.
    #[inline(always)]
    pub(super) fn advance(&self, seen: u64, new: u64) -> Result<u64, u64> {
        self.last.compare_exchange(seen, new, Relaxed, Relaxed)
    }

    /// Returns the unissued end of a row that a shard took, unless the word has moved on since.
    ///
    /// Only the IDs above `issued` become free, and their one owner has let go of them. The word
    /// stays in the same tick. Model: `a_returned_shard_continues_above_its_last_id`.
    pub(crate) fn give_back(&self, row_last: u64, issued: u64) {
        self.last.compare_exchange(row_last, issued, Relaxed, Relaxed).ok();
    }

    /// Closes every lane, and returns the first tick that none of them has touched.
    ///
    /// Each `advance` comes before the swap and is counted, or after it and fails.
    /// Model: `no_id_is_issued_past_a_released_ceiling`.
    pub(crate) fn close_all(lanes: &[Arc<Self>], layout: &Layout) -> u64 {
        let lasts = lanes.iter().map(|lane| lane.last.swap(CLOSED, Relaxed));
        lasts.filter(|&last| last != CLOSED).max().map_or(0, |last| layout.tick_of(last) + 1)
    }
}
