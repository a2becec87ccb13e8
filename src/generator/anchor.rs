//! The anchor: one reading of the wall clock, from which the CPU's counter alone names the tick.
//!
//! `call.rs` reads it, and this file sets it. It belongs to one built generator in one process,
//! since processes can have different clocks.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::ticker::Ticker;
use crate::clock::{Reading, RunningClock, Timer, WRONG_CLOCK_MILLIS};
use crate::error::{Reason, Result};
use crate::layout::Layout;
use crate::sys::fork::Process;
use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::unlikely;

// What `state` can hold besides a base that the ticker has published. They are above every ID.
pub(super) const READ_CPU: u64 = u64::MAX;
pub(super) const READ_OTHER: u64 = u64::MAX - 1;
pub(super) const CLOSED: u64 = u64::MAX - 2;

/// How long an anchor lasts, and so how late a forward step of the wall clock can be seen.
const WINDOW_MICROS: u64 = 90_000;
/// A reading that took longer was interrupted, so its count says little about its time.
const SLACK_MICROS: u64 = 200;
/// For how long the wall clock is read each millisecond once the counter has disagreed with it.
const DISTRUST_MICROS: u64 = 60_000_000;

/// Turns counts into ticks. A *position* is ID time, in counts since the tick of `origin` began.
///
/// `offset` and `end` are independent hints, so Relaxed is enough. Uniqueness rests on the word
/// alone. A call that pairs one anchor's offset with another's end still gets a position inside
/// the window before that end, or none. Model: `a_half_written_anchor_names_no_tick_outside_a_window`.
///
/// Every change of `state` leaves `CLOSED` alone. Model: `a_racing_anchor_never_undoes_a_close`.
// What a call reads comes first, to lie in one cache line.
#[repr(C)]
pub(crate) struct Anchor {
    /// Which counter a call reads, or the base that the ticker has published, or `CLOSED`.
    pub(super) state: AtomicU64,
    /// What to add to a count to get a position.
    pub(super) offset: AtomicU64,
    /// The last position that the anchor may name.
    pub(super) end: AtomicU64,
    /// The counts in the longest window. A manual clock counts its changes, and each one ends it.
    pub(super) window: u64,
    /// Ticks per count, in units of 2^-64.
    rate: u64,
    /// The base of the tick in which the generator was built.
    origin: u64,
    /// From one tick's base to the next.
    tick_size: u64,
    /// The process that built it.
    pub process: Process,

    pub clock: RunningClock,
    pub layout: Layout,
    built: Reading,
    /// The count at the latest anchor, and the monotonic time until which counts are distrusted.
    last_count: std::sync::atomic::AtomicU64,
    distrust_until: std::sync::atomic::AtomicU64,
    pub(crate) ticker: Option<&'static Ticker>,
    /// For how many more milliseconds the ticker serves this anchor.
    pub(super) rounds_owed: AtomicU64,
}

impl Anchor {
    /// An anchor that has run out.
    pub(crate) fn new(
        layout: Layout,
        clock: RunningClock,
        ticker: Option<&'static Ticker>,
    ) -> Self {
        let (built, count) = (clock.now(), clock.count());
        let anchor = Self {
            state: AtomicU64::new(reading_of(&clock)),
            offset: AtomicU64::new(0),
            end: AtomicU64::new(u64::MAX / 2),
            window: if clock.counts_changes() { 1 } else { clock.counts(WINDOW_MICROS) },
            rate: u64::MAX / layout.tick_millis().saturating_mul(clock.counts_per_milli),
            origin: layout.tick_at(built.millis()) << layout.time_shift(),
            tick_size: 1 << layout.time_shift(),
            process: Process::current(),
            clock,
            layout,
            built,
            last_count: count.into(),
            distrust_until: 0.into(),
            ticker,
            rounds_owed: AtomicU64::new(0),
        };
        anchor.offset.store(anchor.position_of(built).wrapping_sub(count), Relaxed);
        anchor
    }

    #[inline(always)]
    pub(super) fn base_at(&self, position: u64) -> u64 {
        let ticks = ((u128::from(position) * u128::from(self.rate)) >> 64) as u64;
        ticks.wrapping_mul(self.tick_size).wrapping_add(self.origin)
    }

    /// `rate` is rounded down, so one count is added, or the start of a tick would name the one before.
    #[inline(always)]
    fn position_of(&self, now: Reading) -> u64 {
        let origin = self.layout.tick_start(self.layout.tick_of(self.origin));
        let whole = now.millis().wrapping_sub(origin).wrapping_mul(self.clock.counts_per_milli);
        whole.wrapping_add(self.clock.counts(now.micros % 1000) + 1)
    }

    /// Reads ID time, raised to the tick that a word has `reached`. If that time passes every check,
    /// it becomes the new anchor.
    #[inline(always)]
    pub(super) fn renew(&self, reached: u64) -> Result<Reading> {
        let (before, mut now) = (self.clock.count(), self.clock.now());
        if now.millis() < self.layout.tick_start(reached) {
            unlikely();
            self.check_lead(now, reached)?;
            now = self.clock.catch_up(self.layout.tick_start(reached));
        }
        self.check(now)?;
        if !now.is_leap {
            self.set(before, now);
        }
        Ok(now)
    }

    /// The checks that depend on neither a word nor a lease.
    #[inline(always)]
    pub(crate) fn check(&self, now: Reading) -> Result<()> {
        if self.state.load(Relaxed) == CLOSED {
            return Err(Reason::Closed.error());
        }
        let end_millis = self.layout.end_millis();
        if now.millis() >= end_millis && !now.is_leap {
            return Err(Reason::LayoutEnded { end_millis }.error());
        }
        if let Some(limit_millis) = self.clock.max_skew_millis
            && let lead_millis = self.clock.lead_millis(now)
            && lead_millis > limit_millis.into()
        {
            return Err(Reason::Skew { lead_millis, limit_millis }.error());
        }
        Ok(())
    }

