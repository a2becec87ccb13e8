//! A shard: one word with one owner, who takes IDs a run at a time.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::error::Result;
use crate::generator::Generator;
use crate::generator::wait::{self, Filling};
use crate::generator::word::Word;
use crate::id::Id;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// One shard of a [`ShardedGenerator`](super::ShardedGenerator), owned outright: the fastest way
/// to single IDs.
///
/// Its IDs rise. They are distinct from those of other shards, but comparing the two does not tell
/// which came first. Dropping it returns it to its generator.
pub struct Shard {
    run: Run,
    hold: Hold,
    pub(crate) ids: Generator,
}

impl Shard {
    pub(super) fn new(ids: Generator, hold: Hold) -> Self {
        Self { run: Run::new(), hold, ids }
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
        self.run.give_back(self.hold.word());
        Filling::new(&self.ids.shared, ids, |rest| self.ids.take_into(self.hold.word(), rest))
            .block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`](crate::Generator::try_fill).
    pub fn try_fill(&mut self, ids: &mut [Id]) -> Result<usize> {
        self.run.give_back(self.hold.word());
        self.ids.take_into(self.hold.word(), ids)
    }

    #[inline(always)]
    fn fast_path(&self) -> Option<Id> {
        let tick = self.ids.anchor.tick()?;
        match self.run.next_in(tick) {
            None => start_tick(&self.ids, self.hold.index, tick).inspect(|_| self.run.clear()),
            id => id,
        }
    }

    #[cold]
    #[inline(never)]
    fn next_slowly(&mut self, waits: bool) -> Result<Id> {
        let attempt = || self.run.next_slowly(&self.ids, self.hold.word());
        attempt().or_else(|e| if waits { wait::for_one(&self.ids.shared, attempt) } else { Err(e) })
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        self.run.give_back(self.hold.word());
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
    tick: AtomicU64,
    len: AtomicU64,
}

impl Run {
    pub(super) const fn new() -> Self {
        let [issued, taken, step, tick, len] = [const { AtomicU64::new(0) }; 5];
        Self { issued, taken, step, tick, len }
    }

    /// The next ID of this run. If there is none, the run must be cleared or given back.
    #[inline(always)]
    pub(super) fn next_in(&self, tick: u64) -> Option<Id> {
        let issued = self.issued.load(Relaxed);
        (tick == self.tick.load(Relaxed) && issued < self.taken.load(Relaxed)).then(|| {
            let next = issued + self.step.load(Relaxed);
            self.issued.store(next, Relaxed);
            Id::from_bits(next)
        })
    }

    #[inline(always)]
    pub(super) fn clear(&self) {
        self.taken.store(0, Relaxed);
    }

    /// The next ID on any counter, from a new run if need be.
    pub(super) fn next_slowly(&self, ids: &Generator, word: &Word) -> Result<Id> {
        let tick = ids.anchor.tick_on(&ids.shared.clock);
        if let Some(id) = tick.and_then(|tick| self.next_in(tick)) {
            return Ok(id);
        }
        self.give_back(word);
        let Some(tick) = tick else { return ids.take_one(word) };
        // Runs grow with use, and never take a tick's last IDs, so that an owner who falls idle
        // keeps little from a successor.
        let earlier = if tick == self.tick.load(Relaxed) { self.len.load(Relaxed) } else { 1 };
        let (grid, first, last) = (&word.grid, tick + word.offset, word.last());
        if let start @ 1.. = grid.used(first, last)
            && let len @ 2.. = earlier.saturating_mul(8).min((grid.capacity - start) / 2)
            && let taken = grid.id_at(first, grid.row_end(start).min(start + len) - 1)
            && word.advance(last, taken).is_ok()
        {
            let issued = grid.id_at(first, start);
            let cells = [&self.issued, &self.taken, &self.step, &self.tick, &self.len];
            let values = [issued, taken, grid.step, tick, len];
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
        self.clear();
    }
}

/// Takes a tick's first ID alone, as a plain generator does, since at most rates there is no second.
#[inline(always)]
pub(super) fn start_tick(ids: &Generator, index: usize, tick: u64) -> Option<Id> {
    let word = ids.words.get(index)?;
    let (first, last) = (tick + word.offset, word.last());
    let next =
        if last < first { first + ids.quiet_start(word, first - last) } else { return None };
    word.advance(last, next).ok().map(|_| Id::from_bits(next))
}

/// The ownership of one shard, which ends when this is dropped.
///
/// It is taken with Acquire and dropped with Release, so the next owner finds the word as the last
/// one left it. Uniqueness does not rest on that but on the word.
/// Model: `shards_are_claimed_once_and_the_rest_overflow`.
pub(super) struct Hold {
    words: Arc<[Word]>,
    pub index: usize,
    generation: u64,
}

impl Hold {
    /// Takes a shard that is free, or that an idle thread holds for generators which are gone.
    pub(super) fn take(words: &Arc<[Word]>, generation: u64) -> Option<Self> {
        let take = |&index: &usize| words[index].holder.fetch_max(generation, Acquire) < generation;
        (1..words.len()).find(take).map(|index| Self {
            words: Arc::clone(words),
            index,
            generation,
        })
    }

    pub(super) fn word(&self) -> &Word {
        &self.words[self.index]
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.word().holder.compare_exchange(self.generation, 0, Release, Relaxed).ok();
    }
}
