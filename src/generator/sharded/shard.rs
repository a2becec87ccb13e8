//! A shard: one word with one owner, who takes IDs a batch at a time.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::error::Result;
use crate::generator::Generator;
use crate::generator::call::one;
use crate::generator::wait::{self, Filling};
use crate::generator::word::Word;
use crate::id::Id;
use crate::sys::fork::Process;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::unlikely;

/// One shard of a [`ShardedGenerator`](super::ShardedGenerator), owned outright: the fastest way
/// to single IDs.
///
/// Its IDs rise. They are distinct from those of other shards, but comparing the two does not tell
/// which came first. Dropping it returns it to its generator.
pub struct Shard {
    batch: Batch,
    claim: Claim,
    pub(crate) ids: Generator,
}

impl Shard {
    pub(super) fn new(ids: Generator, claim: Claim) -> Self {
        Self { batch: Batch::new(), claim, ids }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`Generator::next_id`](crate::Generator::next_id).
    #[inline(always)]
    pub fn next_id(&mut self) -> Result<Id> {
        self.next(true)
    }

    /// Returns the next ID, and never waits.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_next_id`](crate::Generator::try_next_id).
    #[inline(always)]
    pub fn try_next_id(&mut self) -> Result<Id> {
        self.next(false)
    }

    /// Fills `ids` with rising IDs.
    ///
    /// # Errors
    ///
    /// As for [`Generator::fill`](crate::Generator::fill).
    pub fn fill(&mut self, ids: &mut [Id]) -> Result<()> {
        self.batch.give_back(self.claim.word());
        Filling::new(&self.ids, ids, |rest| self.ids.take_into(self.claim.word(), rest)).block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`](crate::Generator::try_fill).
    pub fn try_fill(&mut self, ids: &mut [Id]) -> Result<usize> {
        self.batch.give_back(self.claim.word());
        self.ids.take_into(self.claim.word(), ids)
    }

    #[inline(always)]
    fn next(&mut self, waits: bool) -> Result<Id> {
        let id = self.batch.next_if_fast(&self.ids, || self.claim.word());
        id.map_or_else(|| self.next_slowly(waits), Ok)
    }

    #[cold]
    #[inline(never)]
    fn next_slowly(&mut self, waits: bool) -> Result<Id> {
        let attempt = || self.batch.next_slowly(&self.ids, self.claim.word());
        attempt().or_else(|e| if waits { wait::for_one(&self.ids, attempt) } else { Err(e) })
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        self.batch.give_back(self.claim.word());
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard").field("layout", &self.ids.layout()).finish_non_exhaustive()
    }
}

/// Adjacent IDs that one owner took from its word, and hands out with plain loads and stores.
// The atomics stand in for cells, which a `Shard` could not have and be `Sync`.
#[repr(C)]
pub(super) struct Batch {
    /// The tick in which the owner called last.
    base: AtomicU64,
    /// The last ID handed out, and the last one taken.
    issued: AtomicU64,
    taken: AtomicU64,
    spacing: AtomicU64,
    /// The process that took the batch. In a forked child, the IDs are still the parent's.
    generation: AtomicU64,
    /// How many IDs the owner's latest swap took.
    len: AtomicU64,
}

impl Batch {
    pub(super) const fn new() -> Self {
        let [base, issued, taken, spacing, generation, len] = [const { AtomicU64::new(0) }; 6];
        Self { base, issued, taken, spacing, generation, len }
    }

    /// A shard's fast path. The owner's first ID in a tick is taken alone, as a plain generator takes
    /// it, since at most rates there is no second. Later ones come from the batch.
    #[inline(always)]
    pub(super) fn next_if_fast<'a>(
        &self,
        ids: &Generator,
        word: impl FnOnce() -> &'a Word,
    ) -> Option<Id> {
        // A burst on the coarse clock takes a nanosecond an ID, so it gets past this with one comparison.
        let earlier = self.base.load(Relaxed);
        if ids.anchor.state.load(Relaxed) != earlier {
            unlikely();
            let base = ids.base_by_anchor()?;
            if base != earlier {
                let taken = ids.swap(word(), base, one).ok()?;
                self.base.store(base, Relaxed);
                self.taken.store(0, Relaxed);
                self.len.store(1, Relaxed);
                return Some(Id::from_bits(taken.start));
            }
        }
        let issued = self.issued.load(Relaxed);
        if issued >= self.taken.load(Relaxed) || !self.is_own() {
            unlikely();
            return None;
        }
        let next = issued + self.spacing.load(Relaxed);
        self.issued.store(next, Relaxed);
        Some(Id::from_bits(next))
    }

    /// The next ID, from a new batch if need be.
    pub(super) fn next_slowly(&self, ids: &Generator, word: &Word) -> Result<Id> {
        if let Some(id) = self.next_if_fast(ids, || word) {
            return Ok(id);
        }
        self.give_back(word);
        // Batches grow with use within a tick. They never take its last IDs, so that an owner who falls
        // idle keeps little from others.
        let (grid, tick_mask) = (&word.grid, !ids.below_time);
        let (base, earlier) = (self.base.load(Relaxed), self.len.load(Relaxed));
        let taken = ids.take(word, |first, start| {
            let wanted = if first & tick_mask == base { earlier.saturating_mul(8) } else { 1 };
            let index = grid.index_of(first, start);
            let len = wanted.min((grid.capacity - index) / 2).max(1);
            grid.id_at(first, grid.row_end(index).min(index + len) - 1)
        })?;
        if taken.end - taken.first > ids.busy_from {
            ids.anchor.wake_ticker();
        }
        self.base.store(taken.first & tick_mask, Relaxed);
        self.issued.store(taken.start, Relaxed);
        self.taken.store(taken.end, Relaxed);
        self.spacing.store(grid.spacing, Relaxed);
        self.generation.store(Process::generation(), Relaxed);
        self.len.store((taken.end - taken.start) / grid.spacing + 1, Relaxed);
        Ok(Id::from_bits(taken.start))
    }

    #[inline(always)]
    fn is_own(&self) -> bool {
        self.generation.load(Relaxed) == Process::generation()
    }

    pub(super) fn give_back(&self, word: &Word) {
        let (issued, taken) = (self.issued.load(Relaxed), self.taken.load(Relaxed));
        if issued < taken && self.is_own() {
            word.give_back(taken, issued);
        }
        self.taken.store(0, Relaxed);
    }
}

/// One shard's word, and whether a thread or a handle of this process has it.
pub(super) struct Place {
    word: Word,
    /// The generation of the process that has claimed it, or `FREE`. So in a forked child, which
    /// lacks its parent's threads, every shard is free.
    owner: crate::sys::sync::atomic::AtomicU64,
}

const FREE: u64 = u64::MAX;

impl Place {
    pub(super) fn new(word: &Word) -> Self {
        Self { word: word.clone(), owner: FREE.into() }
    }
}

/// The ownership of one shard, which ends when this is dropped.
///
/// It is taken with Acquire and dropped with Release, so the next owner finds the word as the last
/// one left it. Uniqueness does not rest on that but on the word.
/// Model: `shards_are_claimed_once_and_the_rest_overflow`.
pub(super) struct Claim {
    shards: Arc<[Place]>,
    index: usize,
    generation: u64,
}

impl Claim {
    pub(super) fn take(shards: &Arc<[Place]>) -> Option<Self> {
        let generation = Process::generation();
        let index =
            shards.iter().position(|place| place.owner.swap(generation, Acquire) != generation)?;
        Some(Self { shards: Arc::clone(shards), index, generation })
    }

    #[inline(always)]
    pub(super) fn word(&self) -> &Word {
        &self.shards[self.index].word
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.shards[self.index]
            .owner
            .compare_exchange(self.generation, FREE, Release, Relaxed)
            .ok();
    }
}
