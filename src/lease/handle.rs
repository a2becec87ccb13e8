//! A generator's side of its lease: the thread that renews it, and what that thread reports.
//!
//! A forked child has no such thread. It uses the permit that its parent renews, and starts a
//! *stand-in* renewer only when that permit is gone or overdue and no renewer shows signs of life.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Lease;
use super::renewer::{Renewer, Served};
use super::time::CLOCK_TOLERANCE_MILLIS;
use crate::clock::Reading;
use crate::error::{Error, Result};
use crate::sys::memory::{Memory, Slot, Zeroed};
use crate::sys::per_process::PerProcess;
use crate::sys::sync::{lock, thread};

/// A failure this old says nothing about the store: the process must have been frozen since.
const STALE_MILLIS: u64 = 3_000;
/// How long a stand-in may take to get a block before another child tries too. A call waits longer.
pub(super) const TAKE_OVER: Duration = Duration::from_millis(500);

/// What a renewer tells all processes that share its words.
///
/// Relaxed: these only decide whether a caller waits or starts a stand-in, and either is safe.
#[derive(Default)]
#[repr(C)]
pub(super) struct Health {
    /// The monotonic microsecond by which a renewer has promised its next sign of life, or 0.
    alive_until: AtomicU64,
    /// The Unix millisecond at which the lease was last known not to be coming, or 0.
    failed_at: AtomicU64,
    /// The latest Unix millisecond that a renewer has read and believed.
    believed: AtomicU64,
}

// SAFETY: it holds nothing but atomic integers.
unsafe impl Zeroed for Health {}

impl Health {
    fn is_failing(&self, now_millis: u64) -> bool {
        now_millis < self.failed_at.load(Relaxed).saturating_add(STALE_MILLIS)
    }
}

/// A lease's part of a [`Status`](crate::Status).
#[derive(Clone, Debug, Default)]
pub(crate) struct LeaseReport {
    pub last_error: Option<Error>,
    pub renewals: u64,
    pub failed_renewals: u64,
    pub worker_changes: u64,
    pub damaged_records: u64,
    pub is_server_unknown: bool,
}

/// What passes between a renewer and the callers of its own process.
// Relaxed: `unpark` orders `stop`, and a caller who misses `is_parked` asks again.
pub(crate) struct Signals {
    health: Slot<Health>,
    stop: AtomicBool,
    is_parked: AtomicBool,
    state: Mutex<State>,
    running: Mutex<Option<Running>>,
}

#[derive(Default)]
struct State {
    report: LeaseReport,
    /// Why the permit was revoked, until there is a new one.
    revocation: Option<Error>,
}

/// A renewer's thread, and where the outcome of its release arrives.
struct Running {
    thread: thread::Thread,
    released: Receiver<Result<()>>,
}

impl Signals {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let mut slots = Memory::anonymous(1)?.into_slots();
        Ok(Self::sharing(slots.next().expect("the memory has one element")))
    }

    fn sharing(health: Slot<Health>) -> Arc<Self> {
        let (stop, is_parked) = (AtomicBool::new(false), AtomicBool::new(false));
        Arc::new(Self {
            health,
            stop,
            is_parked,
            state: Mutex::default(),
            running: Mutex::default(),
        })
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.stop.load(Relaxed)
    }

    /// Promises forked children the next sign of life `within` some time from `now`.
    pub(super) fn promise_life(&self, now: Reading, within: Duration) {
        self.health.alive_until.store(now.monotonic + within.as_micros() as u64, Relaxed);
        self.health.believed.fetch_max(if now.is_leap { 0 } else { now.millis() }, Relaxed);
    }

    /// Lets a forked child take over at once.
    pub(super) fn resign(&self) {
        self.health.alive_until.store(0, Relaxed);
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
        let State { report, revocation } = &mut *lock(&self.state);
        *(if error.is_some() { &mut report.failed_renewals } else { &mut report.renewals }) += 1;
        // A renewal grants a new permit.
        revocation.take_if(|_| error.is_none());
        self.health.failed_at.store(if error.is_some() { now_millis } else { 0 }, Relaxed);
        report.last_error = error;
    }

    pub(super) fn record_revocation(&self, error: Error, now_millis: u64) {
        let state = &mut *lock(&self.state);
        state.report.failed_renewals += 1;
        state.revocation = Some(error);
        self.health.failed_at.store(now_millis, Relaxed);
    }
}

impl Running {
    /// Starts a thread that renews until it is stopped or no longer needed, and then releases.
    fn start(renewer: Renewer) -> Result<Self> {
        let (sender, released) = mpsc::channel();
        let thread = crate::sys::threads::spawn("flakegen-lease", move || {
            sender.send(renewer.run()).ok();
        })?;
        Ok(Self { thread: thread.thread().clone(), released })
    }
}

