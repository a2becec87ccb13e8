//! Custom layouts, checked at run time or at compile time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Layout;
use super::parts::{MAX_NAME, MAX_PARTS, RESERVED, WorkerParts};
use crate::error::{Error, Result};
use crate::human::date::Date;

const START_OF_1971: u64 = 31_536_000_000;
const START_OF_9999: u64 = 253_370_764_800_000;
const MAX_TICK: Duration = Duration::from_secs(3600);

/// Builds a [`Layout`]. What is not set is as in [`Layout::DEFAULT`].
///
/// ```
/// use flakegen::Layout;
///
/// const ORDERS: Layout = Layout::builder()
///     .worker_parts(&[("region", 3), ("host", 7)])
///     .epoch_millis(1_704_067_200_000)
///     .build_const()
///     .unwrap();
/// assert_eq!(ORDERS.worker_bits(), 10);
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct LayoutBuilder {
    time_bits: u32,
    worker_parts: Option<WorkerParts>,
    sequence_bits: u32,
    sequence_above_worker: bool,
    epoch: Epoch,
    tick: Duration,
}

#[derive(Clone, Copy, Debug)]
enum Epoch {
    /// A bare number, which may have been meant as seconds.
    Number(u64),
    /// Time since 1970, or `None` before it.
    Date(Option<Duration>),
}

/// Unlike `Error`, this has no destructor, so a `const fn` can drop it.
enum Flaw {
    Parts,
    EmptyField,
    TooWide(u64),
    Tick(Duration),
    EpochInSeconds(u64),
    EpochOutOfRange,
    Endless,
}

impl LayoutBuilder {
    pub(super) const fn new() -> Self {
        Self {
            time_bits: 41,
            worker_parts: WorkerParts::new(&[("worker", 10)]),
            sequence_bits: 12,
            sequence_above_worker: false,
            epoch: Epoch::Number(1_288_834_974_657),
            tick: Duration::from_millis(1),
        }
    }

    /// The width of the time field.
    pub const fn time_bits(mut self, bits: u32) -> Self {
        self.time_bits = bits;
        self
    }

    /// The width of the worker field, as a single part called `worker`.
    pub const fn worker_bits(self, bits: u32) -> Self {
        self.worker_parts(&[("worker", bits)])
    }

    /// The worker field as up to four parts, highest first, each with a name and a width.
    ///
    /// A name is 1 to 16 of `a-z`, `0-9` and `_`.
    pub const fn worker_parts(mut self, parts: &[(&str, u32)]) -> Self {
        self.worker_parts = WorkerParts::new(parts);
        self
    }

    /// The width of the sequence field. One worker id yields 2^`bits` IDs a tick.
    pub const fn sequence_bits(mut self, bits: u32) -> Self {
        self.sequence_bits = bits;
        self
    }

    /// Puts the sequence above the worker field, as Sonyflake does.
    pub const fn sequence_above_worker(mut self, above: bool) -> Self {
        self.sequence_above_worker = above;
        self
    }

    /// The epoch in Unix milliseconds.
    ///
    /// A value other than 0 that falls in 1970 is almost surely in seconds, and is refused. If
    /// you do mean it, use [`epoch`](Self::epoch).
    pub const fn epoch_millis(mut self, unix_millis: u64) -> Self {
        self.epoch = Epoch::Number(unix_millis);
        self
    }

    /// The epoch as a date, rounded down to a millisecond.
    pub fn epoch(self, epoch: SystemTime) -> Self {
        self.epoch_date(epoch.duration_since(UNIX_EPOCH).ok())
    }

    pub(super) const fn epoch_date(mut self, since_1970: Option<Duration>) -> Self {
        self.epoch = Epoch::Date(since_1970);
        self
    }

    /// The unit of the time field: whole milliseconds, up to an hour.
    pub const fn tick(mut self, tick: Duration) -> Self {
        self.tick = tick;
        self
    }

    /// Checks the settings and returns the layout.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if the fields take more than
    /// 63 bits, time or sequence has none, or a name, the epoch or the tick cannot be used.
    pub fn build(self) -> Result<Layout> {
        self.check().map_err(|flaw| Error::config(flaw.describe()))
    }

    /// [`build`](Self::build) for constants, where `unwrap` turns a flaw into a compile error.
    pub const fn build_const(self) -> Option<Layout> {
        match self.check() {
            Ok(layout) => Some(layout),
            Err(_) => None,
        }
    }

    const fn check(self) -> std::result::Result<Layout, Flaw> {
        let Some(worker_parts) = self.worker_parts else { return Err(Flaw::Parts) };
        if self.time_bits == 0 || self.sequence_bits == 0 {
            return Err(Flaw::EmptyField);
        }
        let width = self.time_bits as u64 + worker_parts.total_bits() + self.sequence_bits as u64;
        if width > 63 {
            return Err(Flaw::TooWide(width));
        }
        let tick_millis = self.tick.as_millis();
        let is_whole = self.tick.subsec_nanos().is_multiple_of(1_000_000);
        if tick_millis == 0 || tick_millis > MAX_TICK.as_millis() || !is_whole {
            return Err(Flaw::Tick(self.tick));
        }
        let epoch_millis = match self.epoch {
            Epoch::Number(number @ 1..START_OF_1971) => return Err(Flaw::EpochInSeconds(number)),
            Epoch::Number(millis) => millis as u128,
            Epoch::Date(Some(since_1970)) => since_1970.as_millis(),
            Epoch::Date(None) => return Err(Flaw::EpochOutOfRange),
        };
        if epoch_millis >= START_OF_9999 as u128 {
            return Err(Flaw::EpochOutOfRange);
        }
        if epoch_millis + (tick_millis << self.time_bits) > u64::MAX as u128 {
            return Err(Flaw::Endless);
        }
        Ok(Layout {
            epoch_millis: epoch_millis as u64,
            tick_millis: tick_millis as u64,
            time_bits: self.time_bits,
            worker_bits: worker_parts.total_bits() as u32,
            sequence_bits: self.sequence_bits,
            sequence_above_worker: self.sequence_above_worker,
            worker_parts,
        })
    }
}

impl Flaw {
    fn describe(self) -> String {
        match self {
            Self::Parts => format!(
                "the worker field has up to {MAX_PARTS} parts with distinct names, each 1 to \
                 {MAX_NAME} of a-z, 0-9 and _, and none of {RESERVED:?}"
            ),
            Self::EmptyField => "time and sequence need at least 1 bit each".to_owned(),
            Self::TooWide(width) => format!(
                "the fields take {width} bits, and an ID has 63; a 64-bit layout gives up its top \
                 time bit"
            ),
            Self::Tick(tick) => {
                format!("tick {tick:?} is not a whole number of milliseconds from 1 ms to 1 hour")
            }
            Self::EpochInSeconds(number) => format!(
                "epoch {number} is {} as milliseconds, but {} as seconds; write {number}000 for \
                 the latter, or give the epoch as a date",
                Date(number),
                Date(number * 1000)
            ),
            Self::EpochOutOfRange => {
                "the epoch must lie in the years 1970 to 9998; as a number it is Unix milliseconds"
                    .to_owned()
            }
            Self::Endless => {
                "the time field spans more than 2^64 ms; give it fewer bits".to_owned()
            }
        }
    }
}
