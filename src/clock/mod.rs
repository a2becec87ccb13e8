//! What time it is. A clock decides which tick an ID shows, never whether it is unique.

pub(crate) mod anchor;
pub(crate) mod id_time;
mod manual;
mod system;
pub(crate) mod ticker;
mod trust;
mod tsc;

use std::sync::OnceLock;
use std::time::Duration;

use id_time::IdTime;
pub(crate) use id_time::Reading;
pub use manual::ManualClock;
pub(crate) use system::wall_micros;
use ticker::Ticker;
use trust::Trust;

use crate::error::Result;
use crate::sys::fork::Process;
use crate::sys::sync::unlikely;

/// How long an anchor lasts, and so how late a forward step of the wall clock can be seen.
const WINDOW_MICROS: u64 = 90_000;
/// A reading that took longer was interrupted, so its count says little about its time.
const SLACK_MICROS: u64 = 200;

/// How a generator tells the time.
///
/// IDs are stamped with *ID time*. It follows the wall clock forward and never goes back: after a
/// backward step it runs at half speed until the wall clock has caught up, so IDs keep flowing.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    kind: Kind,
    max_skew: Option<Duration>,
    check_every_tick: bool,
}

#[derive(Clone, Debug, Default)]
enum Kind {
    #[default]
    Precise,
    Coarse,
    Manual(ManualClock),
}

impl Clock {
    /// The default: the CPU's counter names the tick, and is set against the wall clock every
    /// 90 ms. It needs no thread, and a call makes no system call.
    pub fn precise() -> Self {
        Self::default()
    }

    /// For bursts: one thread per process publishes each millisecond, and a call only loads it.
    ///
    /// A timestamp can lag by that thread's scheduling delay. The thread parks when nobody
    /// generates, and the first call after that makes a system call to wake it.
    pub fn coarse() -> Self {
        Self { kind: Kind::Coarse, ..Self::default() }
    }

    /// For tests: time moves only when `clock` is moved, or when a call waits on it.
    ///
    /// Generators on a manual clock share no state with any other, so two on one worker id do
    /// repeat each other's IDs.
    pub fn manual(clock: &ManualClock) -> Self {
        Self { kind: Kind::Manual(clock.clone()), ..Self::default() }
    }

    /// Whether the first call in every tick, and in every millisecond, reads the wall clock. A step
    /// or a suspend is then followed within a millisecond, not 100, and that call is slower.
    #[must_use]
    pub fn check_every_tick(mut self, check: bool) -> Self {
        self.check_every_tick = check;
        self
    }

    /// Fails with [`ErrorKind::ClockSkew`](crate::ErrorKind::ClockSkew) for as long as ID time is
    /// more than `limit` ahead of the wall clock, counted in whole milliseconds. This
    /// [checks every tick](Self::check_every_tick).
    ///
    /// Zero is Twitter's rule and 5 ms is Leaf's. Uniqueness does not need a limit.
    #[must_use]
    pub fn max_skew(mut self, limit: Duration) -> Self {
        self.max_skew = Some(limit);
        self
    }

    /// Pays for calibration or the ticker thread now, so that no generating call has to.
    pub(crate) fn start(&self, process: Process, is_leased: bool) -> Result<RunningClock> {
        // Leases have an ID time apart, which no generator without a ceiling can carry into a leap.
        static ID_TIMES: OnceLock<[IdTime; 2]> = OnceLock::new();
        let system = || {
            let both = ID_TIMES.get_or_init(|| [true, false].map(IdTime::new));
            TimeSource::System(&both[usize::from(is_leased)])
        };
        // Counting 0.5% too many absorbs calibration error and slewing: ID time lags, by under 1 ms.
        let slow = |(timer, per_milli): (Timer, u64)| (timer, per_milli + per_milli / 200);
        if !matches!(self.kind, Kind::Manual(_)) {
            crate::sys::require_os()?;
        }
        let _no_fork = process.hold_off_forks();
        let (source, (timer, counts_per_milli)) = match &self.kind {
            Kind::Precise => {
                let (is_cpu, per_milli) = tsc::calibrated();
                (system(), slow((if is_cpu { Timer::Cpu } else { Timer::Other }, per_milli)))
            }
            Kind::Coarse => (system(), (Timer::Ticker(Ticker::running(process)?), 1000)),
            Kind::Manual(time) => {
                (TimeSource::Manual(time.clone()), slow((Timer::Other, 1_000_000)))
            }
        };
        let millis = |limit: Duration| limit.as_millis().try_into().unwrap_or(u32::MAX);
        Ok(RunningClock {
            source,
            timer,
            counts_per_milli,
            checks_every_tick: self.check_every_tick || self.max_skew.is_some(),
            max_skew_millis: self.max_skew.map(millis),
        })
    }
}

/// A [`Clock`] that is ready to be read.
#[derive(Clone)]
pub(crate) struct RunningClock {
    source: TimeSource,
    pub timer: Timer,
    counts_per_milli: u64,
    checks_every_tick: bool,
    pub max_skew_millis: Option<u32>,
}

