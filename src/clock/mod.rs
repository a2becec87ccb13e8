//! What time it is. A clock decides which tick an ID shows, never whether it is unique.

mod counter;
mod freshness;
mod id_time;
mod manual;
pub(crate) mod ticker;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use counter::Counter;
pub(crate) use freshness::Freshness;
pub(crate) use id_time::Reading;
use id_time::Source;
pub use manual::ManualClock;
use ticker::Ticker;

use crate::beat;
use crate::error::Result;
use crate::fork::Origin;

/// How a generator tells the time.
///
/// The real clocks share one *ID time* per process. It follows the wall clock forward and never
/// goes back: after a backward step it runs at half speed until the wall clock has caught up, so
/// IDs keep flowing.
#[derive(Clone, Debug, Default)]
pub struct Clock {
    kind: Kind,
    max_skew: Option<Duration>,
}

#[derive(Clone, Debug, Default)]
enum Kind {
    #[default]
    Precise,
    Coarse,
    Manual(ManualClock),
}

impl Clock {
    /// The default: each call reads the CPU's counter to see whether the millisecond is over. It
    /// needs no thread.
    pub fn precise() -> Self {
        Self::default()
    }

    /// For bursts: one thread per process announces each millisecond, and a call is one load.
    ///
    /// A timestamp can lag by that thread's scheduling delay. The thread parks when nobody
    /// generates, and the first call after that pays for waking it.
    pub fn coarse() -> Self {
        Self { kind: Kind::Coarse, max_skew: None }
    }

    /// For tests: time moves only when `clock` is moved, or when a call waits on it.
    ///
    /// Generators on a manual clock share no state with any other, so two on one worker id do
    /// repeat each other's IDs.
    pub fn manual(clock: &ManualClock) -> Self {
        Self { kind: Kind::Manual(clock.clone()), max_skew: None }
    }

    /// Fails with [`ErrorKind::ClockSkew`](crate::ErrorKind::ClockSkew) for as long as ID time is
    /// more than `limit` ahead of the wall clock, counted in whole milliseconds.
    ///
    /// Zero is Twitter's rule and 5 ms is Leaf's. Uniqueness does not need a limit.
    #[must_use]
    pub fn max_skew(mut self, limit: Duration) -> Self {
        self.max_skew = Some(limit);
        self
    }

    /// Pays for calibration or the ticker thread now, so that no generating call has to.
    pub(crate) fn start(&self, origin: Origin) -> Result<RunningClock> {
        let _no_fork = origin.hold_off_forks();
        let (source, counter, ticker) = match &self.kind {
            Kind::Precise => (Source::system(), Some(Counter::calibrated()), None),
            Kind::Coarse => (Source::system(), None, Some(Ticker::running(origin)?)),
            Kind::Manual(clock) => (Source::Manual(clock.clone()), clock.counter(), None),
        };
        let millis = |limit: Duration| limit.as_millis().try_into().unwrap_or(u32::MAX);
        Ok(RunningClock { source, counter, ticker, max_skew_millis: self.max_skew.map(millis) })
    }
}

/// A [`Clock`] that is ready to be read.
#[derive(Clone)]
pub(crate) struct RunningClock {
    source: Source,
    pub counter: Option<&'static Counter>,
    ticker: Option<Arc<Ticker>>,
    pub max_skew_millis: Option<u32>,
}

impl RunningClock {
    pub(crate) fn now(&self) -> Reading {
        self.source.now()
    }

    /// Reads the time, and arranges for the reading to go stale when its millisecond is over.
    pub(crate) fn now_with_freshness(&self) -> (Reading, Freshness) {
        // The beat and the counter are read before the time, so a delay can only expire it early.
        let beat = beat::current();
        let count = self.counter.map(|counter| (counter, counter.read()));
        if let Some(ticker) = &self.ticker {
            ticker.request_beat();
        }
        let now = self.now();
        let left = now.micros_left_in_milli();
        (now, Freshness::new(beat, count.map(|(counter, count)| counter.deadline(count, left))))
    }

    /// How far `reading` is ahead of the wall clock, in whole milliseconds.
    pub(crate) fn lead_millis(&self, reading: Reading) -> u64 {
        // The wall clock is read afresh, after `reading`: a thread that was preempted while it
        // took that reading would otherwise mistake its own delay for a step back.
        reading.millis().saturating_sub(self.source.wall_micros() / 1000)
    }

    pub(crate) fn manual(&self) -> Option<&ManualClock> {
        match &self.source {
            Source::System(_) => None,
            Source::Manual(clock) => Some(clock),
        }
    }

    /// Sleeps, or moves a manual clock instead.
    pub(crate) fn sleep(&self, time: Duration) {
        match self.manual() {
            Some(clock) => clock.advance(time),
            None => std::thread::sleep(time),
        }
    }

    /// Returns once ID time has reached `unix_millis`.
    pub(crate) fn sleep_until(&self, unix_millis: u64) {
        while let wait @ 1.. = self.now().micros_until(unix_millis) {
            self.sleep(Duration::from_micros(wait));
        }
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests;
