//! What a connection offers beyond records, and how one is made.

use std::net::SocketAddrV4;
use std::time::Duration;

use super::backend::Backend;
use super::counter::Counters;
use crate::error::Result;

pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a counter waits for a lock, and so how long a stuck one can hold up the others.
pub(crate) const COUNTER_LOCK_WAIT: Duration = Duration::from_millis(500);

/// Its records' keys are the names of namespaces.
pub(crate) trait Connection: Backend + Counters + Send {
    fn worker_table(&mut self) -> Option<&mut dyn WorkerTable> {
        None
    }

    fn leaf_tree(&mut self) -> Option<&mut dyn LeafTree> {
        None
    }

    /// The settings that the server showed at the login, by which it can lose a write.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Baidu's `WORKER_NODE`.
pub(crate) trait WorkerTable {
    /// Returns the new row's id, or `None` if the table is missing and may not be created.
    fn add_row(&mut self, host: &str, port: &str, create: bool) -> Result<Option<u64>>;
}

/// Leaf's nodes in ZooKeeper.
pub(crate) trait LeafTree {
    fn has_service(&mut self, service: &str) -> Result<bool>;

    /// Finds or creates the node for `address`, and raises its timestamp to `unix_millis`. Returns
    /// its worker id and, unless it is new, the timestamp that it had.
    fn touch(
        &mut self,
        service: &str,
        address: SocketAddrV4,
        unix_millis: u64,
    ) -> Result<(u64, Option<u64>)>;
}

type Connect = dyn Fn(usize, Duration) -> Result<Box<dyn Connection>> + Send + Sync;

/// A way to connect.
pub(crate) struct Target {
    pub name: &'static str,
    /// For connecting to one host, and for each request.
    pub timeout: Duration,
    /// For how long `open` keeps trying.
    pub connect_wait: Duration,
    pub hosts: usize,
    pub is_in_memory: bool,
    pub warnings: Vec<String>,
    /// Takes the index of a host, and a timeout.
    pub connect: Box<Connect>,
}

impl Target {
    pub(crate) fn new<C: Connection + 'static>(
        name: &'static str,
        connect: impl Fn(usize, Duration) -> Result<C> + Send + Sync + 'static,
    ) -> Self {
        Self {
            name,
            timeout: DEFAULT_TIMEOUT,
            connect_wait: Duration::ZERO,
            hosts: 1,
            is_in_memory: false,
            warnings: Vec::new(),
            connect: Box::new(move |host, timeout| Ok(Box::new(connect(host, timeout)?))),
        }
    }
}
