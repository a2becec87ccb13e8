//! The times that leases go by, and what they do about a clock that is wrong.
//!
//! On a store that keeps its writes, none of this decides whether IDs are unique: only who waits, and for how long.

use std::time::Duration;

use crate::clock::{Reading, RunningClock, WRONG_CLOCK_MILLIS};
use crate::error::{Error, ErrorKind, Result};
use crate::human::date::Date;
use crate::store::backend::Backend;

/// How far ahead a renewal sets the ceiling, unless the user says otherwise.
pub(super) const DEFAULT_TTL: Duration = Duration::from_secs(30);
pub(super) const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
/// How far the clocks of two hosts may disagree where no ceiling stands between their IDs: after a quarantine, and
/// after a reservation.
pub(super) const CLOCK_MARGIN_MILLIS: u64 = 1_000;
/// A renewer's longest pause. It bounds how late a jump of the clock or a released worker id is noticed.
pub(super) const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The least time that a renewal's request gets, and what it gets at first once calls are waiting.
pub(super) const SHORTEST_TIMEOUT: Duration = Duration::from_millis(300);
/// For how long after a renewer has reported that no renewal is coming, calls fail at once instead of waiting for one.
pub(super) const FAIL_FAST_MILLIS: u64 = 3_000;
/// How long a forked child may take to get a lease of its own before another child tries too.
pub(super) const TAKE_OVER: Duration = Duration::from_millis(500);
/// Without `max_wait`, the longest quarantine that a start waits out for other holders' longer ttls.
pub(super) const QUARANTINE_WAIT: Duration = Duration::from_secs(300);
/// How long a leap of the clock must last to be believed, if the store has no clock to confirm it.
const LEAP_WAIT: Duration = Duration::from_millis(750);

/// The time during one try of the protocol, in Unix milliseconds.
#[derive(Clone, Copy)]
pub(crate) struct TryTime<'a> {
    /// When the try began. Any leap up to then has been [confirmed](confirmed_now).
    pub start: u64,
    /// Reads the clock, which may have leapt since.
    pub read: &'a dyn Fn() -> u64,
}

impl TryTime<'_> {
    /// The present time, if it can be written to the store. `None` a minute after the start, since the clock may
    /// then have leapt, and a ceiling or a quarantine that went by it would keep others waiting.
    pub(super) fn now_unless_leapt(self) -> Option<u64> {
        Some((self.read)()).filter(|now| now.saturating_sub(self.start) < WRONG_CLOCK_MILLIS)
    }
}

/// The clock margin for leases of this ttl, of which it takes at most a quarter.
pub(super) fn margin(ttl_millis: u64) -> u64 {
    (ttl_millis / 4).min(CLOCK_MARGIN_MILLIS)
}

/// Refuses a host that is far ahead of the store. It would see every record as expired, and write ceilings that
/// never are.
pub(super) fn check_clock(now_millis: u64, store_millis: Option<u64>) -> Result<()> {
    match store_millis {
        Some(store) if now_millis.saturating_sub(store) > WRONG_CLOCK_MILLIS => {
            let (now, store, limit) = (Date(now_millis), Date(store), WRONG_CLOCK_MILLIS / 1000);
            let message = format!(
                "ID time here is {now}, over {limit} s ahead of the store's clock, {store}"
            );
            Err(Error::new(ErrorKind::ClockSkew, message))
        }
        _ => Ok(()),
    }
}

/// The time, once any *leap* has ended or is confirmed. A leap is a jump of the wall clock by over a minute ahead.
///
/// The store's clock confirms it or, if the store has none, its lasting does. Until then no ID is issued, so a
/// glitch leaves no trace.
pub(super) fn confirmed_now(clock: &RunningClock, store: &mut dyn Backend) -> Result<Reading> {
    let mut first = clock.now();
    if !first.is_leap {
        return Ok(first);
    }
    let store_millis = store.clock_millis()?;
    loop {
        let now = clock.now();
        if !now.is_leap {
            return Ok(now);
        }
        let lasted = now.steady_since(first).unwrap_or_else(|| {
            first = now;
            Duration::ZERO
        });
        if store_millis.is_some() || lasted >= LEAP_WAIT {
            check_clock(now.millis(), store_millis)?;
            clock.accept(now);
        } else {
            std::thread::sleep(LEAP_WAIT / 30);
        }
    }
}
