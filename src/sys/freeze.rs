//! Tells a slow store from a process that stood still, as under SIGSTOP, a debugger or a paused VM.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sys::sync::lock;

/// How often someone must [ask](FreezeDetector::thawed_at), for as long as the answers matter.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(125);

/// Finds the times in which the process was *frozen*: those in which nobody asked it for four heartbeats.
///
/// A deadline that passes during a freeze says nothing about the store.
pub(crate) struct FreezeDetector(Mutex<Times>);

struct Times {
    asked_at: Instant,
    thawed_at: Instant,
}

impl FreezeDetector {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Times { asked_at: Instant::now(), thawed_at: Instant::now() }))
    }

    /// When the latest freeze ended. Whichever thread asks first after one finds it.
    pub(crate) fn thawed_at(&self) -> Instant {
        let Times { asked_at, thawed_at } = &mut *lock(&self.0);
        let now = Instant::now();
        if now > *asked_at + 4 * HEARTBEAT {
            *thawed_at = now;
        }
        *asked_at = now;
        *thawed_at
    }
}
