//! The library through its public API. Needs no server.

mod claims;
mod clock;
mod generator;
mod layout;
mod lease;
mod segment;
mod sharded;
#[path = "../support/checks.rs"]
mod support;
mod vectors;
