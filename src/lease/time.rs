//! What leases assume about clocks. On a store that keeps its writes, none of it decides whether
//! IDs are unique: only who waits, and for how long.

use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::human::date::Date;

pub(super) const DEFAULT_TTL: Duration = Duration::from_secs(30);
/// How far a host's clock may be ahead of the store's before it is refused a lease. It is also how
/// long after its ceiling a holder may still be alive, and only slow or behind.
pub(super) const CLOCK_TOLERANCE_MILLIS: u64 = 60_000;
/// How far the clocks of two hosts may disagree where no ceiling stands between their IDs: after a
/// quarantine, and after a reservation.
pub(super) const CLOCK_MARGIN_MILLIS: u64 = 1_000;

/// Reads ID time, in Unix milliseconds.
pub(crate) type Time<'a> = &'a dyn Fn() -> u64;

/// The clock margin for leases of this ttl, of which it takes at most a quarter.
pub(super) fn margin(ttl_millis: u64) -> u64 {
    (ttl_millis / 4).min(CLOCK_MARGIN_MILLIS)
}

/// The wall clock, for what an operator does.
pub(super) fn now_millis() -> u64 {
    crate::clock::wall_micros() / 1000
}

/// A host that is far ahead would see every record as expired, and write ceilings that never are.
pub(super) fn check_clock(now_millis: u64, store_millis: Option<u64>) -> Result<()> {
    match store_millis {
        Some(store) if now_millis.saturating_sub(store) > CLOCK_TOLERANCE_MILLIS => {
            let (now, store, limit) =
                (Date(now_millis), Date(store), CLOCK_TOLERANCE_MILLIS / 1000);
            let message = format!(
                "ID time here is {now}, over {limit} s ahead of the store's clock, {store}"
            );
            Err(Error::new(ErrorKind::ClockSkew, message))
        }
        _ => Ok(()),
    }
}
