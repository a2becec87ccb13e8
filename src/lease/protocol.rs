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
//! 4. Nobody takes a worker id anew during a [quarantine](super::quarantine).
//! 5. A holder well inside its ceiling writes its own records back. If it finds a rival on its
//!    cells, it stops at once.
//!
//! This file has no thread and no clock of its own, so that the simulation and the loom models can drive it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::choice::{Blocks, CLOCK_TOLERANCE_MILLIS};
use super::held::Held;
use super::quarantine::{self, Look, Quarantine};
use super::records::{Namespace, RETIRED, Record, Workers};
use crate::error::{Error, ErrorKind, Result};
use crate::generator::permit::Permit;
use crate::human::date::Date;
use crate::layout::Layout;
use crate::store::backend::{Backend, Server};
use crate::store::server::Identity;

/// Gives ID time in Unix milliseconds.
pub(crate) type Time<'a> = &'a dyn Fn() -> u64;

pub(crate) struct Holder {
    pub(super) namespace: Namespace,
    pub(super) name: String,
    layout: Layout,
    pub blocks: Blocks,
    ttl_millis: u64,
    pub permit: Arc<Permit>,
    pub obeys_quarantine: bool,
    /// No tick before this one is used, since a fixed generator of this process may have.
    pub(super) first_tick: u64,
    /// Why records of the pool were unreadable, at the latest look.
    pub(super) damage: Vec<Error>,
    /// The store did not say which server it is on, at the latest look.
    pub(super) is_server_unknown: bool,
    quarantine: Quarantine,
    held: Option<Held>,
    has_ever_held: bool,
    /// Writes since the last success.
    attempts: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Extended,
    /// Someone else wrote first. Another try can follow at once.
    Conflict,
    /// Another holder has this worker id, and the permit is revoked. Another try can follow at once.
    Rival(u64),
    /// No block is free before this Unix millisecond, unless one is released.
    BusyUntil(u64),
    QuarantineUntil(u64),
}

impl Holder {
    pub(crate) fn new(
        namespace: Namespace,
        name: String,
        layout: Layout,
        blocks: Blocks,
        ttl_millis: u64,
    ) -> Self {
        Self {
            permit: Permit::new(&layout, blocks.pool.start..blocks.pool.start + blocks.count, 0),
            quarantine: Quarantine::default(),
            namespace,
            name,
            layout,
            blocks,
            ttl_millis,
            obeys_quarantine: true,
            first_tick: 0,
            damage: Vec::new(),
            is_server_unknown: false,
            held: None,
            has_ever_held: false,
            attempts: 0,
        }
    }

    /// Tries once to hold a block until a ttl from now.
    pub(crate) fn extend(&mut self, store: &mut dyn Backend, clock: Time<'_>) -> Result<Outcome> {
        let now = clock();
        match self.held.clone().filter(|held| self.is_safe(held, now) && !held.is_in_doubt) {
            // A renewal in time adds at most a ttl, so it needs no look at the store's clock.
            Some(held) => {
                let own = held.block.clone().map(|worker| (worker, Some(&held.record)));
                self.renew(store, &held, &own.collect::<Vec<_>>(), now, clock)
            }
            None => self.recover(store, now, clock),
        }
    }

    /// Raises the ceiling of a block that is held, if its records are as `expected`.
    fn renew(
        &mut self,
        store: &mut dyn Backend,
        held: &Held,
        expected: &[(u64, Option<&Record>)],
        now: u64,
        clock: Time<'_>,
    ) -> Result<Outcome> {
        // A write that lands late may follow a successor whom the store has forgotten since.
        let written = self.write(store, expected, Some(held), now)?;
        let Some(record) = written.filter(|_| self.is_safe(held, clock())) else {
            self.held = Some(Held { is_in_doubt: true, ..held.clone() });
            return Ok(Outcome::Conflict);
        };
        self.held = Some(Held { record, written_millis: now, is_in_doubt: false, ..held.clone() });
        self.attempts = 0;
        Ok(Outcome::Extended)
    }

