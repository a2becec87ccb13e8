//! Runs the protocol against a real store and clock: first on the thread that builds, and then on
//! one of its own, so that a generating thread never does I/O.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::choice::Blocks;
use super::handle::Signals;
use super::java::LeafNode;
use super::protocol::{Holder, Outcome};
use super::records::NEVER;
use super::time::{CLOCK_TOLERANCE_MILLIS, Time, check_clock};
use crate::clock::{Reading, RunningClock};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{WaitNotice, event};
use crate::generator::fixed;
use crate::generator::word::Words;
use crate::human::date::Date;
use crate::layout::Layout;
use crate::store::Client;
use crate::store::backend::Backend;
use crate::sys::backoff::Backoff;
use crate::sys::fork::Process;

/// How often a full pool is read again, in case a worker id is released early.
const POLL: Duration = Duration::from_millis(200);
/// Shorter than a call waits for a renewal.
const LEAP_PATIENCE: Duration = Duration::from_millis(750);
/// Each conflict means that a rival got a block, so a real crowd needs far fewer than this.
const MAX_CONFLICTS: u32 = 300;
/// The least time that a renewal's request gets, and what it gets at first once calls are waiting.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(300);

/// What a lease serves: one built generator.
#[derive(Clone)]
pub(crate) struct Served {
    pub layout: Layout,
    pub clock: RunningClock,
    pub words: Words,
    pub process: Process,
}

pub(super) struct Renewer {
    pub holder: Holder,
    pub store: Client,
    pub served: Served,
    pub ttl: Duration,
    pub leaf_node: Option<LeafNode>,
    pub avoids_fixed_ids: bool,
    pub signals: Arc<Signals>,
    /// The first worker id of the latest permit.
    pub first_worker: Option<u64>,
}

/// Why no block can be had before a Unix millisecond.
struct Wait {
    until: u64,
    cause: Error,
    is_quarantine: bool,
}

impl Renewer {
    /// Takes a block, waiting for one or for the store only if that can succeed within `max_wait`.
    /// A quarantine of up to `quarantine_wait` is waited out in any case.
    pub(super) fn acquire(
        &mut self,
        max_wait: Duration,
        quarantine_wait: Duration,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (mut waited, mut backoff) = (Duration::ZERO, Backoff::up_to(Backoff::LONGEST));
        let mut limit = max_wait;
        let mut notice = WaitNotice::new();
        loop {
            let started = Instant::now();
            let (cause, needed, pause) = match self.extend(true) {
                Ok(None) => break,
                Ok(Some(Wait { until, cause, is_quarantine })) => {
                    let needed = Duration::from_micros(self.served.clock.now().micros_until(until));
                    if is_quarantine && waited.saturating_add(needed) <= quarantine_wait {
                        limit = limit.max(waited + needed + max_wait / 4);
                    }
                    (cause, needed, needed.min(if is_quarantine { 5 * POLL } else { POLL }))
                }
                Err(error) if error.is_transient() => {
                    waited += started.elapsed();
                    let pause = backoff.fail();
                    (error, pause, pause)
                }
                Err(error) => return Err(error),
            };
            if waited.saturating_add(needed) > limit || is_cancelled() {
                return Err(cause);
            }
            match cause.is_transient() {
                true => notice.retrying(&cause, limit - waited),
                false => notice.waiting(&cause, needed),
            }
            self.served.clock.sleep(pause);
            waited += pause;
        }
        if let tick @ 1.. = self.holder.first_tick {
            let Served { layout, clock, .. } = &self.served;
            clock.catch_up(layout.tick_start(tick - 1));
            clock.sleep_until(layout.tick_start(tick));
        }
        self.promise_life(self.served.clock.now(), Duration::ZERO);
        Ok(())
    }

