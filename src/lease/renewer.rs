//! When a lease is taken, renewed and released. `protocol.rs` has what each of those writes.
//!
//! The thread that builds a generator takes the lease, and then the renewer gets a thread of its own, so that a
//! generating thread never does I/O. [`Renewer::renew_if_due`] is one turn of that thread, and the simulation calls
//! it with no thread.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::choice::Blocks;
use super::mailbox::Mailbox;
use super::namespace::Namespace;
use super::protocol::{Holder, Outcome};
use super::records::{self, NEVER};
use super::time::{
    LONGEST_PAUSE, QUARANTINE_WAIT, SHORTEST_TIMEOUT, TAKE_OVER, TryTime, confirmed_now,
};
use super::{Lease, Strategy};
use crate::clock::{Reading, RunningClock};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{WaitNotice, event};

use crate::generator;
use crate::generator::word::Words;
use crate::human::date::Date;
use crate::store::Lane;
use crate::store::backend::Backend;
use crate::sys::backoff::{self, Backoff};
use crate::sys::sync::lock;

/// How many tries can follow each other at once. Most are for a lost race, which means that someone else got a worker
/// id, so a real crowd needs far fewer.
const MAX_TRIES: u32 = 300;

/// Keeps one generator's lease alive.
pub(crate) struct Renewer {
    pub(super) lease: Lease,
    pub holder: Holder,
    /// The generator's clock, and the words through which it counts its IDs.
    pub(super) clock: RunningClock,
    pub(super) words: Words,
    pub(super) mailbox: Arc<Mailbox>,
    /// Whether it renews for a forked child, and only for as long as no other process does.
    pub is_stand_in: bool,
    /// The first worker id that it last let calls use.
    first_worker: Option<u64>,
    /// The error from when another holder took this lease's worker ids. It is kept until a renewal succeeds, so that
    /// later errors name the first cause.
    revocation: Option<Error>,
    /// How many renewals in a row have failed, and the pause after the next such.
    failures: u32,
    backoff: Backoff,
    /// How often a request's timeout is doubled, for a store that has proved to be slow.
    doublings: u32,
}

/// Why no worker id can be had before the Unix millisecond `until`.
struct Blocked {
    until: u64,
    cause: Error,
    is_quarantine: bool,
}

impl Renewer {
    /// A renewer that holds nothing yet, under a name of its own.
    pub(crate) fn new(
        lease: Lease,
        pool: Range<u64>,
        clock: RunningClock,
        words: Words,
        mailbox: &Arc<Mailbox>,
    ) -> Result<Self> {
        let mut blocks = Blocks::new(pool, words.worker_count);
        if lease.scatter {
            blocks.scatter(backoff::random());
        }
        let ttl_millis = lease.ttl.as_millis() as u64;
        let (namespace, name) =
            (Namespace::new(&lease.namespace)?, records::new_holder_name(ttl_millis));
        let mut holder = Holder::new(namespace, name, words.clone(), blocks, ttl_millis);
        holder.obeys_quarantine = lease.quarantine;
        holder.may_create = lease.may_create() || lease.is_java();
        Ok(Self {
            is_stand_in: false,
            first_worker: None,
            revocation: None,
            failures: 0,
            backoff: Backoff::up_to((lease.ttl / 20).min(Backoff::LONGEST)),
            doublings: 0,
            mailbox: Arc::clone(mailbox),
            lease,
            holder,
            clock,
            words,
        })
    }

