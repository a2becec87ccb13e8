//! What operators can see of counters.

use std::sync::atomic::Ordering::Relaxed;

use super::Segments;
use crate::error::{Error, Result};
use crate::store::Store;
use crate::store::counter::{Counter, CounterKey};
use crate::sync::lock;

/// The state of a [`Segments`] handle at one moment. Taking it does no I/O and uses up no number.
#[derive(Clone, Debug)]
pub struct SegmentsStatus {
    is_ready: bool,
    buffered: u64,
    step: u64,
    waits: u64,
    last_store_error: Option<Error>,
}

impl SegmentsStatus {
    pub(super) fn of(Segments { stock, process, .. }: &Segments) -> Self {
        let is_own = !process.is_inherited();
        let buffered = stock.buffer.len();
        // In a child, the lock may be held by a thread that is not there.
        let last_store_error = if is_own { lock(&stock.desk).last_error.clone() } else { None };
        Self {
            is_ready: is_own && (buffered > 0 || last_store_error.is_none()),
            buffered,
            step: stock.step.load(Relaxed),
            waits: stock.waits.load(Relaxed),
            last_store_error,
        }
    }

    /// Whether numbers can be had: some are in hand, or the store was working when last tried.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// How many numbers are in hand.
    pub fn buffered(&self) -> u64 {
        self.buffered
    }

    /// How many numbers the latest load asked for.
    pub fn step(&self) -> u64 {
        self.step
    }

    /// How many times a call has had to wait for the store.
    pub fn waits(&self) -> u64 {
        self.waits
    }

    /// Why the latest attempt to load a range failed. `None` again once one succeeds.
    pub fn last_store_error(&self) -> Option<&Error> {
        self.last_store_error.as_ref()
    }
}

/// What a store holds for one counter, from [`Store::counters`].
#[derive(Clone, Debug)]
pub struct CounterRecord {
    name: String,
    counter: Result<Counter>,
}

impl CounterRecord {
    /// The counter's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first number that no client has been given. `None` if it is unreadable or negative.
    pub fn next_number(&self) -> Option<u64> {
        self.counter.as_ref().ok()?.next.try_into().ok()
    }

    /// The step that is stored with it, which another program may have set to anything.
    pub fn step(&self) -> Option<i64> {
        self.counter.as_ref().ok()?.step
    }

    /// Why the counter is unreadable, if it is.
    pub fn error(&self) -> Option<&Error> {
        self.counter.as_ref().err()
    }
}

impl Store {
    /// The store's counters, by name. Redis keys of other programs are not among them.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`](crate::ErrorKind::Store) if the store fails. A damaged counter is
    /// listed, not an error.
    pub fn counters(&self) -> Result<Vec<CounterRecord>> {
        let mut names = self.call(|backend| backend.counter_names())?;
        names.sort();
        let mut records = Vec::new();
        for name in names {
            let key = CounterKey { name: name.clone(), redis_key: None };
            match self.call(move |backend| backend.counter(&key)).transpose() {
                Some(Err(error)) if error.kind() == crate::ErrorKind::Store => return Err(error),
                counter => records.extend(counter.map(|counter| CounterRecord { name, counter })),
            }
        }
        Ok(records)
    }
}
