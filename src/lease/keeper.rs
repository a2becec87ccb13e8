//! The thread that renews a lease, so that a generating thread never does I/O.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::tenancy::Tenancy;
use crate::error::{Error, Result};
use crate::fork::Process;
use crate::generator::permit::WorkerSource;
use crate::generator::word::Word;
use crate::store::session::Backoff;
use crate::sync::{lock, thread};

pub(crate) struct Keeper {
    signals: Arc<Signals>,
    thread: std::panic::AssertUnwindSafe<thread::Thread>,
    /// The outcome of the release, until someone has waited for it.
    released: Mutex<Option<Receiver<Result<()>>>>,
    process: Process,
}

// Relaxed: `unpark` orders `stop`. The others only decide whether a caller waits or wakes the
// thread, and one that waits asks again.
#[derive(Default)]
struct Signals {
    stop: AtomicBool,
    is_failing: AtomicBool,
    is_parked: AtomicBool,
    last_error: Mutex<Option<Error>>,
}

impl Keeper {
    pub(super) fn start(
        mut tenancy: Tenancy,
        words: Arc<[Word]>,
        process: Process,
    ) -> Result<Self> {
        let signals = Arc::<Signals>::default();
        let (own, (sender, released)) = (Arc::clone(&signals), mpsc::channel());
        let handle = crate::threads::spawn("flakegen-lease", move || {
            keep(&mut tenancy, &own);
            sender.send(tenancy.release(&words)).ok();
        })?;
        let thread = std::panic::AssertUnwindSafe(handle.thread().clone());
        Ok(Self { signals, thread, released: Mutex::new(Some(released)), process })
    }
}

fn keep(tenancy: &mut Tenancy, signals: &Signals) {
    let mut backoff = Backoff::new((tenancy.ttl / 20).min(Backoff::LONGEST));
    while !signals.stop.load(Relaxed) {
        let now = tenancy.clock.now();
        let until = |unix_millis| Duration::from_micros(now.micros_until(unix_millis));
        let switch = if now.is_leap { None } else { tenancy.holder.publish(now.millis()) };
        let to_switch = switch.map_or(Duration::MAX, until);
        let is_urgent = now.is_leap || signals.is_failing.load(Relaxed);
        let due = if is_urgent { 0 } else { tenancy.holder.due_millis() };
        let to_renewal = until(due).max(backoff.left());
        if !to_renewal.is_zero() {
            // The cap bounds how late a forward step of the clock is noticed.
            signals.is_parked.store(true, Relaxed);
            std::thread::park_timeout(to_renewal.min(to_switch).min(Backoff::LONGEST));
            signals.is_parked.store(false, Relaxed);
            continue;
        }
        let confirmed = if now.is_leap { tenancy.confirm_leap() } else { Ok(()) };
        let outcome = confirmed.and_then(|()| tenancy.extend());
        let outcome = outcome.and_then(|busy| busy.map_or(Ok(()), |time| Err(tenancy.busy(time))));
        #[cfg(feature = "tracing")]
        if let Err(error) = &outcome {
            tracing::warn!(namespace = tenancy.namespace.name, %error, "cannot renew the lease");
        }
        backoff.record(&outcome);
        signals.is_failing.store(outcome.is_err(), Relaxed);
        *lock(&signals.last_error) = outcome.err();
    }
}

impl WorkerSource for Keeper {
    fn hurry(&self) -> bool {
        let is_near = !self.signals.is_failing.load(Relaxed);
        if is_near && self.signals.is_parked.swap(false, Relaxed) {
            self.thread.unpark();
        }
        is_near
    }

    fn last_error(&self) -> Option<Error> {
        lock(&self.signals.last_error).clone()
    }

    fn release(&self) -> Result<()> {
        self.signals.stop.store(true, Relaxed);
        self.thread.unpark();
        // The lock is held while waiting, so a second caller returns only after the release too.
        lock(&self.released).take().and_then(|released| released.recv().ok()).unwrap_or(Ok(()))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            // The lease is the parent's, and closing the channel takes a lock that it may have held.
            std::mem::forget(self.released.get_mut().map(Option::take));
        } else {
            // A lease that cannot be released expires.
            self.release().ok();
        }
    }
}
