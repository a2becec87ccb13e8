//! What a connection offers beyond records, and how one is made.

use std::net::SocketAddrV4;
use std::path::PathBuf;
use std::time::Duration;

use super::backend::{Backend, Server};
use super::counter::{Advance, CounterKey, StoredCounter};
use crate::error::{Error, Result};

/// How long a request may take, unless the URL says otherwise.
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long one host may take to accept a connection before the next is tried beside it.
pub(super) const HEAD_START: Duration = Duration::from_millis(200);
/// How long a counter waits for a lock, and so how long a stuck one keeps its place in the queue.
pub(crate) const COUNTER_LOCK_WAIT: Duration = Duration::from_millis(500);

/// One connection to a store: its records, whose keys are the names of namespaces and counters, and its counters.
///
/// A write returns `Ok` only once it is durable. After `Err` its outcome is unknown.
pub(crate) trait Connection: Backend + Send {
    /// The name of every counter, in any order.
    fn counter_names(&mut self) -> Result<Vec<String>>;

    /// The counter as it stands, or `None` if it does not exist.
    fn counter(&mut self, key: &CounterKey) -> Result<Option<StoredCounter>>;

    /// Creates the counter, and does nothing if it exists.
    fn create_counter(&mut self, key: &CounterKey, new: StoredCounter) -> Result<()>;

    /// Takes numbers and returns the first. `None`, with nothing changed, if the counter is missing,
    /// is outside the bounds in `by`, or in SQL has a step below 1 or has lost a deadlock.
    ///
    /// A server that can add atomically does so, since a swap would lose each race against a program that does.
    /// The other stores use [`advance_by_swap`](super::counter::advance_by_swap).
    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>>;

    /// As [`Backend::server`], for the table, file or key that holds this counter.
    fn counter_server(&mut self, key: &CounterKey) -> Result<Option<Server>> {
        self.server(&key.name)
    }

    /// The statement that lets this connection's user read and write records, if the store has such rights.
    fn grant(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Adds a row to Baidu's `WORKER_NODE`. Returns its id, or `None` if the table is missing and
    /// may not be created.
    fn add_worker_row(&mut self, _host: &str, _port: &str, _create: bool) -> Result<Option<u64>> {
        Err(Error::config("Baidu's WORKER_NODE table needs a mysql:// or postgres:// store"))
    }

    /// Whether ZooKeeper has the folder in which Meituan's Leaf keeps the worker nodes of this service.
    fn has_leaf_service(&mut self, _service: &str) -> Result<bool> {
        Err(Error::config(NO_LEAF_TREE))
    }

    /// Finds or creates Leaf's node for an address, and raises its timestamp to a Unix millisecond.
    /// Returns its worker id and, unless it is new, the timestamp that it had.
    fn touch_leaf_node(
        &mut self,
        _service: &str,
        _address: SocketAddrV4,
        _unix_millis: u64,
    ) -> Result<(u64, Option<u64>)> {
        Err(Error::config(NO_LEAF_TREE))
    }
}

const NO_LEAF_TREE: &str = "Leaf's worker nodes need a zk:// store";

type Connect = dyn Fn(usize, Duration) -> Result<Box<dyn Connection>> + Send + Sync;

/// What a store's URL leads to: how to connect, and what kind of store it is.
pub(crate) struct Target {
    /// The kind of store, for messages.
    pub name: &'static str,
    /// How long connecting to one host may take, and so may each request.
    pub timeout: Duration,
    /// For how long `open` keeps trying.
    pub connect_wait: Duration,
    /// How long a listing may take, if that is longer than a request may.
    pub time_to_list: Duration,
    /// How many hosts the URL names.
    pub hosts: usize,
    /// Whether it is `memory:`, which no other process can see.
    pub is_in_memory: bool,
    /// Whether a counter can be another program's key, as on Redis.
    pub has_foreign_counters: bool,
    /// Where a file store is, or would be made.
    pub folder: Option<PathBuf>,
    /// Opens a connection to the host with this index, within a timeout.
    pub connect: Box<Connect>,
}

// A backend that panics loses its connection, and leaves nothing half done here.
impl std::panic::RefUnwindSafe for Target {}

impl Target {
    pub(crate) fn new<C: Connection + 'static>(
        name: &'static str,
        connect: impl Fn(usize, Duration) -> Result<C> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            timeout: DEFAULT_TIMEOUT,
            connect_wait: Duration::ZERO,
            time_to_list: Duration::ZERO,
            hosts: 1,
            is_in_memory: false,
            has_foreign_counters: false,
            folder: None,
            connect: Box::new(move |host, timeout| Ok(Box::new(connect(host, timeout)?))),
        }
    }

    /// How long the queue lets a request run. It may have to connect first, and each of the two may take `timeout`.
    pub(super) fn time_limit(&self, timeout: Duration) -> Duration {
        2 * timeout + HEAD_START * (self.hosts as u32 - 1)
    }
}
