//! The lease protocol: a ceiling is written before it is used.
//!
//! 1. A holder extends its records by compare-and-swap, raising the ceiling. That one operation
//!    acquires, renews and recovers.
//! 2. It issues only from the ceiling that it found up to one that the store acknowledged.
//! 3. It lowers a ceiling only over ticks that it can no longer use and has not used.
//!
//! So on a store that keeps its writes, the holders of one worker id have disjoint ranges of time,
//! whatever their clocks read. A clock only decides which record looks expired. For a store that
//! forgets, there are two more rules:
//!
//! 4. During a [quarantine](super::quarantine), nobody takes a worker id anew, unless a holder that
//!    kept it through the loss has released it since.
//! 5. A holder well inside its ceiling writes its own records back. If someone else has started on
//!    its worker id below that ceiling, it stops at once.
//!
//! This file has no thread and no clock of its own, so that the simulation and the loom models can drive it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use super::choice::{Blocks, Choice, Chooser, FOR_GOOD};
use super::namespace::{Namespace, set_layout};
use super::quarantine::Quarantine;
use super::records::{Record, Records};
use super::reservations::Reservations;
use super::time::{TryTime, check_clock, margin};
use crate::error::{Error, Result};
use crate::event::event;
use crate::generator::permit::Permit;
use crate::generator::word::Words;
use crate::layout::Layout;
use crate::store::backend::{Backend, Server};
use crate::store::header::LAYOUT_SLOT;
use crate::store::server::Identity;

/// One lease: what it asks for, what the store has granted it, and what it knows of its namespace.
/// Times are Unix milliseconds.
pub(crate) struct Holder {
    pub(super) namespace: Namespace,
    /// What its records name as their holder. No other lease has the same.
    pub name: String,
    layout: Layout,
    pub blocks: Blocks,
    ttl_millis: u64,
    /// The handle through which it grants and revokes the ticks that calls may use.
    pub permit: Permit,
    pub obeys_quarantine: bool,
    /// Whether it makes the namespace if that is missing, as it always does once it has held a block.
    pub may_create: bool,
    /// No tick before this one is used, since a fixed generator of this process may have.
    pub(super) first_tick: u64,

    /// The worker ids that it holds. If there are none, the next five fields mean nothing.
    block: Range<u64>,
    /// The record that the store last acknowledged for all of the block.
    record: Record,
    /// When that record was written.
    pub(super) written_millis: u64,
    /// The record with which the block was taken, and the store's identity then.
    first_record: Record,
    first_store: Identity,
    /// A renewal has failed to match, so the next try has to read the records first.
    must_read: bool,
    /// Whether it has had a block before, and so knows that the namespace was made.
    has_ever_held: bool,
    /// How many writes it has sent since the last one that was confirmed. Any of them may have landed.
    unconfirmed_writes: u64,

    /// The namespace's quarantine and reservations as last seen, which may be more than the store
    /// still knows.
    quarantine: Quarantine,
    reservations: Reservations,
    /// When it made a write that turned out to be lost, until the store has a quarantine for that.
    lost_write: Option<u64>,
    /// Why records of the pool were unreadable when they were last read.
    pub(super) damage: Vec<Error>,
    /// The store did not say which server it is on when it was last asked.
    pub(super) is_server_unknown: bool,
}

/// What one try to extend a lease came to.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Extended,
    /// Nothing was gained, and another try can follow at once: a swap was lost, more of the pool has come into view,
    /// the clock has leapt, or the store has changed during the try.
    TryAgain,
    /// Another holder has this worker id, and the permit is revoked. Another try can follow at once.
    Taken(u64),
    /// No block is free before this Unix millisecond, unless one is released.
    BusyUntil(u64),
    /// No block can be taken before the quarantine ends, at this Unix millisecond.
    QuarantineUntil(u64),
}

