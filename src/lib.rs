//! Time-ordered 64-bit Snowflake IDs, generated from many threads without a lock.
//!
//! ```
//! let ids = flakegen::Generator::new(7)?; // worker id 7; clone it into any thread
//! let id = ids.next_id()?;
//! assert!(ids.next_id()? > id);
//! # Ok::<(), flakegen::Error>(())
//! ```
//!
//! | you want | use |
//! | --- | --- |
//! | IDs that rise across all threads | [`Generator`] |
//! | the most IDs a second from many threads | [`ShardedGenerator`] and [`Shard`] |
//! | replicas that find their own worker ids | [`Lease`] on a [`Store`] |
//! | small consecutive numbers | [`Segments`] |
//! | another system's IDs, or an ID's time | [`Layout`] |
//!
//! # Guarantees
//!
//! - Within a process no ID repeats, whatever the clock does and however often a generator is
//!   rebuilt. A handle that a child inherits through `fork` fails instead.
//! - Across processes no ID repeats if they lease from one namespace of a store that keeps what it
//!   acknowledged. With fixed worker ids, you must keep those distinct, and not restart a process
//!   with its clock set back.
//! - Generating takes no lock, allocates nothing and does no I/O.
//!
//! One worker id yields at most 4.096 million IDs a second on the default layout. That is the
//! format's limit; use [several](GeneratorBuilder::workers) for more.
//!
//! # Features
//!
//! None is on by default, and `full` turns on all.
//!
//! | feature | adds |
//! | --- | --- |
//! | `postgres`, `mysql`, `redis`, `zookeeper`, `etcd` | that kind of [`Store`] |
//! | `serde` | `Id` in serde, and the module `serde` |
//! | `sqlx`, `sqlx-postgres` | `Id` as a BIGINT in sqlx; the latter also in PostgreSQL arrays |
//! | `postgres-types` | `Id` as a BIGINT in `postgres` and `tokio-postgres`; part of `postgres` |
//! | `tokio` | `_async` forms of the calls that can wait |
//! | `opaque` | `Opaque`, for public IDs that show no order, time or volume |
//! | `uuid` | the module `uuid` |
//! | `tracing` | events from the background threads |
//! | `cli` | the `flakegen` command |

mod backoff;
mod builder;
mod clock;
mod conformance;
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
mod threads;
mod worker;

pub use builder::GeneratorBuilder;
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
pub use segment::{CounterRecord, Segments, SegmentsBuilder, SegmentsStatus};
pub use sharded::{Shard, ShardedGenerator};
pub use store::Store;
pub use text::{Format, IdText};
pub use threads::on_thread_start;
pub use worker::{worker_from_env, worker_from_pod_name};

/// For a store of your own: implement [`Backend`](backend::Backend), open it with
/// [`Store::with_backend`], and test it with [`check`](backend::check).
pub mod backend {
    pub use crate::conformance::check;
    pub use crate::store::backend::{Backend, Server};
}

#[cfg(test)]
mod testing;

#[cfg(test)]
#[cfg(flakegen_loom)]
#[path = "../loom-tests/models/mod.rs"]
mod models;

/// Compiles and runs the code in the manual.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    mod readme {}
    #[doc = include_str!("../docs/choosing.md")]
    mod choosing {}
    #[doc = include_str!("../docs/deploying.md")]
    mod deploying {}
    #[cfg(feature = "full")]
    #[doc = include_str!("../docs/integrations.md")]
    mod integrations {}
    #[doc = include_str!("../docs/layouts.md")]
    mod layouts {}
    #[doc = include_str!("../docs/migrating.md")]
    mod migrating {}
    #[doc = include_str!("../docs/segments.md")]
    mod segments {}
}
