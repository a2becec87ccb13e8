//! What to do when a store has forgotten writes, in a fail-over or a wipe.
//!
//! The lost ceilings all lie within one ttl of the loss. So whoever finds out records when that was,
//! and nobody takes a worker id anew until the longest ttl in use has passed, and a margin for
//! clocks that disagree.

use super::records::{Header, Namespace, ServerRecord};
use crate::error::Result;
use crate::store::backend::{Backend, Server};
use crate::store::record::{self, SERVER_SLOT};

/// How far the holders' clocks may disagree, in milliseconds, for a quarantine to hold.
pub(super) fn margin(ttl_millis: u64) -> u64 {
    (ttl_millis / 4).min(1_000)
}

impl ServerRecord {
    fn end(&self) -> u64 {
        let Self { ttl, quarantine, .. } = *self;
        if quarantine == 0 { 0 } else { quarantine.saturating_add(ttl).saturating_add(margin(ttl)) }
    }
}

/// What one holder knows, which may be more than the store still does.
pub(super) struct Quarantine {
    own_ttl: u64,
    /// The namespace's record as last seen.
    seen: ServerRecord,
    /// When the holder made a write that turned out to be lost, until the store has a record of that.
    pub lost_write: Option<u64>,
}

impl Quarantine {
    pub(super) fn new(own_ttl: u64) -> Self {
        Self { own_ttl, seen: ServerRecord::default(), lost_write: None }
    }

    /// The Unix millisecond at which the latest one ends.
    pub(super) fn end(&self) -> u64 {
        self.seen.end()
    }

    /// Brings the namespace's record up to date with `server`. False if someone else wrote first.
    ///
    /// `longest_in_use` gives a bound on the ttls that are still in use.
    pub(super) fn update(
        &mut self,
        (namespace, store): (&Namespace, &mut dyn Backend),
        header: &Header,
        server: Option<&Server>,
        now: u64,
        longest_in_use: impl FnOnce(&mut dyn Backend) -> Result<u64>,
    ) -> Result<bool> {
        let old = match &header.server {
            None => None,
            Some(bytes) => {
                record::check_format(bytes).map_err(|error| error.within(namespace))?;
                Some(ServerRecord::decode(bytes))
            }
        };
        let ago = |time: std::time::Duration| now.saturating_sub(time.as_millis() as u64);
        let lost_at = match (&old, server) {
            // Nobody can tell what a damaged record said.
            (Some(Err(_)), _) => now,
            (Some(Ok(ServerRecord { id: Some(id), .. })), Some(server)) if *id != server.id => {
                server.restarted.map_or(now, ago)
            }
            (None, Some(Server { started_empty: Some(uptime), .. })) => ago(*uptime),
            _ => 0,
        };
        let old = old.and_then(Result::ok);
        let mut new = old.clone().unwrap_or_default();
        new.id = server.map(|server| server.id.clone()).or(new.id);
        new.quarantine = new.quarantine.max(lost_at);
        if let Some(written) = self.lost_write {
            // One that began after that write is for the same loss.
            if new.quarantine < written {
                new.quarantine = now;
            }
            new.ttl = new.ttl.max(self.seen.ttl);
        }
        // One run with a long ttl must not lengthen every quarantine for ever.
        if new.ttl > self.own_ttl && new.end() <= now {
            new.ttl = new.ttl.min(longest_in_use(store)?);
        }
        new.ttl = new.ttl.max(self.own_ttl);
        if old.as_ref() != Some(&new) {
            let expected = [(SERVER_SLOT, header.server.clone())];
            if !store.compare_and_swap(&namespace.name, &expected, &new.encode())? {
                return Ok(false);
            }
            #[cfg(feature = "tracing")]
            if new.quarantine > old.map_or(0, |old| old.quarantine) && new.end() > now {
                tracing::warn!(
                    namespace = namespace.name,
                    "the store may have lost writes; a quarantine begins"
                );
            }
        }
        (self.seen, self.lost_write) = (new, None);
        Ok(true)
    }
}
