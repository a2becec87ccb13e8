//! Takes a worker id the way a Java fleet does, so that we can run beside it.

use std::net::SocketAddrV4;
use std::time::Duration;

use super::ledger::{Ledger, Namespace};
use crate::clock::RunningClock;
use crate::date::Date;
use crate::error::{Error, ErrorKind, Result};
use crate::store::{self, Store};

/// Java Leaf's last ID can be this much later than the timestamp in its node.
const LEAF_HEARTBEAT_MILLIS: u64 = 3_000;

pub(super) fn baidu_worker(store: &Store, host: &str, port: u16) -> Result<u64> {
    if !(1..=64).contains(&host.chars().count()) {
        return Err(Error::config("WORKER_NODE takes a host name of 1 to 64 characters"));
    }
    let (host, port) = (host.to_owned(), port.to_string());
    store.call(move |backend| backend.add_worker_node(&host, &port))
}

#[derive(Clone, Debug)]
pub(super) struct LeafNode {
    pub service: String,
    pub address: SocketAddrV4,
}

impl LeafNode {
    pub(super) fn touch(&self, store: &Store, now_millis: u64) -> Result<(u64, Option<u64>)> {
        let Self { service, address } = self.clone();
        store.call(move |backend| backend.touch_leaf_node(&service, address, now_millis))
    }

    /// The node's worker id, once the clock has passed the IDs that Java Leaf may have issued on it.
    pub(super) fn worker(
        &self,
        namespace: &Namespace,
        clock: &RunningClock,
        max_wait: Duration,
    ) -> Result<u64> {
        store::check_name("Leaf service", &self.service)?;
        let now = clock.now();
        // A host that is far ahead must not leave its time in the node.
        super::holder::check_clock(now.millis(), namespace.clock_millis()?)?;
        let (worker, timestamp) = self.touch(&namespace.store, now.millis())?;
        let Some(timestamp) = timestamp else { return Ok(worker) };
        if Duration::from_micros(now.micros_until(timestamp)) > max_wait {
            let (address, then, now) = (self.address, Date(timestamp), Date(now.millis()));
            let message = format!(
                "Leaf's node for {address} was written at {then}, but the clock reads {now}"
            );
            return Err(Error::new(ErrorKind::ClockSkew, message));
        }
        let is_takeover = namespace.read(worker..worker + 1)?.is_empty();
        clock.sleep_until(timestamp.saturating_add(if is_takeover {
            LEAF_HEARTBEAT_MILLIS
        } else {
            0
        }));
        Ok(worker)
    }
}
