//! A real holder and generator with no thread between them, for the simulation and the loom models.

use std::ops::Range;
use std::sync::Arc;
#[cfg(not(flakegen_loom))]
use std::sync::Mutex;

// So that loom can switch threads between a write to the store and what surrounds it.
#[cfg(flakegen_loom)]
use loom::sync::Mutex;

use super::choice::Blocks;
use super::holder::Holder;
use super::ledger::{Ledger, Records};
use super::record::Record;
use crate::error::Result;
use crate::fork::Origin;
use crate::generator::grant::{Grant, Grantor};
use crate::generator::issuer::Issuer;
use crate::generator::lane::Lane;
use crate::sync::atomic::AtomicBool;
use crate::{Clock, Generator, Layout, ManualClock};

pub(crate) struct Rig {
    pub holder: Holder,
    pub ids: Generator,
    pub lanes: Vec<Arc<Lane>>,
}

struct Unattended(Arc<Grant>);

impl Grantor for Unattended {
    fn grant(&self) -> &Grant {
        &self.0
    }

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
        let origin = Origin::here().unwrap();
        let issuer = Issuer {
            layout,
            clock: Clock::manual(time).start(origin).unwrap(),
            grantor: Box::new(Unattended(Arc::clone(&holder.grant))),
            origin,
            max_wait: None,
            quiet_start: None,
            closed: AtomicBool::new(false),
        };
        let lanes = Lane::each(&layout, std::slice::from_ref(&(0..count)));
        Self { holder, ids: Generator::on_lane(Arc::new(issuer), Arc::clone(&lanes[0])), lanes }
    }

    pub(crate) fn extend(&mut self, ledger: &impl Ledger) {
        let clock = &self.ids.issuer.clock;
        self.holder.extend(ledger, clock.now().millis()).ok();
        self.holder.publish(clock.now().millis());
    }

    pub(crate) fn release(&mut self, ledger: &impl Ledger) {
        self.holder.release(ledger, Lane::close_all(&self.lanes, &self.ids.layout())).ok();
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
