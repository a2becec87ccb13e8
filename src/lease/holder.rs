//! The lease protocol: a ceiling is written before it is used.
//!
//! 1. A holder extends its records by compare-and-swap, raising the ceiling. That one operation
//!    acquires, renews and recovers.
//! 2. It issues only from the ceiling that it found up to one that the store acknowledged.
//! 3. It lowers a ceiling only over ticks that it can no longer use and has not used.
//!
//! So the holders of one worker id have disjoint ranges of time, whatever their clocks read. A
//! clock only decides which record looks expired. This file has no thread and reads no clock, so
//! that the simulation and the loom models can drive it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::choice::{Blocks, CLOCK_TOLERANCE_MILLIS};
use super::ledger::{Ledger, Records};
use super::record::Record;
use crate::date::Date;
use crate::error::{Error, ErrorKind, Result};
use crate::generator::permit::Permit;
use crate::layout::Layout;

pub(crate) struct Holder {
    name: String,
    layout: Layout,
    pub(super) blocks: Blocks,
    ttl_millis: u64,
    pub(crate) permit: Arc<Permit>,
    /// The block, and the record that the store last acknowledged for all of it.
    held: Option<(Range<u64>, Record)>,
    /// Attempts since the last success.
    attempts: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Extended,
    /// Someone else wrote first. Another step can follow at once.
    Conflict,
    /// No block is free before this Unix millisecond, unless one is released.
    BusyUntil(u64),
}

impl Holder {
    pub(crate) fn new(name: String, layout: Layout, blocks: Blocks, ttl_millis: u64) -> Self {
        let permit = Permit::new(&layout, blocks.pool.start..blocks.pool.start + blocks.count, 0);
        Self { name, layout, blocks, ttl_millis, permit, held: None, attempts: 0 }
    }

    /// Tries once to hold a block until a ttl from now.
    pub(crate) fn extend(&mut self, ledger: &impl Ledger, now_millis: u64) -> Result<Step> {
        // A renewal in time adds at most a ttl, so it needs no look at the store's clock.
        if let Some((block, record)) = self.held.clone().filter(|held| now_millis < held.1.ceiling)
        {
            let expected: Vec<_> = block.clone().map(|worker| (worker, Some(&record))).collect();
            return self.write(ledger, block, &expected, now_millis);
        }
        check_clock(now_millis, ledger.clock_millis()?)?;
        let records = ledger.read(self.blocks.pool.clone())?;
        let choice = self.blocks.choose(&records, &self.name, now_millis, self.dice());
        // What is left of a partial or half-lost block goes back, down to what callers may use.
        let in_use = self.permit.get().1.end;
        self.held = None;
        self.give_back(ledger, &records, choice.clone().unwrap_or_default(), in_use)?;
        match choice {
            Ok(block) => {
                let expected: Vec<_> =
                    block.clone().map(|worker| (worker, records.get(&worker))).collect();
                self.write(ledger, block, &expected, now_millis)
            }
            Err(time) => Ok(Step::BusyUntil(time)),
        }
    }

    fn write(
        &mut self,
        ledger: &impl Ledger,
        block: Range<u64>,
        expected: &[(u64, Option<&Record>)],
        now_millis: u64,
    ) -> Result<Step> {
        let wanted =
            self.layout.tick_start(self.layout.tick_at(now_millis.saturating_add(self.ttl_millis)));
        let mut new =
            Record { version: 1, floor: 0, ceiling: wanted, holder: Some(self.name.clone()) };
        for found in expected.iter().filter_map(|expected| expected.1) {
            new.version = new.version.max(found.version.wrapping_add(1));
            new.floor =
                new.floor.max(if self.is_mine(found) { found.floor } else { found.ceiling });
            new.ceiling = new.ceiling.max(found.ceiling);
        }
        self.attempts += 1;
        if !ledger.swap(expected, &new)? {
            self.held = None;
            return Ok(Step::Conflict);
        }
        (self.held, self.attempts) = (Some((block, new)), 0);
        Ok(Step::Extended)
    }

    /// Lets callers use what the store has acknowledged.
    ///
    /// A permit for other workers starts above the old ceiling, so it is kept back until then:
    /// the old one is good for that long. Returns when to call again for that, in Unix milliseconds.
    pub(crate) fn publish(&self, now_millis: u64) -> Option<u64> {
        let (block, record) = self.held.as_ref()?;
        let (first_worker, old) = self.permit.get();
        let new = self.layout.tick_from(record.floor)..self.layout.tick_at(record.ceiling);
        if block.start == first_worker && new.start <= old.end {
            self.permit.raise(new.end);
        } else if self.layout.tick_at(now_millis) >= old.end {
            self.permit.replace(block.start, new);
        } else {
            return Some(self.layout.tick_start(old.end));
        }
        None
    }

    /// When to extend next, in Unix milliseconds: once a quarter of the ttl is gone.
    pub(crate) fn due_millis(&self) -> u64 {
        let tick_millis = self.layout.tick().as_millis() as u64;
        let margin = (self.ttl_millis / 4 * 3).min(self.ttl_millis - tick_millis);
        self.held.as_ref().map_or(0, |held| held.1.ceiling.saturating_sub(margin))
    }

    /// Frees every record from `first_unused_tick` on. The words must have been closed before.
    pub(crate) fn release(&mut self, ledger: &impl Ledger, first_unused_tick: u64) -> Result<()> {
        if self.held.take().is_none() && self.attempts == 0 {
            return Ok(());
        }
        self.give_back(ledger, &ledger.read(self.blocks.pool.clone())?, 0..0, first_unused_tick)
    }

    fn give_back(
        &self,
        ledger: &impl Ledger,
        records: &Records,
        kept: Range<u64>,
        first_unused_tick: u64,
    ) -> Result<()> {
        let used_until = self.layout.tick_start(first_unused_tick);
        let mut new = Record::free(0, 0);
        let mut expected = Vec::new();
        for (worker, found) in
            records.iter().filter(|(worker, found)| self.is_mine(found) && !kept.contains(worker))
        {
            let ceiling = new.ceiling.max(found.floor).max(found.ceiling.min(used_until));
            new = Record::free(new.version.max(found.version.wrapping_add(1)), ceiling);
            expected.push((*worker, Some(found)));
        }
        // After a conflict the records have a new holder, or are left to expire.
        if expected.is_empty() { Ok(()) } else { ledger.swap(&expected, &new).map(drop) }
    }

    /// Such a record may come from a write whose reply was lost. Its floor still marks where this
    /// holder's range began, since nobody else has written since.
    fn is_mine(&self, record: &Record) -> bool {
        record.holder.as_ref() == Some(&self.name)
    }

    /// 0 at first, for low worker ids, and different from each rival's after a failure.
    fn dice(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.name, self.attempts).hash(&mut hasher);
        if self.attempts == 0 { 0 } else { hasher.finish() }
    }
}

/// A host that is far ahead would see every record as expired, and write ceilings that never are.
pub(super) fn check_clock(now_millis: u64, store_millis: Option<u64>) -> Result<()> {
    match store_millis {
        Some(store) if now_millis.saturating_sub(store) > CLOCK_TOLERANCE_MILLIS => {
            let (now, store, limit) =
                (Date(now_millis), Date(store), CLOCK_TOLERANCE_MILLIS / 1000);
            let message = format!(
                "ID time here is {now}, over {limit} s ahead of the store's clock, {store}"
            );
            Err(Error::new(ErrorKind::ClockSkew, message))
        }
        _ => Ok(()),
    }
}
