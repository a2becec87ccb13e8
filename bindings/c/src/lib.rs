//! flakegen as a C library. `include/flakegen.h` is made from this source.
//!
//! A pointer that may be null is an `Option` of a reference, which is the same to C.

mod boundary;
mod counter;
mod events;
mod ids;
mod reading;
