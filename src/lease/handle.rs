//! A generator's side of its renewer's thread.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::generator::permit::{LeaseReport, WorkerSource};
use crate::sys::fork::Process;
use crate::sys::sync::{lock, thread};

/// A failure this old says nothing about the store: the process must have been frozen since.
const STALE_MILLIS: u64 = 3_000;

// Relaxed: `unpark` orders `stop`. The others only decide whether a caller waits or wakes the
// thread, and one that waits asks again.
#[derive(Default)]
pub(super) struct Signals {
    stop: AtomicBool,
    is_parked: AtomicBool,
    /// The Unix millisecond at which the lease was last known not to be coming, or 0.
    failed_at: AtomicU64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    report: LeaseReport,
    /// Why the permit was revoked, until there is a new one.
    rival: Option<Error>,
}

impl Signals {
    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    pub(super) fn is_failing(&self, now_millis: u64) -> bool {
        now_millis < self.failed_at.load(Relaxed).saturating_add(STALE_MILLIS)
    }

    pub(super) fn park(&self, time: Duration) {
        self.is_parked.store(true, Relaxed);
        std::thread::park_timeout(time);
        self.is_parked.store(false, Relaxed);
    }

    pub(super) fn update(&self, change: impl FnOnce(&mut LeaseReport)) {
        change(&mut lock(&self.state).report);
    }

    pub(super) fn record_renewal(&self, error: Option<Error>, now_millis: u64) {
        let State { report, rival } = &mut *lock(&self.state);
        *(if error.is_some() { &mut report.failed_renewals } else { &mut report.renewals }) += 1;
        self.failed_at
            .store(if error.is_some() || rival.is_some() { now_millis } else { 0 }, Relaxed);
        report.last_error = error;
    }

    pub(super) fn record_rival(&self, error: Error, now_millis: u64) {
        let state = &mut *lock(&self.state);
        state.report.failed_renewals += 1;
        state.rival = Some(error);
        self.failed_at.store(now_millis, Relaxed);
    }

    /// Keeps a rival on record for as long as the permit stays revoked.
    pub(super) fn note_permit(&self, is_revoked: bool, now_millis: u64) {
        let State { report, rival } = &mut *lock(&self.state);
        if rival.is_some() && report.last_error.is_none() {
            self.failed_at.store(if is_revoked { now_millis } else { 0 }, Relaxed);
        }
        rival.take_if(|_| !is_revoked);
    }
}

pub(crate) struct RenewerHandle {
    signals: Arc<Signals>,
    thread: AssertUnwindSafe<thread::Thread>,
    /// The outcome of the release, until someone has waited for it.
    released: Mutex<Option<Receiver<Result<()>>>>,
    process: Process,
    waits_on_drop: bool,
}

impl RenewerHandle {
    /// `work` renews until `signals` says to stop, and then releases.
    pub(super) fn spawn(
        signals: Arc<Signals>,
        process: Process,
        waits_on_drop: bool,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let (sender, released) = mpsc::channel();
        let thread = crate::sys::threads::spawn("flakegen-lease", move || _ = sender.send(work()))?;
        let (thread, released) =
            (AssertUnwindSafe(thread.thread().clone()), Mutex::new(Some(released)));
        Ok(Self { signals, thread, released, process, waits_on_drop })
    }

    fn stop_and_wait(&self, limit: Duration) -> Result<()> {
        self.signals.stop.store(true, Relaxed);
        self.thread.unpark();
        // The lock is held while waiting, so a second caller returns only after the release too.
        lock(&self.released)
            .take()
            .and_then(|released| released.recv_timeout(limit).ok())
            .unwrap_or(Ok(()))
    }
}

impl WorkerSource for RenewerHandle {
    fn hurry(&self, now_millis: u64) -> bool {
        let is_near = !self.signals.is_failing(now_millis);
        if is_near && self.signals.is_parked.swap(false, Relaxed) {
            self.thread.unpark();
        }
        is_near
    }

    fn report(&self) -> LeaseReport {
        let State { report, rival } = &*lock(&self.signals.state);
        let last_error = match (rival, &report.last_error) {
            (Some(rival), Some(error)) => {
                Some(rival.reworded(&format!("{rival}; and now {error}")))
            }
            (rival, error) => rival.clone().or(error.clone()),
        };
        LeaseReport { last_error, ..*report }
    }

    fn release(&self) -> Result<()> {
        self.stop_and_wait(Duration::MAX)
    }
}

impl Drop for RenewerHandle {
    fn drop(&mut self) {
        if self.process.is_inherited() {
            // The lease is the parent's, and closing the channel takes a lock that it may have held.
            return std::mem::forget(self.released.get_mut().map(Option::take));
        }
        // The release goes on in the background, and a lease that is not released expires.
        let limit = match self.waits_on_drop {
            false => Duration::ZERO,
            #[cfg(feature = "tokio")]
            true if tokio::runtime::Handle::try_current().is_ok() => Duration::from_secs(1),
            true => Duration::MAX,
        };
        self.stop_and_wait(limit).ok();
    }
}
