//! Where leases and counters are kept.
//!
//! A store holds two things under each name. *Records* are lines of text in numbered *slots*, and `record` has their
//! form. A *counter* is a number that only rises. The records in the negative slots are the name's `header`, which
//! holds what all clients of a namespace or a counter must agree on.
//!
//! One request, such as the write that renews a lease, goes through these files in turn:
//!
//! 1. `request` makes it a job, and blocks its caller until there is an answer.
//! 2. `queue` hands the job to one of the store's I/O threads, and fails it if it takes too long.
//! 3. `session` connects if that thread has no connection, and tries again if the one it had is broken.
//! 4. A module of `backends` speaks to the server. It implements `backend::Backend` for records, and
//!    `connection::Connection` for counters. `backends/mod.rs` says where each quirk of a store goes.
//!
//! A counter skips the first of these, since it is a job itself. `server` tells whether a store may have lost writes.

pub(crate) mod backend;
mod backends;
pub(crate) mod connection;
pub(crate) mod counter;
pub(crate) mod header;
mod plain;
pub(crate) mod queue;
pub(crate) mod record;
mod request;
pub(crate) mod server;
pub(crate) mod session;
mod url;

use std::fmt;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use backend::Backend;

use connection::Target;
use plain::Plain;
pub(crate) use queue::Lane;
use queue::Queue;
pub(crate) use request::QueuedStore;

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::sys::per_process::PerProcess;
use crate::sys::sync::lock;

const MAX_NAME: usize = 128;

/// A place that keeps [leases](crate::Lease) and [counters](crate::Segments) durably.
///
/// A store and its clones share one connection, and open up to ten more for as long as requests run side by side.
/// A lease never queues behind a counter, nor a healthy counter behind one that has failed. All I/O runs on the store's
/// own threads under a deadline, so every call is safe inside an async runtime, though it blocks its caller.
///
/// A forked child can use the store that it inherits. It starts threads and connections of its own at first use.
#[derive(Clone)]
pub struct Store {
    target: Arc<Target>,
    /// The queue, once this process has used the store.
    queue: PerProcess<Mutex<Option<Arc<Queue>>>>,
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
        Ok(Self { target: Arc::new(target), queue: PerProcess::new(Arc::default()) })
    }

    /// Makes the store, and waits until it has a connection.
    fn connect(target: Target) -> Result<Self> {
        let (wait, store) = (target.connect_wait, Self::new(target)?);
        crate::sys::backoff::retry(wait, || store.in_lane(Lane::Waiting).call(|_| Ok(())))?;
        Ok(store)
    }

    /// The settings by which this store can lose an acknowledged write or hide a fail-over, as far
    /// as its server showed them at the latest login. Each is a sentence for people. This does no I/O.
    pub fn warnings(&self) -> Vec<String> {
        let queue = self.queue.get().and_then(|queue| lock(queue).clone());
        queue.map_or(Vec::new(), |queue| queue.warnings())
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    /// This process's queue, which is started at first use.
    pub(crate) fn queue(&self) -> Result<Arc<Queue>> {
        if self.target.is_in_memory && self.queue.get().is_none() {
            let message = "a memory: store does not pass through fork, since the child's copy would \
                           repeat the parent's IDs; use a file: store";
            return Err(Error::new(ErrorKind::Forked, message));
        }
        match &mut *lock(self.queue.get_or_default()) {
            Some(queue) => Ok(Arc::clone(queue)),
            none => Ok(Arc::clone(none.insert(Queue::start(Arc::clone(&self.target))?))),
        }
    }

    /// How long the queue lets a request run that has the store's own timeout.
    pub(crate) fn time_limit(&self) -> Duration {
        self.target.time_limit(self.target.timeout)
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
