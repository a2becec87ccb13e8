//! What a counter does when its store may have lost writes.
//!
//! A counter is *intact* while it stands above every number that was given out. Its header has the identity of the
//! store on which that is known. On any other store, as after a fail-over or a restore, nobody knows how many numbers
//! were given out, so the counter stops.
//!
//! It goes on once it has been advanced, by an operator or by its *skip*: the count that its user has said is more
//! than can be lost. Only then is the new store's identity written. So whoever finds the present store in the header
//! takes numbers above the gap.

use super::client::{CounterClient, END, shell_word};
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::event::event;
use crate::store::connection::Connection;
use crate::store::server::{Identity, Loss, Server};

/// What to do with numbers that were taken from the counter since its header was read.
#[derive(PartialEq, Eq)]
pub(super) enum Numbers {
    Keep,
    /// They may repeat lost ones. Those that are taken from now on will not.
    Discard,
}

impl CounterClient {
    /// Asks the store who it is, and compares that with the header. After a loss the counter skips ahead, or else
    /// this fails since it has stopped. A caller that has taken no numbers can ignore the result.
    pub(super) fn ensure_intact(&mut self, store: &mut dyn Connection) -> Result<Numbers> {
        let Some(server) = store.counter_server(&self.options.key)? else {
            // The store has no identity to give. If it had one before, the file or node that gave it is gone, as
            // after a restore from before the counter was made.
            let is_gone = self.accepted_identity != Identity::default();
            if is_gone && self.recreate_lost_period(store)? {
                return Ok(Numbers::Discard);
            }
            return Ok(Numbers::Keep);
        };
        self.is_server_unknown = server.is_unknown();
        if self.is_server_unknown && self.fetch_skip(store)?.is_none() {
            return Err(self.unknown_server());
        }
        // This client's own last identity only feeds the status, and makes the next load check before it takes
        // numbers. The header decides whether the counter is intact.
        if !self.suspects_loss && server.loss_since(&self.accepted_identity).is_some() {
            self.server_changes += 1;
            self.suspects_loss = true;
        }
        let was_intact = self.loss(store, &server)?.is_none();
        if !was_intact {
            // Someone else may have dealt with it meanwhile.
            self.read_header(store)?;
            if let Some(loss) = self.loss(store, &server)? {
                self.suspects_loss = true;
                self.recover(store, &server, loss)?;
                return Ok(Numbers::Discard);
            }
        }
        self.accept(store, &server)?;
        Ok(if was_intact { Numbers::Keep } else { Numbers::Discard })
    }

    /// Why the counter may have lost numbers on `server`, if it may.
    pub(super) fn loss(
        &mut self,
        store: &mut dyn Connection,
        server: &Server,
    ) -> Result<Option<Loss>> {
        if let Some(stored) = self.stored_identity()? {
            return Ok(server.loss_since(&stored));
        }
        // The identity may be among what was lost, or only clients of format 1.2 or lower have used the counter.
        let mut known = self.accepted_identity.clone();
        if self.fetch_skip(store)?.is_some() {
            known = known.or(&self.stored_identity_of_old_formats()?);
        }
        Ok(server.loss_since(&known))
    }

    /// After a loss, advances the counter by its skip and accepts the new store. It fails if there is no skip.
    fn recover(&mut self, store: &mut dyn Connection, server: &Server, loss: Loss) -> Result<()> {
        if self.recreate_lost_period(store)? {
            return Ok(());
        }
        let (next, _) = self.inspect(store)?;
        if next >= END {
            return Err(self.ended());
        }
        let Some(skip) = self.fetch_skip(store)? else {
            if self.stored_identity()?.is_none() {
                // The old store's identity makes newcomers stop too, and lets an operator see it.
                self.write_identity(store, &self.accepted_identity.clone())?;
            }
            return Err(self.stopped_because(&format!("the store {loss}")));
        };
        self.let_parent_recover(store)?;
        // If the counter is below this client's floor, that distance is added to the skip. A skip of 0 has promised
        // that this cannot be, so then nothing is added, and the load reports that the counter has moved back.
        let missing = if skip == 0 { 0 } else { self.floor.saturating_sub(next) };
        self.skip_ahead(store, skip.saturating_add(missing))?;
        let counter = &self.options.key.name;
        event!(WARN, "the store {loss}, so the counter skips ahead", counter, skip);
        self.accept(store, server)
    }

    /// Advances the counter by `count`. Clients that race here each do so, which only widens the gap.
    pub(super) fn skip_ahead(&mut self, store: &mut dyn Connection, count: u64) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        // If this loses its swap, another client has just recorded the same loss.
        self.write_resumed(store, Some(count))?;
        let amount = count.min(END);
        match self.advance(store, amount, 0..=END - amount)? {
            Some(_) => Ok(()),
            // The server has undone the advance in favour of another client's.
            None if self.inspect(store)?.0 <= END - amount => Err(self.contended()),
            None => Err(self
                .error(ErrorKind::CounterEnded, format!("has no room to skip {count} below 2^63"))),
        }
    }

    /// Lets the counter go on from the `start` that an operator gave, if it has stopped.
    pub(super) fn resume_at(&mut self, store: &mut dyn Connection, start: u64) -> Result<()> {
        let Some(server) = store.counter_server(&self.options.key)? else { return Ok(()) };
        let skip = self.fetch_skip(store)?;
        if self.loss(store, &server)?.is_some() {
            self.write_resumed(store, skip)?;
            self.raise_to(store, start)?;
            self.accept(store, &server)?;
        }
        Ok(())
    }

    /// Records that the counter is intact on `server`, which must have been asked for before any skip was made.
    pub(super) fn accept(&mut self, store: &mut dyn Connection, server: &Server) -> Result<()> {
        let identity = server.identity.or(&self.stored_identity()?.unwrap_or_default());
        if identity != Identity::default() {
            // If someone else has written meanwhile, the next load reads that and checks it.
            self.write_identity(store, &identity)?;
        }
        (self.accepted_identity, self.suspects_loss) = (identity, false);
        Ok(())
    }

    pub(super) fn stopped_because(&self, cause: &str) -> Error {
        let name =
            self.options.period.as_ref().map_or(&self.options.key.name, |period| &period.parent);
        let command = self.start_command();
        let mut cure = format!(
            "{command} with N above every number that is in use or in a running client's ranges, and above \
             the counter's next"
        );
        if self.options.key.foreign.is_none() {
            let name = shell_word(name);
            cure = format!(
                "`flakegen segment resume {name} --skip N` with N above how many can have been lost, unused ranges too, or {cure}"
            );
        }
        let problem = format!("has stopped, since its numbers could repeat: {cause}. Run {cure}");
        self.error(ErrorKind::CounterStopped, problem)
    }

    fn unknown_server(&self) -> Error {
        Error::config(format!(
            "the store hides which server it is, so counter {} would not see a fail-over. Let this user see that \
             (PostgreSQL: `GRANT EXECUTE ON FUNCTION pg_control_system() TO` the role; Redis: `+info`), or set \
             skip_after_failover to 0 if no write can be lost",
            Quoted(&self.options.key.name)
        ))
    }
}
