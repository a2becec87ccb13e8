//! A real holder and generator with no thread between them, for the simulation and the loom models.

use std::ops::Range;
use std::sync::Arc;
#[cfg(not(flakegen_loom))]
use std::sync::Mutex;

// So that loom can switch threads between a write to the store and what surrounds it.
#[cfg(flakegen_loom)]
use loom::sync::Mutex;

use crate::clock::anchor::Anchor;
use crate::error::Result;
use crate::fork::Process;
use crate::generator::permit::WorkerSource;
use crate::generator::slow_path::Shared;
use crate::generator::word::Word;
use crate::lease::choice::Blocks;
use crate::lease::holder::Holder;
use crate::lease::ledger::{Ledger, Records};
use crate::lease::record::Record;
use crate::{Clock, Generator, Layout, ManualClock};

pub(crate) struct Rig {
    pub holder: Holder,
    pub ids: Generator,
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
        let holder = Holder::new(name.to_owned(), layout, Blocks { pool, count }, ttl_millis);
        let process = Process::current().unwrap();
        let clock = Clock::manual(time).start(process, true).unwrap();
        let anchor = Anchor::new(&layout, &clock);
        let shared = Shared {
            clock,
            permit: Arc::clone(&holder.permit),
            layout,
            workers: Box::new(Unattended),
            process,
            max_wait: None,
        };
        // The second is a shard on the same worker ids; a test uses one or the other.
        let words = Word::each(&layout, &[0..count, 0..count], 0);
        Self { holder, ids: Generator { words, anchor, shared: Arc::new(shared), quiet_mask: 0 } }
    }

    pub(crate) fn extend(&mut self, ledger: &impl Ledger) {
        let clock = &self.ids.shared.clock;
        self.holder.extend(ledger, clock.now().millis()).ok();
        self.holder.publish(clock.now().millis());
    }

    pub(crate) fn release(&mut self, ledger: &impl Ledger) {
        self.holder.release(ledger, Word::close_all(&self.ids.words, &self.ids.layout())).ok();
    }
}

/// A store that never fails. Like a SQL store, it applies a swap to each record that matches.
#[derive(Default)]
pub(crate) struct PlainLedger(pub Mutex<Records>);

impl Ledger for PlainLedger {
    fn clock_millis(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn read(&self, workers: Range<u64>) -> Result<Records> {
        Ok(self
            .0
            .lock()
            .unwrap()
            .range(workers)
            .map(|(worker, record)| (*worker, record.clone()))
            .collect())
    }

    fn swap(&self, expected: &[(u64, Option<&Record>)], new: &Record) -> Result<bool> {
        let mut records = self.0.lock().unwrap();
        let matching: Vec<_> =
            expected.iter().filter(|(worker, old)| records.get(worker) == *old).collect();
        records.extend(matching.iter().map(|(worker, _)| (*worker, new.clone())));
        Ok(matching.len() == expected.len())
    }
}
