//! What to do when a store has forgotten writes, in a fail-over, a restore or a wipe.
//!
//! The ceilings that it has forgotten all lie within one ttl of the loss. So whoever finds out
//! records when that was, and nobody takes a worker id anew until the longest ttl in use has passed,
//! and a margin for clocks that disagree.

use std::time::Duration;

use super::namespace::{ALL_WORKERS, Namespace};
use super::records::Record;
use super::time::margin;
use crate::clock::WRONG_CLOCK_MILLIS;
use crate::error::Result;
use crate::store::backend::{Backend, Server};
use crate::store::header::{HISTORY_SLOT, Header, IDENTITY_SLOT, QUARANTINE_SLOT};
use crate::store::record::{self, number};
use crate::store::server::{Identity, Loss, UNKNOWN};

/// What a namespace's header says about losses: when its latest quarantine began, if it has had one, and the ttl and
/// the identity that the next would go by.
#[derive(Clone, Debug, Default)]
pub(super) struct Quarantine {
    /// The Unix millisecond at which writes were last found to be lost, or 0.
    pub start: u64,
    /// The longest ttl in use, in milliseconds.
    pub ttl: u64,
    /// The store that the namespace was last written to.
    identity: Identity,
}

impl Quarantine {
    /// The quarantine that `header` records, or a new one if `server` is not the store that was last
    /// written. `server` must be asked for after the records that are to be judged by the result were
    /// read, and `now` must be read after both, so that it is later than any loss that shows.
    pub(super) fn find(header: &Header, server: Option<&Server>, now: u64) -> Result<Self> {
        for slot in [QUARANTINE_SLOT, IDENTITY_SLOT, HISTORY_SLOT] {
            header.get(slot).map(record::check_format).transpose()?;
        }
        // Nobody can tell what a damaged record said.
        let mut found = Self::decode(header).unwrap_or(Self { start: now, ..Self::default() });
        let Some(server) = server else { return Ok(found) };
        let ago = |time: Duration| now.saturating_sub(time.as_millis() as u64);
        let lost_at = match server.loss_since(&found.identity) {
            Some(Loss::Restart) => server.restarted.map_or(now, ago),
            Some(Loss::FailOver | Loss::Restore) => now,
            None if header.get(QUARANTINE_SLOT).is_none() => server.started_empty.map_or(0, ago),
            None => 0,
        };
        found.start = found.start.max(lost_at);
        found.identity = server.identity.or(&found.identity);
        Ok(found)
    }

    /// The quarantine that `header` records.
    pub(super) fn decode(header: &Header) -> Result<Self> {
        let mut found = Self::default();
        if let Some(bytes) = header.get(IDENTITY_SLOT) {
            found.identity = Identity::decode(bytes)?;
        } else if let Some(bytes) = header.get(HISTORY_SLOT) {
            let [history] = record::open(bytes, ["history"])?;
            found.identity.history = Some(history.to_owned());
        }
        if let Some(bytes) = header.get(QUARANTINE_SLOT) {
            let [id, ttl, start] = record::open(bytes, ["server", "ttl", "quarantine"])?;
            (found.ttl, found.start) = (number(ttl)?, number(start)?);
            if id != UNKNOWN {
                found.identity.id = Some(id.to_owned());
            }
        }
        Ok(found)
    }

    fn encode(&self) -> Vec<u8> {
        let id = self.identity.id.as_deref().unwrap_or(UNKNOWN);
        record::seal(&[("server", &id), ("ttl", &self.ttl), ("quarantine", &self.start)])
    }

    /// Writes itself to the header. False if someone else has written since `header` was read.
    ///
    /// The identity is written last, so a client that reads the new identity also reads its quarantine. Its `id` is
    /// in the quarantine's own record too. Its other parts are only in another slot, so a store that reports them
    /// must read a whole header at one instant.
    pub(super) fn write(&self, store: &mut dyn Backend, header: &mut Header) -> Result<bool> {
        if !header.set(store, QUARANTINE_SLOT, self.encode())? {
            return Ok(false);
        }
        let identity = self.identity.encode();
        if self.identity == Identity::default() || header.get(IDENTITY_SLOT) == Some(&identity) {
            return Ok(true);
        }
        // Clients of format 1.2 go by this record instead of the identity.
        if let Some(history) = &self.identity.history
            && !header.set(store, HISTORY_SLOT, record::seal(&[("history", history)]))?
        {
            return Ok(false);
        }
        header.set(store, IDENTITY_SLOT, identity)
    }

    /// The Unix millisecond at which it ends.
    pub(super) fn end(&self) -> u64 {
        match self.start {
            0 => 0,
            start => start.saturating_add(self.ttl).saturating_add(margin(self.ttl)),
        }
    }

    /// The *pass*: a number that stands for this quarantine on this store, and for no other. A holder that kept
    /// its lease through the loss puts it into its record as it releases: no forgotten holder can
    /// have that worker id, so a newcomer need not wait for it. A further loss changes the number.
    pub(super) fn pass(&self) -> u64 {
        crc32fast::hash(&[&self.identity.encode(), &self.start.to_be_bytes()[..]].concat()).into()
    }

    /// Sets `ttl` to the longest in use, for a client whose own is `own_ttl`. During a quarantine it may only rise.
    /// Otherwise it may fall to what the live records name, unless the store changes while they are read.
    ///
    /// `header`, `server` and `now` are those that [`find`](Self::find) was given.
    pub(super) fn update_ttl(
        &mut self,
        namespace: &Namespace,
        store: &mut dyn Backend,
        header: &Header,
        server: Option<&Server>,
        own_ttl: u64,
        now: u64,
    ) -> Result<()> {
        let is_recorded = header.get(QUARANTINE_SLOT) == Some(&self.encode());
        // A quarantine that is over on every clock is cleared first, or a longer ttl would bring it back.
        if is_recorded && self.ttl < own_ttl && self.end().saturating_add(margin(self.ttl)) <= now {
            self.start = 0;
        }
        let is_new = self.start > 0 && !is_recorded;
        if self.end() > now || is_new {
            // The recorded ttl may be too low, since a client of format 1.1 lowers it by an estimate.
            self.ttl = self.ttl.max(self.longest_ttl_in_use(namespace, store, now)?);
        } else if self.ttl > own_ttl {
            let longest = self.longest_ttl_in_use(namespace, store, now)?;
            // After a fail-over since `server` was asked for, a holder's record may be missing.
            if longest >= self.ttl
                || Identity::of(store.server(&namespace.name)?.as_ref()) == Identity::of(server)
            {
                self.ttl = longest;
            }
        }
        self.ttl = self.ttl.max(own_ttl);
        Ok(())
    }

    /// The longest ttl among the holders that may be inside their ceilings, or only slow to renew. One that does not
    /// say its ttl may have the recorded one.
    fn longest_ttl_in_use(
        &self,
        namespace: &Namespace,
        store: &mut dyn Backend,
        now: u64,
    ) -> Result<u64> {
        let workers = namespace.read_records(store, ALL_WORKERS)?;
        let is_in_use = |record: &&Record| {
            record.holder.is_some() && now < record.ceiling.saturating_add(WRONG_CLOCK_MILLIS)
        };
        let ttls = workers.sound.values().filter(is_in_use).map(Record::holder_ttl);
        let ttls = ttls.chain(workers.unreadable.values().map(|_| None));
        Ok(ttls.map(|ttl| ttl.unwrap_or(self.ttl)).max().unwrap_or(0))
    }
}
