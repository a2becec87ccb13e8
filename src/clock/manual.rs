//! A clock that tests move by hand.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::id_time::IdTime;
use super::micros;
use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The time behind [`Clock::manual`](super::Clock::manual). Clones share it.
///
/// A call that has to wait for a tick advances this clock instead of hanging.
///
/// ```
/// use flakegen::{Clock, Generator, ManualClock};
///
/// let time = ManualClock::at_millis(1_800_000_000_000);
/// let ids = Generator::builder().worker(1).clock(Clock::manual(&time)).build()?;
/// let before = ids.next_id()?;
///
/// time.set_millis(1_799_999_998_000); // the wall clock steps back
/// assert!(ids.next_id()? > before);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct ManualClock(pub(crate) Arc<ManualTime>);

// A change is made first and `count` released second, and an anchor acquires `count` before it
// reads the time. So it sees the change, or has a count that is about to pass.
// Model: `a_clock_change_is_never_hidden_by_a_racing_anchor`.
pub(crate) struct ManualTime {
    elapsed_micros: AtomicU64,
    /// The wall clock less `elapsed_micros`, wrapping.
    wall_offset: AtomicU64,
    pub id_time: IdTime,
    pub count: AtomicU64,
    /// False only in this crate's tests, which move `count` as a faulty CPU would.
    pub counts_changes: bool,
}

/// About 146,000 years, so that no sum of times overflows.
const MAX_MICROS: u64 = u64::MAX / 4;

impl ManualClock {
    /// A clock that reads `unix_millis`.
    pub fn at_millis(unix_millis: u64) -> Self {
        Self::new(unix_millis, true)
    }

    pub(crate) fn new(unix_millis: u64, counts_changes: bool) -> Self {
        Self(Arc::new(ManualTime {
            elapsed_micros: AtomicU64::new(0),
            wall_offset: AtomicU64::new(unix_millis.saturating_mul(1000).min(MAX_MICROS)),
            id_time: IdTime::new(true),
            count: AtomicU64::new(0),
            counts_changes,
        }))
    }

    /// The wall clock, in Unix milliseconds.
    pub fn now_millis(&self) -> u64 {
        self.wall_micros() / 1000
    }

    /// Steps the wall clock, forward or back, with no time passing.
    pub fn set_millis(&self, unix_millis: u64) {
        let wall = unix_millis.saturating_mul(1000).min(MAX_MICROS);
        self.0.wall_offset.store(wall.wrapping_sub(self.elapsed_micros()), Relaxed);
        self.announce();
    }

    /// Lets time pass, in whole microseconds.
    pub fn advance(&self, time: Duration) {
        let later = |elapsed: u64| elapsed.saturating_add(micros(time)).min(MAX_MICROS);
        self.0.elapsed_micros.fetch_update(Relaxed, Relaxed, |elapsed| Some(later(elapsed))).ok();
        self.announce();
    }

    fn announce(&self) {
        self.0.count.fetch_add(self.0.counts_changes.into(), Release);
    }

    pub(crate) fn wall_micros(&self) -> u64 {
        self.0.wall_offset.load(Relaxed).wrapping_add(self.elapsed_micros())
    }

    pub(crate) fn elapsed_micros(&self) -> u64 {
        self.0.elapsed_micros.load(Relaxed)
    }

    pub(super) fn count(&self) -> u64 {
        self.0.count.load(Acquire)
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("now_millis", &self.now_millis()).finish()
    }
}
