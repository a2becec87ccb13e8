//! One thread's connection: opened on demand, dropped on failure, reopened with backoff.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

use super::connection::{Connection, HEAD_START, Target};
use crate::error::{Error, Fault, Result};
use crate::event::event;
use crate::sys::backoff::Backoff;
use crate::sys::sync::lock;

/// Makes the connections of one store, to whichever of its hosts answers. Relaxed: the atomics are hints.
pub(super) struct Connector {
    target: Arc<Target>,
    /// The host that answered last.
    preferred: AtomicUsize,
    /// How many connections have broken. The others are then made anew: they are probably dead too, or lead to
    /// a server that has been replaced.
    breaks: AtomicU64,
    /// What the latest connection had to say of its server.
    pub warnings: Mutex<Vec<String>>,
}

impl Connector {
    pub(super) fn new(target: Arc<Target>) -> Arc<Self> {
        let (preferred, breaks, warnings) = Default::default();
        Arc::new(Self { target, preferred, breaks, warnings })
    }

    /// Counts a broken connection, which makes every session replace its own. Returns how many there have been.
    pub(super) fn count_break(&self) -> u64 {
        self.breaks.fetch_add(1, Relaxed) + 1
    }

    fn connect(self: &Arc<Self>, timeout: Duration) -> Result<Box<dyn Connection>> {
        let connection = match self.target.hosts {
            1 => (self.target.connect)(0, timeout),
            _ => self.connect_to_any(timeout),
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
    fn connect_to_any(self: &Arc<Self>, timeout: Duration) -> Result<Box<dyn Connection>> {
        let (count, first) = (self.target.hosts, self.preferred.load(Relaxed));
        let mut untried = (first..count).chain(0..first);
        let (sender, outcomes) = mpsc::channel();
        let mut errors = Vec::new();
        while errors.len() < count {
            let mut wait = 2 * timeout;
            if let Some(host) = untried.next() {
                let (connector, sender) = (Arc::clone(self), sender.clone());
                crate::sys::threads::spawn("flakegen-connect", move || {
                    sender.send((host, (connector.target.connect)(host, timeout))).ok();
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

/// The connection of one I/O thread.
pub(crate) struct Session {
    connector: Arc<Connector>,
    /// The connection, or why there is none. `None` before the first attempt and after a break.
    connection: Option<Result<Box<dyn Connection>>>,
    /// How many breaks there had been when the connection was last known to be current.
    breaks: u64,
    /// The pause between failed attempts to connect. Callers have backoffs too, but there may be thousands of
    /// callers.
    backoff: Backoff,
}

impl Session {
    pub(super) fn new(connector: Arc<Connector>) -> Self {
        Self {
            connector,
            connection: None,
            breaks: 0,
            backoff: Backoff::up_to(Duration::from_millis(100)),
        }
    }

    /// Runs `request`, and once more on a new connection if the old one soon proves to be broken.
    pub(crate) fn run<T>(
        &mut self,
        timeout: Duration,
        mut request: impl FnMut(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        let breaks = self.connector.breaks.load(Relaxed);
        if std::mem::replace(&mut self.breaks, breaks) != breaks {
            self.connection.take_if(|connection| connection.is_ok());
        }
        let (was_open, started) = (matches!(self.connection, Some(Ok(_))), Instant::now());
        let outcome = self.attempt(timeout, &mut request);
        // Servers and proxies close idle connections, which only the next request finds out.
        if was_open && self.connection.is_none() && started.elapsed() < timeout / 2 {
            return self.attempt(timeout, &mut request);
        }
        outcome
    }

    /// Runs `request` once, after connecting if need be. It drops a connection that has failed.
    fn attempt<T>(
        &mut self,
        timeout: Duration,
        request: &mut impl FnMut(&mut dyn Connection) -> Result<T>,
    ) -> Result<T> {
        if self.backoff.left().is_zero() {
            self.connection.take_if(|connection| connection.is_err());
        }
        let connection = self.connection.get_or_insert_with(|| {
            let started = Instant::now();
            let connection = without_panic(|| self.connector.connect(timeout));
            // Far past its deadline the process stood still, so the next caller must try for itself.
            if connection.is_ok() || started.elapsed() <= self.connector.target.patience(timeout) {
                self.backoff.record(&connection);
            }
            connection
        });
        let connection = connection.as_mut().map_err(|error| error.clone())?;
        let outcome = without_panic(|| {
            connection.set_timeout(timeout);
            request(connection.as_mut())
        });
        if let Err(error) = &outcome
            && matches!(error.fault(), Some(Fault::Unreachable | Fault::Refused))
        {
            event!(DEBUG, "dropping the connection: {error}");
            // A late reply must not be read as the answer to the next request.
            self.connection = None;
            if error.fault() == Some(Fault::Unreachable) {
                self.breaks = self.connector.count_break();
            }
        }
        outcome
    }
}

/// Turns a panic into an error, since a user's backend may panic and the thread has to outlive that.
fn without_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let panicked = |_| Err(Error::store_refused("the backend panicked"));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked)
}
