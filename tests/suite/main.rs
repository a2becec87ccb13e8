//! The library through its public API. Needs no server.

mod backend;
mod backfill;
mod claims;
mod clock;
mod generator;
mod layout;
mod lease;
mod own;
mod queue;
mod segment;
mod segment_faults;
mod settings;
mod sharded;
#[path = "../support/checks.rs"]
mod support;
mod text;
mod time;
mod typed;
mod vectors;

#[cfg(feature = "dated")]
mod dated;
#[cfg(feature = "opaque")]
mod opaque;
#[cfg(feature = "opaque")]
mod public;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "tracing")]
mod tracing;
#[cfg(feature = "ulid")]
mod ulid;
#[cfg(feature = "uuid")]
mod uuid;
