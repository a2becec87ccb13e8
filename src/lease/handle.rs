//! A generator's side of its lease: it starts, wakes and stops the renewer's thread.
//!
//! A forked child has no such thread, and issues IDs under the lease that its parent renews. Only when that lease is
//! released or overdue, and no renewer shows signs of life, does the child start a renewer of its own: a *stand-in*.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use super::Lease;
use super::mailbox::{Health, Mailbox, RenewerThread};
use super::renewer::Renewer;
use super::time::TAKE_OVER;
use crate::clock::{Reading, RunningClock, WRONG_CLOCK_MILLIS};
use crate::error::{Error, Result};
use crate::generator::word::Words;
use crate::status::Status;
use crate::sys::per_process::PerProcess;
use crate::sys::sync::lock;

/// A generator's hold on its lease. Dropping it releases the lease.
pub(crate) struct LeaseHandle {
    /// These four are what a stand-in is made from.
    lease: Lease,
    pool: Range<u64>,
    clock: RunningClock,
    words: Words,
    mailbox: PerProcess<Mailbox>,
    /// False for a generator that was built by an async call, whose drop must not block.
    waits_on_drop: bool,
}

impl LeaseHandle {
    /// Hands `renewer`, which holds a block, to a thread of its own.
    pub(super) fn start(renewer: Renewer, waits_on_drop: bool) -> Result<Self> {
        let handle = Self {
            lease: renewer.lease.clone(),
            pool: renewer.holder.blocks.pool.clone(),
            clock: renewer.clock.clone(),
            words: renewer.words.clone(),
            mailbox: PerProcess::new(Arc::clone(&renewer.mailbox)),
            waits_on_drop,
        };
        *lock(&handle.mailbox.original().thread) = Some(spawn(renewer)?);
        Ok(handle)
    }

    /// Wakes the renewer for a caller that has reached the ceiling, without blocking. Returns whether a renewal may
    /// come soon.
    pub(crate) fn hurry(&self, now: Reading) -> bool {
        let is_near = !self.health().is_failing(now.millis());
        if is_near
            && let Some(mailbox) = self.mailbox.get()
            && let Ok(running) = mailbox.thread.try_lock()
            && let Some(running) = &*running
            && mailbox.is_parked.swap(false, Relaxed)
        {
            running.thread.unpark();
        }
        is_near
    }

    /// What a forked child does each time that it reads the wall clock: it starts a stand-in if the lease is
    /// overdue. Of several children, only the one that replaces the lapsed promise of life does so.
    pub(crate) fn take_over_if_overdue(&self, now: Reading) {
        let health = self.health();
        if now.is_leap && now.millis() <= health.believed.load(Relaxed) + WRONG_CLOCK_MILLIS {
            // A renewer has confirmed this leap of the clock.
            return self.clock.accept(now);
        }
        let half_ttl = self.lease.ttl.as_millis() as u64 / 2;
        let is_overdue = now.is_leap || now.millis() + half_ttl >= self.words.ceiling_millis();
        let promise = now.monotonic + TAKE_OVER.as_micros() as u64;
        let claim = |until| (until < now.monotonic).then_some(promise);
        if is_overdue && health.alive_until.fetch_update(Relaxed, Relaxed, claim).is_ok() {
            let failed_at = if self.start_stand_in().is_ok() { 0 } else { now.millis() };
            health.failed_at.store(failed_at, Relaxed);
        }
    }

    fn start_stand_in(&self) -> Result<()> {
        let mailbox =
            self.mailbox.get_or_insert(Mailbox::sharing(self.mailbox.original().health.clone()));
        // Whoever holds the lock is starting or stopping a stand-in already.
        let Ok(mut running) = mailbox.thread.try_lock() else { return Ok(()) };
        running.take_if(|running| running.released.try_recv().is_ok());
        if running.is_none() && !mailbox.must_stop.load(Relaxed) {
            let Self { lease, pool, clock, words, .. } = self;
            let mut renewer =
                Renewer::new(lease.clone(), pool.clone(), clock.clone(), words.clone(), mailbox)?;
            renewer.is_stand_in = true;
            *running = Some(spawn(renewer)?);
        }
        Ok(())
    }

    /// The lease's fields of the generator's status.
    pub(crate) fn status(&self, now: Reading) -> Status {
        let Some(mailbox) = self.mailbox.get() else {
            let message = "the process that this one was forked from cannot renew the lease";
            let last_store_error =
                self.health().is_failing(now.millis()).then(|| Error::store(message));
            return Status { last_store_error, ..Status::default() };
        };
        lock(&mailbox.status).clone()
    }

    /// Stops this process's renewer, if it has one, and waits for up to `limit` for its release. If that time
    /// runs out, the result is `Ok` and the release goes on in the background.
    pub(crate) fn release(&self, limit: Duration) -> Result<()> {
        let Some(mailbox) = self.mailbox.get() else { return Ok(()) };
        mailbox.must_stop.store(true, Relaxed);
        // The lock is held while waiting, so a second caller returns only after the release too.
        let mut running = lock(&mailbox.thread);
        let Some(RenewerThread { thread, released }) = running.take() else { return Ok(()) };
        thread.unpark();
        released.recv_timeout(limit).unwrap_or(Ok(()))
    }

    fn health(&self) -> &Health {
        &self.mailbox.original().health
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

/// Starts a thread that renews until it is stopped or no longer needed, and then releases.
fn spawn(renewer: Renewer) -> Result<RenewerThread> {
    let (sender, released) = mpsc::channel();
    let thread =
        crate::sys::threads::spawn("flakegen-lease", move || _ = sender.send(renewer.run()))?;
    Ok(RenewerThread { thread: thread.thread().clone(), released })
}
