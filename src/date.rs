//! Dates as text, in UTC.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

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

/// Reads an ISO 8601 date, with or without a time. One without an offset is UTC.
pub(crate) fn parse(text: &str) -> Result<Timestamp, String> {
    const FORMS: &str = "write it as 2026-03-04 or 2026-03-04T12:00:00+08:00";
    let pieces = Pieces::parse(text).map_err(|_| {
        format!("not a valid year-month-day, or a zone other than an attached offset; {FORMS}")
    })?;
    let offset = match (pieces.to_numeric_offset(), pieces.time_zone_annotation()) {
        (None, Some(_)) => return Err(format!("a zone's name needs its offset; {FORMS}")),
        (offset, _) => offset.unwrap_or(Offset::UTC),
    };
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    offset.to_timestamp(civil).map_err(|error| error.to_string())
}

/// Reads a length of time with its unit, like `10ms` or `1s`.
pub(crate) fn parse_duration(text: &str) -> Option<std::time::Duration> {
    text.parse::<jiff::SignedDuration>().ok()?.try_into().ok()
}
