//! Where leases and counters are kept.
//!
//! A request goes from a `Client` to one of the store's threads, whose `Session` runs it on a
//! `Connection` to one of the `backends`.

pub(crate) mod backend;
mod backends;
mod client;
pub(crate) mod connection;
pub(crate) mod counter;
mod plain;
pub(crate) mod record;
pub(crate) mod server;
mod session;
mod url;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use backend::Backend;
use client::Dispatcher;
pub(crate) use client::{Client, Queue};
use connection::Target;
use plain::Plain;

use crate::error::{Error, Quoted, Result};
use crate::sys::sync::lock;

const MAX_NAME: usize = 128;

/// A place that keeps [leases](crate::Lease) and [counters](crate::Segments) durably.
///
/// A store and its clones share one connection, and open up to three more so that neither a lease
/// nor a healthy counter waits behind a stuck request. All I/O runs on the store's own threads under
/// a deadline, so every call is safe inside an async runtime, though it blocks its caller.
// A backend that panics loses its connection, and leaves nothing half done here.
#[derive(Clone)]
pub struct Store(Arc<AssertUnwindSafe<Dispatcher>>);

impl Store {
    /// Connects to a store.
    ///
    /// | URL | feature |
    /// | --- | --- |
    /// | `memory:`, a new and empty store for tests | |
    /// | `file:/var/lib/ids`, for the processes of one host | |
    /// | `postgres://user:password@host/database` | `postgres` |
    /// | `mysql://user:password@host/database` | `mysql` |
    /// | `redis://:password@host`, `redis+sentinel://host1,host2/name` | `redis` |
    /// | `zk://host1:2181,host2:2181/path` | `zookeeper` |
    /// | `etcd://host1:2379,host2:2379/prefix` | `etcd` |
    ///
    /// With `?connect_wait=30s` it keeps trying a store that is away. `docs/stores.md` has the
    /// other options.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the URL is malformed, its store is not
    /// built in, or it is a Redis that does not persist. [`Store`](crate::ErrorKind::Store) if the
    /// store cannot be reached or refuses the login.
    pub fn open(url: &str) -> Result<Self> {
        Self::connect(url::parse(url)?)
    }

    /// As [`open`](Self::open), but a `file:` store whose folder is missing is an error, and is not made.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub fn open_existing(url: &str) -> Result<Self> {
        let target = url::parse(url)?;
        match target.folder.as_ref().filter(|folder| matches!(folder.try_exists(), Ok(false))) {
            Some(folder) => Err(Error::store_refused(format!(
                "there is no store at {}: that folder does not exist; `flakegen init` makes one",
                folder.display()
            ))),
            None => Self::connect(target),
        }
    }

    /// A store of your own, called `name` in messages. `connect` is called for each connection
    /// that is needed: once now, and again after a failure or to run requests side by side.
    ///
    /// # Errors
    ///
    /// What the first `connect` returns.
    pub fn with_backend<B: Backend + Send + 'static>(
        name: &'static str,
        connect: impl Fn() -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::connect(Target::new(name, move |_, _| connect().map(Plain)))
    }

    fn connect(target: Target) -> Result<Self> {
        crate::sys::require_os()?;
        let (wait, store) =
            (target.connect_wait, Self(Arc::new(AssertUnwindSafe(Dispatcher::new(target)?))));
        crate::sys::backoff::retry(wait, || store.client(Queue::General).call(|_| Ok(())))?;
        Ok(store)
    }

    /// The settings by which this store can lose an acknowledged write or hide a fail-over, as far
    /// as its server showed them at the latest login, and what may not be meant in its URL or the
    /// environment. Each is a sentence for people. This does no I/O.
    pub fn warnings(&self) -> Vec<String> {
        // In a child, the lock may be held by a thread that is not there.
        let is_own = !self.0.process.is_inherited();
        if is_own { lock(&self.0.hosts.warnings).clone() } else { Vec::new() }
    }

    pub(crate) fn target(&self) -> &Target {
        &self.0.hosts.target
    }

    /// How many connections were made. A new one may lead to another server.
    pub(crate) fn connections(&self) -> u64 {
        self.0.hosts.connections.load(Relaxed)
    }

    /// Whether the two are clones of one handle.
    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Shows the kind of store only, since the URL may hold a password.
impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Store({})", self.target().name)
    }
}

/// Checks the name of a namespace or a counter.
pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let problem = if !(1..=MAX_NAME).contains(&name.len()) {
        format!("must have 1 to {MAX_NAME} bytes")
    } else if name.contains(char::is_control) || crate::human::pasted::trim(name) != name {
        // Taking "orders " as a second name would quietly start a second series of the same IDs.
        "has a control character, or a space or quote at one end".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::config(format!("{what} {} {problem}", Quoted(name))))
}
