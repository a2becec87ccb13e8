//! One module for each kind of store, and what the network stores share.
//!
//! A module's `target` reads the URL and says how to connect, and `store/url.rs` picks the module by the scheme. A
//! new store needs only `Backend`, wrapped in `Plain`, as `etcd` shows. A store implements `Connection` itself if its
//! counters have a place of their own, such as Leaf's table, a Redis key, a file or a ZooKeeper node.
//!
//! A store's quirks belong in its module. Leases and counters know of none, but for the cures that some errors name,
//! and that in a folder or in ZooKeeper a counter may have no identity until it exists.
//!
//! | quirk | where it goes |
//! | --- | --- |
//! | an option of the URL, a login, TLS | `target` and its `Login`, with `network::address` and `network::tls` |
//! | whether an error passes by itself | the module's function `explain`, which gives the error an `error::Fault` |
//! | how a fail-over or a restore shows | `Backend::server` and `Connection::counter_server` |
//! | a setting of the server that can lose writes | `Backend::warnings` |
//! | how a counter is kept and advanced | `Connection::counter` and `Connection::advance_counter` |
//!
//! `conformance.rs` checks records, swaps, leases and counters. How errors are classed and how a fail-over shows need
//! tests of their own, in `tests/faults`.

#[cfg(feature = "etcd")]
pub(super) mod etcd;
pub(super) mod file;
pub(super) mod memory;
#[cfg(feature = "mysql")]
pub(super) mod mysql;
#[cfg(any(
    feature = "etcd",
    feature = "mysql",
    feature = "postgres",
    feature = "redis",
    feature = "zookeeper"
))]
#[cfg_attr(not(feature = "full"), allow(dead_code, reason = "no one store needs all of it"))]
mod network;
#[cfg(feature = "postgres")]
pub(super) mod postgres;
#[cfg(feature = "redis")]
pub(super) mod redis;
#[cfg(feature = "zookeeper")]
pub(super) mod zookeeper;

mod paths;
#[cfg(any(feature = "mysql", feature = "postgres"))]
mod sql;
