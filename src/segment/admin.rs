//! What operators do with counters: list them, let them go on after a loss, and retire them.

use super::client::{CounterClient, END, MAX_TRIES};
use super::loss::Numbers;
use super::options::{CounterOptions, parent_name};
use crate::error::{Error, ErrorKind, Result};
use crate::store::connection::Connection;
use crate::store::counter::StoredCounter;
use crate::store::{Lane, Store};

/// What a store holds for one counter, from [`Store::counters`].
#[derive(Clone, Debug)]
pub struct CounterRecord {
    name: String,
    found: Result<Found>,
}

/// The state of a counter that could be read.
#[derive(Clone, Copy, Debug)]
struct Found {
    counter: StoredCounter,
    skip: Option<u64>,
    is_stopped: bool,
}

impl CounterRecord {
    /// The counter's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first number that no client has been given. `None` if it is unreadable or negative.
    pub fn next_number(&self) -> Option<u64> {
        self.found.as_ref().ok()?.counter.next.try_into().ok()
    }

    /// The step that is stored with it, which another program may have set to anything.
    pub fn step(&self) -> Option<i64> {
        self.found.as_ref().ok()?.counter.step
    }

    /// The skip that is stored with it or, for a period, with its parent.
    pub fn skip_after_failover(&self) -> Option<u64> {
        self.found.as_ref().ok()?.skip
    }

    /// Whether it gives no numbers until it is [resumed](Store::resume_counters).
    pub fn is_stopped(&self) -> bool {
        self.found.as_ref().is_ok_and(|found| found.is_stopped)
    }

    /// Why the counter is unreadable, if it is.
    pub fn error(&self) -> Option<&Error> {
        self.found.as_ref().err()
    }
}

impl Store {
    /// The names of the store's counters, in order. Unlike [`counters`](Self::counters), this is one request.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn counter_names(&self) -> Result<Vec<String>> {
        let mut names = self.in_lane(Lane::Waiting).call(|store| store.counter_names())?;
        names.sort();
        Ok(names)
    }

    /// The store's counters, by name. Redis keys of other programs are not among them.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails. A damaged counter is listed, not an error.
    pub fn counters(&self) -> Result<Vec<CounterRecord>> {
        let mut records = Vec::new();
        for name in self.counter_names()? {
            match self.on_counter(&name, CounterClient::describe).transpose() {
                Some(Err(error)) if error.kind() == ErrorKind::Store => return Err(error),
                found => records.extend(found.map(|found| CounterRecord { name, found })),
            }
        }
        Ok(records)
    }

    /// After a fail-over or a restore, advances the counter `name` and its periods by `skip`, and lets them go on.
    /// With no name, it does so for every counter. Returns the names of those that it advanced.
    ///
    /// `skip` must be more than the numbers that any one of them can have lost. A counter that is known to have lost nothing
    /// is left alone, so calling this again changes nothing, except on a store that does not say which server it is.
    /// Running clients recover by themselves.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownCounter`] and [`ErrorKind::Store`]. If a counter is damaged, the others are still resumed.
    pub fn resume_counters(&self, name: Option<&str>, skip: u64) -> Result<Vec<String>> {
        let mut names = self.counter_names()?;
        if let Some(name) = name {
            crate::store::check_name("counter", name)?;
            self.on_counter(name, |client, store| client.inspect(store))?;
            names.retain(|other| other == name || parent_name(other) == Some(name));
        }
        let (mut resumed, mut damage) = (Vec::new(), None);
        for name in names {
            match self.on_counter(&name, move |client, store| client.resume(store, skip)) {
                Ok(was_stopped) => resumed.extend(was_stopped.then_some(name)),
                Err(error) if error.kind() == ErrorKind::Store => return Err(error),
                Err(error) => damage = damage.or(Some(error)),
            }
        }
        damage.map_or(Ok(resumed), Err)
    }

    /// Stores a [skip](crate::SegmentsBuilder::skip_after_failover) with the counter `name`, for all its clients and
    /// periods, in place of any that it has. Running clients obey it at once, but keep their
    /// [`max_step`](crate::SegmentsBuilder::max_step) until they restart.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownCounter`] and [`ErrorKind::Store`].
    pub fn set_skip_after_failover(&self, name: &str, skip: u64) -> Result<()> {
        CounterOptions { skip: Some(skip), ..CounterOptions::named(name) }.check()?;
        self.on_counter(name, move |client, store| {
            client.read_header(store)?;
            // A counter on another program's Redis key has only its header under this name.
            if client.header.lacks_counter() {
                client.inspect(store)?;
            }
            client.write_skip(store, skip)?.then_some(()).ok_or_else(|| client.contended())
        })
    }

    /// Closes the counter `name` for good, and returns the first number that it did not give out.
    ///
    /// Every client fails once it has used the ranges that it has in hand. So does another program on the same row or
    /// key. Calling this again returns the same number, also after a call that failed.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownCounter`], [`ErrorKind::CounterStopped`] and [`ErrorKind::Store`].
    /// [`ErrorKind::CounterEnded`] if it has ended in another way.
    pub fn retire_counter(&self, name: &str) -> Result<u64> {
        crate::store::check_name("counter", name)?;
        for _ in 0..10 * MAX_TRIES {
            if let Some(next) = self.on_counter(name, CounterClient::retire)? {
                return Ok(next);
            }
        }
        let client = CounterClient::new(CounterOptions::named(name));
        Err(client
            .error(ErrorKind::Store, "never stands still; stop the other programs that use it"))
    }

    /// Runs `work` on the counter `name` as one request, with no options set.
    fn on_counter<T: Send + 'static>(
        &self,
        name: &str,
        work: impl Fn(&mut CounterClient, &mut dyn Connection) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let client = CounterClient::new(CounterOptions::named(name));
        self.in_lane(Lane::Waiting).call(move |store| work(&mut client.clone(), store))
    }
}

