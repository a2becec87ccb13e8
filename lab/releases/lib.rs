//! An earlier release, as `build.rs` takes it from git history.

#![cfg(not(test))]
#![allow(warnings, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/src/lib.rs"));
