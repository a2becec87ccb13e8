//! The settings of a counter.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use super::Segments;
use super::stride::Stride;
use super::supply::Supply;
use super::wait::{Wait, block};
use crate::clock::ManualClock;
use crate::error::{Error, Quoted, Result};
use crate::store::counter::Key;
use crate::store::{self, Store};
use crate::sys::per_process::PerProcess;

const DEFAULT_STEP: u64 = 1_000;
const DEFAULT_MAX_STEP: u64 = 100_000_000;
/// Leaf's table keeps the step in an INT.
const MAX_STEP: u64 = i32::MAX as u64;

/// Builds [`Segments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentsBuilder {
    pub(super) store: Store,
    pub(super) options: Options,
}

/// What the user has set for one counter.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    /// Which counter it is. A period's name is `PARENT@PERIOD`.
    pub key: Key,
    pub period: Option<PeriodOf>,
    pub create: bool,
    pub resume: bool,
    pub start: Option<u64>,
    pub step: Option<u64>,
    pub max_step: Option<u64>,
    pub prefetch: Option<bool>,
    pub stride: Option<Stride>,
    pub fixes_stride: bool,
    /// The setting `skip_after_failover`.
    pub skip: Option<u64>,
    pub max_wait: Duration,
    pub clock: Option<ManualClock>,
}

/// A *period* is a counter that is created as needed, beside a *parent* whose stride and skip it has.
#[derive(Clone, Debug)]
pub(super) struct PeriodOf {
    pub parent: String,
    /// When it began, in Unix milliseconds. `None` if the caller has named it.
    pub began_millis: Option<u64>,
}

/// How an open counter is drawn from, by its options and what the store holds.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub stride: Stride,
    pub step: u64,
    pub max_step: u64,
    pub prefetch: bool,
}

impl Plan {
    /// Whether each call that can wait loads its own numbers, so that they rise across processes.
    pub(super) fn is_ordered(&self) -> bool {
        !self.prefetch && self.max_step == 1
    }
}

impl Segments {
    /// Starts a handle on the counter `name`, which has 1 to 128 bytes.
    pub fn builder(store: &Store, name: impl Into<String>) -> SegmentsBuilder {
        let options = Options { max_wait: Duration::from_secs(5), ..Options::named(name) };
        SegmentsBuilder { store: store.clone(), options }
    }
}

impl SegmentsBuilder {
    /// Whether to create the counter if it does not exist. Off by default, so that a misspelt name
    /// or an emptied store does not start the series again.
    pub fn create(mut self, create: bool) -> Self {
        self.options.create = create;
        self
    }

    /// The lowest number to hand out. A new counter starts here, or else at 1. An existing one
    /// that is lower is advanced, and one that is higher is left alone.
    pub fn start(mut self, start: u64) -> Self {
        self.options.start = Some(start);
        self
    }

    /// Says that [`start`](Self::start) is above every number that is in use or in a running client's ranges, so that
    /// a counter which has stopped after a fail-over or a restore may go on from there.
    ///
    /// The start must also be above the counter's next number. This is for an operator's tool: in a service, it
    /// would let numbers repeat at the next loss.
    pub fn resume(mut self, resume: bool) -> Self {
        self.options.resume = resume;
        self
    }

    /// Counts within a period that you name, such as `FY2026` or `2026-W53`. Each has the counter `NAME@PERIOD`.
    ///
    /// That is created as needed, but only while the counter `NAME` exists, which `create` is then about. `start`
    /// holds for each period. The default step is 1, so that a restart skips nothing.
    pub fn period(mut self, period: &str) -> Self {
        self.options = self.options.of_period(period, None);
        self
    }

    /// The fewest numbers to load at a time, and the step of a new counter. The default is the
    /// step in the store, or else 1,000.
    ///
    /// A step of 1 is plain auto-increment, unless `prefetch` or `max_step` says otherwise: each `next_id` or `fill`
    /// makes its own trip to the store, so they are ordered across processes. The `try_` calls cannot be: they
    /// return the number that the previous one asked for.
    pub fn step(mut self, step: u64) -> Self {
        self.options.step = Some(step);
        self
    }

