//! Where leases and counters are kept.
//!
//! A store holds *records*, which are lines of text in numbered *slots* under a name, and *counters*, which are
//! numbers that only rise. `record` has the form of a record and the meaning of each slot.
//!
//! One request, such as the write that renews a lease, goes through these files in turn:
//!
//! 1. `client` makes it a job, and blocks its caller until there is an answer.
//! 2. `queue` hands the job to one of the store's I/O threads, and fails it if it takes too long.
//! 3. `session` connects if that thread has no connection, and tries once more if the one it had is broken.
//! 4. A module of `backends` speaks to the server. It implements `backend::Backend` for records, and
//!    `connection::Connection` for counters.
//!
//! A counter skips the first of these, since its `Supply` is a job itself. `server` tells whether a store may have
//! lost writes.

pub(crate) mod backend;
mod backends;
mod client;
pub(crate) mod connection;
pub(crate) mod counter;
mod plain;
pub(crate) mod queue;
pub(crate) mod record;
pub(crate) mod server;
pub(crate) mod session;
mod url;

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use backend::Backend;
pub(crate) use client::Client;
use connection::Target;
use plain::Plain;
pub(crate) use queue::Lane;
use queue::Queue;
use session::Connector;

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::sys::per_process::PerProcess;
use crate::sys::sync::lock;

const MAX_NAME: usize = 128;

/// A place that keeps [leases](crate::Lease) and [counters](crate::Segments) durably.
///
/// A store and its clones share one connection, and open up to ten more for as long as requests run side by side.
/// Neither a lease nor a healthy counter waits behind a stuck request. All I/O runs on the store's own threads under
/// a deadline, so every call is safe inside an async runtime, though it blocks its caller.
///
/// A forked child can use the store that it inherits. It starts threads and connections of its own at first use.
// A backend that panics loses its connection, and leaves nothing half done here.
#[derive(Clone)]
pub struct Store(Arc<AssertUnwindSafe<Inner>>);

/// What a store's clones share. A forked child makes a queue of its own.
struct Inner {
    target: Arc<Target>,
    queue: PerProcess<Queue>,
}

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

    /// As [`open`](Self::open), but only reads the URL. The first use connects, and fails if the store is away.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if the URL is malformed, or its store is not built in.
    pub fn open_lazily(url: &str) -> Result<Self> {
        Self::new(url::parse(url)?)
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

    fn new(target: Target) -> Result<Self> {
        crate::sys::require_os()?;
        let target = Arc::new(target);
        let queue = PerProcess::new(Queue::new(Connector::new(Arc::clone(&target))))?;
        Ok(Self(Arc::new(AssertUnwindSafe(Inner { target, queue }))))
    }

    /// Makes the store, and waits until it has a connection.
    fn connect(target: Target) -> Result<Self> {
        let (wait, store) = (target.connect_wait, Self::new(target)?);
        crate::sys::backoff::retry(wait, || store.client(Lane::Waiting).call(|_| Ok(())))?;
        Ok(store)
    }

    /// The settings by which this store can lose an acknowledged write or hide a fail-over, as far
    /// as its server showed them at the latest login. Each is a sentence for people. This does no I/O.
    pub fn warnings(&self) -> Vec<String> {
        self.0
            .queue
            .get()
            .map(|queue| lock(&queue.connector().warnings).clone())
            .unwrap_or_default()
    }

    pub(crate) fn target(&self) -> &Target {
        &self.0.target
    }

    /// This process's queue, with its dispatcher running.
    pub(crate) fn queue(&self) -> Result<&Arc<Queue>> {
        let queue = self.0.queue.get_or_make(|| {
            if self.target().is_in_memory {
                let message = "a memory: store does not pass through fork, since the child's copy would \
                               repeat the parent's IDs; use a file: store";
                return Err(Error::new(ErrorKind::Forked, message));
            }
            Ok(Queue::new(Connector::new(Arc::clone(&self.0.target))))
        })?;
        queue.start().map(|()| queue)
    }

    /// How long to wait for one request with the store's own timeout, with the time to connect.
    pub(crate) fn patience(&self) -> Duration {
        self.target().patience(self.target().timeout)
    }

    /// `error` with the kind of store in front, as in `redis store: ...`.
    pub(crate) fn named(&self, error: Error) -> Error {
        error.within(format_args!("{} store", self.target().name))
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
