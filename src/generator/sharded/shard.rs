//! A shard: one word with one owner, who takes IDs a run at a time.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::error::Result;
use crate::generator::Generator;
use crate::generator::line::ShardWords;
use crate::generator::wait::{self, Filling};
use crate::generator::word::Word;
use crate::id::Id;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::unlikely;

/// One shard of a [`ShardedGenerator`](super::ShardedGenerator), owned outright: the fastest way
/// to single IDs.
///
/// Its IDs rise. They are distinct from those of other shards, but comparing the two does not tell
/// which came first. Dropping it returns it to its generator.
pub struct Shard {
    run: Run,
    claim: Claim,
    pub(crate) ids: Generator,
}

impl Shard {
    pub(super) fn new(ids: Generator, claim: Claim) -> Self {
        Self { run: Run::new(), claim, ids }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`Generator::next_id`](crate::Generator::next_id).
    #[inline(always)]
    pub fn next_id(&mut self) -> Result<Id> {
        self.fast_path().map_or_else(|| self.next_slowly(true), Ok)
    }

    /// Returns the next ID, and never waits.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_next_id`](crate::Generator::try_next_id).
    #[inline(always)]
    pub fn try_next_id(&mut self) -> Result<Id> {
        self.fast_path().map_or_else(|| self.next_slowly(false), Ok)
    }

    /// Fills `ids` with rising IDs.
    ///
    /// # Errors
    ///
    /// As for [`Generator::fill`](crate::Generator::fill).
    pub fn fill(&mut self, ids: &mut [Id]) -> Result<()> {
        self.run.give_back(self.claim.word());
        Filling::new(&self.ids.shared, ids, |rest| self.ids.take_into(self.claim.word(), rest))
            .block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`](crate::Generator::try_fill).
    pub fn try_fill(&mut self, ids: &mut [Id]) -> Result<usize> {
        self.run.give_back(self.claim.word());
        self.ids.take_into(self.claim.word(), ids)
    }

    #[inline(always)]
    fn fast_path(&self) -> Option<Id> {
        // A burst on the coarse clock takes a nanosecond an ID, so it must not jump.
        if !self.ids.anchor().shows(self.run.base()) {
            unlikely();
            let base = self.ids.base()?;
            if base != self.run.base() {
                let id = self.ids.step::<false>(self.claim.word(), base);
                return id.inspect(|_| self.run.enter(base));
            }
        }
        self.run.next()
    }

    #[cold]
    #[inline(never)]
    fn next_slowly(&mut self, waits: bool) -> Result<Id> {
        let attempt = || self.run.next_slowly(&self.ids, self.claim.word());
        attempt().or_else(|e| if waits { wait::for_one(&self.ids.shared, attempt) } else { Err(e) })
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        self.run.give_back(self.claim.word());
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard").field("layout", &self.ids.layout()).finish_non_exhaustive()
    }
}

/// Adjacent IDs that one owner took from its word, and hands out with plain loads and stores.
// The atomics stand in for cells, which a `Shard` could not have and be `Sync`.
pub(super) struct Run {
    /// The last ID handed out, and the last one taken.
    issued: AtomicU64,
    taken: AtomicU64,
    step: AtomicU64,
    /// Of the tick in which the owner called last.
    base: AtomicU64,
    len: AtomicU64,
}

impl Run {
    pub(super) const fn new() -> Self {
        let [issued, taken, step, base, len] = [const { AtomicU64::new(0) }; 5];
        Self { issued, taken, step, base, len }
    }

    #[inline(always)]
    pub(super) fn base(&self) -> u64 {
        self.base.load(Relaxed)
    }

    /// Follows the owner's first ID in a tick. That is taken alone, as a plain generator takes it,
    /// since at most rates there is no second.
    #[inline(always)]
    pub(super) fn enter(&self, base: u64) {
        self.taken.store(0, Relaxed);
        self.base.store(base, Relaxed);
    }

    #[inline(always)]
    pub(super) fn next(&self) -> Option<Id> {
        let issued = self.issued.load(Relaxed);
        (issued < self.taken.load(Relaxed)).then(|| {
            let next = issued + self.step.load(Relaxed);
            self.issued.store(next, Relaxed);
            Id::from_bits(next)
        })
    }

    /// The next ID on any counter, from a new run if need be.
    pub(super) fn next_slowly(&self, ids: &Generator, word: &Word) -> Result<Id> {
        let base = ids.base_on_any_counter();
        let goes_on = base == Some(self.base()) && self.taken.load(Relaxed) > 0;
        if goes_on && let Some(id) = self.next() {
            return Ok(id);
        }
        self.give_back(word);
        let Some(base) = base else { return ids.take_one(word) };
        // Runs grow with use, and never take a tick's last IDs, so that an owner who falls idle
        // keeps little from a successor.
        let earlier = if goes_on { self.len.load(Relaxed) } else { 1 };
        let (grid, first, last) = (&word.grid, base + word.offset, word.last());
        if let start @ 1.. = grid.used(first, last)
            && let len @ 2.. = earlier.saturating_mul(8).min((grid.capacity - start) / 2)
            && let taken = grid.id_at(first, grid.row_end(start).min(start + len) - 1)
            && word.advance(last, taken).is_ok()
        {
            let issued = grid.id_at(first, start);
            let cells = [&self.issued, &self.taken, &self.step, &self.base, &self.len];
            let values = [issued, taken, grid.step, base, len];
            cells.into_iter().zip(values).for_each(|(cell, value)| cell.store(value, Relaxed));
            return Ok(Id::from_bits(issued));
        }
        ids.take_one(word)
    }

    pub(super) fn give_back(&self, word: &Word) {
        let (issued, taken) = (self.issued.load(Relaxed), self.taken.load(Relaxed));
        if issued < taken {
            word.give_back(taken, issued);
        }
        self.taken.store(0, Relaxed);
    }
}

/// The ownership of one shard, which ends when this is dropped.
///
/// It is taken with Acquire and dropped with Release, so the next owner finds the word as the last
/// one left it. Uniqueness does not rest on that but on the word.
/// Model: `shards_are_claimed_once_and_the_rest_overflow`.
pub(super) struct Claim {
    shards: ShardWords,
    index: usize,
}

impl Claim {
    pub(super) fn take(shards: &ShardWords) -> Option<Self> {
        let index = shards.iter().position(|word| !word.is_owned.swap(true, Acquire))?;
        Some(Self { shards: Arc::clone(shards), index })
    }

    #[inline(always)]
    pub(super) fn word(&self) -> &Word {
        &self.shards[self.index]
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.word().is_owned.store(false, Release);
    }
}
