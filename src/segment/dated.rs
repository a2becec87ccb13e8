//! Numbers that start again each day, month or year. Each period has a counter of its own.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::wait::{Wait, block};
use super::{Segments, SegmentsBuilder, unused_status};
use crate::clock::ManualClock;
use crate::error::{Error, Quoted, Result};
use crate::human::pasted;
use crate::id::Id;
use crate::status::SegmentsStatus;
use crate::sys::per_process::PerProcess;
use crate::sys::sync::lock;

/// How often [`DatedSegments`] start again. For any other period, see [`SegmentsBuilder::period`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Period {
    /// At midnight.
    Day,
    /// On the first of the month.
    Month,
    /// On the first of January.
    Year,
}

/// `day`, `month` or `year`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Day => "day",
            Self::Month => "month",
            Self::Year => "year",
        })
    }
}

impl FromStr for Period {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_it = |period: &Self| period.to_string().eq_ignore_ascii_case(pasted::trim(text));
        [Self::Day, Self::Month, Self::Year].into_iter().find(is_it).ok_or_else(|| {
            Error::config(format!("{} is not a period: expected day, month or year", Quoted(text)))
        })
    }
}

/// A number with the period in which it is unique. It displays as `20261229-0001`, with more digits past 9999.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DatedNumber {
    period: u32,
    number: Id,
}

impl DatedNumber {
    /// The period as digits: 20261229 for a day, 202612 for a month, or 2026.
    pub fn period(self) -> u32 {
        self.period
    }

    /// The number within it, from 1.
    pub fn number(self) -> u64 {
        self.number.get()
    }
}

impl fmt::Display for DatedNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}-{:04}", self.period, self.number()))
    }
}

/// Numbers for documents, which start again at 1 in each period. Needs the `dated` feature.
///
/// Each period has the counter `NAME@PERIOD`, so a clock that is set back only goes on with an earlier one.
/// Those are created as they are needed, but only while the counter `NAME` exists: a store that was emptied is
/// refused. A call takes a lock, and by default makes a trip to the store.
///
/// ```
/// use flakegen::{Period, Segments, Store};
///
/// let store = Store::open("memory:")?;
/// let builder = Segments::builder(&store, "invoice").create(true);
/// let invoices = builder.per(Period::Day).zone("+01:00").build()?;
/// assert!(invoices.next_number()?.to_string().ends_with("-0001"));
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct DatedSegments(Arc<Dated>);

/// What the clones of [`DatedSegments`] share.
struct Dated {
    counter: SegmentsBuilder,
    period: Period,
    zone: TimeZone,
    /// The period that was drawn from last. What is left of its range goes with it.
    latest: PerProcess<Mutex<Option<(u32, Segments)>>>,
}

/// Builds [`DatedSegments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct DatedSegmentsBuilder {
    counter: SegmentsBuilder,
    period: Period,
    zone: String,
}

impl SegmentsBuilder {
    /// Makes the numbers start again in each `period`. Needs the `dated` feature.
    ///
    /// The defaults are then a step of 1 and no prefetch, so that a restart skips nothing. `create` is about
    /// the counter `NAME`, and `start` holds for each period.
    pub fn per(self, period: Period) -> DatedSegmentsBuilder {
        DatedSegmentsBuilder { counter: self, period, zone: "+00:00".to_owned() }
    }
}