impl Holder {
    pub(crate) fn new(
        namespace: Namespace,
        name: String,
        words: Words,
        blocks: Blocks,
        ttl_millis: u64,
    ) -> Self {
        Self {
            layout: words.layout,
            permit: Permit::new(words),
            namespace,
            name,
            blocks,
            ttl_millis,
            obeys_quarantine: true,
            may_create: true,
            first_tick: 0,
            block: 0..0,
            record: Record::free(0, 0),
            written_millis: 0,
            first_record: Record::free(0, 0),
            first_store: Identity::default(),
            must_read: false,
            has_ever_held: false,
            unconfirmed_writes: 0,
            quarantine: Quarantine::default(),
            reservations: Reservations::default(),
            lost_write: None,
            damage: Vec::new(),
            is_server_unknown: false,
        }
    }

    /// Tries once to hold a block until a ttl from now.
    pub(crate) fn extend(&mut self, store: &mut dyn Backend, time: TryTime<'_>) -> Result<Outcome> {
        if self.must_read || !self.is_safe(time.start) {
            return self.recover(store, time);
        }
        // A renewal in time adds at most a ttl, so it need not ask for the store's clock.
        let record = self.record.clone();
        let own: Vec<_> = self.block.clone().map(|worker| (worker, Some(&record))).collect();
        self.renew(store, &own, false, time)
    }

    /// Raises the ceiling of the block that is held, if its records are as `expected`.
    fn renew(
        &mut self,
        store: &mut dyn Backend,
        expected: &[(u64, Option<&Record>)],
        has_had_loss: bool,
        time: TryTime<'_>,
    ) -> Result<Outcome> {
        let found = expected.iter().filter_map(|expected| expected.1);
        let found = found.filter(|found| !self.is_predecessor(found, has_had_loss));
        let new = self.record_after(found.chain([&self.record]), time.start);
        self.unconfirmed_writes += 1;
        // If the reply comes near the old ceiling or after it, another holder may have taken the block meanwhile and
        // been lost in a fail-over. Then the write proves nothing, and the next try reads the records.
        if !(self.namespace.swap(store, expected, &new)? && self.is_safe((time.read)())) {
            self.must_read = true;
            return Ok(Outcome::TryAgain);
        }
        Ok(self.confirm(new, time.start))
    }

    /// Takes note that the store has acknowledged `record`, which was made at the time `now`.
    fn confirm(&mut self, record: Record, now: u64) -> Outcome {
        (self.record, self.written_millis) = (record, now);
        (self.must_read, self.unconfirmed_writes) = (false, 0);
        Outcome::Extended
    }

    /// Reads what the store has, and goes on from there: it writes the block back if that is still its own, and
    /// otherwise takes one anew.
    fn recover(&mut self, store: &mut dyn Backend, time: TryTime<'_>) -> Result<Outcome> {
        let now = time.start;
        check_clock(now, store.clock_millis()?)?;
        let records = self.namespace.read_records(store, self.blocks.in_view())?;
        self.damage = records.unreadable.values().cloned().collect();
        let server = store.server(&self.namespace.name)?;
        // Whether the store has lost writes at any time since the block was taken.
        let has_had_loss =
            server.as_ref().is_some_and(|server| server.loss_since(&self.first_store).is_some());
        if self.was_forgotten(&records) {
            self.lost_write = Some(self.written_millis);
        }

        // A successor who saw this holder's record starts at its ceiling, and is no danger. One who starts below is.
        let successors = self.successors(&records, has_had_loss, now);
        if let Some(&(worker, _)) =
            successors.iter().find(|(_, floor)| now.max(*floor) < self.record.ceiling)
        {
            self.block = 0..0;
            self.permit.revoke();
            return Ok(Outcome::Taken(worker));
        }

        records.newer_format.clone().map_or(Ok(()), Err)?;
        if !self.update_header(store, server.as_ref(), time)? {
            return Ok(Outcome::TryAgain);
        }
        let is_readable = records.unreadable.range(self.block.clone()).next().is_none();
        if self.is_safe(now) && successors.is_empty() && is_readable {
            return self.renew(store, &records.of(self.block.clone()), has_had_loss, time);
        }
        self.acquire(store, &records, Identity::of(server.as_ref()), time)
    }

    /// The worker ids of the block under which someone else may issue IDs from `now` on, each with the time from
    /// which they may.
    fn successors(&self, records: &Records, has_had_loss: bool, now: u64) -> Vec<(u64, u64)> {
        let is_successor = |found: &Record| {
            !found.is_held_by(&self.name)
                && found.ceiling > now
                && !self.is_predecessor(found, has_had_loss)
        };
        let of_block = records.sound.range(self.block.clone());
        of_block
            .filter(|(_, found)| is_successor(found))
            .map(|(worker, found)| (*worker, found.floor))
            .collect()
    }

