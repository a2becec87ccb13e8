//! `memory:`, for users' tests.

use std::collections::BTreeMap;
use std::ops::Range;

use super::backend::{Backend, Expected, Slot};
use super::counter::{Advance, Counter, CounterKey};
use super::url::{DEFAULT_TIMEOUT, Target};
use crate::error::Result;

/// Nothing here fails as a connection does, so it is never reopened and never loses its contents.
pub(super) fn target() -> Target {
    Target::new("memory", DEFAULT_TIMEOUT, || Ok(Memory::default()))
}

#[derive(Default)]
struct Memory {
    namespaces: BTreeMap<String, Slots>,
    counters: BTreeMap<String, Counter>,
}

/// The records of one namespace.
#[derive(Default)]
pub(super) struct Slots(pub BTreeMap<Slot, Vec<u8>>);

impl Slots {
    pub(super) fn read(&self, slots: Range<Slot>) -> Vec<(Slot, Vec<u8>)> {
        self.0.range(slots).map(|(slot, record)| (*slot, record.clone())).collect()
    }

    pub(super) fn swap(&mut self, expected: &[Expected], new: &[u8]) -> bool {
        let matches = expected.iter().all(|(slot, old)| self.0.get(slot) == old.as_ref());
        if matches {
            self.0.extend(expected.iter().map(|(slot, _)| (*slot, new.to_vec())));
        }
        matches
    }
}

impl Backend for Memory {
    fn namespaces(&mut self) -> Result<Vec<String>> {
        Ok(self.namespaces.keys().cloned().collect())
    }

    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        Ok(self.namespaces.get(namespace).map(|all| all.read(slots)).unwrap_or_default())
    }

    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        Ok(self.namespaces.entry(namespace.to_owned()).or_default().swap(expected, new))
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        Ok(self.counters.keys().cloned().collect())
    }

    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>> {
        Ok(self.counters.get(&key.name).copied())
    }

    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()> {
        self.counters.entry(key.name.clone()).or_insert(new);
        Ok(())
    }

    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        Ok(self.counters.get_mut(&key.name).and_then(|counter| counter.advance(by)))
    }
}