pub(crate) struct LeaseHandle {
    /// What a stand-in is made from.
    lease: Lease,
    pool: Range<u64>,
    served: Served,
    health: Slot<Health>,
    signals: PerProcess<Signals>,
    waits_on_drop: bool,
}

impl LeaseHandle {
    /// Hands `renewer`, which holds a block, to a thread of its own.
    pub(super) fn start(renewer: Renewer, waits_on_drop: bool) -> Result<Self> {
        let signals = Arc::clone(&renewer.signals);
        let handle = Self {
            lease: renewer.lease.clone(),
            pool: renewer.holder.blocks.pool.clone(),
            served: renewer.served.clone(),
            health: signals.health.clone(),
            signals: PerProcess::new(Arc::clone(&signals))?,
            waits_on_drop,
        };
        *lock(&signals.running) = Some(Running::start(renewer)?);
        Ok(handle)
    }

    /// What a forked child does each time that it reads the wall clock. Of several children, the
    /// one that swaps the promise of life takes over.
    pub(crate) fn watch(&self, now: Reading) {
        let Served { layout, clock, words, .. } = &self.served;
        let (ceiling, ttl) =
            (layout.tick_start(words.permit().1), self.lease.ttl.as_millis() as u64);
        if now.is_leap
            && now.millis() <= self.health.believed.load(Relaxed) + CLOCK_TOLERANCE_MILLIS
        {
            // A renewer has confirmed the leap.
            return clock.accept(now);
        }
        let is_overdue = now.is_leap || now.millis() + ttl / 2 >= ceiling;
        let promise = now.monotonic + TAKE_OVER.as_micros() as u64;
        let claim = |until| (until < now.monotonic).then_some(promise);
        if is_overdue && self.health.alive_until.fetch_update(Relaxed, Relaxed, claim).is_ok() {
            let failed_at = if self.start_stand_in().is_ok() { 0 } else { now.millis() };
            self.health.failed_at.store(failed_at, Relaxed);
        }
    }

    fn start_stand_in(&self) -> Result<()> {
        let signals = self.signals.get_or_make(|| Ok(Signals::sharing(self.health.clone())))?;
        // Whoever holds the lock is starting or stopping a stand-in already.
        let Ok(mut running) = signals.running.try_lock() else { return Ok(()) };
        running.take_if(|running| running.released.try_recv().is_ok());
        if running.is_none() && !signals.is_stopped() {
            let (served, signals) = (self.served.clone(), Arc::clone(signals));
            let renewer = Renewer::new(self.lease.clone(), self.pool.clone(), served, signals)?;
            *running = Some(Running::start(renewer)?);
        }
        Ok(())
    }

    /// Says, without blocking, that a caller is at the ceiling. True if that may rise soon.
    pub(crate) fn hurry(&self, now: Reading) -> bool {
        let is_near = !self.health.is_failing(now.millis());
        if is_near
            && let Some(signals) = self.signals.get()
            && let Ok(running) = signals.running.try_lock()
            && let Some(running) = &*running
            && signals.is_parked.swap(false, Relaxed)
        {
            running.thread.unpark();
        }
        is_near
    }

    pub(crate) fn report(&self, now: Reading) -> LeaseReport {
        let Some(signals) = self.signals.get() else {
            let message = "the process that this one was forked from cannot renew the lease";
            let last_error = self.health.is_failing(now.millis()).then(|| Error::store(message));
            return LeaseReport { last_error, ..LeaseReport::default() };
        };
        let State { report, revocation } = &*lock(&signals.state);
        let last_error = match (revocation, &report.last_error) {
            (Some(first), Some(error)) => {
                Some(first.reworded(&format!("{first}; and now {error}")))
            }
            (first, error) => first.clone().or(error.clone()),
        };
        LeaseReport { last_error, ..*report }
    }

    /// Stops this process's renewer, if it has one, and waits for up to `limit` for its release.
    pub(crate) fn release(&self, limit: Duration) -> Result<()> {
        let Some(signals) = self.signals.get() else { return Ok(()) };
        signals.stop.store(true, Relaxed);
        // The lock is held while waiting, so a second caller returns only after the release too.
        let mut running = lock(&signals.running);
        let Some(Running { thread, released }) = running.take() else { return Ok(()) };
        thread.unpark();
        released.recv_timeout(limit).unwrap_or(Ok(()))
    }
}

impl Drop for LeaseHandle {
    fn drop(&mut self) {
        // The release goes on in the background, and a lease that is not released expires.
        let limit = match self.waits_on_drop {
            false => Duration::ZERO,
            #[cfg(feature = "tokio")]
            true if tokio::runtime::Handle::try_current().is_ok() => Duration::from_secs(1),
            true => Duration::MAX,
        };
        self.release(limit).ok();
    }
}
