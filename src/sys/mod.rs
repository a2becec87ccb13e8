//! The process and its threads: `fork`, background threads, retries, and the seam for loom.

pub(crate) mod backoff;
pub(crate) mod fork;
pub(crate) mod freeze;
pub(crate) mod memory;
pub(crate) mod per_process;
pub(crate) mod sync;
pub(crate) mod threads;

use crate::error::{Error, ErrorKind, Result};

/// On bare wasm, the standard library panics when it is asked for the time.
pub(crate) fn require_os() -> Result<()> {
    if cfg!(target_os = "unknown") {
        return Err(Error::new(ErrorKind::System, "this target has no clock and no threads"));
    }
    Ok(())
}
