//! The shared generator and its fast path: one load, one comparison, one compare-and-swap.

pub(crate) mod grant;
mod grid;
pub(crate) mod issuer;
pub(crate) mod lane;
pub(crate) mod quiet;
mod status;
pub(crate) mod wait;

use std::fmt;
use std::sync::Arc;

use issuer::{Issuer, Want};
use lane::Lane;
pub use status::Status;
use wait::Patience;

use crate::clock::{Counter, Freshness};
use crate::error::Result;
use crate::id::Id;
use crate::layout::Layout;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::back_off;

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
pub struct Generator {
    lane: Arc<Lane>,
    step: u64,
    counter: Option<&'static Counter>,
    /// The last ID of the row that this handle's cold path was last in.
    ///
    /// It is released after the lane's word has entered that row, and acquired before the word is
    /// swapped. A swap that succeeds below it is therefore inside the row, whose tick has passed
    /// every check. A stale limit only leads to the cold path.
    /// Models: `a_tick_change_during_a_race_repeats_nothing`, `a_used_up_tick_never_spills_over`.
    limit: AtomicU64,
    /// A [`Freshness`]. Relaxed: it bears on how recent a timestamp is, not on uniqueness.
    beat: AtomicU64,
    deadline: AtomicU64,
    pub(crate) issuer: Arc<Issuer>,
}

impl Generator {
    pub(crate) fn on_lane(issuer: Arc<Issuer>, lane: Arc<Lane>) -> Self {
        Self {
            step: lane.grid.step,
            lane,
            counter: issuer.clock.counter,
            limit: AtomicU64::new(0),
            beat: AtomicU64::new(Freshness::STALE.beat),
            deadline: AtomicU64::new(Freshness::STALE.deadline),
            issuer,
        }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), but `Exhausted` only if the wait would pass
    /// [`max_wait`](crate::GeneratorBuilder::max_wait).
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        match self.next_in_row() {
            Ok(id) => Ok(id),
            Err(miss) => self.wait_after(miss),
        }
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
        match self.next_in_row() {
            Ok(id) => Ok(id),
            Err(miss) => self.try_after(miss),
        }
    }

    /// Fills `ids` with rising IDs, with one compare-and-swap per tick touched.
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id). Discard the slice then: only part of it is new.
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Patience::new(&self.issuer).fill(ids, |rest| self.try_fill(rest))
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is. Never
    /// waits.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), when not even one ID can be had.
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        self.issuer.take_into(&self.lane, ids)
    }

    /// The layout of the IDs.
    pub fn layout(&self) -> Layout {
        self.issuer.layout
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> Status {
        Status::of(&self.issuer)
    }

    /// Stops this generator and its clones, and gives up their worker ids.
    ///
    /// Dropping the last clone does the same. Call this for one in a `static`, which never drops.
    ///
    /// # Errors
    ///
    /// [`Store`](crate::ErrorKind::Store) if a lease could not be released, and is left to expire.
    /// [`Forked`](crate::ErrorKind::Forked) in a child, where nothing is released.
    pub fn close(&self) -> Result<()> {
        self.issuer.close()
    }

    #[inline(always)]
    fn next_in_row(&self) -> std::result::Result<Id, Miss> {
        if !Freshness::holds(self.beat.load(Relaxed), || {
            (self.deadline.load(Relaxed), self.counter)
        }) {
            return Err(Miss::Cold);
        }
        let limit = self.limit.load(Acquire);
        let last = self.lane.last();
        if last >= limit {
            return Err(Miss::Cold);
        }
        let next = last + self.step;
        self.lane.advance(last, next).map(|_| Id::from_bits(next)).map_err(|_| Miss::LostRace)
    }

    #[cold]
    fn try_after(&self, mut miss: Miss) -> Result<Id> {
        if let Miss::LostRace = miss {
            back_off();
        }
        // One pause per call: from here on it presses until it wins, which bounds its latency.
        while let Miss::LostRace = miss {
            match self.next_in_row() {
                Ok(id) => return Ok(id),
                Err(again) => miss = again,
            }
        }
        let taken = self.issuer.take(&self.lane, Want::One)?;
        self.limit.store(taken.row_last, Release);
        self.deadline.store(taken.freshness.deadline, Relaxed);
        self.beat.store(taken.freshness.beat, Relaxed);
        Ok(Id::from_bits(taken.first))
    }

    #[cold]
    fn wait_after(&self, mut miss: Miss) -> Result<Id> {
        Patience::new(&self.issuer)
            .retry(|| self.try_after(std::mem::replace(&mut miss, Miss::Cold)))
    }
}

/// Why the fast path gave no ID.
#[derive(Clone, Copy)]
enum Miss {
    /// The time needs checking, or the row is used up.
    Cold,
    LostRace,
}

impl Clone for Generator {
    fn clone(&self) -> Self {
        Self::on_lane(Arc::clone(&self.issuer), Arc::clone(&self.lane))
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
