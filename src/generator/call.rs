//! One call, from top to bottom: name the tick, then swap the next ID into the word.
//!
//! A tick is passed around as its *base*: the ID of that tick with worker 0 and sequence 0.

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::anchor::{CLOSED, READ_CPU, READ_OTHER};
use super::word::Word;
use super::{Generator, wait};
use crate::clock::{Reading, tsc};
use crate::error::{Reason, Result};
use crate::id::Id;
use crate::sys::sync::{Race, unlikely};

/// The IDs that one swap took: those of the word's grid from `start` up to and including `end`.
#[derive(Clone, Copy)]
pub(super) struct Taken {
    /// The word's first ID in their tick.
    pub first: u64,
    pub start: u64,
    pub end: u64,
}

/// Why a swap took nothing.
#[derive(Clone, Copy)]
pub(super) enum Refusal {
    /// The tick is at or past the word's ceiling.
    NotPermitted,
    /// The word has reached the tick's last ID, or a later tick.
    UsedUp,
    /// Another caller was quicker. Only a single try ends so.
    Lost { wanted: u64, found: u64 },
}

/// The `end` of a swap that takes a single ID.
#[inline(always)]
pub(super) fn one(_first: u64, start: u64) -> u64 {
    start
}

impl Generator {
    #[inline(always)]
    pub(super) fn next(&self, waits: bool) -> Result<Id> {
        self.next_if_fast().map_or_else(|| self.next_slowly(waits), Ok)
    }

    #[inline(always)]
    pub(crate) fn next_if_fast(&self) -> Option<Id> {
        let taken = self.swap(&self.word, self.base_by_anchor()?, one).ok()?;
        Some(Id::from_bits(taken.start))
    }

    /// The current tick without reading the wall clock, or `None` if the anchor has run out.
    #[inline(always)]
    pub(crate) fn base_by_anchor(&self) -> Option<u64> {
        let anchor = &**self.anchor;
        let state = anchor.state.load(Relaxed);
        let count = if state == READ_CPU {
            tsc::read_cpu()
        } else {
            // A cold call pays dearly for a jump, and a burst hardly at all.
            unlikely();
            if state != READ_OTHER {
                // The ticker has published a base. A forked child has no ticker to replace it.
                return (state < CLOSED && !anchor.process.is_inherited()).then_some(state);
            }
            anchor.clock.other_count()
        };
        let position = count.wrapping_add(anchor.offset.load(Relaxed));
        let counts_left = anchor.end.load(Relaxed).wrapping_sub(position);
        (counts_left < anchor.window).then(|| anchor.base_at(position))
    }

    /// Takes IDs in the tick of `base`, from the next one up to the one that `end` picks.
    #[inline(always)]
    pub(super) fn swap(
        &self,
        word: &Word,
        base: u64,
        end: impl Fn(u64, u64) -> u64 + Copy,
    ) -> Result<Taken, Refusal> {
        match self.try_swap(word, word.last.load(Acquire), base, end) {
            Err(Refusal::Lost { wanted, found }) => self.retry(word, wanted, found, base, end),
            outcome => outcome,
        }
    }

    /// One try, given what the word held `last`. Every ID is taken here, and any `base` is safe.
    ///
    /// The swap replaces the word's newest value with a larger one, and owns what lies between. So
    /// no ID is taken twice, and a call that returned before another began has the smaller ID.
    /// Models: `racing_threads_never_share_an_id`, `an_id_taken_after_a_hand_off_is_larger`.
    ///
    /// `last` has been acquired before the permit is, which [`Word`] relies on.
    #[inline(always)]
    fn try_swap(
        &self,
        word: &Word,
        last: u64,
        base: u64,
        end: impl Fn(u64, u64) -> u64 + Copy,
    ) -> Result<Taken, Refusal> {
        let permit = word.permit.load(Acquire);
        let first = base + (permit & self.below_time);
        if first >= permit {
            unlikely();
            return Err(Refusal::NotPermitted);
        }
        let start = if last < first {
            first + self.quiet_start(word, first - last)
        } else {
            unlikely();
            if last == first + self.busy_from {
                self.anchor.wake_ticker();
            }
            word.grid.after(first, last).ok_or(Refusal::UsedUp)?
        };
        let end = end(first, start);
        match word.last.compare_exchange(last, end, AcqRel, Acquire) {
            Ok(_) => Ok(Taken { first, start, end }),
            Err(found) => Err(Refusal::Lost { wanted: start, found }),
        }
    }