    /// Renews until it is told to stop. A forked child's stand-in also stops once another process renews again.
    pub(super) fn run(&mut self) {
        let mut backoff = Backoff::up_to((self.ttl / 20).min(Backoff::LONGEST));
        let (mut failures, mut doublings) = (0_u32, 0_u32);
        let is_stand_in = self.served.process.is_inherited();
        while !self.signals.is_stopped() {
            if is_stand_in && self.holder.permit.is_superseded() {
                return;
            }
            let now = self.served.clock.now();
            let until = |unix_millis| Duration::from_micros(now.micros_until(unix_millis));
            // Another process's renewer may have ended a permit that had replaced this one's.
            self.holder.publish();
            let to_renewal = match failures {
                0 if !now.is_leap => until(self.holder.due_millis()),
                _ if self.signals.is_failing(now.millis()) => backoff.left(),
                _ => Duration::ZERO,
            };
            if !to_renewal.is_zero() {
                // The cap bounds how late a forward step of the clock is noticed.
                self.park(now, to_renewal.min(Duration::from_secs(1)));
                continue;
            }

            // A silent connection must leave time for another try, but a slow store must get through.
            let ceiling = self.served.layout.tick_start(self.served.words.permit().1);
            let is_expired = now.millis() >= ceiling;
            let timeout =
                if is_expired { SHORTEST_TIMEOUT } else { (self.ttl / 5).max(SHORTEST_TIMEOUT) };
            let (timeout, started) = (timeout * (1 << doublings), Instant::now());
            self.store.set_timeout(timeout);
            self.promise_life(now, 2 * timeout);
            let outcome = match self.extend(false) {
                // The only block is the one that a stand-in's predecessor left. Calls go on until it expires.
                Ok(Some(wait)) if is_stand_in && wait.until <= ceiling => {
                    let now = self.served.clock.now();
                    self.park(
                        now,
                        Duration::from_micros(now.micros_until(wait.until)).min(5 * POLL),
                    );
                    continue;
                }
                Ok(Some(Wait { cause, .. })) | Err(cause) => Err(cause),
                Ok(None) => Ok(()),
            };
            if let (Err(error), namespace) = (&outcome, &self.holder.namespace) {
                event!(WARN, "cannot renew the lease in {namespace}: {error}");
            }
            backoff.record(&outcome);
            failures = if outcome.is_ok() { 0 } else { failures.saturating_add(1) };
            doublings = match failures {
                0 if started.elapsed() < timeout / (2 << doublings) => 0,
                0 | 1 => doublings,
                _ => (doublings + 1).min(4),
            };
            self.signals.record_renewal(outcome.err(), self.served.clock.now().millis());

            if failures == 0
                && let now = self.served.clock.now()
                && !now.is_leap
                && self
                    .holder
                    .watch_server(&mut self.store, &time_from(&self.served.clock, now))
                    .is_ok()
            {
                self.report_findings();
            }
        }
    }

    /// Tells forked children that this thread may be silent for `time`, and for a little longer on a busy host.
    fn promise_life(&self, now: Reading, time: Duration) {
        self.signals.promise_life(now, time + (self.ttl / 4).min(Duration::from_secs(1)));
    }

    fn park(&self, now: Reading, time: Duration) {
        self.promise_life(now, time);
        self.signals.park(time);
    }

    fn extend(&mut self, is_first: bool) -> Result<Option<Wait>> {
        let Served { layout, process, .. } = self.served;
        let is_real_time = self.served.clock.manual().is_none();
        for _ in 0..MAX_CONFLICTS {
            // The first reading has nothing to leap from.
            let now = if is_first { self.served.clock.now() } else { self.confirmed_now()? };
            let before = self.holder.block();
            if self.avoids_fixed_ids {
                self.holder.blocks.fixed = fixed::in_use(&layout, process);
            }
            let step = self.holder.extend(&mut self.store, &time_from(&self.served.clock, now));
            self.report_findings();
            let namespace = &self.holder.namespace.name;
            event!(DEBUG, "lease step: {step:?}", namespace);
            match step? {
                Outcome::Conflict => {}
                Outcome::Taken(worker) => self.stop_for_rival(worker, now),
                Outcome::BusyUntil(until) => return Ok(Some(self.busy(until))),
                Outcome::QuarantineUntil(until) => return Ok(Some(self.quarantined(until))),
                Outcome::Extended => {
                    if let Some(block) =
                        self.holder.block().filter(|block| Some(block) != before.as_ref())
                        && is_real_time
                    {
                        self.holder.first_tick = fixed::hand_over(&layout, &block, process);
                    }
                    self.served.clock.accept(now);
                    // From here on, ID time stays at or above what the permit starts from.
                    self.served.clock.now();
                    self.holder.publish();
                    self.report_workers();
                    if let Some(node) = &self.leaf_node {
                        // Only a courtesy to Java Leaf: our own ceiling is what fences the worker id.
                        node.touch(&self.store, now.millis()).ok();
                    }
                    return Ok(None);
                }
            }
        }
        let message = format!(
            "lost {MAX_CONFLICTS} races in a row for a worker id in {}",
            self.holder.namespace
        );
        Err(Error::new(ErrorKind::WorkerInUse, message))
    }

    /// The time, once any leap of the wall clock has ended or is confirmed: by the store's clock, or
    /// without a word from that, by lasting. Until then no ID is issued, so a glitch leaves no trace.
    fn confirmed_now(&mut self) -> Result<Reading> {
        let clock = &self.served.clock;
        let mut first = clock.now();
        if !first.is_leap {
            return Ok(first);
        }
        let store_millis = self.store.clock_millis().ok().flatten();
        loop {
            let now = clock.now();
            if !now.is_leap {
                return Ok(now);
            }
            let lasted = now.steady_since(first).unwrap_or_else(|| {
                first = now;
                Duration::ZERO
            });
            if store_millis.is_some() || lasted >= LEAP_PATIENCE {
                check_clock(now.millis(), store_millis)?;
                clock.accept(now);
            } else {
                std::thread::sleep(LEAP_PATIENCE / 30);
            }
        }
    }

