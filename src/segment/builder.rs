//! The settings of a counter.

use std::sync::Arc;
use std::time::Duration;

use super::Segments;
use super::loader::Loader;
use super::refill::{Refill, Step};
use super::series::Series;
use super::source::Source;
use crate::error::{Error, ErrorKind, Result};
use crate::store::counter::Key;
use crate::store::{self, Lane, Store};
use crate::sys::fork::Process;
use crate::sys::sync::lock;

const DEFAULT_STEP: u64 = 1_000;
const DEFAULT_MAX_STEP: u64 = 100_000_000;
/// Leaf's table keeps the step in an INT.
const MAX_STEP: u64 = i32::MAX as u64;

/// Builds [`Segments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentsBuilder {
    store: Store,
    pub(super) key: Key,
    pub(super) create: bool,
    pub(super) start: Option<u64>,
    pub(super) step: Option<u64>,
    max_step: Option<u64>,
    pub(super) prefetch: Option<bool>,
    pub(super) series: Option<Series>,
    fixes_stride: bool,
    pub(super) max_wait: Duration,
    pub(super) skip_after_failover: Option<u64>,
    pub(super) witness: Option<String>,
}

impl Segments {
    /// Starts a handle on the counter `name`, which has 1 to 128 bytes.
    pub fn builder(store: &Store, name: impl Into<String>) -> SegmentsBuilder {
        SegmentsBuilder {
            store: store.clone(),
            key: Key { name: name.into(), foreign: None },
            create: false,
            start: None,
            step: None,
            max_step: None,
            prefetch: None,
            series: None,
            fixes_stride: false,
            max_wait: Duration::from_secs(5),
            skip_after_failover: None,
            witness: None,
        }
    }
}

impl SegmentsBuilder {
    /// Whether to create the counter if it does not exist. Off by default, so that a misspelt name
    /// or an emptied store does not start the series again.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// The lowest number to hand out. A new counter starts here, or else at 1. An existing one
    /// that is lower is advanced, and one that is higher is left alone.
    pub fn start(mut self, start: u64) -> Self {
        self.start = Some(start);
        self
    }

    /// The fewest numbers to load at a time, and the step of a new counter. The default is the
    /// step in the store, or else 1,000.
    pub fn step(mut self, step: u64) -> Self {
        self.step = Some(step);
        self
    }

    /// The most numbers to load at a time. In between, the step adapts so that a range lasts about
    /// ten seconds. A restart can skip two ranges.
    ///
    /// The default is 100 million; without prefetch it is the step, which then stays fixed.
    pub fn max_step(mut self, max_step: u64) -> Self {
        self.max_step = Some(max_step);
        self
    }

    /// Whether the next range loads in the background once a tenth of the current one is used. On
    /// by default.
    ///
    /// Off, with a step of 1, is plain auto-increment: each `next_id` or `fill` makes its own trip
    /// to the store, so they are ordered across processes. The `try_` calls cannot be: they return
    /// the number that the previous one asked for.
    pub fn prefetch(mut self, prefetch: bool) -> Self {
        self.prefetch = Some(prefetch);
        self
    }

    /// Hands out only the numbers with `number % stride == offset`, so that `stride` independent
    /// stores, each with its own offset, serve one series.
    ///
    /// A counter that is created with these two keeps them, as the default for its other clients.
    pub fn stride(mut self, stride: u64) -> Self {
        self.series.get_or_insert(Series::ALL).stride = stride;
        self
    }

    /// See [`stride`](Self::stride). The default is 0.
    pub fn offset(mut self, offset: u64) -> Self {
        self.series.get_or_insert(Series::ALL).offset = offset;
        self
    }

    /// Has the store keep the stride and offset even if the counter exists already, and refuse every client
    /// that asks for others. Off by default.
    pub fn fix_stride(mut self, fix: bool) -> Self {
        self.fixes_stride = fix;
        self
    }

    /// On Redis, uses this key, which other programs may `INCR`, instead of one of our own.
    pub fn redis_key(mut self, key: impl Into<String>) -> Self {
        self.key.foreign = Some(key.into());
        self
    }

