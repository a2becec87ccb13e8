//! What to do when a store has forgotten writes, in a fail-over or a wipe.
//!
//! The lost ceilings all lie within one ttl of the loss. So whoever finds out records when that was,
//! and nobody takes a worker id anew until the longest ttl in use has passed, and a margin for
//! clocks that disagree.

use std::time::Duration;

use super::choice::CLOCK_TOLERANCE_MILLIS;
use super::protocol::Time;
use super::records::{Header, Namespace, Record, ServerRecord};
use crate::error::Result;
use crate::event::event;
use crate::store::backend::{Backend, Server};
use crate::store::record::{self, HISTORY_SLOT};
use crate::store::server::History;

/// How far the holders' clocks may disagree, in milliseconds, for a quarantine to hold.
pub(super) fn margin(ttl_millis: u64) -> u64 {
    (ttl_millis / 4).min(1_000)
}

impl ServerRecord {
    /// The Unix millisecond at which its quarantine ends.
    pub(super) fn end(&self) -> u64 {
        let Self { ttl, quarantine, .. } = *self;
        if quarantine == 0 { 0 } else { quarantine.saturating_add(ttl).saturating_add(margin(ttl)) }
    }
}

/// One look at a namespace's server, and what its record should say after that.
pub(super) struct Look {
    pub header: Header,
    history: History,
    pub record: ServerRecord,
    now: u64,
}

impl Look {
    /// `server` must have been asked for after anything that is to be judged by this look was read.
    pub(super) fn take(
        namespace: &Namespace,
        store: &mut dyn Backend,
        server: Option<&Server>,
        clock: Time<'_>,
    ) -> Result<Self> {
        let header = namespace.header(store)?;
        let history = History::compare(HISTORY_SLOT, header.history.clone(), server)?;
        // Read only now, so that it is later than any loss that was seen.
        let now = clock();
        let stored = header.server.as_deref();
        stored.map_or(Ok(()), record::check_format).map_err(|error| error.within(namespace))?;
        let (old, id) =
            (stored.map(ServerRecord::decode), server.and_then(|s| s.identity.id.clone()));
        let ago = |time: Duration| now.saturating_sub(time.as_millis() as u64);
        let lost_at = match (&old, server) {
            _ if history.has_changed => now,
            // Nobody can tell what a damaged record said.
            (Some(Err(_)), _) => now,
            (Some(Ok(old)), Some(server)) if old.id.is_some() && id.is_some() && old.id != id => {
                server.restarted.map_or(now, ago)
            }
            (None, Some(Server { started_empty: Some(uptime), .. })) => ago(*uptime),
            _ => 0,
        };
        let mut record = old.and_then(Result::ok).unwrap_or_default();
        record.id = id.or(record.id);
        record.quarantine = record.quarantine.max(lost_at);
        Ok(Self { header, history, record, now })
    }

    /// False if someone else has written meanwhile.
    pub(super) fn write(self, namespace: &Namespace, store: &mut dyn Backend) -> Result<bool> {
        Ok(namespace.set_server(store, &self.header, &self.record)?
            && self.history.write(store, &namespace.name)?)
    }
}

/// What one holder knows, which may be more than the store still does.
#[derive(Default)]
pub(super) struct Quarantine {
    /// The namespace's record as last seen.
    seen: ServerRecord,
    /// When the holder made a write that turned out to be lost, until the store has a record of that.
    pub lost_write: Option<u64>,
}

impl Quarantine {
    /// The Unix millisecond at which the latest one ends.
    pub(super) fn end(&self) -> u64 {
        self.seen.end()
    }

    /// Records any loss, and the longest ttl in use. False after a conflict.
    pub(super) fn update(
        &mut self,
        namespace: &Namespace,
        store: &mut dyn Backend,
        server: Option<&Server>,
        mut look: Look,
        own_ttl: u64,
    ) -> Result<bool> {
        let (new, now) = (&mut look.record, look.now);
        let was_recorded = look.header.server.as_ref() == Some(&new.encode());
        if let Some(written) = self.lost_write {
            // One that began after that write is for the same loss.
            if new.quarantine < written {
                new.quarantine = now;
            }
            new.ttl = new.ttl.max(self.seen.ttl);
        } else if was_recorded
            && new.ttl < own_ttl
            && new.end().saturating_add(margin(new.ttl)) <= now
        {
            // A longer ttl must not bring back a quarantine that is over on every clock.
            new.quarantine = 0;
        }
        if new.end() > now || (new.quarantine > 0 && !was_recorded) {
            // The record may be from an earlier release, which lowers it by an estimate.
            new.ttl = new.ttl.max(longest_ttl_in_use(namespace, store, new.ttl, now)?);
        } else if new.ttl > own_ttl {
            let longest = longest_ttl_in_use(namespace, store, new.ttl, now)?;
            // After a fail-over since the look, a holder's record may be missing.
            let identity = |server: Option<&Server>| server.map(|server| server.identity.clone());
            if longest >= new.ttl
                || identity(store.server(&namespace.name)?.as_ref()) == identity(server)
            {
                new.ttl = longest;
            }
        }
        new.ttl = new.ttl.max(own_ttl);
        let new = new.clone();
        if !look.write(namespace, store)? {
            return Ok(false);
        }
        if new.end() > now && new.end() > self.end() {
            event!(WARN, "the store may have lost writes; a quarantine of {namespace} begins");
        }
        (self.seen, self.lost_write) = (new, None);
        Ok(true)
    }
}

/// Among the holders that may be inside their ceilings, or only slow to renew. One that does not
/// say its ttl may have the `recorded` one.
fn longest_ttl_in_use(
    namespace: &Namespace,
    store: &mut dyn Backend,
    recorded: u64,
    now: u64,
) -> Result<u64> {
    let workers = namespace.workers(store, 0..i64::MAX as u64)?;
    let is_in_use = |record: &&Record| {
        record.holder.is_some() && now < record.ceiling.saturating_add(CLOCK_TOLERANCE_MILLIS)
    };
    let ttls = workers.sound.values().filter(is_in_use).map(Record::holder_ttl);
    let ttls = ttls.chain(workers.unreadable.values().map(|_| None));
    Ok(ttls.map(|ttl| ttl.unwrap_or(recorded)).max().unwrap_or(0))
}
