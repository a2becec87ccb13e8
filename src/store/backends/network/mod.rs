//! What the network stores share.

pub(super) mod address;
#[cfg(any(feature = "etcd", feature = "postgres", feature = "zookeeper"))]
pub(super) mod reactor;
pub(super) mod tls;
