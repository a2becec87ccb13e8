//! Namespaces and counters on a store that has records only: a user's own, etcd, or memory.

use std::ops::Range;
use std::time::Duration;

use super::backend::{Backend, Expected, Server};
use super::connection::Connection;
use super::counter::{Advance, CounterKey, StoredCounter, SwapsCounters, advance_by_swap};
use crate::error::Result;

/// The prefix of the keys that hold a namespace's records, or a counter's header.
const WORKERS: &str = "workers/";
/// The prefix of the keys that hold a counter, as the record in slot 0.
const COUNTERS: &str = "counters/";

/// Makes a [`Connection`] of any [`Backend`], by keeping each counter as a record. A prefix on each key keeps
/// namespaces and counters apart.
pub(super) struct Plain<B>(pub B);

impl<B: Backend> Plain<B> {
    fn names(&mut self, prefix: &str) -> Result<Vec<String>> {
        let keys = self.0.list()?;
        Ok(keys.iter().filter_map(|key| key.strip_prefix(prefix)).map(str::to_owned).collect())
    }
}

impl<B: Backend> SwapsCounters for Plain<B> {
    type Version = Vec<u8>;

    fn read_counter(&mut self, name: &str) -> Result<Option<(StoredCounter, Vec<u8>)>> {
        let key = format!("{COUNTERS}{name}");
        let Some((_, record)) = self.0.read(&key, 0..1)?.pop() else { return Ok(None) };
        Ok(Some((StoredCounter::decode(&record).map_err(|error| error.within(key))?, record)))
    }

    fn swap_counter(
        &mut self,
        name: &str,
        old: Option<Vec<u8>>,
        new: StoredCounter,
    ) -> Result<bool> {
        self.0.compare_and_swap(&format!("{COUNTERS}{name}"), &[(0, old)], &new.encode())
    }
}

impl<B: Backend> Backend for Plain<B> {
    fn read(&mut self, name: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        self.0.read(&format!("{WORKERS}{name}"), slots)
    }

    fn compare_and_swap(&mut self, name: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        self.0.compare_and_swap(&format!("{WORKERS}{name}"), expected, new)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.names(WORKERS)
    }

    fn clock_millis(&mut self) -> Result<Option<u64>> {
        self.0.clock_millis()
    }

    fn server(&mut self, name: &str) -> Result<Option<Server>> {
        self.0.server(&format!("{WORKERS}{name}"))
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.0.set_timeout(timeout);
    }
}

impl<B: Backend + Send> Connection for Plain<B> {
    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.names(COUNTERS)
    }

    fn counter(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<StoredCounter>> {
        Ok(self.read_counter(name)?.map(|found| found.0))
    }

    fn create_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        new: StoredCounter,
    ) -> Result<()> {
        self.swap_counter(name, None, new).map(drop)
    }

    fn advance_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        by: Advance,
    ) -> Result<Option<u64>> {
        advance_by_swap(self, name, by)
    }

    fn counter_server(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<Server>> {
        self.0.server(&format!("{COUNTERS}{name}"))
    }
}