    /// Takes a block anew, from among `records` as they were found in the store with this `identity`.
    fn acquire(
        &mut self,
        store: &mut dyn Backend,
        records: &Records,
        identity: Identity,
        time: TryTime<'_>,
    ) -> Result<Outcome> {
        let (quarantine_end, random) = (self.quarantine.end(), self.random());
        let is_in_quarantine = self.obeys_quarantine && time.start < quarantine_end;
        // The few worker ids that can be taken during a quarantine may be anywhere in the pool.
        if is_in_quarantine && self.blocks.view_all() {
            return Ok(Outcome::TryAgain);
        }
        let chooser = Chooser {
            name: &self.name,
            now_millis: time.start,
            pass: is_in_quarantine.then(|| self.quarantine.pass()),
            unconfirmed_writes: self.unconfirmed_writes,
            random,
        };
        match self.blocks.choose(records, &chooser) {
            Choice::Take(block) => {
                self.keep_only(store, records, block.clone())?;
                self.take_block(store, records, block, identity, time)
            }
            Choice::BusyUntil(until) if is_in_quarantine && until >= quarantine_end => {
                self.keep_only(store, records, self.block.clone())?;
                Ok(Outcome::QuarantineUntil(quarantine_end))
            }
            Choice::BusyUntil(until) => {
                self.keep_only(store, records, 0..0)?;
                match self.damage.first() {
                    _ if self.blocks.view_another_part(random) => Ok(Outcome::TryAgain),
                    Some(damage) if until == FOR_GOOD => Err(damage.clone()),
                    _ => Ok(Outcome::BusyUntil(until)),
                }
            }
        }
    }

    /// Frees this holder's records outside `block`, from the first tick that its calls cannot use. Those are left
    /// from a swap that only partly applied, or from a block that it has half lost.
    fn keep_only(
        &mut self,
        store: &mut dyn Backend,
        records: &Records,
        block: Range<u64>,
    ) -> Result<()> {
        if block != self.block {
            self.block = 0..0;
        }
        self.give_back(store, records, block, self.permit.ceiling())
    }

    /// Takes `block` anew, if its records are still as they were found in the store with this `identity`.
    fn take_block(
        &mut self,
        store: &mut dyn Backend,
        records: &Records,
        block: Range<u64>,
        identity: Identity,
        time: TryTime<'_>,
    ) -> Result<Outcome> {
        // On a slow store, the requests so far may have taken much of a short ttl.
        let Some(now) = time.now_unless_leapt() else { return Ok(Outcome::TryAgain) };
        let expected = records.of(block.clone());
        let new = self.record_after(expected.iter().filter_map(|expected| expected.1), now);
        self.unconfirmed_writes += 1;
        if !self.namespace.swap(store, &expected, &new)? {
            return Ok(Outcome::TryAgain);
        }
        // After a fail-over since `records` were read, the block's holder may be forgotten.
        if Identity::of(store.server(&self.namespace.name)?.as_ref()) != identity {
            return Ok(Outcome::TryAgain);
        }
        // Until that write, nothing kept others from lowering the recorded ttl, or retiring the namespace.
        let header = self.namespace.header(store)?;
        let covers_own_ttl =
            Quarantine::decode(&header).is_ok_and(|recorded| recorded.ttl >= self.ttl_millis);
        if !covers_own_ttl || self.namespace.is_retired(&header) {
            return Ok(Outcome::TryAgain);
        }
        (self.block, self.first_record, self.first_store) = (block, new.clone(), identity);
        self.has_ever_held = true;
        self.blocks.view_all();
        Ok(self.confirm(new, now))
    }

    /// Whether it holds a block that no clock within the margin sees as expired yet.
    fn is_safe(&self, now: u64) -> bool {
        !self.block.is_empty() && now + margin(self.ttl_millis) < self.record.ceiling
    }