    /// The most numbers to load at a time. In between, the step adapts so that a range lasts about
    /// ten seconds. A restart can skip two ranges.
    ///
    /// The default is 100 million; without prefetch it is the step, which then stays fixed.
    pub fn max_step(mut self, max_step: u64) -> Self {
        self.options.max_step = Some(max_step);
        self
    }

    /// Whether the next range loads in the background once a tenth of the current one is used. On by default, except
    /// for a step of 1 and for periods.
    pub fn prefetch(mut self, prefetch: bool) -> Self {
        self.options.prefetch = Some(prefetch);
        self
    }

    /// Hands out only the numbers with `number % stride == offset`, so that `stride` independent
    /// stores, each with its own offset, serve one series.
    ///
    /// A counter that is created with these two keeps them. Its other clients then use them too, and one that
    /// asks for others is refused.
    pub fn stride(mut self, stride: u64) -> Self {
        self.options.stride.get_or_insert(Stride::EVERY_NUMBER).size = stride;
        self
    }

    /// See [`stride`](Self::stride). The default is 0.
    pub fn offset(mut self, offset: u64) -> Self {
        self.options.stride.get_or_insert(Stride::EVERY_NUMBER).offset = offset;
        self
    }

    /// Has the store keep the stride and offset even if the counter exists already. Off by default.
    pub fn fix_stride(mut self, fix: bool) -> Self {
        self.options.fixes_stride = fix;
        self
    }

    /// On Redis, uses this key, which other programs may `INCR`, instead of one of our own.
    pub fn redis_key(mut self, key: impl Into<String>) -> Self {
        self.options.key.foreign = Some(key.into());
        self
    }

    /// After a fail-over or a restore, advances the counter by `count` and goes on, where it would otherwise stop.
    /// **Numbers repeat if more than that were lost.** A count of 0 says that your replication loses nothing.
    ///
    /// A counter that this client creates keeps the skip for all its clients, and
    /// [`Store::set_skip_after_failover`] stores one later. Of a stored skip and this one, the larger holds. It lowers
    /// the default of [`max_step`](Self::max_step) to a hundredth of `count`.
    pub fn skip_after_failover(mut self, count: u64) -> Self {
        self.options.skip = Some(count);
        self
    }

    /// The longest that one `next_id`, `fill` or `build` may wait for the store. The default is 5 s.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.options.max_wait = limit;
        self
    }

    /// Checks the counter and, with prefetch, loads its first range.
    ///
    /// Keep the handle and clone it: each one that is built takes ranges of its own.
    ///
    /// # Errors
    ///
    /// - [`InvalidConfig`](crate::ErrorKind::InvalidConfig): a setting or the name cannot be used.
    /// - [`UnknownCounter`](crate::ErrorKind::UnknownCounter): it does not exist, and `create` is off.
    /// - [`StoreData`](crate::ErrorKind::StoreData): its value is negative, or its step in the store is below 1.
    /// - [`CounterStopped`](crate::ErrorKind::CounterStopped), [`CounterEnded`](crate::ErrorKind::CounterEnded) and
    ///   [`Store`](crate::ErrorKind::Store).
    pub fn build(self) -> Result<Segments> {
        block(self.build_by(Wait::Blocking))
    }

    pub(crate) async fn build_by(self, wait: Wait) -> Result<Segments> {
        let numbers = self.unopened()?;
        numbers.supply()?.open_at_build(wait).await?;
        Ok(numbers)
    }

    /// A handle that opens its counter at first use.
    pub(super) fn unopened(self) -> Result<Segments> {
        self.options.check()?;
        if self.options.key.foreign.is_some() && !self.store.target().has_foreign_counters {
            return Err(Error::config("redis_key needs a redis:// store"));
        }
        Ok(Segments(AssertUnwindSafe(PerProcess::new(Supply::new(self)?)?)))
    }

    /// The same settings, without those that are meant for the first opening alone.
    pub(super) fn for_reopening(&self) -> Self {
        self.clone().create(false).resume(false).fix_stride(false)
    }
}

