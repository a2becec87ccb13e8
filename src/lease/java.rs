//! Takes a worker id the way a Java fleet does, so that we can run beside it.

use std::net::SocketAddrV4;
use std::time::Duration;

use super::namespace::Namespace;
use super::time::check_clock;
use crate::clock::RunningClock;
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::event::WaitNotice;
use crate::human::date::Date;
use crate::store::backend::Backend;
use crate::store::{self, QueuedStore};

/// Java Leaf's last ID can be this much later than the timestamp in its node.
const LEAF_HEARTBEAT_MILLIS: u64 = 3_000;

/// Adds a row to Baidu's table, and returns its id as the worker id.
pub(super) fn baidu_worker(
    store: &QueuedStore,
    host: &str,
    port: u16,
    create: bool,
) -> Result<u64> {
    if !(1..=64).contains(&host.chars().count()) {
        return Err(Error::config("WORKER_NODE takes a host name of 1 to 64 characters"));
    }
    let (host, port) = (host.to_owned(), port.to_string());
    let worker = store.call(move |connection| connection.add_worker_row(&host, &port, create))?;
    worker.ok_or_else(|| {
        Error::config(
            "the table WORKER_NODE does not exist; name the Java fleet's database, or turn `create` on",
        )
    })
}

/// The node of Leaf's ZooKeeper tree that gives an address its worker id.
#[derive(Clone, Debug)]
pub(super) struct LeafNode {
    pub service: String,
    pub address: SocketAddrV4,
}

impl LeafNode {
    /// Raises its timestamp. Returns its worker id and, unless the node is new, the timestamp that it had.
    pub(super) fn touch(
        &self,
        store: &QueuedStore,
        unix_millis: u64,
    ) -> Result<(u64, Option<u64>)> {
        let Self { service, address } = self.clone();
        store.call(move |connection| connection.touch_leaf_node(&service, address, unix_millis))
    }

    /// The node's worker id, once the clock has passed the IDs that Java Leaf may have issued on it.
    pub(super) fn worker(
        &self,
        namespace: &Namespace,
        store: &mut QueuedStore,
        clock: &RunningClock,
        max_wait: Duration,
        create: bool,
    ) -> Result<u64> {
        store::check_name("Leaf service", &self.service)?;
        let service = self.service.clone();
        if !create && !store.call(move |connection| connection.has_leaf_service(&service))? {
            return Err(Error::config(format!(
                "Leaf's tree for {} does not exist; check leaf.name and the URL's path, or turn `create` on",
                Quoted(&self.service)
            )));
        }
        let now = clock.now();
        // A host that is far ahead must not leave its time in the node.
        check_clock(now.millis(), store.clock_millis()?)?;
        let (worker, timestamp) = self.touch(store, now.millis())?;
        let Some(timestamp) = timestamp else { return Ok(worker) };
        if Duration::from_micros(now.micros_until(timestamp)) > max_wait {
            let (address, then, now) = (self.address, Date(timestamp), Date(now.millis()));
            let message = format!(
                "Leaf's node for {address} was written at {then}, but the clock reads {now}"
            );
            return Err(Error::new(ErrorKind::ClockSkew, message));
        }
        // Our release leaves its ceiling in the node. Any other time may be Java's.
        let record = namespace.read_records(store, worker..worker + 1)?.sound.remove(&worker);
        let is_ours =
            record.is_some_and(|record| record.holder.is_none() && record.ceiling == timestamp);
        let start = timestamp.saturating_add(if is_ours { 0 } else { LEAF_HEARTBEAT_MILLIS });
        let cause = "Java Leaf may have used this worker id until then";
        WaitNotice::new().waiting(&cause, Duration::from_micros(now.micros_until(start)));
        clock.sleep_until(start);
        Ok(worker)
    }
}
