//! When the steps of the protocol run: first on the thread that builds, and then on one of its own,
//! so that a generating thread never does I/O.
//!
//! [`Renewer::step`] does whatever is due and says how long to pause, so that the simulation can drive
//! it with no thread.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::choice::Blocks;
use super::handle::{Signals, TAKE_OVER};
use super::namespace::Namespace;
use super::protocol::{Holder, Outcome};
use super::records::{self, NEVER};
use super::time::{CLOCK_TOLERANCE_MILLIS, Time, check_clock};
use super::{Lease, Strategy};
use crate::clock::{Reading, RunningClock};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{WaitNotice, event};
use crate::generator::fixed;
use crate::generator::word::Words;
use crate::human::date::Date;
use crate::layout::Layout;
use crate::store::Lane;
use crate::store::backend::Backend;
use crate::sys::backoff::{self, Backoff};
use crate::sys::fork::Process;

/// The longest pause. It bounds how late a step of the clock or a released worker id is noticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Without `max_wait`, the longest quarantine that a start waits out for other holders' longer ttls.
const QUARANTINE_WAIT: Duration = Duration::from_secs(300);
/// How long a leap of the clock must last if the store has no clock to confirm it. A call waits longer.
const LEAP_PATIENCE: Duration = Duration::from_millis(750);
/// The least time that a renewal's request gets, and what it gets at first once calls are waiting.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(300);
/// Each conflict means that someone else got a block, so a real crowd needs far fewer than this.
const MAX_CONFLICTS: u32 = 300;

/// What a lease serves: one built generator.
#[derive(Clone)]
pub(crate) struct Served {
    pub layout: Layout,
    pub clock: RunningClock,
    pub words: Words,
    pub process: Process,
}

/// Keeps one generator's lease alive.
pub(crate) struct Renewer {
    pub(super) lease: Lease,
    pub holder: Holder,
    pub(super) served: Served,
    pub(super) signals: Arc<Signals>,
    /// Whether it renews for a forked child, and only for as long as no other process does.
    pub is_stand_in: bool,
    /// The first worker id of the latest permit.
    first_worker: Option<u64>,
    /// How many renewals in a row have failed, and the pause after the next such.
    failures: u32,
    backoff: Backoff,
    /// How often a request's timeout is doubled, for a store that has proved to be slow.
    doublings: u32,
}

/// Why no block can be had before the Unix millisecond `until`.
struct Wait {
    until: u64,
    cause: Error,
    is_quarantine: bool,
}

impl Renewer {
    /// A renewer that holds nothing yet, under a name of its own.
    pub(crate) fn new(
        lease: Lease,
        pool: Range<u64>,
        served: Served,
        signals: Arc<Signals>,
    ) -> Result<Self> {
        let mut blocks = Blocks::new(pool, served.words.worker_count);
        if lease.scatter {
            blocks.scatter(backoff::random());
        }
        let ttl_millis = lease.ttl.as_millis() as u64;
        let (namespace, name) =
            (Namespace::new(&lease.namespace)?, records::new_holder_name(ttl_millis));
        let mut holder = Holder::new(namespace, name, served.words.clone(), blocks, ttl_millis);
        holder.obeys_quarantine = lease.quarantine;
        holder.may_create = lease.may_create() || lease.is_java();
        Ok(Self {
            is_stand_in: served.process.is_inherited(),
            first_worker: None,
            failures: 0,
            backoff: Backoff::up_to((lease.ttl / 20).min(Backoff::LONGEST)),
            doublings: 0,
            lease,
            holder,
            served,
            signals,
        })
    }

