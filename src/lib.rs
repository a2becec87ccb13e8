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
//! | all settings from `FLAKEGEN_*` variables | [`Settings`] |
//! | small consecutive numbers | [`Segments`] |
//! | another system's IDs, or an ID's time | [`Layout`] |
//! | `OrderId` and `UserId` that cannot be mixed up | [`typed_id!`] |
//! | IDs for rows that exist already | [`Backfill`] |
//! | a store of your own | [`backend`] |
//!
//! # Guarantees
//!
//! - Generators with fixed worker ids never repeat an ID on one Linux host, in any of a user's
//!   processes, whatever the clock does and however often they are rebuilt. You must keep the worker
//!   ids of different hosts distinct.
//! - Generators that lease from one namespace never repeat an ID while the store keeps what it
//!   acknowledged, and a [quarantine](Lease::quarantine) covers fail-overs and restores.
//! - A child goes on with the generator that it inherits through `fork`.
//! - Taking a Snowflake ID takes no lock, allocates nothing and does no I/O.
//!
//! One worker id yields at most 4.096 million IDs a second on the default layout. That is the
//! format's limit; use [several](GeneratorBuilder::workers) for more.
//!
//! # Features
//!
//! None is on by default. `full` turns on all but `diesel`, `sea-orm` and `rusqlite`.
//!
//! | feature | adds |
//! | --- | --- |
//! | `postgres`, `mysql`, `redis`, `zookeeper`, `etcd` | that kind of [`Store`] |
//! | `serde` | IDs, settings and statuses in serde, and the module `serde` |
//! | `schemars`, `utoipa` | IDs in JSON Schema and OpenAPI |
//! | `sqlx`, `sqlx-postgres` | IDs as BIGINT in sqlx; the latter also in PostgreSQL arrays |
//! | `diesel`, `sea-orm`, `rusqlite` | IDs as BIGINT there |
//! | `postgres-types` | the same in `postgres` and `tokio-postgres`; part of `postgres` |
//! | `tokio` | `_async` forms of the calls that can wait |
//! | `opaque` | `Public`, `Opaque` and `OpaqueKeys`, for IDs that show no order, time or volume |
//! | `dated` | `DatedSegments`, for numbers that start again each day, month or year |
//! | `tzdb-bundle` | the same with built-in time zones, for a system that has none; part of `cli` |
//! | `uuid`, `ulid` | the modules of those names |
//! | `tracing` | events about leases, counters and stores |
//! | `cli` | the `flakegen` command |
//! | `serve` | the same with `flakegen serve`, which gives IDs over HTTP |

mod adapters;
mod builder;
mod clock;
mod conformance;
mod error;
mod event;
mod generator;
mod human;
mod id;
mod layout;
mod lease;
mod segment;
mod settings;
mod status;
mod store;
mod sys;
#[cfg(any(feature = "ulid", feature = "uuid"))]
mod uuids;

#[doc(hidden)]
pub use adapters::private as __private;
#[cfg(feature = "serde")]
pub use adapters::serde;
pub use builder::GeneratorBuilder;
pub use clock::{Clock, ManualClock};
pub use error::{Error, ErrorKind};
pub use event::{Event, Level, on_event};
pub use generator::Generator;
pub use generator::backfill::Backfill;
pub use generator::sharded::{Shard, ShardedGenerator};
pub use generator::worker::{worker_from_env, worker_from_pod_name};
pub use id::Id;
pub use id::text::{Format, IdText};
pub use id::typed::TypedId;
#[cfg(feature = "opaque")]
pub use id::{opaque::Opaque, opaque_keys::OpaqueKeys, public::Public};
pub use layout::{Layout, LayoutBuilder, Parts};
pub use lease::{Lease, WorkerRecord};
#[cfg(feature = "dated")]
pub use segment::dated::{DatedNumber, DatedSegments, DatedSegmentsBuilder, Period};
pub use segment::{CounterRecord, Counters, Segments, SegmentsBuilder};
pub use settings::{Form, Setting, Settings, Topic};
pub use status::{SegmentsStatus, Status, StatusValue};
pub use store::Store;
pub use sys::threads::{on_thread_start, spawn_thread};
#[cfg(feature = "ulid")]
pub use uuids::ulid;
#[cfg(feature = "uuid")]
pub use uuids::uuid;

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
    #[doc = include_str!("../docs/other-languages.md")]
    mod other_languages {}
    #[cfg(feature = "dated")]
    #[doc = include_str!("../docs/segments.md")]
    mod segments {}
    #[doc = include_str!("../docs/settings.md")]
    mod settings {}
    #[doc = include_str!("../docs/walk-through.md")]
    mod walk_through {}
}
