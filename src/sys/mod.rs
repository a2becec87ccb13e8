//! The process and its threads: `fork`, background threads, retries, and the seam for loom.

pub(crate) mod backoff;
pub(crate) mod fork;
pub(crate) mod sync;
pub(crate) mod threads;
