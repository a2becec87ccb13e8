//! The settings of a counter: what the user has set, and the defaults that fill in the rest.

use std::time::Duration;

use super::stride::Stride;
use crate::clock::ManualClock;
use crate::error::{Error, Quoted, Result};
use crate::store;
use crate::store::counter::CounterKey;

const DEFAULT_STEP: u64 = 1_000;
const DEFAULT_MAX_STEP: u64 = 100_000_000;
/// Leaf's table keeps the step in an INT.
const MAX_STEP: u64 = i32::MAX as u64;

/// What the user has set for one counter. The methods of `SegmentsBuilder` explain the fields.
#[derive(Clone, Debug, Default)]
pub(super) struct CounterOptions {
    /// Which counter it is. A period's name is `PARENT@PERIOD`.
    pub key: CounterKey,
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

/// What makes a counter a [period](super::open).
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
    /// The fewest and the most numbers to load at a time.
    pub step: u64,
    pub max_step: u64,
    /// Whether the next range loads before a caller needs it.
    pub prefetch: bool,
}

impl Plan {
    /// Whether each call that can wait loads its own numbers, so that they rise across processes.
    pub(super) fn is_ordered(&self) -> bool {
        !self.prefetch && self.max_step == 1
    }
}

impl CounterOptions {
    pub(super) fn named(name: impl Into<String>) -> Self {
        Self { key: CounterKey { name: name.into(), foreign: None }, ..Self::default() }
    }

    /// The options of the period called `period`, of this counter or, if this is a period, of its parent.
    pub(super) fn of_period(&self, period: &str, began_millis: Option<u64>) -> Self {
        let parent = self.period.as_ref().map_or(&self.key.name, |old| &old.parent).clone();
        let key = CounterKey { name: format!("{parent}@{period}"), ..self.key.clone() };
        Self { key, period: Some(PeriodOf { parent, began_millis }), ..self.clone() }
    }

    /// The same options, without those that are meant for the first opening alone.
    pub(super) fn for_reopening(&self) -> Self {
        Self { create: false, resume: false, fixes_stride: false, ..self.clone() }
    }

    /// The name of the parent, if the counter's name is like a period's. Unlike `period`, this also holds for a
    /// period that was opened by its full name.
    pub(super) fn parent_name(&self) -> Option<&str> {
        parent_name(&self.key.name)
    }

    /// For a period, the options by which its parent, called `name`, is found or created.
    pub(super) fn for_parent(&self, name: &str) -> Self {
        let key = CounterKey { name: name.to_owned(), foreign: None };
        Self { key, period: None, start: None, resume: false, ..self.clone() }
    }

    pub(super) fn now_millis(&self) -> u64 {
        self.clock.as_ref().map_or_else(crate::clock::now_millis, ManualClock::now_millis)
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
        // A skip must stay well above what a few clients can have in hand.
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
