//! Dates and lengths of time as text.

use std::fmt;

use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

/// Shows Unix milliseconds in RFC 3339, in UTC.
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

/// Reads an ISO 8601 date with any time, or gives `None`. Unless it has an offset, `zone` decides.
pub(crate) fn parse(
    text: &str,
    zone: impl FnOnce(&Pieces<'_>) -> Result<TimeZone, &'static str>,
) -> Option<Result<Timestamp, &'static str>> {
    let pieces = Pieces::parse(text).ok()?;
    let zone =
        pieces.to_numeric_offset().map_or_else(|| zone(&pieces), |at| Ok(TimeZone::fixed(at)));
    Some(zone.and_then(|zone| {
        let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let time = zone.to_ambiguous_timestamp(civil);
        if time.is_ambiguous() && pieces.time().is_some() {
            return Err(
                "the clocks changed then, so that time came twice or never; add its offset",
            );
        }
        // Only the last day of 9999 and the first of -9999 can fail.
        Ok(time.compatible().unwrap_or(if civil.year() > 0 {
            Timestamp::MAX
        } else {
            Timestamp::MIN
        }))
    }))
}
