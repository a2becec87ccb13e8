//! What the network stores share.

pub(super) mod address;
#[cfg(any(feature = "etcd", feature = "mysql", feature = "postgres", feature = "zookeeper"))]
pub(super) mod reactor;
pub(super) mod tls;

use crate::error::{Fault, Result};

/// Nothing, if this login or this kind of server refuses to show such things.
pub(super) fn if_allowed<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.fault() == Some(Fault::Refused) => Ok(T::default()),
        outcome => outcome,
    }
}

pub(super) const UNKNOWN_SERVER: &str = "the server's identity is unknown, so neither the quarantine \
    nor skip_after_failover can see a fail-over";
