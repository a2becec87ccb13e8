//! A real holder and generator with no thread between them, for the simulation and the loom models.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
#[cfg(not(flakegen_loom))]
use std::sync::Mutex;

// So that loom can switch threads between a write to the store and what surrounds it.
#[cfg(flakegen_loom)]
use loom::sync::Mutex;

use crate::error::Result;
use crate::generator::line::Words;
use crate::generator::permit::WorkerSource;
use crate::generator::slow_path::Shared;
use crate::lease::choice::Blocks;
use crate::lease::namespace::Namespace;
use crate::lease::protocol::{Holder, Outcome};
use crate::lease::records::Record;
use crate::store::backend::{Backend, Expected};
use crate::sys::fork::Process;
use crate::{Clock, Generator, Layout, ManualClock};

pub(crate) struct Rig {
    pub holder: Holder,
    pub ids: Generator,
    pub words: Words,
}

struct Unattended;

impl WorkerSource for Unattended {
    fn release(&self) -> Result<()> {
        Ok(())
    }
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
        let (namespace, blocks) = (Namespace::new("n").unwrap(), Blocks::new(pool, count));
        let holder = Holder::new(namespace, name.to_owned(), layout, blocks, ttl_millis);
        let process = Process::current().unwrap();
        let clock = Clock::manual(time).start(process, true).unwrap();
        // The shard is on the same worker ids; a test uses one or the other.
        let words = Words::new(&layout, &(0..count), std::slice::from_ref(&(0..count)), &clock);
        let shared = Shared {
            clock,
            permit: Arc::clone(&holder.permit),
            layout,
            workers: Box::new(Unattended),
            process,
            max_wait: None,
            waits: 0.into(),
        };
        let ids = Generator::join(Arc::clone(&words.line), Arc::clone(&words.line), shared, false);
        Self { holder, ids, words }
    }

    pub(crate) fn extend(&mut self, mut store: impl Backend) -> Option<Outcome> {
        let clock = &self.ids.shared.clock;
        let step = self.holder.extend(&mut store, &|| clock.now().millis()).ok();
        if let Some(Outcome::Taken(_)) = step {
            self.ids.anchor_line.expire(clock);
        }
        self.holder.publish(clock.now().millis());
        step
    }

    pub(crate) fn release(&mut self, mut store: impl Backend) {
        let (clock, first_unused_tick) =
            (&self.ids.shared.clock, self.words.close(&self.ids.layout()));
        self.holder.release(&mut store, first_unused_tick, Some(&|| clock.now().millis())).ok();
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
