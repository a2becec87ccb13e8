//! Time-ordered 64-bit Snowflake IDs, generated from many threads without a lock.

mod beat;
mod builder;
mod claims;
mod clock;
mod date;
mod error;
mod fork;
mod generator;
mod id;
mod integrations;
mod layout;
mod lease;
mod pasted;
mod segment;
mod series;
mod sharded;
mod store;
mod sync;
mod text;
mod worker;

pub use builder::Builder;
pub use clock::{Clock, ManualClock};
pub use error::{Error, ErrorKind};
pub use generator::{Generator, Status};
pub use id::Id;
#[cfg(feature = "opaque")]
pub use integrations::opaque::Opaque;
#[cfg(feature = "serde")]
pub use integrations::serde;
#[cfg(feature = "uuid")]
pub use integrations::uuid;
pub use layout::{Layout, LayoutBuilder, Parts};
pub use lease::{Lease, WorkerRecord};
pub use segment::{CounterRecord, SegmentStatus, Segments, SegmentsBuilder};
pub use sharded::{Shard, ShardedGenerator};
pub use store::Store;
pub use text::{Format, IdText};
pub use worker::{worker_from_env, worker_from_pod_name};

#[cfg(test)]
#[cfg(flakegen_loom)]
#[path = "../loom-tests/models/mod.rs"]
mod models;