    /// Refuses a word that has `reached` a time which this process's clock never came near. A step
    /// back since the build does not count: other processes went on from before it, as this one would.
    #[cold]
    pub(super) fn check_lead(&self, now: Reading, reached: u64) -> Result<()> {
        let unstepped = self.built.micros + now.monotonic.saturating_sub(self.built.monotonic);
        let word_millis = self.layout.tick_start(reached);
        if word_millis > now.micros.max(unstepped) / 1000 + WRONG_CLOCK_MILLIS {
            return Err(Reason::WordAhead { word_millis }.error());
        }
        Ok(())
    }

    /// Anchors the counter to `now`, which was read just after the count `before`.
    #[inline(always)]
    pub(crate) fn set(&self, before: u64, now: Reading) {
        let Self { clock, layout, .. } = self;
        let base = layout.tick_at(now.millis()) << layout.time_shift();
        if self.is_published() {
            unlikely();
            self.replace_published(base);
        }
        // The count from after the time, so that a position is never ahead. For a manual clock it is
        // the one from before, so that a change in between is not missed.
        let count = if clock.counts_changes() { before } else { clock.count() };
        let (delay, position) = (count.wrapping_sub(before), self.position_of(now));
        if delay > clock.counts(SLACK_MICROS) || self.base_at(position) != base {
            return unlikely();
        }
        let offset = position.wrapping_sub(count);
        let len = if clock.counts_changes() { 1 } else { self.window_at(count, offset, now) };
        self.offset.store(offset, Relaxed);
        self.end.store(position.wrapping_add(len.saturating_sub(delay)).wrapping_sub(1), Relaxed);
        self.last_count.store(count, Release);
    }

    /// For how many counts a new anchor may stand in for the wall clock.
    ///
    /// A counter can be miscalibrated, differ between cores, and stop in suspend. A sound one is
    /// taken to be 0.5% slow, so from one anchor to the next the offset grows by 0 to 1% of the
    /// counts between them. `last_count` is released after the offset and acquired before it, so
    /// that a racing anchor cannot pair a short time with a large change.
    #[inline(always)]
    fn window_at(&self, count: u64, offset: u64, now: Reading) -> u64 {
        let counted = count.wrapping_sub(self.last_count.load(Acquire)).cast_signed();
        let growth = offset.wrapping_sub(self.offset.load(Relaxed)).cast_signed();
        let allowed = counted.unsigned_abs() / 200 + self.clock.counts(SLACK_MICROS);
        if growth.abs_diff(counted / 200) > allowed {
            unlikely();
            self.distrust_until.store(now.monotonic + DISTRUST_MICROS, Relaxed);
        }
        let is_trusted = now.monotonic >= self.distrust_until.load(Relaxed);
        // With a lead, ID time runs at half speed, which the counter cannot follow.
        if is_trusted && !self.clock.checks_every_tick && now.lead() == 0 {
            return self.window;
        }
        unlikely();
        let stands_still = counted == 0 && !is_trusted;
        let micros = now.micros_until(now.millis() + 1).min(1000) * 99 / 100;
        if stands_still { 0 } else { self.clock.counts(micros) }
    }

    #[inline(always)]
    pub(crate) fn is_published(&self) -> bool {
        self.state.load(Relaxed) < CLOSED
    }

    /// Keeps calls off a tick that has passed, when the ticker is late or was left behind by `fork`.
    /// Only the ticker starts to publish, so no base is left standing after its last round.
    /// Model: `a_parking_ticker_never_leaves_a_tick_standing`.
    #[cold]
    fn replace_published(&self, base: u64) {
        let new = if self.process.is_inherited() { reading_of(&self.clock) } else { base };
        self.state.fetch_update(Relaxed, Relaxed, |state| (state < CLOSED).then_some(new)).ok();
    }

    /// One round of the ticker: publishes the current tick, or in the last round sends calls back to
    /// the counter. False if no round was owed.
    pub(crate) fn publish(&self) -> bool {
        let Ok(owed) = self.rounds_owed.fetch_update(Relaxed, Relaxed, |owed| owed.checked_sub(1))
        else {
            return false;
        };
        let new = match self.renew(0) {
            Ok(now) if owed > 1 && !now.is_leap => {
                self.layout.tick_at(now.millis()) << self.layout.time_shift()
            }
            _ => reading_of(&self.clock),
        };
        let changed = |state| (state != CLOSED && state != new).then_some(new);
        self.state.fetch_update(Relaxed, Relaxed, changed).ok();
        true
    }

    /// Asks the ticker to serve this anchor through the next tick and a short lull after it.
    #[cold]
    #[inline(never)]
    pub(crate) fn wake_ticker(&self) {
        const LULL_MILLIS: u64 = if cfg!(flakegen_loom) { 1 } else { 20 };
        if let Some(ticker) = self.ticker.filter(|_| !self.process.is_inherited())
            && self.rounds_owed.swap(self.layout.tick_millis() + LULL_MILLIS, Relaxed) == 0
        {
            ticker.wake();
        }
    }

    /// Stops every call of this process that uses the anchor.
    pub(crate) fn close(&self) {
        self.state.swap(CLOSED, Relaxed);
    }
}

fn reading_of(clock: &RunningClock) -> u64 {
    match clock.timer {
        Timer::Cpu => READ_CPU,
        Timer::Other => READ_OTHER,
    }
}
