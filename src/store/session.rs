//! The connections of a store's I/O threads: opened on demand, to whichever host answers, and dropped on failure.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::connection::{Connection, HEAD_START, Target};
use crate::error::{Error, Fault, Result};
use crate::event::event;
use crate::sys::backoff::Backoff;
use crate::sys::freeze::FreezeDetector;
use crate::sys::sync::lock;

/// How often a request is tried at most: once, again after a stale connection, and again after a freeze.
const MAX_TRIES: usize = 3;

/// The connection of one I/O thread.
pub(crate) struct Session {
    connector: Arc<Connector>,
    connection: Option<Box<dyn Connection>>,
    /// How many connections of the store had broken when this one was last known to be current.
    breaks: u64,
    /// Why the latest attempt to connect has failed, if it has. Until the backoff has passed, each request gets this
    /// answer at once. Callers have backoffs too, but there may be thousands of callers.
    connect_failure: Option<Error>,
    backoff: Backoff,
}

impl Session {
    pub(super) fn new(connector: Arc<Connector>) -> Self {
        let backoff = Backoff::up_to(Backoff::LONGEST / 5);
        Self { connector, connection: None, breaks: 0, connect_failure: None, backoff }
    }

    /// Runs `request`, and again if its failure says nothing about the store.
    pub(crate) fn run<T>(
        &mut self,
        timeout: Duration,
        mut request: impl FnMut(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let breaks = self.connector.breaks.load(Relaxed);
        if std::mem::replace(&mut self.breaks, breaks) != breaks {
            self.connection = None;
        }
        for _ in 1..MAX_TRIES {
            let (was_open, started) = (self.connection.is_some(), Instant::now());
            let outcome = self.try_once(timeout, &mut request);
            // Servers and proxies close idle connections, which only the next request finds out.
            let was_stale =
                was_open && self.connection.is_none() && started.elapsed() < timeout / 2;
            let was_frozen = outcome.as_ref().is_err_and(Error::is_transient)
                && self.connector.freezes.thawed_at() > started;
            if !was_stale && !was_frozen {
                return outcome;
            }
            self.backoff.reset();
        }
        self.try_once(timeout, &mut request)
    }

    /// Runs `request`, after connecting if need be. It drops a connection that has failed.
    fn try_once<T>(
        &mut self,
        timeout: Duration,
        request: &mut impl FnMut(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = self.connection.take().map_or_else(|| self.connect(timeout), Ok)?;
        let outcome = without_panic(|| {
            connection.set_timeout(timeout);
            request(connection.as_mut())
        });
        let spoils_connection =
            |error: &&Error| error.fault().is_some_and(|fault| fault != Fault::Busy);
        match outcome.as_ref().err().filter(spoils_connection) {
            // A late reply must not be read as the answer to the next request.
            Some(error) => {
                event!(DEBUG, "dropping the connection: {error}");
                if !error.is_refusal() {
                    self.breaks = self.connector.count_break();
                }
            }
            None => self.connection = Some(connection),
        }
        outcome
    }

    fn connect(&mut self, timeout: Duration) -> Result<Box<dyn Connection>> {
        if let Some(error) =
            self.connect_failure.as_ref().filter(|_| !self.backoff.left().is_zero())
        {
            return Err(error.clone());
        }
        let connection = without_panic(|| self.connector.connect(timeout));
        self.connect_failure = connection.as_ref().err().cloned();
        match connection {
            Ok(_) => self.backoff.reset(),
            Err(_) => _ = self.backoff.fail(),
        }
        connection
    }
}

/// What the sessions of one store share. Relaxed: the atomics are hints.
pub(super) struct Connector {
    target: Arc<Target>,
    /// The index of the host that answered last.
    preferred: AtomicUsize,
    /// Held by the one session that tries all hosts, since that takes a thread for each.
    search: Mutex<()>,
    /// How many connections have broken. The others are then made anew: they are probably dead too, or lead to
    /// a server that has been replaced.
    breaks: AtomicU64,
    /// What the latest connection had to say of its server.
    pub warnings: Mutex<Vec<String>>,
    pub freezes: FreezeDetector,
}

impl Connector {
    pub(super) fn new(target: Arc<Target>) -> Arc<Self> {
        let (preferred, search, breaks, warnings) = Default::default();
        Arc::new(Self {
            target,
            preferred,
            search,
            breaks,
            warnings,
            freezes: FreezeDetector::new(),
        })
    }

    /// Counts a broken connection, which makes every session replace its own. Returns how many there have been.
    pub(super) fn count_break(&self) -> u64 {
        self.breaks.fetch_add(1, Relaxed) + 1
    }

    fn connect(&self, timeout: Duration) -> Result<Box<dyn Connection>> {
        let connection = if self.target.hosts == 1 {
            (self.target.connect)(0, timeout)
        } else if timeout < self.target.timeout {
            // A renewal that is short of time must not wait for another session's search.
            self.connect_to_any(timeout)
        } else if let Ok(_searching) = self.search.try_lock() {
            self.connect_to_any(timeout)
        } else {
            // Another session is searching, so this one waits and goes where that leads.
            drop(lock(&self.search));
            (self.target.connect)(self.preferred.load(Relaxed), timeout)
        }?;
        let warnings = connection.warnings();
        let mut known = lock(&self.warnings);
        for warning in warnings.iter().filter(|warning| !known.contains(warning)) {
            event!(WARN, "{warning}");
        }
        *known = warnings;
        Ok(connection)
    }

    /// Connects to the first host that answers. Each has a thread and a deadline of its own, so one that hangs
    /// costs only its head start.
    fn connect_to_any(&self, timeout: Duration) -> Result<Box<dyn Connection>> {
        let (count, first) = (self.target.hosts, self.preferred.load(Relaxed));
        let mut untried = (first..count).chain(0..first);
        let (sender, outcomes) = mpsc::channel();
        let mut errors = Vec::new();
        while errors.len() < count {
            let mut wait = 2 * timeout;
            if let Some(host) = untried.next() {
                let (target, sender) = (Arc::clone(&self.target), sender.clone());
                crate::sys::threads::spawn("flakegen-connect", move || {
                    sender.send((host, (target.connect)(host, timeout))).ok();
                })?;
                wait = HEAD_START;
            }
            match outcomes.recv_timeout(wait) {
                Ok((host, Ok(connection))) => {
                    self.preferred.store(host, Relaxed);
                    return Ok(connection);
                }
                Ok((host, Err(error))) => errors.push((host, error)),
                Err(_) if wait == HEAD_START => {}
                Err(_) => break,
            }
        }
        errors.sort_by_key(|error| error.0);
        let causes: Vec<_> =
            errors.iter().map(|(host, error)| format!("host {}: {error}", host + 1)).collect();
        let message = format!("none of {count} hosts serves; {}", causes.join("; "));
        // A wrong password on one host is wrong on all.
        let lasting = errors.iter().find(|error| !error.1.is_transient());
        Err(lasting.map_or_else(|| Error::store(&*message), |error| error.1.reworded(&message)))
    }
}

/// Turns a panic into an error, since a user's backend may panic and the thread has to outlive that.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::store_refused("the backend panicked"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}