    fn stop_for_rival(&self, worker: u64, now: Reading) {
        let message = format!(
            "another holder has worker {worker} of {}, so this one has stopped; the store has lost \
             writes or the record was reset, and IDs from before {} may be repeated",
            self.holder.namespace,
            Date(now.millis())
        );
        event!(ERROR, "{message}");
        self.signals.record_revocation(Error::new(ErrorKind::WorkerInUse, message), now.millis());
    }

    pub(super) fn release(&mut self) -> Result<()> {
        let Served { layout, clock, .. } = &self.served;
        let mut first_unused_tick = self.holder.permit.revoke();
        self.signals.resign();
        self.store.set_timeout(Duration::MAX);
        let mut touched = Ok(());
        if let Some(node) = self.leaf_node.as_ref().filter(|_| self.holder.block().is_some()) {
            // Java Leaf must start after our last ID. That this time equals the record's ceiling
            // also tells the next holder that Java has not run in between.
            let now = clock.now();
            let next_tick = if now.is_leap { 0 } else { layout.tick_at(now.millis()) + 1 };
            first_unused_tick = first_unused_tick.max(next_tick);
            touched = node.touch(&self.store, layout.tick_start(first_unused_tick)).map(drop);
        }
        let now = clock.now();
        let time = time_from(clock, now);
        let time = (!now.is_leap).then_some::<Time<'_>>(&time);
        let outcome = self.holder.release(&mut self.store, first_unused_tick, time).and(touched);
        let (namespace, holder) = (&self.holder.namespace.name, &self.holder.name);
        match &outcome {
            Ok(()) => event!(INFO, "released the lease", namespace, holder),
            Err(error) => event!(WARN, "left the lease to expire: {error}", namespace, holder),
        }
        outcome
    }

    /// With these events, an ID's worker id and time lead to the process that issued it.
    fn report_workers(&mut self) {
        let Some((first_worker, ticks)) = self.holder.acknowledged() else { return };
        match self.first_worker.replace(first_worker) {
            Some(before) if before == first_worker => return,
            Some(_) => self.signals.update(|report| report.worker_changes += 1),
            None => {}
        }
        let (layout, count) = (&self.served.layout, self.holder.blocks.count);
        let from_millis =
            layout.tick_start(ticks.start.max(layout.tick_at(self.holder.written_millis())));
        let (namespace, holder) = (&self.holder.namespace.name, &self.holder.name);
        event!(INFO, "acquired a lease", namespace, first_worker, count, from_millis, holder);
    }

    fn report_findings(&self) {
        let (count, mut before) = (self.holder.damage.len() as u64, 0);
        self.signals.update(|report| {
            before = std::mem::replace(&mut report.damaged_records, count);
            report.is_server_unknown = self.holder.is_server_unknown;
        });
        if let Some(error) = self.holder.damage.first().filter(|_| count != before) {
            event!(WARN, "{count} damaged records count as taken, such as {error}");
        }
    }

    fn busy(&self, until: u64) -> Wait {
        let blocks = &self.holder.blocks;
        if until == NEVER {
            let Blocks { count, pool, .. } = blocks;
            let namespace = &self.holder.namespace;
            let message = format!(
                "each block of {count} among the worker ids {pool:?} of {namespace} has one that is reserved"
            );
            return Wait {
                until,
                cause: Error::new(ErrorKind::WorkerInUse, message),
                is_quarantine: false,
            };
        }
        let message = format!(
            "no block of {} among the worker ids {:?} of {} is free before {}, and the clock here reads {}: \
             they have live holders, or were used at a later time than this clock shows",
            blocks.count,
            blocks.pool,
            self.holder.namespace,
            Date(until),
            Date(self.served.clock.now().millis())
        );
        Wait { until, cause: Error::new(ErrorKind::WorkerInUse, message), is_quarantine: false }
    }

    fn quarantined(&self, until: u64) -> Wait {
        let message = format!(
            "{} is in quarantine until {}: its store has failed over, was restored or has lost writes, so any worker id \
             may have a holder that it has forgotten",
            self.holder.namespace,
            Date(until)
        );
        Wait { until, cause: Error::new(ErrorKind::WorkerInUse, message), is_quarantine: true }
    }
}

/// The time during one step that began at `start`. A leap in the middle of it is not confirmed,
/// so it must not reach the store: all that is known is that a minute may have passed.
fn time_from(clock: &RunningClock, start: Reading) -> impl Fn() -> u64 {
    let is_first = std::cell::Cell::new(true);
    move || match clock.now() {
        _ if is_first.take() => start.millis(),
        now if now.is_leap => now.millis().min(start.millis() + CLOCK_TOLERANCE_MILLIS),
        now => now.millis(),
    }
}
