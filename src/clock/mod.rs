//! What time it is. A clock decides which tick an ID shows, never whether it is unique.

pub(crate) mod id_time;
mod manual;
mod system;
pub(crate) mod tsc;

use std::sync::OnceLock;
use std::time::Duration;

use id_time::IdTime;
pub(crate) use id_time::Reading;
pub use manual::ManualClock;
pub(crate) use system::wall_micros;

use crate::error::Result;
use crate::sys::fork::hold_off_forks;

/// The wall clock in Unix milliseconds.
pub(crate) fn now_millis() -> u64 {
    wall_micros() / 1000
}

/// A clock that is off by more than this is wrong, and not merely inexact. A larger step forward is a *leap*, a host that is
/// further ahead of the store is refused a lease, and a word that is further ahead of the clock is not followed.
pub(crate) const WRONG_CLOCK_MILLIS: u64 = 60_000;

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

    /// For bursts: the precise clock, plus a thread that takes over while a millisecond has over some
    /// 1,500 IDs. That thread publishes each millisecond, and a call only loads it.
    ///
    /// A timestamp can then lag by the thread's scheduling delay, and the call that wakes it makes a
    /// system call. In a forked child, an inherited generator goes on without the thread.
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

    pub(crate) fn is_coarse(&self) -> bool {
        matches!(self.kind, Kind::Coarse)
    }

    /// Pays for calibration now, so that no generating call has to.
    pub(crate) fn start(&self, is_leased: bool) -> Result<RunningClock> {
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
        let _no_fork = hold_off_forks();
        let (source, (timer, counts_per_milli)) = match &self.kind {
            Kind::Precise | Kind::Coarse => {
                let (is_cpu, per_milli) = tsc::calibrated();
                (system(), slow((if is_cpu { Timer::Cpu } else { Timer::Other }, per_milli)))
            }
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
    pub counts_per_milli: u64,
    pub checks_every_tick: bool,
    pub max_skew_millis: Option<u32>,
}

/// Where the counts come from.
#[derive(Clone, Copy)]
pub(crate) enum Timer {
    Cpu,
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

    /// Raises ID time to a tick that a word has reached, and reads it.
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
            Timer::Other => self.other_count(),
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn other_count(&self) -> u64 {
        self.manual().map_or_else(tsc::read_best, ManualClock::count)
    }

    /// The counts in a short time.
    #[inline]
    pub(crate) fn counts(&self, micros: u64) -> u64 {
        micros * self.counts_per_milli / 1000
    }

    /// A manual clock counts its changes, not time.
    #[inline]
    pub(crate) fn counts_changes(&self) -> bool {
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
