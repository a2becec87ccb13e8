//! What a counter does when its store may have lost writes.
//!
//! A counter is *whole* while it stands above every number that was given out, and its notes have the identity of the
//! store on which that is known. On any other store, as after a fail-over or a restore, nobody knows how many numbers
//! were given out, so the counter stops.
//!
//! It goes on once it has been advanced, by an operator or by its *skip*: the count that its user has said is more
//! than can be lost. Only then is the new store noted. So whoever finds the present store in the notes takes numbers
//! above the gap.

use super::builder::parent_name;
use super::notes::{Note, Notes, Resumed};
use super::source::{END, Source, argument};
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::event::event;
use crate::store::connection::Connection;
use crate::store::server::{Identity, Loss, Server};

/// How far a client's clock may have been ahead of the one that timed a loss.
const CLOCK_MARGIN_MILLIS: u64 = 60_000;

impl Source {
    /// Asks the store who it is, and compares that with `notes`. After a loss the counter skips ahead, or else this
    /// fails since it has stopped.
    ///
    /// Returns false if numbers that were taken since `notes` were read may repeat lost ones. The caller must then
    /// drop them, and can take others.
    pub(super) fn check_store(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
    ) -> Result<bool> {
        let Some(server) = store.counter_server(&self.options.key)? else {
            // The file that gave the counter its identity is gone, as after a restore from before it was made.
            let is_gone = self.accepted != Identity::default();
            return Ok(!(is_gone && self.recreate_lost_period(store, notes)?));
        };
        self.is_server_unknown = server.is_unknown();
        if self.is_server_unknown && self.skip(store, notes)?.is_none() {
            return Err(self.unknown_server());
        }
        if !self.is_stopped && server.loss_since(&self.accepted).is_some() {
            self.server_changes += 1;
            self.is_stopped = true;
        }
        let is_whole = self.loss(store, notes, &server)?.is_none();
        if !is_whole {
            // Someone else may have dealt with it meanwhile.
            *notes = self.read_notes(store)?;
            if let Some(loss) = self.loss(store, notes, &server)? {
                self.is_stopped = true;
                self.recover(store, notes, &server, loss)?;
                return Ok(false);
            }
        }
        self.accept(store, notes, &server).map(|()| is_whole)
    }

    /// As [`check_store`](Self::check_store), but a stop is returned as a value. It is for a parent, whose periods
    /// need not stop with it.
    pub(super) fn why_stopped(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
    ) -> Result<Option<Error>> {
        match self.check_store(store, notes) {
            Err(error) if error.kind() != ErrorKind::Store => Ok(Some(error)),
            checked => checked.map(|_| None),
        }
    }

    /// Why the counter may have lost numbers on `server`, if it may.
    pub(super) fn loss(
        &mut self,
        store: &mut dyn Connection,
        notes: &Notes,
        server: &Server,
    ) -> Result<Option<Loss>> {
        if let Some(noted) = notes.identity()? {
            return Ok(server.loss_since(&noted));
        }
        // The note may be among what was lost, or only clients of format 1.2 or lower have used the counter.
        let mut known = self.accepted.clone();
        if self.skip(store, notes)?.is_some() {
            known = known.or(&notes.identity_of_skipping_clients()?);
        }
        Ok(server.loss_since(&known))
    }

    /// After a loss, advances the counter by its skip and notes the new store. It fails if there is no skip.
    fn recover(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        server: &Server,
        loss: Loss,
    ) -> Result<()> {
        if self.recreate_lost_period(store, notes)? {
            return Ok(());
        }
        let (next, _) = self.inspect(store)?;
        if next >= END {
            return Err(self.ended());
        }
        let Some(skip) = self.skip(store, notes)? else {
            if notes.identity()?.is_none() {
                // So that newcomers stop too, and an operator can see it.
                self.write_note(store, notes, &Note::Identity(&self.accepted.clone()))?;
            }
            return Err(self.stopped_because(&format!("the store {loss}")));
        };
        if let Some(mut parent) = self.parent() {
            // Now, or the next period would seem to have begun before the loss. It may have no skip of its own.
            let mut notes = parent.read_notes(store)?;
            parent.why_stopped(store, &mut notes)?;
        }
        // This client knows of the numbers up to its own, but a skip of 0 has promised that none is missing.
        let missing = if skip == 0 { 0 } else { self.floor.saturating_sub(next) };
        self.skip_ahead(store, notes, skip.saturating_add(missing))?;
        let counter = &self.options.key.name;
        event!(WARN, "the store {loss}, so the counter skips ahead", counter, skip);
        self.accept(store, notes, server)
    }

    /// Creates this counter again if it is a period that the store lacks. Returns whether it did.
    fn recreate_lost_period(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
    ) -> Result<bool> {
        if self.options.period.is_none() || store.counter(&self.options.key)?.is_some() {
            return Ok(false);
        }
        self.create(store)?;
        *notes = self.read_notes(store)?;
        Ok(true)
    }

