//! Making Snowflake IDs: the generator, its shards, fixed worker ids, and IDs for old rows.
//!
//! One `next_id` reads from top to bottom in this file.

pub(crate) mod backfill;
pub(crate) mod fixed;
pub(crate) mod grid;
pub(crate) mod line;
pub(crate) mod permit;
pub(crate) mod sharded;
pub(crate) mod slow_path;
mod status;
mod tick_start;
pub(crate) mod wait;
pub(crate) mod word;
pub(crate) mod worker;

use std::fmt;
use std::sync::Arc;

use line::Line;
use slow_path::Shared;
pub use status::Status;
use tick_start::TickStart;
use wait::Filling;
use word::Word;

use crate::clock::Timer;
use crate::clock::anchor::{Anchor, Scale};
use crate::error::Result;
use crate::id::Id;
use crate::layout::Layout;
use crate::sys::sync::{Race, unlikely};

/// Issues unique, rising IDs to any number of threads, without a lock.
///
/// If one call returns before another starts, on any thread, its ID is the smaller. Clones share
/// their state, and so do generators built on the same layout and fixed worker ids.
///
/// ```
/// let ids = flakegen::Generator::new(7)?;
/// let (first, second) = (ids.next_id()?, ids.next_id()?);
/// assert!(first < second);
/// assert_eq!(ids.layout().decode(first).worker(), 7);
/// # Ok::<(), flakegen::Error>(())
/// ```
// One cache line.
#[derive(Clone)]
#[repr(align(64))]
pub struct Generator {
    /// Usually these two are the same line.
    pub(crate) word_line: Arc<Line>,
    pub(crate) anchor_line: Arc<Line>,
    scale: Scale,
    tick_start: TickStart,
    pub(crate) shared: Arc<Shared>,
}

impl Generator {
    pub(crate) fn join(
        word_line: Arc<Line>,
        anchor_line: Arc<Line>,
        shared: Shared,
        quiet_start: bool,
    ) -> Self {
        shared.process.stop_in_child(Arc::<Line>::downgrade(&anchor_line));
        if let Timer::Ticker(ticker) = shared.clock.timer {
            ticker.serve(Arc::<Line>::downgrade(&anchor_line));
        }
        let (scale, tick_start) =
            (anchor_line.calibration.scale, TickStart::new(&shared.layout, quiet_start));
        Self { word_line, anchor_line, scale, tick_start, shared: Arc::new(shared) }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), but `Exhausted` only if the wait would pass
    /// [`max_wait`](crate::GeneratorBuilder::max_wait).
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        self.next(true)
    }

    /// Returns the next ID, and never waits.
    ///
    /// # Errors
    ///
    /// - [`Exhausted`](crate::ErrorKind::Exhausted): the tick is used up.
    ///   [`Error::retry_after`](crate::Error::retry_after) gives the time to the next.
    /// - [`LeaseExpired`](crate::ErrorKind::LeaseExpired) and
    ///   [`ClockSkew`](crate::ErrorKind::ClockSkew), which pass when their cause does.
    /// - [`LayoutEnded`](crate::ErrorKind::LayoutEnded), [`Forked`](crate::ErrorKind::Forked) and
    ///   [`Closed`](crate::ErrorKind::Closed), which are final.
    #[inline(always)]
    pub fn try_next_id(&self) -> Result<Id> {
        self.next(false)
    }

    #[inline(always)]
    fn next(&self, waits: bool) -> Result<Id> {
        if let Some(id) = self.next_if_fast() {
            return Ok(id);
        }
        unlikely();
        self.next_slowly(waits)
    }

    /// Below 1,000 IDs a second every call starts a tick, and its cost is cache misses. So that case
    /// takes no branch, and reads only the handle and one line.
    #[inline(always)]
    pub(crate) fn next_if_fast(&self) -> Option<Id> {
        self.step::<true>(self.word(), self.base()?)
    }

    /// Takes the word's next ID in the tick of `base`, if that starts the tick or is one step on.
    #[inline(always)]
    pub(crate) fn step<const IS_SHARED: bool>(&self, word: &Word, base: u64) -> Option<Id> {
        let (grid, first, last) = (&word.grid, base + word.offset, word.last());
        let mut next = match self.tick_start.after(word, first, last) {
            Some(skipped) => first + skipped,
            None => {
                unlikely();
                grid.step_on(first, last)?
            }
        };
        // The first try is outside the loop, which the compiler would otherwise put in its way.
        let Err(mut newer) = word.advance(last, next) else { return Some(Id::from_bits(next)) };
        unlikely();
        if !IS_SHARED {
            // A shard has no rival, and the loop would cost its callers registers.
            return None;
        }
        let mut race = Race::default();
        loop {
            let lost = std::mem::replace(&mut next, grid.step_on(first, newer)?);
            race.lost(next.saturating_sub(lost), grid.step, newer - first >= grid.crowded);
            match word.advance(newer, next) {
                Ok(_) => return Some(Id::from_bits(next)),
                Err(seen) => newer = seen,
            }
        }
    }

    #[inline(never)]
    fn next_slowly(&self, waits: bool) -> Result<Id> {
        let word = self.word();
        // Below ten IDs a second every call needs a new anchor, so that comes first and is short.
        let base = match self.base_on_any_counter() {
            None => self.base_by_wall_clock(word, word.last()).ok(),
            base => base,
        };
        if let Some(id) = base.and_then(|base| self.step::<true>(word, base)) {
            return Ok(id);
        }
        match self.take_one(word) {
            Err(_) if waits => wait::for_one(&self.shared, || self.take_one(word)),
            outcome => outcome,
        }
    }

    #[inline(always)]
    pub(crate) fn word(&self) -> &Word {
        &self.word_line.word
    }

    #[inline(always)]
    pub(crate) fn anchor(&self) -> &Anchor {
        &self.anchor_line.anchor
    }

    #[inline(always)]
    pub(crate) fn base(&self) -> Option<u64> {
        self.anchor().base(&self.scale)
    }

    #[inline]
    pub(crate) fn base_on_any_counter(&self) -> Option<u64> {
        self.anchor().base_on(&self.shared.clock, &self.scale)
    }

    /// Fills `ids` with rising IDs, with one compare-and-swap per tick touched.
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id). Discard the slice then: only part of it is new.
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Filling::new(&self.shared, ids, |rest| self.try_fill(rest)).block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is. Never
    /// waits.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), when not even one ID can be had.
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        self.take_into(self.word(), ids)
    }

    /// The layout of the IDs.
    pub fn layout(&self) -> Layout {
        self.shared.layout
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> Status {
        Status::of(self)
    }

    /// Stops this generator and its clones, and gives up their worker ids.
    ///
    /// Dropping the last clone does the same, though inside tokio it waits only a second for the
    /// store. Call this for one in a `static`, which never drops.
    ///
    /// # Errors
    ///
    /// [`Store`](crate::ErrorKind::Store) if a lease could not be released, and is left to expire.
    /// [`Forked`](crate::ErrorKind::Forked) in a child, where nothing is released.
    pub fn close(&self) -> Result<()> {
        self.shared.process.check()?;
        self.anchor().close();
        self.shared.workers.release()
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator")
            .field("layout", &self.layout())
            .field("status", &self.status())
            .finish()
    }
}