    /// Takes the first block. It waits for one, or for the store, only while that can succeed in time.
    pub(crate) fn acquire(
        &mut self,
        store: &mut dyn Backend,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (max_wait, mut backoff) = (self.lease.longest_wait(), Backoff::up_to(Backoff::LONGEST));
        let (mut waited, mut limit, mut notice) = (Duration::ZERO, max_wait, WaitNotice::new());
        loop {
            let started = Instant::now();
            let (cause, needed, pause) = match self.extend(store, true) {
                Ok(None) => break,
                Ok(Some(Wait { until, cause, is_quarantine: false })) => {
                    // A full pool is read often, since a restart waits for its predecessor's release.
                    (cause, self.time_until(until), LONGEST_PAUSE / 5)
                }
                Ok(Some(Wait { until, cause, is_quarantine: true })) => {
                    let needed = self.time_until(until);
                    if self.lease.max_wait.is_none() && waited + needed <= QUARANTINE_WAIT {
                        limit = limit.max(waited + needed + max_wait / 4);
                    }
                    (cause, needed, LONGEST_PAUSE)
                }
                Err(error) if error.is_transient() => {
                    waited += started.elapsed();
                    (error, backoff.fail(), LONGEST_PAUSE)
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
            self.served.clock.sleep(pause.min(needed));
            waited += pause.min(needed);
        }
        if let tick @ 1.. = self.holder.first_tick {
            let Served { layout, clock, .. } = &self.served;
            clock.catch_up(layout.tick_start(tick - 1));
            let cause = "a fixed generator has used this worker id in the current tick";
            notice.waiting(&cause, self.time_until(layout.tick_start(tick)));
            clock.sleep_until(layout.tick_start(tick));
        }
        self.promise_life(Duration::ZERO);
        Ok(())
    }

    /// The life of its thread: it renews until it is no longer wanted, and then releases.
    pub(super) fn run(mut self) -> Result<()> {
        let store = &mut self.lease.store.client(Lane::Renewal);
        while let Some(pause) = self.step(store) {
            if !pause.is_zero() {
                self.promise_life(pause.min(LONGEST_PAUSE));
                self.signals.park(pause.min(LONGEST_PAUSE));
            }
        }
        self.release(store)
    }

    /// Renews if that is due. Returns the pause before the next step, which may be cut short, or
    /// `None` once it was told to stop or is a stand-in that another process has relieved.
    pub(crate) fn step(&mut self, store: &mut dyn Backend) -> Option<Duration> {
        if self.signals.is_stopped() || (self.is_stand_in && self.holder.permit.is_superseded()) {
            return None;
        }
        // Another process's renewer may have ended a permit that had replaced this one's.
        self.holder.publish();
        let now = self.served.clock.now();
        if self.failures == 0 && !now.is_leap && now.millis() < self.holder.due_millis() {
            return Some(self.time_until(self.holder.due_millis()));
        }

        // A silent connection must leave time for another try, but a slow store must get through.
        let ceiling = self.served.layout.tick_start(self.served.words.permit().1);
        let share = if now.millis() < ceiling { self.lease.ttl / 5 } else { Duration::ZERO };
        let first_timeout = share.max(SHORTEST_TIMEOUT);
        let (timeout, started) = (first_timeout * (1 << self.doublings), Instant::now());
        store.set_timeout(timeout);
        match self.holder.block() {
            // A child may exit before it has a block, and must not keep the next one waiting.
            None if self.is_stand_in => self.signals.promise_life(now, TAKE_OVER),
            _ => self.promise_life((2 * timeout).min(self.lease.store.patience())),
        }
        let next_ticks = now.millis() + 2 * self.served.layout.tick_millis();
        let outcome = match self.extend(store, false) {
            // The only block is the one that a stand-in's predecessor left. Calls go on until it expires,
            // or if it was released, they wait for the next tick.
            Ok(Some(wait)) if self.is_stand_in && wait.until <= ceiling.max(next_ticks) => {
                return Some(self.time_until(wait.until));
            }
            Ok(Some(Wait { cause, .. })) | Err(cause) => Err(cause),
            Ok(None) => Ok(()),
        };

        let (began_millis, now) = (now.millis(), self.served.clock.now());
        // A step that outlasted the lease may have been frozen with the process, and then says nothing
        // about the store. Calls keep waiting for the next one.
        if outcome.is_err() && (began_millis..now.millis()).contains(&ceiling) {
            return Some(Duration::ZERO);
        }
        self.backoff.record(&outcome);
        self.signals.record_renewal(outcome.clone().err(), now.millis());
        if let Err(error) = outcome {
            let namespace = &self.holder.namespace;
            event!(WARN, "cannot renew the lease in {namespace}: {error}");
            // One failure may be a dead connection. Only a second shows a slow store.
            self.doublings = (self.doublings + self.failures.min(1)).min(4);
            self.failures = self.failures.saturating_add(1);
            return Some(self.backoff.left());
        }
        self.failures = 0;
        if started.elapsed() < first_timeout / 2 {
            self.doublings = 0;
        }
        if !now.is_leap
            && self.holder.watch_server(store, &time_from(&self.served.clock, now)).is_ok()
        {
            self.report_findings();
        }
        Some(Duration::ZERO)
    }

    fn time_until(&self, unix_millis: u64) -> Duration {
        Duration::from_micros(self.served.clock.now().micros_until(unix_millis))
    }

    /// Tells forked children that this thread may be silent for `time`, and for a little longer on a busy host.
    fn promise_life(&self, time: Duration) {
        let slack = (self.lease.ttl / 4).min(LONGEST_PAUSE);
        self.signals.promise_life(self.served.clock.now(), time + slack);
    }

    /// Extends the lease and lets calls use it, or says what has to be waited for.
    fn extend(&mut self, store: &mut dyn Backend, is_first: bool) -> Result<Option<Wait>> {
        let Served { layout, process, .. } = self.served;
        let is_real_time = self.served.clock.manual().is_none();
        for _ in 0..MAX_CONFLICTS {
            // The first reading has nothing to leap from.
            let now = if is_first { self.served.clock.now() } else { self.confirmed_now(store)? };
            let before = self.holder.block();
            // Tests on a memory store get the same ids whatever else runs in their process.
            if !self.lease.store.target().is_in_memory {
                self.holder.blocks.fixed = fixed::in_use(&layout, process);
            }
            let step = self.holder.extend(store, &time_from(&self.served.clock, now));
            self.report_findings();
            let namespace = &self.holder.namespace.name;
            event!(DEBUG, "lease step: {step:?}", namespace);
            match step? {
                Outcome::Conflict => {}
                Outcome::Taken(worker) => self.report_taken(worker, now),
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
                    // Only a courtesy to Java Leaf: our own ceiling is what fences the worker id.
                    self.touch_leaf_node(now.millis(), self.lease.ttl / 5).ok();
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
    /// if the store has none, by lasting. Until then no ID is issued, so a glitch leaves no trace.
    fn confirmed_now(&self, store: &mut dyn Backend) -> Result<Reading> {
        let clock = &self.served.clock;
        let mut first = clock.now();
        if !first.is_leap {
            return Ok(first);
        }
        let store_millis = store.clock_millis()?;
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

    fn report_taken(&self, worker: u64, now: Reading) {
        let message = format!(
            "another holder has worker {worker} of {}, so this one has stopped; the store has lost \
             writes or the record was reset, and IDs from before {} may be repeated",
            self.holder.namespace,
            Date(now.millis())
        );
        event!(ERROR, "{message}");
        self.signals.record_revocation(Error::new(ErrorKind::WorkerInUse, message), now.millis());
    }

    /// Writes the time into Java Leaf's node, if the worker id comes from one.
    fn touch_leaf_node(&self, unix_millis: u64, timeout: Duration) -> Result<()> {
        let Strategy::Leaf(node) = &self.lease.strategy else { return Ok(()) };
        let mut store = self.lease.store.client(Lane::Renewal);
        store.set_timeout(timeout.max(SHORTEST_TIMEOUT));
        node.touch(&store, unix_millis).map(drop)
    }

    /// Gives the worker ids up, or leaves them to expire.
    pub(crate) fn release(&mut self, store: &mut dyn Backend) -> Result<()> {
        // A child that took over before the store has the release would find the record still held.
        self.promise_life(Duration::ZERO);
        store.set_timeout(Duration::MAX);
        let outcome = self.revoke_and_free(store);
        self.signals.resign();
        let (namespace, holder) = (&self.holder.namespace.name, &self.holder.name);
        match &outcome {
            // A start that failed had no lease to speak of.
            _ if self.first_worker.is_none() => {}
            Ok(()) => event!(INFO, "released the lease", namespace, holder),
            Err(error) => event!(WARN, "left the lease to expire: {error}", namespace, holder),
        }
        outcome
    }

    /// Stops all calls under its permit, and frees the worker ids from just after the last ID.
    fn revoke_and_free(&mut self, store: &mut dyn Backend) -> Result<()> {
        let Served { layout, clock, .. } = &self.served;
        if self.holder.block().is_some() {
            // While the store is away, forked children can get no other permit, so they keep this one.
            self.holder.namespace.header(store)?;
        }
        let mut first_unused_tick = self.holder.permit.revoke();
        let mut touched = Ok(());
        if matches!(self.lease.strategy, Strategy::Leaf(_)) && self.holder.block().is_some() {
            // Java Leaf must start after our last ID. That this time equals the record's ceiling
            // also tells the next holder that Java has not run in between.
            let now = clock.now();
            let next_tick = if now.is_leap { 0 } else { layout.tick_at(now.millis()) + 1 };
            first_unused_tick = first_unused_tick.max(next_tick);
            touched = self.touch_leaf_node(layout.tick_start(first_unused_tick), Duration::MAX);
        }
        let now = clock.now();
        let time = time_from(clock, now);
        let time = (!now.is_leap).then_some::<Time<'_>>(&time);
        self.holder.release(store, first_unused_tick, time).and(touched)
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
        let (Blocks { count, pool, .. }, namespace) = (&self.holder.blocks, &self.holder.namespace);
        let message = match until {
            NEVER => format!(
                "each block of {count} among the worker ids {pool:?} of {namespace} has one that is reserved"
            ),
            _ => format!(
                "no block of {count} among the worker ids {pool:?} of {namespace} is free before {}, and \
                 the clock here reads {}: they have live holders, or were used at a later time than this \
                 clock shows",
                Date(until),
                Date(self.served.clock.now().millis())
            ),
        };
        Wait { until, cause: Error::new(ErrorKind::WorkerInUse, message), is_quarantine: false }
    }

    fn quarantined(&self, until: u64) -> Wait {
        let message = format!(
            "{} is in quarantine until {}: its store has failed over, was restored or has lost writes, so \
             any worker id may have a holder that it has forgotten",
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