impl Options {
    pub(super) fn named(name: impl Into<String>) -> Self {
        Self { key: Key { name: name.into(), foreign: None }, ..Self::default() }
    }

    /// The options of the period called `period`, of this counter or, if this is a period, of its parent.
    pub(super) fn of_period(&self, period: &str, began_millis: Option<u64>) -> Self {
        let parent = self.period.as_ref().map_or(&self.key.name, |old| &old.parent).clone();
        let key = Key { name: format!("{parent}@{period}"), ..self.key.clone() };
        Self { key, period: Some(PeriodOf { parent, began_millis }), ..self.clone() }
    }

    /// For a period, the options by which its parent, called `name`, is found or created.
    pub(super) fn for_parent(&self, name: &str) -> Self {
        let key = Key { name: name.to_owned(), foreign: None };
        Self { key, period: None, start: None, resume: false, ..self.clone() }
    }

    pub(super) fn now_millis(&self) -> u64 {
        let wall = || crate::clock::wall_micros() / 1000;
        self.clock.as_ref().map_or_else(wall, ManualClock::now_millis)
    }

    /// The smallest range, for a counter that has the step `stored`.
    pub(super) fn least_step(&self, stored: Option<u64>) -> u64 {
        let default = if self.period.is_some() { 1 } else { stored.unwrap_or(DEFAULT_STEP) };
        self.step.unwrap_or(default).min(self.max_step.unwrap_or(MAX_STEP))
    }

    /// Fills in the defaults, some of which depend on what the store holds.
    pub(super) fn plan(&self, stride: Stride, stored_step: Option<u64>, skip: Option<u64>) -> Plan {
        let step = self.least_step(stored_step);
        let has_ranges = self.max_step.unwrap_or(step) > 1;
        let prefetch = self.prefetch.unwrap_or(has_ranges && self.period.is_none());
        let within_skip =
            skip.filter(|&skip| skip > 0).map_or(u64::MAX, |skip| skip / 100 / stride.size);
        let most = if prefetch { DEFAULT_MAX_STEP.min(within_skip).max(step) } else { step };
        Plan { stride, step, max_step: self.max_step.unwrap_or(most), prefetch }
    }

    /// Refuses names and numbers that cannot be used, and settings that contradict each other.
    pub(super) fn check(&self) -> Result<()> {
        if let Some(PeriodOf { parent, .. }) = &self.period {
            store::check_name("counter", parent)?;
            let period = &self.key.name[parent.len() + 1..];
            store::check_name("period", period)?;
            if period.contains('@') {
                return Err(Error::config(format!("period {} has an @", Quoted(period))));
            }
            if self.key.foreign.is_some() {
                return Err(Error::config("a redis_key cannot start again in each period"));
            }
        }
        store::check_name("counter", &self.key.name)?;
        if self.resume && self.start.is_none() {
            return Err(Error::config("resume needs a start, above every number in use"));
        }
        let Stride { size, offset } = self.stride.unwrap_or(Stride::EVERY_NUMBER);
        let settings = [
            ("step", self.step, 1..=MAX_STEP),
            ("max_step", self.max_step, self.step.unwrap_or(1)..=MAX_STEP),
            ("stride", Some(size), 1..=MAX_STEP),
            ("offset", Some(offset), 0..=size.saturating_sub(1)),
            ("start", self.start, 0..=i64::MAX as u64),
            ("skip_after_failover", self.skip, 0..=i64::MAX as u64),
        ];
        for (name, value, allowed) in settings {
            if let Some(value) = value.filter(|value| !allowed.contains(value)) {
                return Err(Error::config(format!(
                    "{name} {value} is out of range: expected {allowed:?}"
                )));
            }
        }
        Ok(())
    }
}

/// The parent of the counter `name`, if that is a period's name.
pub(super) fn parent_name(name: &str) -> Option<&str> {
    Some(name.rsplit_once('@')?.0).filter(|parent| !parent.is_empty())
}
