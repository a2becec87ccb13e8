//! Which bits of an ID mean what.

mod builder;
mod parts;
mod presets;
mod text;
mod time;

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::time::Duration;

pub use builder::LayoutBuilder;
pub use parts::Parts;
use parts::WorkerParts;

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::human::date::Date;
use crate::id::Id;

/// The shape of an ID: a time field on top, and below it a worker id and a sequence number.
///
/// Take a preset, parse a preset's name or the text form, or use [`Layout::builder`]. Two layouts
/// are equal when their bit positions, epoch and tick agree, whatever their parts are called.
///
/// ```
/// use flakegen::Layout;
///
/// let text = "time=41,datacenter=5,worker=5,sequence=12,epoch=2010-11-04T01:42:54.657Z,tick=1ms";
/// assert_eq!(text.parse::<Layout>()?, Layout::TWITTER);
///
/// let parts = Layout::TWITTER.decode("1212092628029698048".parse()?);
/// assert_eq!(parts.unix_millis(), 1577820376771);
/// assert_eq!(parts.part("datacenter"), Some(10));
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Layout {
    epoch_millis: u64,
    tick_millis: u64,
    time_bits: u32,
    worker_bits: u32,
    sequence_bits: u32,
    sequence_above_worker: bool,
    worker_parts: WorkerParts,
}

impl Layout {
    /// Starts from [`Layout::DEFAULT`].
    pub const fn builder() -> LayoutBuilder {
        LayoutBuilder::new()
    }

    /// The width of the time field.
    pub const fn time_bits(&self) -> u32 {
        self.time_bits
    }

    /// The width of the worker field, all of its parts together.
    pub const fn worker_bits(&self) -> u32 {
        self.worker_bits
    }

    /// The width of the sequence field.
    pub const fn sequence_bits(&self) -> u32 {
        self.sequence_bits
    }

    /// The start of tick 0, in Unix milliseconds.
    pub const fn epoch_millis(&self) -> u64 {
        self.epoch_millis
    }

    /// The first instant that no longer fits, in Unix milliseconds.
    pub const fn end_millis(&self) -> u64 {
        self.tick_start(self.tick_count())
    }

    /// The unit of the time field.
    pub const fn tick(&self) -> Duration {
        Duration::from_millis(self.tick_millis)
    }

    /// Whether `id` has no bit above this layout's fields. On a 63-bit layout every ID fits.
    pub const fn fits(&self, id: Id) -> bool {
        self.tick_of(id.bits()) < self.tick_count()
    }

    /// Takes an ID apart. An ID does not say which layout made it, so this cannot check that.
    #[inline]
    pub const fn decode(&self, id: Id) -> Parts {
        Parts::new(*self, id)
    }

    /// Puts an ID together, rounding the time down to its tick. Nothing makes the result unique.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`] if a field does not fit.
    pub fn compose(&self, unix_millis: u64, worker: u64, sequence: u64) -> Result<Id> {
        if !(self.epoch_millis..self.end_millis()).contains(&unix_millis) {
            return Err(Error::invalid_id(format!(
                "{} is outside the layout, which runs from {} until {}",
                Date(unix_millis),
                Date(self.epoch_millis),
                Date(self.end_millis())
            )));
        }
        check_fits(ErrorKind::InvalidId, "worker id", worker, self.worker_bits)?;
        check_fits(ErrorKind::InvalidId, "sequence", sequence, self.sequence_bits)?;
        let time = self.tick_at(unix_millis) << self.time_shift();
        Ok(Id::from_bits(
            time + (worker << self.worker_shift()) + (sequence << self.sequence_shift()),
        ))
    }

    /// Joins the named parts of the worker field, given in any order, into a worker id.
    ///
    /// ```
    /// let worker = flakegen::Layout::TWITTER.worker_id(&[("datacenter", 1), ("worker", 2)])?;
    /// assert_eq!(worker, 34);
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if a value does not fit, or the names are not this layout's.
    pub fn worker_id(&self, parts: &[(&str, u64)]) -> Result<u64> {
        let wrong_names = || {
            let given: Vec<_> = parts.iter().map(|(name, _)| Quoted(name).to_string()).collect();
            let wanted: Vec<_> = self.worker_parts.iter().map(|(name, _)| name).collect();
            let given = given.join(", ");
            Error::config(format!("this layout's worker parts are {wanted:?}, not [{given}]"))
        };
        if parts.len() != self.worker_parts.iter().count() {
            return Err(wrong_names());
        }
        self.worker_parts.iter().try_fold(0, |worker, (name, bits)| {
            let &(_, value) = parts.iter().find(|part| part.0 == name).ok_or_else(wrong_names)?;
            check_fits(ErrorKind::InvalidConfig, name, value, bits)?;
            Ok((worker << bits) + value)
        })
    }

    pub(crate) const fn workers(&self) -> Range<u64> {
        0..1 << self.worker_bits
    }

    /// The length of a run of worker ids, if it has any and they all fit.
    pub(crate) fn count_workers(&self, run: &Range<u64>) -> Result<u64> {
        let last = run.end.saturating_sub(1).max(run.start);
        check_fits(ErrorKind::InvalidConfig, "worker id", last, self.worker_bits)?;
        if run.is_empty() {
            let message = format!("workers {run:?} is empty, a pool of 0: the end is exclusive");
            return Err(Error::config(message));
        }
        Ok(run.end - run.start)
    }

    #[inline]
    pub(crate) const fn time_shift(&self) -> u32 {
        self.worker_bits + self.sequence_bits
    }

    #[inline]
    pub(crate) const fn worker_shift(&self) -> u32 {
        if self.sequence_above_worker { 0 } else { self.sequence_bits }
    }

    #[inline]
    pub(crate) const fn sequence_shift(&self) -> u32 {
        if self.sequence_above_worker { self.worker_bits } else { 0 }
    }

    pub(crate) const fn tick_millis(&self) -> u64 {
        self.tick_millis
    }

    pub(crate) const fn tick_count(&self) -> u64 {
        1 << self.time_bits
    }

    #[inline]
    pub(crate) const fn tick_of(&self, id: u64) -> u64 {
        id >> self.time_shift()
    }

    /// The tick that holds this instant; tick 0 for any before the epoch.
    pub(crate) const fn tick_at(&self, unix_millis: u64) -> u64 {
        unix_millis.saturating_sub(self.epoch_millis) / self.tick_millis
    }

    /// The first tick that starts at or after this instant.
    pub(crate) const fn tick_from(&self, unix_millis: u64) -> u64 {
        unix_millis.saturating_sub(self.epoch_millis).div_ceil(self.tick_millis)
    }

    #[inline]
    pub(crate) const fn tick_start(&self, tick: u64) -> u64 {
        self.epoch_millis.saturating_add(tick.saturating_mul(self.tick_millis))
    }

    fn identity(&self) -> ([u32; 4], u64, u64) {
        let bits = [self.time_bits, self.worker_bits, self.sequence_bits, self.sequence_shift()];
        (bits, self.epoch_millis, self.tick_millis)
    }
}

/// One worker id as a run.
pub(crate) const fn only(worker: u64) -> Range<u64> {
    worker..worker.saturating_add(1)
}

#[inline]
const fn low_bits(bits: u32) -> u64 {
    (1 << bits) - 1
}

fn check_fits(kind: ErrorKind, field: &str, value: u64, bits: u32) -> Result<()> {
    let max = low_bits(bits);
    if value <= max {
        return Ok(());
    }
    Err(Error::new(
        kind,
        format!("{field} {value} does not fit in {bits} bits: expected 0..={max}"),
    ))
}

impl Default for Layout {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Layout {}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
