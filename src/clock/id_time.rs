//! ID time: the wall clock, made to never go back.

use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::ManualClock;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;

/// ID time is `(base + monotonic) / 2`, and `base` is the largest `2 * wall - monotonic` so far.
///
/// While the wall clock keeps pace, each reading raises `base` and the result is the wall clock.
/// Once it has stepped back, `base` stands still and the result runs at half speed.
pub(super) struct IdTime {
    base: AtomicU64,
}

impl IdTime {
    pub(super) fn new() -> Self {
        Self { base: AtomicU64::new(0) }
    }

    /// `wall` must have been read before `monotonic`: a delay between them then lowers the
    /// candidate, where the other order would push ID time ahead.
    pub(super) fn read(&self, wall: u64, monotonic: u64) -> Reading {
        let candidate = wall.saturating_mul(2).saturating_sub(monotonic);
        // Relaxed: `base` only rises and publishes nothing else, and a read-modify-write sees its
        // newest value. Model: `id_time_never_goes_back_across_a_step`.
        let base = self.base.fetch_max(candidate, Relaxed).max(candidate);
        let micros = base.saturating_add(monotonic) / 2;
        Reading { micros, lead_micros: micros.saturating_sub(wall) }
    }
}

/// One reading of ID time.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    micros: u64,
    lead_micros: u64,
}

impl Reading {
    pub(crate) fn millis(self) -> u64 {
        self.micros / 1000
    }

    pub(super) fn micros_left_in_milli(self) -> u64 {
        1000 - self.micros % 1000
    }

    /// The real time until ID time reaches `unix_millis`, allowing for any stretch at half speed.
    pub(crate) fn micros_until(self, unix_millis: u64) -> u64 {
        let distance = unix_millis.saturating_mul(1000).saturating_sub(self.micros);
        distance.saturating_add(distance.min(self.lead_micros))
    }
}

#[derive(Clone)]
pub(super) enum Source {
    System(&'static System),
    Manual(ManualClock),
}

pub(super) struct System {
    started: Instant,
    id_time: IdTime,
}

impl Source {
    pub(super) fn system() -> Self {
        static SYSTEM: OnceLock<System> = OnceLock::new();
        Self::System(
            SYSTEM.get_or_init(|| System { started: Instant::now(), id_time: IdTime::new() }),
        )
    }

    pub(super) fn wall_micros(&self) -> u64 {
        match self {
            Self::System(_) => {
                micros(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
            }
            Self::Manual(clock) => clock.wall_micros(),
        }
    }

    pub(super) fn now(&self) -> Reading {
        let wall = self.wall_micros();
        match self {
            Self::System(system) => system.id_time.read(wall, micros(system.started.elapsed())),
            Self::Manual(clock) => clock.id_time().read(wall, clock.elapsed_micros()),
        }
    }
}

pub(super) fn micros(time: Duration) -> u64 {
    time.as_micros().try_into().unwrap_or(u64::MAX)
}