    /// Finds out what the store has and whether it has lost anything, and goes on from there.
    fn recover(&mut self, store: &mut dyn Backend, now: u64, clock: Time<'_>) -> Result<Outcome> {
        check_clock(now, store.clock_millis()?)?;
        let workers = self.namespace.workers(store, self.blocks.in_view())?;
        self.damage = workers.unreadable.values().cloned().collect();
        let server = store.server(&self.namespace.name)?;
        let identity = identity_of(server.clone());
        if let Some(held) = &mut self.held {
            held.has_failed_over = identity.has_replaced(&held.first_server);
            if held.was_forgotten(&workers) {
                self.quarantine.lost_write = Some(held.written_millis);
            }
            if let Some(worker) = held.rival(&workers, now) {
                self.held = None;
                self.permit.revoke();
                return Ok(Outcome::Rival(worker));
            }
        }
        workers.newer_format.clone().map_or(Ok(()), Err)?;
        if !self.update_header(store, server.as_ref(), clock)? {
            return Ok(Outcome::Conflict);
        }
        match self.held.clone() {
            Some(held) if self.is_safe(&held, now) && held.can_be_written_back(&workers, now) => {
                self.renew(store, &held, &workers.of(held.block.clone()), now, clock)
            }
            _ => self.acquire(store, &workers, identity, now, clock),
        }
    }

    /// Takes a block anew, from among `workers` as they were found on `server`.
    fn acquire(
        &mut self,
        store: &mut dyn Backend,
        workers: &Workers,
        server: Identity,
        now: u64,
        clock: Time<'_>,
    ) -> Result<Outcome> {
        // What is left of a partial or half-lost block goes back, down to what callers may use.
        let in_use = self.permit.get().1.end;
        if self.obeys_quarantine && now < self.quarantine.end() {
            self.give_back(store, workers, self.block().unwrap_or_default(), in_use)?;
            return Ok(Outcome::QuarantineUntil(self.quarantine.end()));
        }
        let choice = self.blocks.choose(workers, &self.name, now, self.attempts, self.dice());
        self.held.take_if(|held| choice != Ok(held.block.clone()));
        self.give_back(store, workers, choice.clone().unwrap_or_default(), in_use)?;
        let block = match choice {
            Ok(block) => block,
            Err(_) if self.blocks.look_elsewhere(self.dice()) => return Ok(Outcome::Conflict),
            Err(u64::MAX) if !self.damage.is_empty() => return Err(self.damage[0].clone()),
            Err(time) => return Ok(Outcome::BusyUntil(time)),
        };
        // On a slow store, the requests so far may have taken much of a short ttl.
        let now = clock();
        let Some(record) = self.write(store, &workers.of(block.clone()), None, now)? else {
            return Ok(Outcome::Conflict);
        };
        // After a fail-over since the look at the workers, the block's holder may be forgotten.
        if identity_of(store.server(&self.namespace.name)?) != server {
            return Ok(Outcome::Conflict);
        }
        // Until that write, nothing kept others from lowering the recorded ttl, or retiring the namespace.
        let header = self.namespace.header(store)?;
        if header.ttl() < self.ttl_millis
            || matches!(self.namespace.layout(&header), Ok(Some(layout)) if layout == RETIRED)
        {
            return Ok(Outcome::Conflict);
        }
        self.held = Some(Held::new(block, record, now, server));
        self.blocks.view_all();
        (self.has_ever_held, self.attempts) = (true, 0);
        Ok(Outcome::Extended)
    }

    /// Whether no clock within the margin sees the record as expired yet.
    fn is_safe(&self, held: &Held, now: u64) -> bool {
        now + quarantine::margin(self.ttl_millis) < held.record.ceiling
    }

    /// Returns the new record, or `None` if someone else wrote first.
    fn write(
        &mut self,
        store: &mut dyn Backend,
        expected: &[(u64, Option<&Record>)],
        renewed: Option<&Held>,
        now: u64,
    ) -> Result<Option<Record>> {
        let wanted =
            self.layout.tick_start(self.layout.tick_at(now.saturating_add(self.ttl_millis)));
        let mut new =
            Record { floor: 0, holder: Some(self.name.clone()), ..Record::free(1, wanted) };
        let found = expected.iter().filter_map(|expected| expected.1);
        let found = found.filter(|found| !renewed.is_some_and(|held| held.has_outlived(found)));
        for found in found.chain(renewed.map(|held| &held.record)) {
            new.version = new.version.max(found.version.wrapping_add(1));
            new.floor = new.floor.max(if found.is_held_by(&self.name) {
                found.floor
            } else {
                found.ceiling
            });
            new.ceiling = new.ceiling.max(found.ceiling);
        }
        self.attempts += 1;
        Ok(self.namespace.swap(store, expected, &new)?.then_some(new))
    }