    /// Takes the first worker ids. It waits for them, or for the store, only while that can succeed in time.
    pub(crate) fn wait_for_first_block(
        &mut self,
        store: &mut dyn Backend,
        is_cancelled: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (max_wait, mut backoff) = (self.lease.longest_wait(), Backoff::up_to(Backoff::LONGEST));
        let (mut waited, mut limit, mut notice) = (Duration::ZERO, max_wait, WaitNotice::new());
        loop {
            let started = Instant::now();
            // `needed` is the wait until a try can succeed, and `pause` the longest wait until the next try.
            let (cause, needed, pause) = match self.extend_or_say_why(store, true) {
                Ok(None) => break,
                Ok(Some(Blocked { until, cause, is_quarantine: false })) => {
                    // A full pool is read often, since a restart waits for its predecessor's release.
                    (cause, self.time_until(until), LONGEST_PAUSE / 5)
                }
                Ok(Some(Blocked { until, cause, is_quarantine: true })) => {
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
            self.clock.sleep(pause.min(needed));
            waited += pause.min(needed);
        }
        if let tick @ 1.. = self.holder.first_tick {
            let layout = self.words.layout;
            self.clock.catch_up(layout.tick_start(tick - 1));
            let cause = "a fixed generator has used this worker id in the current tick";
            notice.waiting(&cause, self.time_until(layout.tick_start(tick)));
            self.clock.sleep_until(layout.tick_start(tick));
        }
        self.promise_life(Duration::ZERO);
        Ok(())
    }

    /// The life of its thread: it renews until it is no longer wanted, and then releases.
    pub(super) fn run(mut self) -> Result<()> {
        let store = &mut self.lease.store.in_lane(Lane::Renewal);
        while let Some(pause) = self.renew_if_due(store) {
            if !pause.is_zero() {
                self.promise_life(pause.min(LONGEST_PAUSE));
                self.mailbox.is_parked.store(true, Relaxed);
                std::thread::park_timeout(pause.min(LONGEST_PAUSE));
                self.mailbox.is_parked.store(false, Relaxed);
            }
        }
        self.release(store)
    }

    /// Renews if that is due. Returns the pause before the next turn, which may be cut short, or `None` once it was
    /// told to stop or is a stand-in that another process has relieved.
    pub(crate) fn renew_if_due(&mut self, store: &mut dyn Backend) -> Option<Duration> {
        let is_relieved = self.is_stand_in && self.holder.permit.is_superseded();
        if is_relieved || self.mailbox.must_stop.load(Relaxed) {
            return None;
        }
        // The permit is granted again, since a renewer in another process may have replaced it and then revoked its own.
        self.holder.publish();
        let now = self.clock.now();
        if self.failures == 0 && !now.is_leap && now.millis() < self.holder.due_millis() {
            return Some(self.time_until(self.holder.due_millis()));
        }

        let (ceiling, started) = (self.words.ceiling_millis(), Instant::now());
        let first_timeout = self.set_timeout(store, now, ceiling);

        let next_ticks = now.millis() + 2 * self.words.layout.tick_millis();
        match self.extend_or_say_why(store, false) {
            // The only block is the one that a stand-in's predecessor left, so this is no failure. Calls go on until
            // it expires or, if it was released, wait for the next tick.
            Ok(Some(Blocked { until, .. }))
                if self.is_stand_in && until <= ceiling.max(next_ticks) =>
            {
                Some(self.time_until(until))
            }
            Ok(Some(Blocked { cause, .. })) | Err(cause) => Some(self.after_failure(cause)),
            Ok(None) => {
                if started.elapsed() < first_timeout / 2 {
                    self.doublings = 0;
                }
                self.after_renewal(store);
                Some(Duration::ZERO)
            }
        }
    }

    /// Sets the time that each request of a renewal gets, and tells forked children how long that may take. Returns
    /// the time as it would be on a store that has not been slow.
    fn set_timeout(&self, store: &mut dyn Backend, now: Reading, ceiling: u64) -> Duration {
        // A silent connection must leave time for another try, but a slow store must get through.
        let share_of_ttl = if now.millis() < ceiling { self.lease.ttl / 5 } else { Duration::ZERO };
        let first_timeout = share_of_ttl.max(SHORTEST_TIMEOUT);
        let timeout = first_timeout * (1 << self.doublings);
        store.set_timeout(timeout);
        match self.holder.block() {
            // A child may exit before it has a block, and must not keep the next one waiting.
            None if self.is_stand_in => self.mailbox.health.promise_life(now, TAKE_OVER),
            _ => self.promise_life((2 * timeout).min(self.lease.store.time_limit())),
        }
        first_timeout
    }

    /// Extends the lease and lets calls use it, or else returns what has to be waited for. It repeats each try that
    /// can follow at once.
    fn extend_or_say_why(
        &mut self,
        store: &mut dyn Backend,
        is_first: bool,
    ) -> Result<Option<Blocked>> {
        for _ in 0..MAX_TRIES {
            // The first reading has nothing to leap from.
            let now = if is_first { self.clock.now() } else { confirmed_now(&self.clock, store)? };
            let before = self.holder.block();
            // Tests on a memory store get the same ids whatever else runs in their process.
            if !self.lease.store.target().is_in_memory {
                self.holder.blocks.fixed = generator::fixed::in_use(&self.words.layout);
            }
            let time = TryTime { start: now.millis(), read: &|| self.clock.now().millis() };
            let outcome = self.holder.extend(store, time);
            self.report_findings();
            let namespace = &self.holder.namespace.name;
            event!(DEBUG, "tried to extend the lease: {outcome:?}", namespace);
            match outcome? {
                Outcome::TryAgain => {}
                Outcome::Taken(worker) => self.report_taken(worker, now),
                Outcome::BusyUntil(until) => return Ok(Some(self.busy(until))),
                Outcome::QuarantineUntil(until) => return Ok(Some(self.quarantined(until))),
                Outcome::Extended => {
                    self.put_to_use(before, now);
                    return Ok(None);
                }
            }
        }
        let namespace = &self.holder.namespace;
        let message = format!("lost {MAX_TRIES} races in a row for a worker id in {namespace}");
        Err(Error::new(ErrorKind::WorkerInUse, message))
    }

    /// Lets calls use what the store has just acknowledged. Until then the holder had the block `before`.
    fn put_to_use(&mut self, before: Option<Range<u64>>, now: Reading) {
        if let Some(block) = self.holder.block().filter(|block| Some(block) != before.as_ref())
            && self.clock.manual().is_none()
        {
            self.holder.first_tick = generator::fixed::hand_over(&self.words.layout, &block);
        }
        self.clock.accept(now);
        // This reading is taken for its effect: it raises ID time, so that no call sees a time from before the permit.
        self.clock.now();
        self.holder.publish();
        self.report_workers();
        // Only a courtesy to Java Leaf: our own ceiling is what fences the worker id.
        self.touch_leaf_node(now.millis(), self.lease.ttl / 5).ok();
    }

    /// Reports a renewal, and then looks for a loss of other holders' writes.
    fn after_renewal(&mut self, store: &mut dyn Backend) {
        (self.failures, self.revocation) = (0, None);
        self.backoff.reset();
        self.mailbox.health.failed_at.store(0, Relaxed);
        {
            let status = &mut *lock(&self.mailbox.status);
            (status.renewals, status.last_store_error) = (status.renewals + 1, None);
        }
        let now = self.clock.now();
        let time = TryTime { start: now.millis(), read: &|| self.clock.now().millis() };
        if !now.is_leap
            && let Err(error) = self.holder.watch_server(store, time)
        {
            let namespace = &self.holder.namespace;
            event!(WARN, "cannot check whether the store has lost writes of {namespace}: {error}");
        }
        self.report_findings();
    }

    /// Reports a renewal that has failed, and returns the pause before the next try.
    fn after_failure(&mut self, error: Error) -> Duration {
        let namespace = &self.holder.namespace;
        event!(WARN, "cannot renew the lease in {namespace}: {error}");
        // One failure may be a dead connection. Only a second shows that the store is slow or away, and only then
        // do calls stop waiting for it.
        self.failures = self.failures.saturating_add(1);
        if self.failures > 1 {
            self.doublings = (self.doublings + 1).min(4);
            self.mailbox.health.failed_at.store(self.clock.now().millis(), Relaxed);
        }
        self.report_failure(match &self.revocation {
            Some(first) => first.reworded(&format!("{first}; and now {error}")),
            None => error,
        });
        self.backoff.fail()
    }

    /// Gives the worker ids up, or leaves them to expire.
    pub(crate) fn release(&mut self, store: &mut dyn Backend) -> Result<()> {
        // A child that took over before the store has the release would find the record still held.
        self.promise_life(Duration::ZERO);
        store.set_timeout(Duration::MAX);
        let outcome = self.revoke_and_free(store);
        // Now a child may take over at once.
        self.mailbox.health.alive_until.store(0, Relaxed);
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
        if self.holder.block().is_some() {
            // This read fails while the store is away. Forked children could then get no other permit, so they keep
            // this one.
            self.holder.namespace.header(store)?;
        }
        let mut first_unused_tick = self.holder.permit.revoke();
        let mut touched = Ok(());
        if matches!(self.lease.strategy, Strategy::Leaf(_)) && self.holder.block().is_some() {
            // Java Leaf must start after our last ID. That this time equals the record's ceiling
            // also tells the next holder that Java has not run in between.
            let (now, layout) = (self.clock.now(), self.words.layout);
            let next_tick = if now.is_leap { 0 } else { layout.tick_at(now.millis()) + 1 };
            first_unused_tick = first_unused_tick.max(next_tick);
            touched = self.touch_leaf_node(layout.tick_start(first_unused_tick), Duration::MAX);
        }
        let now = self.clock.now();
        let time = TryTime { start: now.millis(), read: &|| self.clock.now().millis() };
        self.holder.release(store, first_unused_tick, (!now.is_leap).then_some(time)).and(touched)
    }

    fn time_until(&self, unix_millis: u64) -> Duration {
        Duration::from_micros(self.clock.now().micros_until(unix_millis))
    }

    /// Tells forked children that this thread may be silent for `time`, and for a little longer on a busy host.
    fn promise_life(&self, time: Duration) {
        let slack = (self.lease.ttl / 4).min(LONGEST_PAUSE);
        self.mailbox.health.promise_life(self.clock.now(), time + slack);
    }

    /// Writes the time into Java Leaf's node, if the worker id comes from one.
    fn touch_leaf_node(&self, unix_millis: u64, timeout: Duration) -> Result<()> {
        let Strategy::Leaf(node) = &self.lease.strategy else { return Ok(()) };
        let mut store = self.lease.store.in_lane(Lane::Renewal);
        store.set_timeout(timeout.max(SHORTEST_TIMEOUT));
        node.touch(&store, unix_millis).map(drop)
    }

    fn report_failure(&self, error: Error) {
        let status = &mut *lock(&self.mailbox.status);
        (status.failed_renewals, status.last_store_error) =
            (status.failed_renewals + 1, Some(error));
    }

    fn report_taken(&mut self, worker: u64, now: Reading) {
        let message = format!(
            "another holder has worker {worker} of {}, so this one has stopped; the store has lost \
             writes or the record was reset, and IDs from before {} may be repeated",
            self.holder.namespace,
            Date(now.millis())
        );
        event!(ERROR, "{message}");
        let error = Error::new(ErrorKind::WorkerInUse, message);
        self.mailbox.health.failed_at.store(now.millis(), Relaxed);
        self.report_failure(error.clone());
        self.revocation = Some(error);
    }

    /// Logs worker ids that are new. With these events, an ID's worker id and time lead to the process that issued it.
    fn report_workers(&mut self) {
        let Some((first_worker, ticks)) = self.holder.acknowledged() else { return };
        match self.first_worker.replace(first_worker) {
            Some(before) if before == first_worker => return,
            Some(_) => lock(&self.mailbox.status).worker_changes += 1,
            None => {}
        }
        let (layout, count) = (&self.words.layout, self.holder.blocks.count);
        let from_millis =
            layout.tick_start(ticks.start.max(layout.tick_at(self.holder.written_millis)));
        let (namespace, holder) = (&self.holder.namespace.name, &self.holder.name);
        event!(INFO, "acquired a lease", namespace, first_worker, count, from_millis, holder);
    }

    /// Puts what the holder has found out about the store into the status.
    fn report_findings(&self) {
        let count = self.holder.damage.len() as u64;
        let mut status = lock(&self.mailbox.status);
        status.is_server_unknown = self.holder.is_server_unknown;
        let before = std::mem::replace(&mut status.damaged_records, count);
        drop(status);
        if let Some(error) = self.holder.damage.first().filter(|_| count != before) {
            event!(WARN, "{count} damaged records count as taken, such as {error}");
        }
    }

    fn busy(&self, until: u64) -> Blocked {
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
                Date(self.clock.now().millis())
            ),
        };
        Blocked { until, cause: Error::new(ErrorKind::WorkerInUse, message), is_quarantine: false }
    }

    fn quarantined(&self, until: u64) -> Blocked {
        let message = format!(
            "{} is in quarantine until {}: its store has failed over, was restored or has lost writes, so \
             any worker id may have a holder that it has forgotten",
            self.holder.namespace,
            Date(until)
        );
        Blocked { until, cause: Error::new(ErrorKind::WorkerInUse, message), is_quarantine: true }
    }
}
