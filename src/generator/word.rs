//! The word that uniqueness rests on, and the permit beside it.
//!
//! Both lie in memory that several processes can share. A process can die between any two writes,
//! so each is a single atomic that makes sense alone.

use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::grid::Grid;
use crate::error::Result;
use crate::layout::Layout;
use crate::sys::memory::{Element, Memory, Zeroed};
use crate::sys::sync::atomic::AtomicU64;

/// What the processes share for one slice of the worker ids.
// The layout is fixed, since other builds map it too. x86 and Apple's cores fetch 128 bytes at once.
#[derive(Default)]
#[repr(C, align(128))]
pub(crate) struct SharedWord {
    /// The highest ID taken. It starts at 0, so the ID 0 is never issued.
    pub(super) last: AtomicU64,
    /// The first ID that may not be issued: the ceiling's tick, and the slice's first worker id.
    pub(super) permit: AtomicU64,
    /// A counter that picks the first sequence number of a quiet tick.
    pub(super) turn: std::sync::atomic::AtomicU64,
}

// SAFETY: it holds nothing but atomic integers.
unsafe impl Zeroed for SharedWord {}

/// One slice of a generator's worker ids: its shared state, and where its IDs lie in a tick.
///
/// A call acquires `last`, then acquires the permit, then swaps `last`. That makes two changes safe
/// while calls run, in any process:
///
/// - A *grant* raises `last` to the floor and then releases the permit. A call that sees the new
///   permit therefore swaps a value that is at the floor or above.
///   Model: `a_new_worker_id_is_never_used_below_its_floor`.
/// - A *revocation* clears the permit's ceiling and then adds one to `last`, with Release. A call
///   that read `last` before that either swaps first and is counted, or fails its swap. One that
///   read it after sees no ceiling. Model: `no_id_is_issued_past_a_released_ceiling`.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Word {
    state: Element<SharedWord>,
    pub grid: Grid,
    /// From the generator's first worker id to the slice's, as a distance between IDs.
    offset: u64,
}

impl Deref for Word {
    type Target = SharedWord;

    #[inline(always)]
    fn deref(&self) -> &SharedWord {
        &self.state
    }
}

impl Word {
    /// The tick that the word has reached. The step back undoes what a revocation adds.
    #[inline(always)]
    pub(super) fn tick(&self, layout: &Layout) -> u64 {
        layout.tick_of(self.last.load(Relaxed).saturating_sub(1))
    }

    /// Returns the unissued end of what a shard took, unless the word has moved on since.
    ///
    /// Only the IDs above `issued` become free, and their one owner has let go of them. The word
    /// stays above the value that the shard found. Model: `a_returned_shard_continues_above_its_last_id`.
    pub(super) fn give_back(&self, taken: u64, issued: u64) {
        self.last.compare_exchange(taken, issued, Relaxed, Relaxed).ok();
    }

    /// Ends `permit`, if the word still has it. Returns the highest ID that was taken under it.
    fn revoke(&self, permit: u64, layout: &Layout) -> u64 {
        let no_ceiling = permit % (1 << layout.time_shift());
        self.permit.compare_exchange(permit, no_ceiling, AcqRel, Acquire).ok();
        self.last.fetch_add(1, Release)
    }
}

/// All words of one run of worker ids: one for each shard, and last the generator's own.
#[derive(Clone)]
pub(crate) struct Words {
    pub layout: Layout,
    pub worker_count: u64,
    all: std::sync::Arc<[Word]>,
}

impl Words {
    /// Words that only this process and its forked children can reach.
    pub(crate) fn anonymous(layout: Layout, worker_count: u64, shards: usize) -> Result<Self> {
        Ok(Self::new(layout, worker_count, Memory::anonymous(shards + 1)?))
    }

    /// Splits the worker ids evenly among the shards, and keeps at least one for the last word.
    pub(super) fn new(layout: Layout, worker_count: u64, memory: Memory<SharedWord>) -> Self {
        let shards = memory.len() as u64 - 1;
        let each = (worker_count - 1) / shards.max(1);
        let word = |(index, state)| {
            let count = if index < shards { each } else { worker_count - shards * each };
            let offset = (index * each) << layout.worker_shift();
            Word { state, grid: Grid::new(&layout, count), offset }
        };
        Self { layout, worker_count, all: (0..).zip(memory.into_elements()).map(word).collect() }
    }

    /// The word of the calls that use no shard.
    pub(crate) fn own(&self) -> &Word {
        &self.all[self.all.len() - 1]
    }

    /// The word of a shard. If another process split the worker ids first, and into fewer shards
    /// than this one has, some of this one's have the same word.
    pub(crate) fn of_shard(&self, shard: usize) -> &Word {
        &self.all[shard % (self.all.len() - 1).max(1)]
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Word> {
        self.all.iter()
    }

    /// The worker ids and the ceiling, a tick, of the permit in force.
    pub(crate) fn permit(&self) -> (Range<u64>, u64) {
        let Self { layout, all, worker_count } = self;
        let permit = all[0].permit.load(Acquire);
        let first_worker = (permit % (1 << layout.time_shift())) >> layout.worker_shift();
        (first_worker..first_worker + worker_count, layout.tick_of(permit))
    }

    /// The same ceiling in Unix milliseconds.
    pub(crate) fn ceiling_millis(&self) -> u64 {
        self.layout.tick_start(self.permit().1)
    }

    /// Lets calls use the ticks from `floor` up to the ceiling of `permit`. A word keeps a permit
    /// that runs longer, unless that is the one which this `replaces`.
    pub(super) fn grant(&self, floor: u64, permit: u64, replaces: u64) {
        let below_floor = (floor << self.layout.time_shift()).saturating_sub(1);
        for word in self.iter() {
            word.last.fetch_max(below_floor, Relaxed);
            let (new, replaced) = (permit + word.offset, replaces + word.offset);
            let update = |old| (old < new || old == replaced).then_some(new);
            word.permit.fetch_update(Release, Relaxed, update).ok();
        }
    }

    /// Ends `permit`, and returns the first tick that was not used under it.
    pub(super) fn revoke(&self, permit: u64) -> u64 {
        self.tick_after(self.iter().map(|word| word.revoke(permit + word.offset, &self.layout)))
    }

    /// Ends whatever permit the words have, and returns the first tick that they have not used.
    pub(crate) fn retire(&self) -> u64 {
        self.tick_after(self.iter().map(|word| match word.permit.load(Acquire) {
            permit if self.layout.tick_of(permit) > 0 => word.revoke(permit, &self.layout),
            _ => word.last.load(Relaxed),
        }))
    }

    /// The latest tick that any of the words has reached.
    pub(super) fn reached_tick(&self) -> u64 {
        self.iter().map(|word| word.tick(&self.layout)).max().unwrap_or(0)
    }

    /// The first tick that none of the words has touched so far.
    pub(crate) fn first_unused_tick(&self) -> u64 {
        self.tick_after(self.iter().map(|word| word.last.load(Relaxed)))
    }

    fn tick_after(&self, lasts: impl Iterator<Item = u64>) -> u64 {
        lasts.filter(|&last| last > 0).max().map_or(0, |last| self.layout.tick_of(last) + 1)
    }
}