    /// Tries again until a swap wins. Some caller always does, but one call's tries have no bound.
    #[cold]
    #[inline(never)]
    fn retry(
        &self,
        word: &Word,
        mut wanted: u64,
        mut found: u64,
        base: u64,
        end: impl Fn(u64, u64) -> u64 + Copy,
    ) -> Result<Taken, Refusal> {
        let mut race = Race::default();
        loop {
            let first = base + (word.permit.load(Relaxed) & self.below_time);
            let is_crowded = found.saturating_sub(first) >= word.grid.crowded;
            race.lost(found.saturating_sub(wanted), word.grid.spacing, is_crowded);
            (wanted, found) = match self.try_swap(word, found, base, end) {
                Err(Refusal::Lost { wanted, found }) => (wanted, found),
                outcome => return outcome,
            };
        }
    }

    /// How far into its sequence a tick starts, when the last ID lies `gap` below it.
    ///
    /// After a busy tick that is 0, to use all the room. After a quiet one it varies: at low traffic
    /// every ID would otherwise have sequence 0, and `id % n` be uneven.
    #[inline(always)]
    fn quiet_start(&self, word: &Word, gap: u64) -> u64 {
        // Found by search: in its multiples, and in every second, third or fourth of them as each
        // of several tables gets, the bits from 16 up are more even than random numbers.
        const TURN: u64 = 0x7a9b_4997;
        // Only evenness depends on the turn, so a racing thread may overwrite it.
        let turn = word.turn.load(Relaxed).wrapping_add(TURN);
        word.turn.store(turn, Relaxed);
        select_unpredictable(gap > self.quiet_gap, (turn >> 16) & self.quiet_mask, 0)
    }

    #[cold]
    #[inline(never)]
    fn next_slowly(&self, waits: bool) -> Result<Id> {
        match self.take_by_wall_clock(&self.word, one) {
            Ok(taken) => Ok(Id::from_bits(taken.start)),
            Err(_) if waits => wait::for_one(self, || self.next(false)),
            Err(error) => Err(error),
        }
    }

    /// As `swap`, in the current tick.
    pub(super) fn take(&self, word: &Word, end: impl Fn(u64, u64) -> u64 + Copy) -> Result<Taken> {
        let taken = self.base_by_anchor().and_then(|base| self.swap(word, base, end).ok());
        taken.map_or_else(|| self.take_by_wall_clock(word, end), Ok)
    }

    /// The slow path: reads the wall clock, runs every check, and sets a new anchor. Below ten IDs a
    /// second, every call comes here.
    #[inline(always)]
    fn take_by_wall_clock(
        &self,
        word: &Word,
        end: impl Fn(u64, u64) -> u64 + Copy,
    ) -> Result<Taken> {
        let (anchor, layout) = (&**self.anchor, &self.anchor.layout);
        loop {
            // The word is ahead of the clock if that has stepped back, or another process's is ahead.
            let (seen, reached) = (word.last.load(Acquire), word.tick(layout));
            let now = anchor.renew(reached)?;
            if anchor.process.is_inherited() {
                unlikely();
                self.shared.source.take_over_if_overdue(now);
            }
            let tick = layout.tick_at(now.millis()).max(reached);
            let taken = match now.is_leap {
                true => Err(Refusal::NotPermitted),
                false => self.swap(word, tick << layout.time_shift(), end),
            };
            match taken {
                Ok(taken) => return Ok(taken),
                // Another thread has started a later tick since the clock was read.
                Err(Refusal::UsedUp)
                    if layout.tick_of(word.last.load(Relaxed)) > tick.max(layout.tick_of(seen)) => {
                }
                Err(refusal) => return Err(self.explain(refusal, now, tick).error()),
            }
        }
    }

    #[cold]
    fn explain(&self, refusal: Refusal, now: Reading, tick: u64) -> Reason {
        match refusal {
            Refusal::NotPermitted => self.shared.source.at_ceiling(now),
            Refusal::UsedUp | Refusal::Lost { .. } => {
                let next_tick = self.anchor.layout.tick_start(tick + 1);
                Reason::TickUsedUp { wait_micros: now.micros_until(next_tick) }
            }
        }
    }

    /// Fills the front of `ids` from one tick, and returns how many that took.
    pub(super) fn take_into(&self, word: &Word, ids: &mut [Id]) -> Result<usize> {
        let (grid, wanted) = (&word.grid, ids.len() as u64);
        if wanted == 0 {
            return Ok(0);
        }
        let Taken { first, start, end } = self.take(word, |first, start| {
            let index = grid.index_of(first, start);
            grid.id_at(first, index + wanted.min(grid.capacity - index) - 1)
        })?;
        let (start, end) = (grid.index_of(first, start), grid.index_of(first, end) + 1);
        grid.write(first, start..end, ids);
        Ok((end - start) as usize)
    }
}