    /// Advances the counter by `count` when it is found on another server, to pass the numbers whose
    /// loads a fail-over has lost. Choose more than all clients can load while a replica lags, and
    /// set it on every one of them.
    ///
    /// It keeps a record beside those of leases, costs two round trips with each range, and lowers the
    /// default of [`max_step`](Self::max_step) to a hundredth of `count`.
    pub fn skip_after_failover(mut self, count: u64) -> Self {
        self.skip_after_failover = Some(count);
        self
    }

    /// The longest that one `next_id`, `fill` or `build` may wait for the store. The default is 5 s.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = limit;
        self
    }

    /// Checks the counter and, with prefetch, loads its first range.
    ///
    /// Keep the handle and clone it: each one that is built takes ranges of its own.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::InvalidConfig`]: a setting or the name cannot be used.
    /// - [`ErrorKind::UnknownCounter`]: it does not exist, and `create` is off.
    /// - [`ErrorKind::StoreData`]: its value is negative, or its step in the store is below 1.
    /// - [`ErrorKind::CounterEnded`] and [`ErrorKind::Store`].
    pub fn build(self) -> Result<Segments> {
        self.check()?;
        crate::sys::backoff::retry(self.max_wait, || self.build_once())
    }

    /// Finds or creates the counter. Also gives its step.
    pub(super) fn open(&self) -> Result<(Source, Option<u64>)> {
        let (store, name) = (self.store.client(Lane::Waiting), &self.key.name);
        let mut source =
            Source::new(store, self.key.clone(), Series::ALL, self.skip_after_failover);
        let mut found = source.inspect();
        let is_new = self.create
            && found.as_ref().is_err_and(|error| error.kind() == ErrorKind::UnknownCounter);
        // First, so that no client finds the counter without it.
        if let Some(series) = self.series.filter(|_| is_new || (self.fixes_stride && found.is_ok()))
        {
            series.keep(&mut source.store, name, self.fixes_stride)?;
        }
        if is_new {
            source.create(self.start.unwrap_or(1), self.cap(self.step.unwrap_or(DEFAULT_STEP)))?;
            found = source.inspect();
        }
        let (next, step) = found?;
        source.series = Series::choose(self.series, &mut source.store, name)?;
        source.witness = self.witness.clone();
        source.follow_server(true)?;
        source.skip_to(self.start.unwrap_or(0), next)?;
        Ok((source, step))
    }

    fn cap(&self, step: u64) -> u64 {
        step.min(self.max_step.unwrap_or(MAX_STEP))
    }

    fn build_once(&self) -> Result<Segments> {
        let (process, (source, stored_step)) = (Process::current()?, self.open()?);
        let (series, prefetch) = (source.series, self.prefetch.unwrap_or(true));
        let step = self.cap(self.step.or(stored_step).unwrap_or(DEFAULT_STEP));
        let skippable =
            self.skip_after_failover.map_or(u64::MAX, |count| count / 100 / series.stride);
        let most = if prefetch { DEFAULT_MAX_STEP.min(skippable).max(step) } else { step };
        let max_step = self.max_step.unwrap_or(most);
        let refill = Arc::new(Refill::new(source, Step::new(step, max_step), prefetch));
        if prefetch {
            refill.load(&mut lock(&refill.loading))?;
        }
        Ok(Segments {
            loader: Loader::serving(&refill, &self.store, process)?,
            refill,
            series,
            process,
            max_wait: self.max_wait,
            is_ordered: !prefetch && max_step == 1,
        })
    }

    pub(super) fn check(&self) -> Result<()> {
        store::check_name("counter", &self.key.name)?;
        if self.key.foreign.is_some() && !self.store.target().has_foreign_counters {
            return Err(Error::config("redis_key needs a redis:// store"));
        }
        let Series { stride, offset } = self.series.unwrap_or(Series::ALL);
        let settings = [
            ("step", self.step, 1..=MAX_STEP),
            ("max_step", self.max_step, self.step.unwrap_or(1)..=MAX_STEP),
            ("stride", Some(stride), 1..=MAX_STEP),
            ("offset", Some(offset), 0..=stride.saturating_sub(1)),
            ("start", self.start, 0..=i64::MAX as u64),
            ("skip_after_failover", self.skip_after_failover, 1..=i64::MAX as u64),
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
