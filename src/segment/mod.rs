//! Dense integers with no clock: ranges of a store's counter, handed out locally.

mod admin;
mod agenda;
pub(crate) mod buffer;
mod builder;
#[cfg(feature = "dated")]
pub(crate) mod dated;
pub(crate) mod flags;
mod loader;
pub(crate) mod refill;
mod series;
mod source;
mod status;
pub(crate) mod wait;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub use admin::CounterRecord;
pub use builder::SegmentsBuilder;
use loader::Bell;
use refill::Refill;
use series::Series;
pub use status::SegmentsStatus;
use wait::Filling;

use crate::error::{Reason, Result};
use crate::id::Id;
use crate::sys::fork::Process;

/// Small consecutive numbers from a named counter in a [`Store`](crate::Store).
///
/// The counter is advanced a range at a time, in the background, and threads take numbers from the
/// range without a lock. Numbers never repeat, and rise across a handle and its clones. **Gaps are
/// normal**: what a process has loaded and not used is skipped.
///
/// ```
/// use flakegen::{Segments, Store};
///
/// let store = Store::open("memory:")?;
/// let invoices = Segments::builder(&store, "invoice").step(1000).create(true).build()?;
/// assert_eq!(invoices.next_id()?.to_string(), "1");
/// assert_eq!(invoices.next_id()?.to_string(), "2");
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct Segments {
    pub(crate) refill: Arc<Refill>,
    series: Series,
    process: Process,
    loader: Arc<Bell>,
    max_wait: Duration,
    /// Plain auto-increment, where a waiting call bypasses the buffer.
    is_ordered: bool,
}

impl Segments {
    /// Returns the next number, waiting for the store if none is in hand.
    ///
    /// # Errors
    ///
    /// - [`Store`](crate::ErrorKind::Store): no range came within
    ///   [`max_wait`](SegmentsBuilder::max_wait). Calls succeed again once the store is back.
    /// - [`CounterMovedBack`](crate::ErrorKind::CounterMovedBack),
    ///   [`UnknownCounter`](crate::ErrorKind::UnknownCounter) and
    ///   [`StoreData`](crate::ErrorKind::StoreData), until the counter is mended.
    /// - [`CounterEnded`](crate::ErrorKind::CounterEnded) and
    ///   [`Forked`](crate::ErrorKind::Forked), which are final.
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        self.next_in_range().map_or_else(|| one(|ids| self.fill(ids)), Ok)
    }

    /// Returns the next number, and never waits.
    ///
    /// # Errors
    ///
    /// [`Exhausted`](crate::ErrorKind::Exhausted) while a range is on its way, and otherwise as
    /// for [`next_id`](Self::next_id).
    #[inline(always)]
    pub fn try_next_id(&self) -> Result<Id> {
        self.next_in_range().map_or_else(|| one(|ids| self.try_fill(ids)), Ok)
    }

    /// Fills `ids` with rising numbers, which are consecutive within each range.
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id). Discard the slice then: only part of it is new.
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Filling::new(self, ids).block()
    }

    /// Fills the front of `ids` with what is in hand, and returns how many that is. Never waits.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), when not even one number can be had.
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        self.process.check()?;
        let filled = self.drain_into(ids);
        if filled > 0 || ids.is_empty() {
            return Ok(filled);
        }
        let failure = self.refill.state.try_lock().ok().and_then(|state| state.failure.clone());
        self.ask_for_range();
        Err(failure.map_or(Reason::RangeUsedUp.error(), |failure| failure.0))
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> SegmentsStatus {
        SegmentsStatus::of(self)
    }

    /// An ordered handle has ranges of one, which always leave the fast path nothing.
    #[inline(always)]
    pub(crate) fn next_in_range(&self) -> Option<Id> {
        if self.process.is_inherited() {
            return None;
        }
        self.refill.buffer.take_one().map(|position| self.series.id(position))
    }

    fn ask_for_range(&self) {
        self.refill.note_dry();
        self.loader.wake();
    }

    fn drain_into(&self, ids: &mut [Id]) -> usize {
        let mut filled = 0;
        while let wanted @ 1.. = ids.len() - filled
            && let Some(positions) = self.refill.buffer.take(wanted as u64, || self.loader.wake())
        {
            filled += self.series.write(positions, &mut ids[filled..]);
        }
        filled
    }
}

#[cold]
#[inline(never)]
fn one<T>(fill: impl FnOnce(&mut [Id]) -> Result<T>) -> Result<Id> {
    let mut ids = [Id::MIN];
    fill(&mut ids).map(|_| ids[0])
}

impl fmt::Debug for Segments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Segments").field("status", &self.status()).finish_non_exhaustive()
    }
}
