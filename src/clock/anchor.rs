//! The anchor: one reading of the wall clock, from which the counter alone names the tick.

use super::trust::Trust;
use super::{Reading, RunningClock, SLACK_MICROS, Timer, WINDOW_MICROS, tsc};
use crate::layout::Layout;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::atomic::{AtomicU64, fence};
use crate::sys::sync::unlikely;

// What `state` can hold besides a base that the ticker published. They are above every ID.
const READ_CPU: u64 = u64::MAX;
const READ_OTHER: u64 = u64::MAX - 1;
const EXPIRED: u64 = u64::MAX - 2;
const CLOSED: u64 = u64::MAX - 3;

/// Maps a short window of counts to ticks that have passed every check. It gives a tick as its
/// *base*: the lowest ID that the generator may issue in it.
///
/// The window is a sequence lock that nobody waits for: a reader who finds `version` odd or changed
/// reads the wall clock instead, and a writer who finds it so writes nothing. The two fences make a
/// reader who saw any part of a new window see the change of version too. `state` publishes nothing
/// else, and changes only by a swap that leaves `CLOSED` alone.
/// Models: `an_anchor_is_never_read_half_written`, `a_racing_anchor_never_undoes_a_close`.
pub(crate) struct Anchor {
    state: AtomicU64,
    version: AtomicU64,
    /// The window is `len` counts from `start`, at which the tick of `base` began.
    start: AtomicU64,
    len: AtomicU64,
    base: AtomicU64,
}

/// Turns counts into a distance between bases.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    /// Ticks per count, in units of 2^-64.
    rate: u64,
    /// From one tick's base to the next.
    stride: u64,
}

/// What only an anchor's writer needs, and so need not be on its cache line.
pub(crate) struct Calibration {
    pub scale: Scale,
    counts_per_tick: u64,
    trust: Trust,
}

impl Calibration {
    pub(crate) fn new(layout: &Layout, clock: &RunningClock) -> Self {
        // A window holds at most one change of a longer tick, so the excess does not matter.
        let counts_per_tick = clock.counts(layout.tick_millis().saturating_mul(1000));
        let scale = Scale { rate: u64::MAX / counts_per_tick, stride: 1 << layout.time_shift() };
        Self { scale, counts_per_tick, trust: Trust::default() }
    }
}

/// What a new window is made from.
pub(crate) struct Window {
    /// The version from before the caller's checks, and the count from just before `now`.
    pub version: u64,
    pub count: u64,
    pub now: Reading,
    /// The base at `now`, what is left of its tick, and how many ticks may be used from that on.
    pub base: u64,
    pub micros_left: u64,
    pub permitted: u64,
}

impl Anchor {
    pub(crate) fn new(clock: &RunningClock) -> Self {
        let [version, start, len, base] = [0; 4].map(AtomicU64::new);
        let state = AtomicU64::new(match clock.timer {
            Timer::Cpu => READ_CPU,
            Timer::Ticker(_) => EXPIRED,
            Timer::Other => READ_OTHER,
        });
        Self { state, version, start, len, base }
    }

    /// The base of the current tick, if the CPU's counter or the ticker can name it.
    #[inline(always)]
    pub(crate) fn base(&self, scale: &Scale) -> Option<u64> {
        let state = self.state.load(Relaxed);
        if state != READ_CPU {
            // The coarse clock is for bursts, where a jump costs nothing.
            unlikely();
            return published(state);
        }
        self.base_at(tsc::read_cpu(), scale)
    }

    /// Whether the ticker has published `base`.
    #[inline(always)]
    pub(crate) fn shows(&self, base: u64) -> bool {
        self.state.load(Relaxed) == base
    }

    /// The same for any counter.
    #[inline]
    pub(crate) fn base_on(&self, clock: &RunningClock, scale: &Scale) -> Option<u64> {
        if self.state.load(Relaxed) == READ_OTHER {
            self.base_at(clock.count(), scale)
        } else {
            self.base(scale)
        }
    }

    #[inline(always)]
    fn base_at(&self, count: u64, scale: &Scale) -> Option<u64> {
        let version = self.version();
        let counts = count.wrapping_sub(self.start.load(Relaxed));
        if counts >= self.len.load(Relaxed) {
            unlikely();
            return None;
        }
        let ticks = ((u128::from(counts) * u128::from(scale.rate)) >> 64) as u64;
        let base = ticks.wrapping_mul(scale.stride).wrapping_add(self.base.load(Relaxed));
        fence(Acquire);
        if self.version.load(Relaxed) != version {
            unlikely();
            return None;
        }
        Some(base)
    }

    #[inline(always)]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Acquire) & !1
    }

    #[inline(always)]
    pub(crate) fn set(&self, clock: &RunningClock, calibration: &Calibration, window: Window) {
        let Calibration { scale, counts_per_tick, trust } = calibration;
        let Window { version, count, now, base, micros_left, permitted } = window;
        // The count after the time, so that the estimate is never ahead.
        let (count, delay) = clock.count_after(now, count);
        if delay > clock.counts(SLACK_MICROS)
            || self.version.compare_exchange(version, version + 1, Acquire, Relaxed).is_err()
        {
            return unlikely();
        }
        fence(Release);
        let len = clock.window(trust, count, now).saturating_sub(delay);
        let into_tick = counts_per_tick.saturating_sub(clock.counts(micros_left));
        let permitted = permitted.min(WINDOW_MICROS) * counts_per_tick;
        self.start.store(count.wrapping_sub(into_tick), Relaxed);
        self.len.store(if len == 0 { 0 } else { permitted.min(into_tick + len) }, Relaxed);
        self.base.store(base, Relaxed);
        self.version.store(version + 2, Release);
        if let Timer::Ticker(ticker) = clock.timer {
            self.publish(Some(count), scale);
            ticker.keep_running();
        }
    }

    /// For the coarse clock: puts the base at `count`, if there is one, where a call only loads it.
    #[cold]
    pub(crate) fn publish(&self, count: Option<u64>, scale: &Scale) {
        let new = |old| {
            let base = count.and_then(|count| self.base_at(count, scale));
            Some(base.unwrap_or(EXPIRED)).filter(|&new| old != CLOSED && old != new)
        };
        self.state.fetch_update(Relaxed, Relaxed, new).ok();
    }

    /// Ends the window, so that the next call looks at the permit.
    ///
    /// A writer took its version before it read the permit. So one that read the old permit has
    /// written before this does, or writes nothing. Model: `no_anchor_outlasts_a_revoked_permit`.
    pub(crate) fn expire(&self, clock: &RunningClock, scale: &Scale) {
        let mut version = self.version();
        while self.version.compare_exchange(version, version + 1, Acquire, Relaxed).is_err() {
            crate::sys::sync::thread::yield_now();
            version = self.version();
        }
        fence(Release);
        self.len.store(0, Relaxed);
        self.version.store(version + 2, Release);
        if let Timer::Ticker(_) = clock.timer {
            self.publish(None, scale);
        }
    }

    pub(crate) fn close(&self) {
        self.state.swap(CLOSED, Relaxed);
    }

    #[inline(always)]
    pub(crate) fn is_closed(&self) -> bool {
        self.state.load(Relaxed) == CLOSED
    }
}

#[inline(always)]
fn published(state: u64) -> Option<u64> {
    (state < CLOSED).then_some(state)
}
