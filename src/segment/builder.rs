//! The settings of a counter.

use std::sync::Arc;
use std::time::Duration;

use super::Segments;
use super::loader::Loader;
use super::pace::Pace;
use super::stock::Stock;
use super::supply::{Series, Supply};
use crate::error::{Error, ErrorKind, Result};
use crate::fork::Process;
use crate::store::counter::CounterKey;
use crate::store::{self, Store};

const DEFAULT_STEP: u64 = 1_000;
const DEFAULT_MAX_STEP: u64 = 100_000_000;
/// Leaf's table keeps the step in an INT.
const MAX_STEP: u64 = i32::MAX as u64;

/// Builds [`Segments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentsBuilder {
    store: Store,
    key: CounterKey,
    create: bool,
    start: Option<u64>,
    step: Option<u64>,
    max_step: Option<u64>,
    prefetch: bool,
    series: Series,
    max_wait: Duration,
}

impl Segments {
    /// Starts a handle on the counter `name`, which has 1 to 128 bytes.
    pub fn builder(store: &Store, name: impl Into<String>) -> SegmentsBuilder {
        SegmentsBuilder {
            store: store.clone(),
            key: CounterKey { name: name.into(), redis_key: None },
            create: false,
            start: None,
            step: None,
            max_step: None,
            prefetch: true,
            series: Series { stride: 1, offset: 0 },
            max_wait: Duration::from_secs(5),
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
        self.key.redis_key = Some(key.into());
        self
    }

    /// The longest that one `next_id` or `fill` may wait for the store. The default is 5 s.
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
        let process = Process::current()?;
        let cap = |step: u64| step.min(self.max_step.unwrap_or(MAX_STEP));
        let mut supply = Supply::new(self.store.clone(), self.key.clone(), self.series);
        let (next, stored_step) = match supply.inspect() {
            Err(error) if self.create && error.kind() == ErrorKind::UnknownCounter => {
                supply.create(self.start.unwrap_or(1), cap(self.step.unwrap_or(DEFAULT_STEP)))?;
                supply.inspect()
            }
            found => found,
        }?;
        supply.skip_to(self.start.unwrap_or(0), next)?;

        let step = cap(self.step.or(stored_step).unwrap_or(DEFAULT_STEP));
        let max_step =
            self.max_step.unwrap_or(if self.prefetch { DEFAULT_MAX_STEP.max(step) } else { step });
        let stock = Arc::new(Stock::new(supply, Pace::new(step, max_step), self.prefetch));
        if self.prefetch {
            stock.load_first()?;
        }
        Ok(Segments {
            loader: Loader::serving(&stock, &self.store, process)?,
            stock,
            series: self.series,
            process,
            max_wait: self.max_wait,
            is_ordered: !self.prefetch && max_step == 1,
        })
    }

    fn check(&self) -> Result<()> {
        store::check_name("counter", &self.key.name)?;
        if self.key.redis_key.is_some() && self.store.kind() != "redis" {
            return Err(Error::config("redis_key needs a redis:// store"));
        }
        let Series { stride, offset } = self.series;
        let settings = [
            ("step", self.step, 1..=MAX_STEP),
            ("max_step", self.max_step, self.step.unwrap_or(1)..=MAX_STEP),
            ("stride", Some(stride), 1..=MAX_STEP),
            ("offset", Some(offset), 0..=stride.saturating_sub(1)),
            ("start", self.start, 0..=i64::MAX as u64),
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
