//! What a kind of store has to do. The protocols are written once, above this.

use std::ops::Range;

use super::counter::{Advance, Counter, CounterKey};
use crate::error::{Error, ErrorKind, Result};

/// A record's place in a namespace: a worker id, or [`LAYOUT_SLOT`].
pub(crate) type Slot = i64;
pub(crate) const LAYOUT_SLOT: Slot = -1;

/// What a slot must hold for a swap to apply to it; `None` if it must be empty.
pub(crate) type Expected = (Slot, Option<Vec<u8>>);

/// One connection. A write returns `Ok` only once it is durable; after `Err` its outcome is unknown.
pub(crate) trait Backend {
    /// The store's own clock in Unix milliseconds, if it has one apart from this host's.
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn namespaces(&mut self) -> Result<Vec<String>>;

    /// The records in `slots`, in a number of round trips that does not depend on how many.
    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>>;

    /// Writes `new` to slots that hold what is expected, and to no other. True if that was all of
    /// them; after false, any part of them may have been written.
    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool>;

    fn counter_names(&mut self) -> Result<Vec<String>>;

    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>>;

    /// Does nothing if the counter exists.
    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()>;

    /// Takes numbers and returns the first. `None`, with nothing changed, if the counter is missing
    /// or not where it should be, or its step is below 1.
    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>>;

    /// Adds a row to Baidu's `WORKER_NODE`, and returns its id.
    fn add_worker_node(&mut self, _host: &str, _port: &str) -> Result<u64> {
        Err(Error::config("Baidu's WORKER_NODE table needs a mysql:// or postgres:// store"))
    }

    /// Finds or creates Leaf's node for `address`, and raises its timestamp to `now_millis`.
    /// Returns its worker id and, unless it is new, the timestamp that it had.
    fn touch_leaf_node(
        &mut self,
        _service: &str,
        _address: std::net::SocketAddrV4,
        _now_millis: u64,
    ) -> Result<(u64, Option<u64>)> {
        Err(Error::config("Leaf's worker nodes need a zk:// store"))
    }
}

/// A driver's error with its causes, which is where most of them keep the useful part.
pub(super) fn failure(error: impl std::error::Error) -> Error {
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()) {
        let cause = cause.to_string();
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    Error::new(ErrorKind::Store, message)
}
