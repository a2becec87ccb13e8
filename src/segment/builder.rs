//! The settings of a counter.

use std::sync::Arc;
use std::time::Duration;

use super::Segments;
use super::loader::Loader;
use super::refill::{Refill, Step};
use super::source::{Series, Source};
use crate::error::{Error, ErrorKind, Result};
use crate::store::counter::Key;
use crate::store::{self, Queue, Store};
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
    key: Key,
    create: bool,
    start: Option<u64>,
    step: Option<u64>,
    max_step: Option<u64>,
    prefetch: bool,
    series: Series,
    max_wait: Duration,
    skip_after_failover: Option<u64>,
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
            prefetch: true,
            series: Series { stride: 1, offset: 0 },
            max_wait: Duration::from_secs(5),
            skip_after_failover: None,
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
        self.prefetch = prefetch;
        self
    }

    /// Hands out only the numbers with `number % stride == offset`, so that `stride` independent
    /// stores, each with its own offset, serve one series.
    pub fn stride(mut self, stride: u64) -> Self {
        self.series.stride = stride;
        self
    }

    /// See [`stride`](Self::stride). The default is 0.
    pub fn offset(mut self, offset: u64) -> Self {
        self.series.offset = offset;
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

    fn build_once(&self) -> Result<Segments> {
        let process = Process::current()?;
        let cap = |step: u64| step.min(self.max_step.unwrap_or(MAX_STEP));
        let store = self.store.client(Queue::General);
        let mut source =
            Source::new(store, self.key.clone(), self.series, self.skip_after_failover);
        let (next, stored_step) = match source.inspect() {
            Err(error) if self.create && error.kind() == ErrorKind::UnknownCounter => {
                source.create(self.start.unwrap_or(1), cap(self.step.unwrap_or(DEFAULT_STEP)))?;
                source.inspect()
            }
            found => found,
        }?;
        source.follow_server(true)?;
        source.skip_to(self.start.unwrap_or(0), next)?;

        let step = cap(self.step.or(stored_step).unwrap_or(DEFAULT_STEP));
        let skippable =
            self.skip_after_failover.map_or(u64::MAX, |count| count / 100 / self.series.stride);
        let most = if self.prefetch { DEFAULT_MAX_STEP.min(skippable).max(step) } else { step };
        let max_step = self.max_step.unwrap_or(most);
        let refill = Arc::new(Refill::new(source, Step::new(step, max_step), self.prefetch));
        if self.prefetch {
            refill.load(&mut lock(&refill.loading))?;
        }
        Ok(Segments {
            loader: Loader::serving(&refill, &self.store, process)?,
            refill,
            series: self.series,
            process,
            max_wait: self.max_wait,
            is_ordered: !self.prefetch && max_step == 1,
        })
    }

    fn check(&self) -> Result<()> {
        store::check_name("counter", &self.key.name)?;
        if self.key.foreign.is_some() && !self.store.target().has_foreign_counters {
            return Err(Error::config("redis_key needs a redis:// store"));
        }
        let Series { stride, offset } = self.series;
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
