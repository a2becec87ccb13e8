//! What the network stores share.

pub(super) mod address;
#[cfg(any(feature = "etcd", feature = "mysql", feature = "postgres", feature = "zookeeper"))]
pub(super) mod reactor;
pub(super) mod tls;

use crate::error::Result;

/// Turns a refusal into an empty result, for facts that a login or a kind of server may not show.
pub(super) fn if_allowed<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error) if error.is_refusal() => Ok(T::default()),
        outcome => outcome,
    }
}

/// The warning for a server that hides which one it is.
pub(super) const UNKNOWN_SERVER: &str =
    "the server's identity is unknown, so a fail-over that loses writes cannot be noticed";