    /// Checks the layout, writes it if it is missing, and records any loss. False after a conflict.
    fn update_header(
        &mut self,
        store: &mut dyn Backend,
        server: Option<&Server>,
        clock: Time<'_>,
    ) -> Result<bool> {
        let Self { ref namespace, ref layout, has_ever_held, ttl_millis, .. } = *self;
        self.is_server_unknown = server.is_some_and(Server::is_unknown);
        let look = Look::take(namespace, store, server, clock)?;
        // Damage to the layout's record tells a running holder nothing new.
        let stored = namespace.layout(&look.header);
        let stored = stored.or_else(|error| if has_ever_held { Ok(None) } else { Err(error) })?;
        namespace.check_layout(stored, layout)?;
        let has_layout = look.header.layout.is_some();
        Ok(self.quarantine.update(namespace, store, server, look, ttl_millis)?
            && (has_layout || namespace.set_layout(store, None, layout)?))
    }

    /// Looks for a fail-over that lost none of this holder's writes, so that its quarantine is
    /// over by the time a newcomer comes. It also learns the longest ttl, in case of a wipe, and
    /// lowers it once no holder has it.
    pub(crate) fn watch_server(&mut self, store: &mut dyn Backend, clock: Time<'_>) -> Result<()> {
        let server = store.server(&self.namespace.name)?;
        self.update_header(store, server.as_ref(), clock).map(drop)
    }

    pub(super) fn block(&self) -> Option<Range<u64>> {
        self.held.as_ref().map(|held| held.block.clone())
    }

    pub(super) fn written_millis(&self) -> u64 {
        self.held.as_ref().map_or(0, |held| held.written_millis)
    }

    /// Lets callers use what the store has acknowledged.
    ///
    /// A new permit starts above the old one's ceiling, so it is kept back until then. Returns when
    /// to call again for that, in Unix milliseconds.
    pub(crate) fn publish(&self, now: u64) -> Option<u64> {
        let Held { block, record, .. } = self.held.as_ref()?;
        let (first_worker, old) = self.permit.get();
        let new = self.layout.tick_from(record.floor).max(self.first_tick)
            ..self.layout.tick_at(record.ceiling);
        if block.start == first_worker && new.start <= old.end && !old.is_empty() {
            self.permit.raise(new.end);
        } else if self.layout.tick_at(now) >= old.end {
            self.permit.replace(block.start, new);
        } else {
            return Some(self.layout.tick_start(old.end));
        }
        None
    }

    /// When to extend next, in Unix milliseconds: once a quarter of the ttl is gone.
    pub(crate) fn due_millis(&self) -> u64 {
        let margin = (self.ttl_millis / 4 * 3).min(self.ttl_millis - self.layout.tick_millis());
        self.held.as_ref().map_or(0, |held| held.record.ceiling.saturating_sub(margin))
    }

    /// Frees every record from `first_unused_tick` on. The words must have been closed before.
    pub(crate) fn release(
        &mut self,
        store: &mut dyn Backend,
        first_unused_tick: u64,
    ) -> Result<()> {
        let workers = match (self.held.take(), self.attempts) {
            (None, 0) => return Ok(()),
            (Some(held), 0) => held.block,
            // A write with no reply may have landed anywhere.
            _ => self.blocks.pool.clone(),
        };
        let workers = self.namespace.workers(store, workers)?;
        self.give_back(store, &workers, 0..0, first_unused_tick)
    }

    fn give_back(
        &self,
        store: &mut dyn Backend,
        workers: &Workers,
        kept: Range<u64>,
        first_unused_tick: u64,
    ) -> Result<()> {
        let used_until = self.layout.tick_start(first_unused_tick);
        let (mut new, mut expected) = (Record::free(0, 0), Vec::new());
        let is_leftover = |(worker, found): &(&u64, &Record)| {
            found.is_held_by(&self.name) && !kept.contains(worker)
        };
        for (worker, found) in workers.sound.iter().filter(is_leftover) {
            let ceiling = new.ceiling.max(found.floor).max(found.ceiling.min(used_until));
            new = Record::free(new.version.max(found.version.wrapping_add(1)), ceiling);
            expected.push((*worker, Some(found)));
            new.is_retired = found.is_retired;
        }
        // After a conflict the records have a new holder, or are left to expire.
        if expected.is_empty() {
            Ok(())
        } else {
            self.namespace.swap(store, &expected, &new).map(drop)
        }
    }

    /// Different from each rival's.
    fn dice(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.name, self.attempts, self.blocks.in_view()).hash(&mut hasher);
        hasher.finish()
    }
}

fn identity_of(server: Option<Server>) -> Identity {
    server.map(|server| server.identity).unwrap_or_default()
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