impl CounterClient {
    fn describe(&mut self, store: &mut dyn Connection) -> Result<Option<Found>> {
        let Some(counter) = store.counter(&self.options.key)? else { return Ok(None) };
        self.read_header(store)?;
        let skip = self.fetch_skip(store)?;
        let is_stopped = match store.counter_server(&self.options.key)? {
            Some(server) if skip.is_none() && counter.next < END.into() => {
                self.loss(store, &server)?.is_some()
            }
            _ => false,
        };
        Ok(Some(Found { counter, skip, is_stopped }))
    }

    /// Advances the counter by `skip` unless it is known to have lost nothing. Returns whether it did.
    fn resume(&mut self, store: &mut dyn Connection, skip: u64) -> Result<bool> {
        if self.inspect(store)?.0 >= END {
            return Ok(false);
        }
        self.read_header(store)?;
        let server = store.counter_server(&self.options.key)?;
        // Unless both the store and the header have an identity, only the operator knows of a loss.
        let is_intact = match (&server, self.stored_identity()?) {
            (Some(server), Some(stored)) => server.loss_since(&stored).is_none(),
            _ => false,
        };
        let skip = skip.max(self.fetch_skip(store)?.unwrap_or(0));
        if !is_intact {
            self.skip_ahead(store, skip)?;
            server.map(|server| self.accept(store, &server)).transpose()?;
        }
        // If it was resumed with a start, that said nothing about its lost periods. They now go by `skip`.
        if self.stored_resumed()?.is_some_and(|resumed| resumed.skipped.is_none()) {
            self.write_resumed(store, Some(skip))?;
        }
        Ok(!is_intact)
    }

    /// Writes where the counter stands, and then ends it if it is still there. So the header of an ended counter
    /// always has the right number, whichever reply is lost. `None` if the counter has moved in between.
    fn retire(&mut self, store: &mut dyn Connection) -> Result<Option<u64>> {
        // The header is read first, so that another operator's number is never replaced by an older one.
        self.read_header(store)?;
        let (next, _) = self.inspect(store)?;
        if next >= END {
            self.read_header(store)?;
            let problem = "has ended without being retired, so the store has no note of where";
            return self
                .stored_retired_at()?
                .map(Some)
                .ok_or_else(|| self.error(ErrorKind::CounterEnded, problem));
        }
        let is_written =
            self.ensure_intact(store)? == Numbers::Keep && self.write_retired_at(store, next)?;
        if is_written { self.advance(store, END - next, next..=next) } else { Ok(None) }
    }
}
