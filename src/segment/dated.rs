//! Numbers that start again each day, month or year. Each period has a counter of its own.

use std::fmt;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::series::Series;
use super::{Segments, SegmentsBuilder};
use crate::clock::ManualClock;
use crate::error::{Error, Quoted, Result};
use crate::human::pasted;
use crate::id::Id;
use crate::sys::backoff;
use crate::sys::fork::Process;
use crate::sys::sync::lock;

/// How often [`DatedSegments`] start again.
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
#[derive(Clone, Debug)]
pub struct DatedSegments(Arc<Dated>);

#[derive(Debug)]
struct Dated {
    settings: DatedSegmentsBuilder,
    zone: TimeZone,
    process: Process,
    /// The period that was drawn from last. What is left of its range goes with it.
    latest: Mutex<Option<(u32, Segments)>>,
}

/// Builds [`DatedSegments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct DatedSegmentsBuilder {
    counter: SegmentsBuilder,
    period: Period,
    zone: String,
    clock: Option<ManualClock>,
}

impl SegmentsBuilder {
    /// Makes the numbers start again in each `period`. Needs the `dated` feature.
    ///
    /// The defaults are then a step of 1 and no prefetch, so that a restart skips nothing. `create` is about
    /// the counter `NAME`, and `start` holds for each period.
    pub fn per(self, period: Period) -> DatedSegmentsBuilder {
        DatedSegmentsBuilder { counter: self, period, zone: "+00:00".to_owned(), clock: None }
    }
}

impl DatedSegmentsBuilder {
    /// The time zone whose calendar counts, such as `Europe/Berlin` or `+08:00`. The default is UTC.
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.zone = zone.into();
        self
    }

    /// For tests: takes the date from this clock.
    pub fn clock(mut self, clock: &ManualClock) -> Self {
        self.clock = Some(clock.clone());
        self
    }

    /// Checks the settings, and opens the present period's counter.
    ///
    /// # Errors
    ///
    /// As for [`SegmentsBuilder::build`], and `InvalidConfig` for an unknown zone, a `redis_key`, or a name
    /// of over 119 bytes.
    pub fn build(mut self) -> Result<DatedSegments> {
        let zone =
            DateTimeParser::new().parse_time_zone(pasted::trim(&self.zone)).map_err(|_| {
                let zone = Quoted(&self.zone);
                Error::config(format!(
                    "{zone} is not a known time zone; write it as Europe/Berlin or +08:00"
                ))
            })?;
        self.counter.of_period(self.counter.series, 99_991_231).check()?;
        if self.counter.key.foreign.is_some() {
            return Err(Error::config("a redis_key cannot start again in each period"));
        }
        self.counter.look_up()?;
        self.counter.create = false;
        let (process, latest) = (Process::current()?, Mutex::default());
        let numbers = DatedSegments(Arc::new(Dated { settings: self, zone, process, latest }));
        numbers.current().map(|_| numbers)
    }
}

impl DatedSegments {
    /// The next number of the present period.
    ///
    /// # Errors
    ///
    /// As for [`Segments::next_id`].
    pub fn next_number(&self) -> Result<DatedNumber> {
        let (period, numbers) = self.current()?;
        Ok(DatedNumber { period, number: numbers.next_id()? })
    }

    /// That many, all of one period, with one trip to the store.
    ///
    /// # Errors
    ///
    /// As for [`Segments::next_id`], and `InvalidConfig` for over a million.
    pub fn next_numbers(&self, count: usize) -> Result<Vec<DatedNumber>> {
        if count > 1_000_000 {
            return Err(Error::config(format!(
                "{count} is over the limit of a million numbers a call"
            )));
        }
        let ((period, numbers), mut drawn) = (self.current()?, vec![Id::MIN; count]);
        numbers.fill(&mut drawn)?;
        Ok(drawn.into_iter().map(|number| DatedNumber { period, number }).collect())
    }

    fn current(&self) -> Result<(u32, Segments)> {
        let Dated { settings, process, latest, .. } = &*self.0;
        process.check()?;
        let period = self.period();
        if let Some(open) = lock(latest).clone().filter(|open| open.0 == period) {
            return Ok(open);
        }
        // Without the lock, so that no call waits out another's timeout.
        let series = settings.counter.look_up()?;
        let opened = (period, settings.counter.of_period(Some(series), period).build()?);
        let mut latest = lock(latest);
        latest.take_if(|open| open.0 != period);
        Ok(latest.get_or_insert(opened).clone())
    }

    fn period(&self) -> u32 {
        let Dated { settings, zone, .. } = &*self.0;
        let wall = || crate::clock::wall_micros() / 1000;
        let millis = settings.clock.as_ref().map_or_else(wall, ManualClock::now_millis);
        let now =
            millis.try_into().ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
        let date = zone.to_datetime(now.unwrap_or(Timestamp::MAX));
        let [year, month, day] =
            [date.year(), date.month().into(), date.day().into()].map(|n| n as u32);
        match settings.period {
            Period::Day => year * 10_000 + month * 100 + day,
            Period::Month => year * 100 + month,
            Period::Year => year,
        }
    }
}

impl SegmentsBuilder {
    /// Finds the counter `NAME`, and takes no number from it.
    fn look_up(&self) -> Result<Series> {
        let mut marker = self.clone();
        (marker.start, marker.skip_after_failover) = (None, None);
        let (source, _) = backoff::retry(self.max_wait, || marker.open())?;
        source.check_not_ended().map(|()| source.series)
    }

    fn of_period(&self, series: Option<Series>, period: u32) -> Self {
        let mut builder = self.clone().create(true).step(self.step.unwrap_or(1));
        builder.key.name = format!("{}@{period}", self.key.name);
        builder.prefetch.get_or_insert(false);
        builder.series = series;
        builder.witness =
            Some(format!("{}@{}", self.key.name, "#".repeat(period.to_string().len())));
        builder
    }
}
