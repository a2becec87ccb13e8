//! Dense integers with no clock: ranges of a store's counter, handed out locally.
//!
//! A *range*, which the public API calls a segment, is the numbers that one trip to the store takes from a counter.
//! The *step* is how many those are. A *stride* is something else: the distance between the numbers that one store
//! hands out, where several share a series. Numbers that are loaded and not yet used are *in hand*. The buffer
//! counts them as *positions*, which `stride` turns into numbers.
//!
//! One load of a range goes through these files in turn:
//!
//! 1. `buffer`: callers take the numbers in hand without a lock. The one that passes a tenth of the latest range
//!    wakes the counter's job in the store's queue, from `Supply::drain_into`.
//! 2. `supply`: that job says how urgent it is and chooses the step, and one of the store's threads runs it.
//! 3. `client`: it reads the counter's `header`, advances the counter, and has `loss` check that the store has lost
//!    no writes.
//! 4. `supply` offers the range to the buffer, and wakes any caller that ran out and sleeps in `wait`.

mod admin;
pub(crate) mod buffer;
mod builder;
mod cache;
mod client;
#[cfg(feature = "dated")]
pub(crate) mod dated;
mod header;
mod loss;
mod open;
mod options;
mod stride;
pub(crate) mod supply;
pub(crate) mod wait;

use std::fmt;

use std::sync::Arc;

pub use admin::CounterRecord;
pub use builder::SegmentsBuilder;
pub use cache::Counters;

use supply::Supply;
use wait::{Wait, block};

use crate::error::{Reason, Result};
use crate::id::Id;
use crate::status::SegmentsStatus;
use crate::sys::per_process::PerProcess;

/// Small consecutive numbers from a named counter in a [`Store`](crate::Store).
///
/// The counter is advanced a range at a time, in the background, and threads take numbers from the
/// range without a lock. Numbers never repeat, and rise across a handle and its clones. **Gaps are
/// normal**: what a process has loaded and not used is skipped.
///
/// A forked child can use the handle that it inherits. It leaves the parent's ranges alone, and loads its own.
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
pub struct Segments(PerProcess<Supply>);

impl Segments {
    /// Returns the next number, waiting for the store if none is in hand.
    ///
    /// # Errors
    ///
    /// - [`Store`](crate::ErrorKind::Store): no range came within
    ///   [`max_wait`](SegmentsBuilder::max_wait). Calls succeed again once the store is back.
    /// - [`CounterStopped`](crate::ErrorKind::CounterStopped),
    ///   [`CounterMovedBack`](crate::ErrorKind::CounterMovedBack),
    ///   [`UnknownCounter`](crate::ErrorKind::UnknownCounter) and
    ///   [`StoreData`](crate::ErrorKind::StoreData), until the counter is mended.
    /// - [`CounterEnded`](crate::ErrorKind::CounterEnded), which is final.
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
        block(self.fill_by(Wait::Blocking, ids))
    }

    /// Fills the front of `ids` with what is in hand, and returns how many that is. Never waits.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), when not even one number can be had.
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        let supply = self.supply()?;
        let filled = supply.drain_into(ids);
        if filled > 0 || ids.is_empty() {
            return Ok(filled);
        }
        let failure = supply.state.try_lock().ok().and_then(|state| state.failure.clone());
        if supply.note_dry() {
            supply.ticket.wake();
        }
        Err(failure.map_or(Reason::RangeUsedUp.error(), |failure| failure.error))
    }

    /// Whether each `next_id` or `fill` makes its own trip to the store, as with a step of 1. A `try_` call then gives
    /// a number that was loaded earlier, or none. Also true in a child that has not used this handle yet.
    pub fn is_ordered(&self) -> bool {
        self.0.get().and_then(|supply| supply.plan.get()).is_none_or(|plan| plan.is_ordered())
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> SegmentsStatus {
        self.0.get().map_or_else(unused_status, |supply| supply.status())
    }

    /// The fast path: a number that is in hand, if there is one. An ordered handle never has any here.
    #[inline(always)]
    pub(crate) fn next_in_range(&self) -> Option<Id> {
        let supply = self.0.get()?;
        let stride = supply.plan.get()?.stride;
        supply.buffer.take_one().map(|position| stride.id(position))
    }

    /// [`fill`](Self::fill) for both kinds of caller, blocking and async.
    pub(crate) async fn fill_by(&self, wait: Wait, ids: &mut [Id]) -> Result<()> {
        self.supply()?.fill(wait, ids).await
    }

    fn name(&self) -> &str {
        &self.0.original().options.key.name
    }

    /// This process's supply. A child opens the counter anew, and never creates or resumes it.
    fn supply(&self) -> Result<&Arc<Supply>> {
        let Supply { store, options, .. } = self.0.original();
        self.0.get_or_try(|| Supply::new(store.clone(), options.for_reopening()))
    }
}

/// The status of a handle that a forked child has not used yet.
fn unused_status() -> SegmentsStatus {
    SegmentsStatus { is_ready: true, ..SegmentsStatus::default() }
}

/// The slow path of a call for one number: `fill` on a slice of one.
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