    /// The record to write over those `found`: it starts above other holders, and lasts a ttl.
    fn record_after<'a>(&self, found: impl Iterator<Item = &'a Record>, now: u64) -> Record {
        let wanted =
            self.layout.tick_start(self.layout.tick_at(now.saturating_add(self.ttl_millis)));
        let mut new =
            Record { floor: 0, holder: Some(self.name.clone()), ..Record::free(1, wanted) };
        for found in found {
            let floor = if found.is_held_by(&self.name) { found.floor } else { found.ceiling };
            new.version = new.version.max(found.version.wrapping_add(1));
            new.floor = new.floor.max(floor);
            new.ceiling = new.ceiling.max(found.ceiling);
        }
        new
    }

    /// Whether the store has lost this holder's last write. On one that keeps its writes, a record never goes, and
    /// its version only rises.
    fn was_forgotten(&self, records: &Records) -> bool {
        self.block.clone().any(|worker| match records.sound.get(&worker) {
            None => !records.unreadable.contains_key(&worker),
            Some(found) if found.is_held_by(&self.name) => found.version < self.record.version,
            Some(found) => found.version <= self.record.version,
        })
    }

    /// Whether `found` is the previous holder's record, which a loss has brought back.
    ///
    /// Say that P releases the block, this holder takes it, and a new primary has neither write. P then looks live,
    /// but must not count as a successor. A real successor cannot pass for P: it has either waited out the quarantine
    /// or seen this holder's record, and so its ceiling is later than this holder's first.
    fn is_predecessor(&self, found: &Record, has_had_loss: bool) -> bool {
        has_had_loss
            && found.version < self.first_record.version
            && found.ceiling <= self.first_record.ceiling
    }

    /// Checks the namespace, and writes what the store should know: any loss, the longest ttl in use,
    /// lost reservations, and a missing layout. False after a lost swap or a leap.
    fn update_header(
        &mut self,
        store: &mut dyn Backend,
        server: Option<&Server>,
        time: TryTime<'_>,
    ) -> Result<bool> {
        let namespace = &self.namespace;
        self.is_server_unknown = server.is_some_and(Server::is_unknown);
        let mut header = namespace.header(store)?;
        let Some(now) = time.now_unless_leapt() else { return Ok(false) };
        match namespace.layout(&header) {
            Ok(None) if !self.may_create && !self.has_ever_held => {
                return Err(namespace.missing(store));
            }
            Ok(stored) => namespace.check_layout(stored, &self.layout)?,
            // Damage to the layout's record tells a running holder nothing new.
            Err(_) if self.has_ever_held => {}
            Err(error) => return Err(error),
        }

        let mut quarantine =
            Quarantine::find(&header, server, now).map_err(|error| error.within(namespace))?;
        if let Some(written) = self.lost_write {
            // A quarantine that began after the lost write covers it already.
            if quarantine.start < written {
                quarantine.start = now;
            }
            quarantine.ttl = quarantine.ttl.max(self.quarantine.ttl);
        }
        quarantine.update_ttl(namespace, store, &header, server, self.ttl_millis, now)?;
        if !quarantine.write(store, &mut header)? {
            return Ok(false);
        }
        if quarantine.end() > now.max(self.quarantine.end()) && self.has_ever_held {
            event!(WARN, "the store may have lost writes; a quarantine of {namespace} begins");
        }
        (self.quarantine, self.lost_write) = (quarantine, None);

        // The layout goes last, since after a wipe it is what lets newcomers in.
        Ok(self.reservations.sync_if_changed(namespace, store, &mut header)?
            && (header.get(LAYOUT_SLOT).is_some() || set_layout(store, &mut header, &self.layout)?))
    }

    /// Checks for a loss that took none of this holder's writes, so that its quarantine is over by
    /// the time a newcomer comes. It also learns what it would have to write back after a wipe.
    pub(crate) fn watch_server(
        &mut self,
        store: &mut dyn Backend,
        time: TryTime<'_>,
    ) -> Result<()> {
        let server = store.server(&self.namespace.name)?;
        self.update_header(store, server.as_ref(), time).map(drop)
    }

    pub(super) fn block(&self) -> Option<Range<u64>> {
        Some(self.block.clone()).filter(|block| !block.is_empty())
    }

    /// The first worker id and the ticks that the store has acknowledged.
    pub(super) fn acknowledged(&self) -> Option<(u64, Range<u64>)> {
        let floor = self.layout.tick_from(self.record.floor).max(self.first_tick);
        Some((self.block()?.start, floor..self.layout.tick_at(self.record.ceiling)))
    }

    /// Lets callers use what the store has acknowledged.
    pub(crate) fn publish(&mut self) {
        if let Some((first_worker, ticks)) = self.acknowledged() {
            self.permit.grant(first_worker, ticks);
        }
    }

    /// When to extend next, in Unix milliseconds: once a quarter of the ttl is gone.
    pub(crate) fn due_millis(&self) -> u64 {
        let left = (self.ttl_millis / 4 * 3).min(self.ttl_millis - self.layout.tick_millis());
        if self.block.is_empty() { 0 } else { self.record.ceiling.saturating_sub(left) }
    }

    /// Frees every record from `first_unused_tick` on. The permit must have been revoked first.
    /// `time` is `None` while the time cannot be trusted.
    pub(crate) fn release(
        &mut self,
        store: &mut dyn Backend,
        first_unused_tick: u64,
        time: Option<TryTime<'_>>,
    ) -> Result<()> {
        let ids = match (self.block(), self.unconfirmed_writes) {
            (None, 0) => return Ok(()),
            (Some(block), 0) => block,
            // A write with no reply may have landed anywhere.
            _ => self.blocks.pool.clone(),
        };
        let records = self.namespace.read_records(store, ids)?;
        let own = records.of(self.block.clone());
        let mut freed = 0..0;
        if time.is_some_and(|time| self.earns_pass(store, &own, time)) {
            // The store may have lost renewals, so the ceiling that it shows can be too low.
            let last =
                self.record_after(own.iter().filter_map(|own| own.1).chain([&self.record]), 0);
            let ceiling = last.floor.max(self.layout.tick_start(first_unused_tick));
            let new = Record::free_with_pass(last.version, ceiling, self.quarantine.pass());
            self.namespace.swap(store, &own, &new)?;
            freed = self.block.clone();
        }
        self.block = 0..0;
        self.give_back(store, &records, freed, first_unused_tick)
    }

    /// Whether this holder has kept its block, whose records are `own`, through the loss of a quarantine that still
    /// runs. No forgotten holder can have those worker ids then.
    fn earns_pass(
        &mut self,
        store: &mut dyn Backend,
        own: &[(u64, Option<&Record>)],
        time: TryTime<'_>,
    ) -> bool {
        let is_held =
            |(_, found): &(u64, Option<&Record>)| found.is_some_and(|it| it.is_held_by(&self.name));
        if own.is_empty() || !own.iter().all(is_held) || self.watch_server(store, time).is_err() {
            return false;
        }
        // The clock is read after the quarantine, so that the lease is known to have outlasted its loss.
        let now = (time.read)();
        now < self.quarantine.end() && self.is_safe(now)
    }

    /// Frees this holder's records among `records`, but for those in `kept`.
    fn give_back(
        &self,
        store: &mut dyn Backend,
        records: &Records,
        kept: Range<u64>,
        first_unused_tick: u64,
    ) -> Result<()> {
        let used_until = self.layout.tick_start(first_unused_tick);
        let (mut new, mut expected) = (Record::free(0, 0), Vec::new());
        let is_leftover = |(worker, found): &(&u64, &Record)| {
            found.is_held_by(&self.name) && !kept.contains(worker)
        };
        for (worker, found) in records.sound.iter().filter(is_leftover) {
            let ceiling = new.ceiling.max(found.floor).max(found.ceiling.min(used_until));
            new = Record::free(new.version.max(found.version.wrapping_add(1)), ceiling);
            expected.push((*worker, Some(found)));
            new.is_retired = found.is_retired;
        }
        // After a conflict the records have a new holder, or are left to expire.
        self.namespace.swap(store, &expected, &new).map(drop)
    }

    /// A number that differs between holders and between tries, and that a seeded test can repeat.
    fn random(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.name, self.unconfirmed_writes, self.blocks.in_view()).hash(&mut hasher);
        hasher.finish()
    }
}
