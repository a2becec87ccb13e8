//! Dates as text, in UTC.

use std::fmt;

use jiff::Timestamp;

/// Shows Unix milliseconds in RFC 3339.
pub(crate) struct Date(pub u64);

impl fmt::Display for Date {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Timestamp::from_millisecond(i64::try_from(self.0).unwrap_or(i64::MAX)) {
            Ok(time) => write!(f, "{time:.3}"),
            Err(_) => write!(f, "Unix ms {} (after the year 9999)", self.0),
        }
    }
}

/// Reads a length of time with its unit, like `10ms` or `1s`.
pub(crate) fn parse_duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}
