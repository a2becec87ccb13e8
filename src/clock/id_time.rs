//! ID time: the wall clock, made to never go back. All times are in microseconds.

use std::time::Duration;

use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::Relaxed;

/// A step forward by more than this is a *leap*.
const LEAP_MICROS: u64 = super::WRONG_CLOCK_MILLIS * 1000;

/// ID time is `(base + monotonic) / 2`, and `base` is the largest `2 * wall - monotonic` so far.
///
/// While the wall clock keeps pace, each reading raises `base` and the result is the wall clock.
/// Once it has stepped back, `base` stands still and the result runs at half speed.
///
/// Relaxed: both words only rise and publish nothing else, and a read-modify-write sees the newest
/// value. Model: `id_time_never_goes_back_across_a_step`.
pub(crate) struct IdTime {
    base: AtomicU64,
    /// A reading whose `wall - monotonic` is above this is a leap, and leaves no trace.
    max_offset: AtomicU64,
}

impl IdTime {
    pub(crate) fn new(follows_leaps: bool) -> Self {
        let max_offset = AtomicU64::new(if follows_leaps { u64::MAX } else { 0 });
        Self { base: AtomicU64::new(0), max_offset }
    }

    /// `wall` must have been read before `monotonic`: a delay between them then lowers the
    /// candidate, where the other order would push ID time ahead.
    #[inline(always)]
    pub(crate) fn read(&self, wall: u64, monotonic: u64) -> Reading {
        let is_leap = wall.saturating_sub(monotonic) > self.max_offset.load(Relaxed);
        let candidate = wall.saturating_mul(2).saturating_sub(monotonic);
        let base = self.base.fetch_max(if is_leap { 0 } else { candidate }, Relaxed).max(candidate);
        Reading { micros: base.saturating_add(monotonic) / 2, wall, monotonic, is_leap }
    }

    pub(super) fn accept(&self, reading: Reading) {
        let offset = reading.wall.saturating_sub(reading.monotonic);
        self.max_offset.fetch_max(offset.saturating_add(LEAP_MICROS), Relaxed);
    }
}

/// One reading of ID time.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub micros: u64,
    wall: u64,
    pub monotonic: u64,
    /// The wall clock has leapt, and nobody has [accepted](super::RunningClock::accept) that yet.
    pub is_leap: bool,
}

impl Reading {
    #[inline]
    pub(crate) fn millis(self) -> u64 {
        self.micros / 1000
    }

    #[inline]
    pub(crate) fn lead(self) -> u64 {
        self.micros.saturating_sub(self.wall)
    }

    /// The time since `earlier`, unless the wall clock has stepped in between.
    pub(crate) fn steady_since(self, earlier: Self) -> Option<Duration> {
        let passed = self.monotonic.saturating_sub(earlier.monotonic);
        (self.wall.abs_diff(earlier.wall + passed) < 1_000_000)
            .then(|| Duration::from_micros(passed))
    }

    /// The real time until ID time reaches `unix_millis`, allowing for any stretch at half speed.
    #[inline]
    pub(crate) fn micros_until(self, unix_millis: u64) -> u64 {
        let distance = unix_millis.saturating_mul(1000).saturating_sub(self.micros);
        distance.saturating_add(distance.min(self.lead()))
    }
}