impl DatedSegmentsBuilder {
    /// The time zone whose calendar counts, such as `Europe/Berlin` or `+08:00`. The default is UTC.
    ///
    /// Names come from the system's tzdata or, with the feature `tzdb-bundle`, from a built-in copy where that lacks.
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.zone = zone.into();
        self
    }

    /// For tests: takes the date from this clock.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.counter.options.clock = Some(clock.clone());
        self
    }

    /// Checks the settings, and opens the present period's counter.
    ///
    /// # Errors
    ///
    /// As for [`SegmentsBuilder::build`], and `InvalidConfig` for an unknown zone, a `redis_key`, or a name
    /// that has over 128 bytes with its period.
    pub fn build(self) -> Result<DatedSegments> {
        block(self.build_by(Wait::Blocking))
    }

    pub(crate) async fn build_by(self, wait: Wait) -> Result<DatedSegments> {
        let numbers = self.unopened()?;
        let (_, present) = numbers.present()?;
        present.supply()?.open_at_build(wait).await.map(|()| numbers)
    }

    pub(super) fn unopened(self) -> Result<DatedSegments> {
        let Self { counter, period, zone } = self;
        let zone = match pasted::trim(&zone) {
            name if name.eq_ignore_ascii_case("UTC") => TimeZone::UTC,
            name => DateTimeParser::new().parse_time_zone(name).map_err(|_| {
                let name = Quoted(name);
                Error::config(format!(
                    "{name} is not a known time zone; write it as Europe/Berlin or +08:00"
                ))
            })?,
        };
        if counter.options.period.is_some() || counter.options.resume {
            return Err(Error::config("per goes with neither period nor resume"));
        }
        let latest = PerProcess::new(Arc::default());
        let mut dated = Dated { counter, period, zone, latest };
        // Only the first period may create the parent, so that a store which is emptied later is refused.
        dated.present()?;
        dated.counter.options = dated.counter.options.for_reopening();
        Ok(DatedSegments(Arc::new(dated)))
    }
}

impl DatedSegments {
    /// The next number of the present period.
    ///
    /// # Errors
    ///
    /// As for [`Segments::next_id`].
    pub fn next_number(&self) -> Result<DatedNumber> {
        Ok(self.next_numbers(1)?[0])
    }

    /// That many, all of one period, with one trip to the store.
    ///
    /// # Errors
    ///
    /// As for [`Segments::next_id`], and `InvalidConfig` for over a million.
    pub fn next_numbers(&self, count: usize) -> Result<Vec<DatedNumber>> {
        block(self.next_numbers_by(Wait::Blocking, count))
    }

    /// The status of the period that was drawn from last.
    pub fn status(&self) -> SegmentsStatus {
        self.latest().map_or_else(unused_status, |numbers| numbers.status())
    }

    pub(crate) async fn next_numbers_by(
        &self,
        wait: Wait,
        count: usize,
    ) -> Result<Vec<DatedNumber>> {
        if count > 1_000_000 {
            return Err(Error::config(format!(
                "{count} is over the limit of a million numbers a call"
            )));
        }
        let ((period, numbers), mut drawn) = (self.present()?, vec![Id::MIN; count]);
        numbers.fill_by(wait, &mut drawn).await?;
        Ok(drawn.into_iter().map(|number| DatedNumber { period, number }).collect())
    }

    pub(super) fn present(&self) -> Result<(u32, Segments)> {
        self.0.present()
    }

    pub(super) fn latest(&self) -> Option<Segments> {
        Some(lock(self.0.latest.get()?).as_ref()?.1.clone())
    }
}

impl Dated {
    /// The present period as digits, and its counter, which may not be open yet.
    fn present(&self) -> Result<(u32, Segments)> {
        let (digits, first_day) = self.period_now();
        let mut latest = lock(self.latest.get_or_default());
        if let Some(present) = latest.as_ref().filter(|latest| latest.0 == digits) {
            return Ok(present.clone());
        }
        let began = self.zone.to_timestamp(first_day.at(0, 0, 0, 0)).ok();
        let began = began.and_then(|time| time.as_millisecond().try_into().ok());
        let options = self.counter.options.of_period(&digits.to_string(), began);
        let numbers = SegmentsBuilder { store: self.counter.store.clone(), options }.unopened()?;
        Ok(latest.insert((digits, numbers)).clone())
    }

    /// The present period as digits, and its first day.
    fn period_now(&self) -> (u32, Date) {
        let millis = self.counter.options.now_millis().try_into().ok();
        let now = millis.and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let date = self.zone.to_datetime(now.unwrap_or(Timestamp::MAX)).date();
        let [year, month, day] =
            [date.year(), date.month().into(), date.day().into()].map(|n| n as u32);
        match self.period {
            Period::Day => (year * 10_000 + month * 100 + day, date),
            Period::Month => (year * 100 + month, date.first_of_month()),
            Period::Year => (year, date.first_of_year()),
        }
    }
}

impl fmt::Debug for DatedSegments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DatedSegments").field("status", &self.status()).finish_non_exhaustive()
    }
}