/// Where the counts come from.
#[derive(Clone, Copy)]
pub(crate) enum Timer {
    Cpu,
    /// The wall clock's microseconds, as a thread reads them for everyone.
    Ticker(&'static Ticker),
    /// A manual clock's count, or the system's monotonic clock on an x86 with no usable TSC.
    Other,
}

#[derive(Clone)]
enum TimeSource {
    System(&'static IdTime),
    Manual(ManualClock),
}

impl RunningClock {
    #[inline(always)]
    pub(crate) fn now(&self) -> Reading {
        match self.source {
            TimeSource::System(id_time) => id_time.read(wall_micros(), system::monotonic_micros()),
            TimeSource::Manual(_) => self.read_at(self.wall_micros()),
        }
    }

    /// Raises ID time to a tick that an anchor reached before the wall clock stepped back.
    pub(crate) fn catch_up(&self, unix_millis: u64) -> Reading {
        self.read_at(unix_millis.saturating_mul(1000));
        self.now()
    }

    /// Lets ID time follow the wall clock to `reading`, and a minute further.
    pub(crate) fn accept(&self, reading: Reading) {
        if let TimeSource::System(id_time) = self.source {
            id_time.accept(reading);
        }
    }

    /// How far `reading` is ahead of the wall clock, in whole milliseconds.
    pub(crate) fn lead_millis(&self, reading: Reading) -> u64 {
        // The wall clock is read afresh, after `reading`: a thread that was preempted while it
        // took that reading would otherwise mistake its own delay for a step back.
        reading.millis().saturating_sub(self.wall_micros() / 1000)
    }

    #[inline]
    pub(crate) fn manual(&self) -> Option<&ManualClock> {
        if let TimeSource::Manual(clock) = &self.source { Some(clock) } else { None }
    }

    /// Sleeps, or moves a manual clock instead.
    pub(crate) fn sleep(&self, time: Duration) {
        self.manual().map_or_else(|| std::thread::sleep(time), |clock| clock.advance(time));
    }

    /// Returns once ID time has reached `unix_millis`.
    pub(crate) fn sleep_until(&self, unix_millis: u64) {
        while let wait @ 1.. = self.now().micros_until(unix_millis) {
            self.sleep(Duration::from_micros(wait));
        }
    }

    #[inline(always)]
    pub(crate) fn count(&self) -> u64 {
        match self.timer {
            Timer::Cpu => tsc::read_cpu(),
            _ => self.other_count(),
        }
    }

    #[cold]
    fn other_count(&self) -> u64 {
        match (self.timer, self.manual()) {
            (Timer::Ticker(_), _) => 0,
            (_, Some(manual)) => manual.count(),
            (_, None) => tsc::read_best(),
        }
    }

    /// The count that goes with `now`, and how far it is from the count `before` that reading.
    #[inline(always)]
    fn count_after(&self, now: Reading, before: u64) -> (u64, u64) {
        if !matches!(self.timer, Timer::Cpu) {
            unlikely();
            if let Timer::Ticker(_) = self.timer {
                return (now.wall, 0);
            } else if self.counts_changes() {
                return (before, 0);
            }
        }
        let after = self.count();
        (after, after.wrapping_sub(before))
    }

    /// For how many counts an anchor at `count` may stand in for the wall clock.
    #[inline(always)]
    fn window(&self, trust: &Trust, count: u64, now: Reading) -> u64 {
        let is_trusted = match self.timer {
            Timer::Other if self.counts_changes() => return 1,
            Timer::Ticker(_) => Some(true),
            _ => trust.check(count, now, self.counts_per_milli),
        };
        // With a lead, ID time runs at half speed, which the counter cannot follow.
        if is_trusted == Some(true) && !self.checks_every_tick && now.lead() == 0 {
            return self.counts(WINDOW_MICROS);
        }
        unlikely();
        is_trusted
            .map_or(0, |_| self.counts(now.micros_until(now.millis() + 1).min(1000) * 99 / 100))
    }

    /// The counts in `micros`, up to a window's worth.
    #[inline]
    fn counts(&self, micros: u64) -> u64 {
        (micros.min(WINDOW_MICROS) * self.counts_per_milli).div_ceil(1000)
    }

    /// A manual clock counts its changes, not time.
    #[inline]
    fn counts_changes(&self) -> bool {
        self.manual().is_some_and(|clock| clock.0.counts_changes)
    }

    #[cold]
    fn wall_micros(&self) -> u64 {
        self.manual().map_or_else(wall_micros, ManualClock::wall_micros)
    }

    #[cold]
    fn read_at(&self, wall: u64) -> Reading {
        match &self.source {
            TimeSource::System(id_time) => id_time.read(wall, system::monotonic_micros()),
            TimeSource::Manual(clock) => clock.0.id_time.read(wall, clock.elapsed_micros()),
        }
    }
}

#[inline]
fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}
