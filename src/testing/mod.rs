//! Tests that need the crate's private parts, and the rig that they share with the loom models.

pub(crate) mod rig;

#[cfg(not(flakegen_loom))]
mod clock;
#[cfg(not(flakegen_loom))]
mod generator;
#[cfg(not(flakegen_loom))]
mod protocol;
#[cfg(not(flakegen_loom))]
mod segment;
#[cfg(not(flakegen_loom))]
mod simulation;
