//! How a handle on a counter is set up and opened.

use std::time::Duration;

use super::Segments;
use super::options::CounterOptions;
use super::stride::Stride;
use super::supply::Supply;
use super::wait::{Wait, block};
use crate::error::{Error, Result};
use crate::store::Store;
use crate::sys::per_process::PerProcess;

/// Builds [`Segments`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentsBuilder {
    pub(super) store: Store,
    pub(super) options: CounterOptions,
}

impl Segments {
    /// Starts a handle on the counter `name`, which has 1 to 128 bytes.
    pub fn builder(store: &Store, name: impl Into<String>) -> SegmentsBuilder {
        let options =
            CounterOptions { max_wait: Duration::from_secs(5), ..CounterOptions::named(name) };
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
    ///
    /// `build` always waits for the end of its first attempt, which can take four of the store's timeouts.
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
        Ok(Segments(PerProcess::new(Supply::new(self.store, self.options)?)))
    }
}
