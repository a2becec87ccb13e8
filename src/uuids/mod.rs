//! IDs of 128 bits, which need no worker id: UUIDs and ULIDs.

mod thread_state;
#[cfg(feature = "ulid")]
pub mod ulid;
#[cfg(feature = "uuid")]
pub mod uuid;
