//! A clock that tests move by hand.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Counter;
use super::id_time::{IdTime, micros};
use crate::beat;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;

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
pub struct ManualClock(Arc<State>);

// Relaxed: each change is one write to one word, and the beat that follows publishes it.
struct State {
    elapsed_micros: AtomicU64,
    /// The wall clock less `elapsed_micros`, wrapping.
    wall_offset: AtomicU64,
    id_time: IdTime,
    /// Set by the tests of the precise clock, which simulate a faulty counter.
    counter: Option<&'static Counter>,
}

/// About 146,000 years, so that no sum of times overflows.
const MAX_MICROS: u64 = u64::MAX / 4;

impl ManualClock {
    /// A clock that reads `unix_millis`.
    pub fn at_millis(unix_millis: u64) -> Self {
        Self::with_counter(unix_millis, None)
    }

    pub(super) fn with_counter(unix_millis: u64, counter: Option<&'static Counter>) -> Self {
        Self(Arc::new(State {
            elapsed_micros: AtomicU64::new(0),
            wall_offset: AtomicU64::new(unix_millis.saturating_mul(1000).min(MAX_MICROS)),
            id_time: IdTime::new(),
            counter,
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
        if self.0.counter.is_none() {
            beat::bump();
        }
    }

    pub(super) fn wall_micros(&self) -> u64 {
        self.0.wall_offset.load(Relaxed).wrapping_add(self.elapsed_micros())
    }

    pub(super) fn elapsed_micros(&self) -> u64 {
        self.0.elapsed_micros.load(Relaxed)
    }

    pub(super) fn id_time(&self) -> &IdTime {
        &self.0.id_time
    }

    pub(super) fn counter(&self) -> Option<&'static Counter> {
        self.0.counter
    }
}

impl fmt::Debug for ManualClock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ManualClock").field("now_millis", &self.now_millis()).finish()
    }
}
