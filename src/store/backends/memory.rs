//! `memory:`, for users' tests.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::store::backend::{Backend, Expected};
use crate::store::connection::Target;
use crate::store::plain::Plain;
use crate::sys::sync::lock;

pub(crate) fn target() -> Target {
    let memory = Memory::default();
    Target { is_in_memory: true, ..Target::new("memory", move |_, _| Ok(Plain(memory.clone()))) }
}

#[derive(Clone, Default)]
struct Memory(Arc<Mutex<BTreeMap<String, Slots>>>);

/// The records of one key.
#[derive(Default)]
pub(super) struct Slots(pub BTreeMap<i64, Vec<u8>>);

impl Slots {
    pub(super) fn read(&self, slots: Range<i64>) -> Vec<(i64, Vec<u8>)> {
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
    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        Ok(lock(&self.0).get(key).map(|all| all.read(slots)).unwrap_or_default())
    }

    fn compare_and_swap(&mut self, key: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        Ok(lock(&self.0).entry(key.to_owned()).or_default().swap(expected, new))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        Ok(lock(&self.0).keys().cloned().collect())
    }
}
