//! The library through its public API. Needs no server.

mod claims;
mod clock;
mod generator;
mod layout;
mod sharded;
mod support;
mod vectors;
