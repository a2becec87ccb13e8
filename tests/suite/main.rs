//! The library through its public API. Needs no server.

mod backend;
mod claims;
mod clock;
mod generator;
mod layout;
mod lease;
mod segment;
mod sharded;
#[path = "../support/checks.rs"]
mod support;
mod text;
mod time;
mod vectors;

#[cfg(feature = "opaque")]
mod opaque;
#[cfg(feature = "serde")]
mod serde;
#[cfg(feature = "tokio")]
mod tokio;
#[cfg(feature = "tracing")]
mod tracing;
#[cfg(feature = "uuid")]
mod uuid;
