//! A real holder and generator with no thread between them, for the simulation and the loom models.

use std::collections::BTreeMap;
use std::ops::Range;
#[cfg(not(flakegen_loom))]
use std::sync::Mutex;

// So that loom can switch threads between a write to the store and what surrounds it.
#[cfg(flakegen_loom)]
use loom::sync::Mutex;

use crate::error::Result;
use crate::generator::Shared;
use crate::generator::anchor::Anchor;
use crate::generator::fixed::Fixed;
use crate::generator::source::WorkerSource;
use crate::generator::word::Words;
use crate::lease::choice::Blocks;
use crate::lease::namespace::Namespace;
use crate::lease::protocol::{Holder, Outcome};
use crate::lease::records::Record;
use crate::lease::time::TryTime;
use crate::store::backend::{Backend, Expected};
use crate::{Clock, Generator, Layout, ManualClock};

pub(crate) struct Rig {
    pub holder: Holder,
    pub ids: Generator,
}

/// A generator with an anchor of its own on `words`, as another process would have.
pub(crate) fn generator_on(words: &Words, time: &ManualClock) -> Generator {
    let clock = Clock::manual(time).start(true).unwrap();
    let anchor = Anchor::new(words.layout, clock, None);
    let source = WorkerSource::Fixed(Fixed::alone());
    let shared = Shared { words: words.clone(), source, max_wait: None, waits: 0.into() };
    Generator::join(anchor, shared, false)
}

pub(crate) fn starting_now(read: &dyn Fn() -> u64) -> TryTime<'_> {
    TryTime { start: read(), read }
}

impl Rig {
    pub(crate) fn new(
        name: &str,
        layout: Layout,
        pool: Range<u64>,
        count: u64,
        ttl_millis: u64,
        time: &ManualClock,
    ) -> Self {
        Self::on(&Words::anonymous(layout, count, 0).unwrap(), name, pool, ttl_millis, time)
    }

    /// On `words`, which another rig may have too, as after a `fork`.
    pub(crate) fn on(
        words: &Words,
        name: &str,
        pool: Range<u64>,
        ttl_millis: u64,
        time: &ManualClock,
    ) -> Self {
        let (namespace, blocks) =
            (Namespace::new("n").unwrap(), Blocks::new(pool, words.worker_count));
        let holder = Holder::new(namespace, name.to_owned(), words.clone(), blocks, ttl_millis);
        Self { holder, ids: generator_on(words, time) }
    }

    pub(crate) fn extend(&mut self, mut store: impl Backend) -> Option<Outcome> {
        let clock = &self.ids.anchor.clock;
        let step = self.holder.extend(&mut store, starting_now(&|| clock.now().millis())).ok();
        self.holder.publish();
        step
    }

    pub(crate) fn release(&mut self, mut store: impl Backend) {
        let (clock, first_unused_tick) = (&self.ids.anchor.clock, self.holder.permit.revoke());
        self.holder
            .release(&mut store, first_unused_tick, Some(starting_now(&|| clock.now().millis())))
            .ok();
    }
}

pub(crate) type Slots = BTreeMap<i64, Vec<u8>>;

/// A store that never fails. Like a SQL store, it applies a swap to each record that matches.
#[derive(Default)]
pub(crate) struct PlainStore(pub Mutex<Slots>);

impl PlainStore {
    pub(crate) fn record(&self, worker: i64) -> Option<Record> {
        self.0.lock().unwrap().get(&worker).map(|bytes| Record::decode(bytes).unwrap())
    }

    pub(crate) fn set(&self, worker: i64, record: &Record) {
        self.0.lock().unwrap().insert(worker, record.encode());
    }
}

impl Backend for &PlainStore {
    fn read(&mut self, _: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .range(slots)
            .map(|(slot, bytes)| (*slot, bytes.clone()))
            .collect())
    }

    fn compare_and_swap(&mut self, _: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let mut slots = self.0.lock().unwrap();
        let matching: Vec<_> =
            expected.iter().filter(|(slot, old)| slots.get(slot) == old.as_ref()).collect();
        slots.extend(matching.iter().map(|(slot, _)| (*slot, new.to_vec())));
        Ok(matching.len() == expected.len())
    }

    fn list(&mut self) -> Result<Vec<String>> {
        Ok(vec!["n".to_owned()])
    }
}