    /// How far the counter advances by itself after a loss: the larger of this client's own skip and the stored one,
    /// which a period has from its parent.
    pub(super) fn skip(
        &mut self,
        store: &mut dyn Connection,
        notes: &Notes,
    ) -> Result<Option<u64>> {
        let mut stored = notes.skip()?;
        if let Some(parent) = parent_name(&self.options.key.name).map(str::to_owned) {
            stored =
                stored.max(self.with_rights(store, |store| Notes::read(store, &parent))?.skip()?);
        }
        Ok(stored.max(self.options.skip))
    }

    /// Advances the counter by `count`. Clients that race here each do so, which only widens the gap.
    pub(super) fn skip_ahead(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        count: u64,
    ) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        self.note_resumption(store, notes, Some(count))?;
        let amount = count.min(END);
        self.advance(store, amount, 0..=END - amount)?.map(drop).ok_or_else(|| {
            self.error(ErrorKind::CounterEnded, format!("has no room to skip {count} below 2^63"))
        })
    }

    /// Lets a counter that has stopped at `next` go on from `start`.
    ///
    /// A set-up script that is run again gives the start that the counter once had, and must not pass for an
    /// operator. So only a start above `next` counts: a backup may be from before the first number was drawn.
    pub(super) fn resume_at(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        start: u64,
        next: u64,
    ) -> Result<()> {
        let Some(server) = store.counter_server(&self.options.key)? else { return Ok(()) };
        let skip = self.skip(store, notes)?;
        if start > next && self.loss(store, notes, &server)?.is_some() {
            self.note_resumption(store, notes, skip)?;
            self.raise_to(store, start)?;
            self.accept(store, notes, &server)?;
        }
        Ok(())
    }

    /// Notes that the counter goes on now, by `skip` or, for `None`, from a start that an operator gave.
    pub(super) fn note_resumption(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        skip: Option<u64>,
    ) -> Result<()> {
        let earlier = notes.resumed()?.and_then(|resumed| resumed.skipped).unwrap_or(0);
        let skipped = skip.map(|skip| skip.saturating_add(earlier));
        let resumed = Resumed { unix_millis: self.options.now_millis(), skipped };
        self.write_note(store, notes, &Note::Resumed(resumed)).map(drop)
    }

    /// Notes that the counter is whole on `server`, which must have been asked for before any skip was made.
    pub(super) fn accept(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
        server: &Server,
    ) -> Result<()> {
        let identity = server.identity.or(&notes.identity()?.unwrap_or_default());
        if identity != Identity::default() {
            self.write_note(store, notes, &Note::Identity(&identity))?;
        }
        (self.accepted, self.is_stopped) = (identity, false);
        Ok(())
    }

    /// Lets a period that has no identity noted, as in format 1.2 and lower, share in its parent's losses.
    pub(super) fn follow_parent(
        &mut self,
        store: &mut dyn Connection,
        notes: &mut Notes,
    ) -> Result<()> {
        let server = store.counter_server(&self.options.key)?;
        // Without an identity to note, it would skip each time that it is opened.
        let Some(server) = server.filter(|server| server.identity != Identity::default()) else {
            return Ok(());
        };
        let lost = self.numbers_lost_by_period(store, "it has no note of its server")?;
        if lost > 0 {
            self.skip_ahead(store, notes, lost)?;
            self.accept(store, notes, &server)?;
        }
        Ok(())
    }

    /// How many numbers a period may have lost, going by its parent's notes. It is 0 for any other counter.
    /// `why` says for a message why the period cannot tell that itself.
    pub(super) fn numbers_lost_by_period(
        &self,
        store: &mut dyn Connection,
        why: &str,
    ) -> Result<u64> {
        let Some(name) = parent_name(&self.options.key.name) else { return Ok(0) };
        let mut parent = Self::new(self.options.for_parent(name));
        // A period can be opened by its full name too, but a name with an @ need not be a period's.
        if self.options.period.is_none() && store.counter(&parent.options.key)?.is_none() {
            return Ok(0);
        }
        parent.inspect(store)?;
        let mut notes = parent.read_notes(store)?;
        parent.check_store(store, &mut notes)?;
        let Some(Resumed { unix_millis, skipped }) = notes.resumed()? else { return Ok(0) };
        let latest = unix_millis.saturating_add(CLOCK_MARGIN_MILLIS);
        let began_millis = self.options.period.as_ref().and_then(|period| period.began_millis);
        if began_millis.is_some_and(|began| began > latest) {
            return Ok(0);
        }
        skipped.ok_or_else(|| self.stopped_because(&format!("{why}, and the store has had a loss")))
    }

    fn stopped_because(&self, cause: &str) -> Error {
        let name = &self.options.key.name;
        let name = self.options.period.as_ref().and(parent_name(name)).unwrap_or(name);
        let command = self.start_command();
        let mut cure = format!(
            "{command} with N above every number that is in use or in a running client's ranges, and above \
             the counter's next"
        );
        if self.options.key.foreign.is_none() {
            let name = argument(name);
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
