//! Helpers for locks and lost swaps, and the seam where `loom-tests` swaps in loom's primitives, so that the models
//! run the real source.

#[cfg(flakegen_loom)]
pub(crate) use loom::{sync::atomic, thread};
#[cfg(not(flakegen_loom))]
pub(crate) use std::{sync::atomic, thread};

/// What one call does after it has lost a compare-and-swap.
///
/// The lost swap has brought the cache line here, so a retry at once usually wins. But if the other thread
/// runs flat out, both would pay for a transfer with each ID. The call then pauses for a few
/// microseconds, in which the other keeps the line. It does so only once, so that it is not starved.
#[derive(Default)]
pub(crate) struct Race {
    has_paused: bool,
}

impl Race {
    /// Pauses once, if others took at least four IDs meanwhile or the tick `is_crowded`. The word has `moved` by one
    /// `spacing` for each ID.
    #[inline(always)]
    pub(crate) fn lost(&mut self, moved: u64, spacing: u64, is_crowded: bool) {
        if !self.has_paused && (is_crowded || moved / 4 >= spacing) && !cfg!(flakegen_loom) {
            self.has_paused = true;
            (0..128).for_each(|_| std::hint::spin_loop());
        }
    }
}

/// Locks a mutex that guards data which stays valid even if a holder panicked.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// Tells the compiler that the branch which calls this is the less likely one.
#[cold]
#[inline(always)]
pub(crate) fn unlikely() {}
