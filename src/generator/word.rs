//! The word that uniqueness rests on.

use std::ops::Range;
use std::sync::Arc;

use super::grid::Grid;
use crate::layout::Layout;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;

/// A closed word. It is above every ID, so no path accepts it.
pub(super) const CLOSED: u64 = u64::MAX;

/// The highest ID taken from a slice of the worker ids.
///
/// IDs are taken only by `advance`, which replaces the newest value of the word with a larger one
/// and owns what lies between. So none is taken twice, and a call that returned before another
/// began has the smaller ID. That holds under `Relaxed`, since all writes to one word are totally
/// ordered and nothing else is published through it. Models: `racing_threads_never_share_an_id`,
/// `an_id_taken_after_a_hand_off_is_larger`.
// A call reads the first 64 bytes. x86 fetches lines in pairs, and Apple's Arm has lines of 128.
#[repr(C, align(128))]
pub(crate) struct Word {
    last: AtomicU64,
    pub(super) turn: std::sync::atomic::AtomicU64,
    /// A last ID at most this far below a tick was an eighth of a sequence into the tick before.
    pub(super) busy_gap: u64,
    /// From the first worker id of the permit to that of the slice, as a difference of IDs.
    pub offset: u64,
    pub grid: Grid,
    /// For a shard: the generation of the generators whose thread or handle holds it, or 0.
    pub holder: AtomicU64,
}

impl Word {
    /// One word per slice. Each starts at 0, so the ID 0 is never issued.
    pub(crate) fn each(layout: &Layout, slices: &[Range<u64>], seed: u64) -> Arc<[Self]> {
        let word = |slice: &Range<u64>| Self {
            last: AtomicU64::new(0),
            turn: (seed << 16).into(),
            busy_gap: (1 << layout.time_shift()) - (1 << layout.sequence_bits()) / 8,
            offset: slice.start << layout.worker_shift(),
            grid: Grid::new(layout, slice.end - slice.start),
            holder: AtomicU64::new(0),
        };
        slices.iter().map(word).collect()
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

    /// The first tick that none of the words has touched so far.
    pub(super) fn first_unused_tick(words: &[Self], layout: &Layout) -> u64 {
        words
            .iter()
            .map(Self::last)
            .max()
            .filter(|&last| last > 0)
            .map_or(0, |last| layout.tick_of(last) + 1)
    }

    /// Closes every word, and returns the first tick that none of them has touched.
    ///
    /// Each `advance` comes before the swap and is counted, or after it and fails.
    /// Model: `no_id_is_issued_past_a_released_ceiling`.
    pub(crate) fn close_all(words: &[Self], layout: &Layout) -> u64 {
        let lasts = words.iter().map(|word| word.last.swap(CLOSED, Relaxed));
        lasts.filter(|&last| last != CLOSED).max().map_or(0, |last| layout.tick_of(last) + 1)
    }
}
