//! The seam where `loom-tests` swaps in loom's primitives, so that the models run the real source.

#[cfg(flakegen_loom)]
pub(crate) use loom::{sync::atomic, thread};
#[cfg(not(flakegen_loom))]
pub(crate) use std::{sync::atomic, thread};

use crate::error::{Error, ErrorKind, Result};

/// Steps aside after a lost compare-and-swap, for one to two microseconds.
///
/// The winner then keeps the cache line for hundreds of IDs, instead of both threads paying for a
/// transfer with each one. `docs/performance.md` has the throughput and the tail this gives.
#[inline]
pub(crate) fn back_off() {
    #[cfg(not(flakegen_loom))]
    for _ in 0..64 {
        std::hint::spin_loop();
    }
}

/// Starts a named background thread.
pub(crate) fn spawn(
    name: &str,
    work: impl FnOnce() + Send + 'static,
) -> Result<thread::JoinHandle<()>> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(|error| {
        Error::new(ErrorKind::System, format!("cannot start the thread {name}: {error}"))
    })
}

/// Locks a mutex that guards data which stays valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Tells the compiler that the branch which calls this is the less likely one.
#[cold]
#[inline(always)]
pub(crate) fn unlikely() {}
