//! What passes between a renewer and those who call its generator, in its own process and in forked children.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::time::FAIL_FAST_MILLIS;
use crate::clock::Reading;
use crate::error::Result;
use crate::status::Status;
use crate::sys::memory::{Element, Memory, Zeroed};
use crate::sys::sync::thread;

/// What a renewer tells all processes that share its generator's words. It lies in shared memory.
///
/// Relaxed: these only decide whether a caller waits or starts a stand-in, and either is safe.
#[derive(Default)]
#[repr(C)]
pub(super) struct Health {
    /// The monotonic microsecond by which a renewer has promised its next sign of life, or 0.
    pub alive_until: AtomicU64,
    /// The Unix millisecond at which a renewer last found that no renewal is coming, or 0.
    pub failed_at: AtomicU64,
    /// The latest Unix millisecond that a renewer has read from the clock and believed.
    pub believed: AtomicU64,
}

// SAFETY: it holds nothing but atomic integers.
unsafe impl Zeroed for Health {}

impl Health {
    /// Whether a call at the ceiling should fail at once, instead of waiting for a renewal.
    pub(super) fn is_failing(&self, now_millis: u64) -> bool {
        now_millis < self.failed_at.load(Relaxed).saturating_add(FAIL_FAST_MILLIS)
    }

    /// Promises forked children the next sign of life `within` some time from `now`.
    pub(super) fn promise_life(&self, now: Reading, within: Duration) {
        self.alive_until.store(now.monotonic + within.as_micros() as u64, Relaxed);
        self.believed.fetch_max(if now.is_leap { 0 } else { now.millis() }, Relaxed);
    }
}

/// What a renewer shares with the callers of its own process.
// Relaxed: `unpark` orders `must_stop`, and a caller who misses `is_parked` asks again.
pub(crate) struct Mailbox {
    pub(super) health: Element<Health>,
    /// Tells the renewer to release the lease and end.
    pub(super) must_stop: AtomicBool,
    /// Whether the renewer waits for its next turn, and not for the store. Only then is it worth waking.
    pub(super) is_parked: AtomicBool,
    /// The lease's fields of the generator's status.
    pub(super) status: Mutex<Status>,
    pub(super) thread: Mutex<Option<RenewerThread>>,
}

/// A renewer's thread, and where the outcome of its release arrives.
pub(super) struct RenewerThread {
    pub thread: thread::Thread,
    pub released: Receiver<Result<()>>,
}

impl Mailbox {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let health = Memory::anonymous(1)?.into_elements().next();
        Ok(Self::sharing(health.expect("the memory has one element")))
    }

    /// A forked child's mailbox, which has the `health` of its parent's.
    pub(super) fn sharing(health: Element<Health>) -> Arc<Self> {
        let (must_stop, is_parked, status, thread) = Default::default();
        Arc::new(Self { health, must_stop, is_parked, status, thread })
    }
}
