//! What the callers of one counter share, and the job that keeps them supplied: when a range is due, and how large.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, OnceLock, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::client::CounterClient;
use super::options::{CounterOptions, Plan};
use crate::error::{Error, ErrorKind, Result};
use crate::event::event;
use crate::status::SegmentsStatus;
use crate::store::queue::{Finish, Job, Ticket};
use crate::store::session::Session;
use crate::store::{Lane, Store};
use crate::sys::backoff::Backoff;
use crate::sys::sync::lock;

/// A range should last about this long, which is then also the outage that it bridges.
const HORIZON: Duration = Duration::from_secs(10);

/// One process's supply of numbers from one counter.
pub(super) struct Supply {
    pub buffer: Buffer,
    /// Set once the counter is open, before the buffer has its first range.
    pub plan: OnceLock<Plan>,
    /// Whether a caller has found the buffer empty. Relaxed: waking the ticket orders it.
    ran_dry: AtomicBool,
    /// The lock is never held during I/O.
    pub state: Mutex<SupplyState>,
    /// Notified at the end of each attempt.
    pub attempt_ended: Condvar,
    /// Wakes this supply's job in the store's queue.
    pub ticket: Ticket,
    pub store: Store,
    pub options: CounterOptions,
}

// A panic cannot leave it half changed: each attempt works on a copy, which is put back whole.
impl std::panic::RefUnwindSafe for Supply {}

/// What the job and the callers that wait for it share.
pub(super) struct SupplyState {
    /// What this client knows of the counter. Each attempt works on a copy, so one that hangs holds nothing.
    client: CounterClient,
    /// How many numbers the next load asks for.
    step: u64,
    /// When the last range was loaded, and how many numbers were in hand with it.
    last_load: Option<(Instant, u64)>,
    /// The bookings that wait for their numbers. One is gone once its caller has them, has failed or was cancelled.
    pub bookings: Vec<Weak<Booking>>,
    /// The async callers that wait for the end of an attempt.
    pub wakers: Vec<Waker>,
    /// Callers tell by these two counts which attempts began and ended after they came.
    pub attempts_begun: u64,
    pub attempts_ended: u64,
    /// Set if the latest attempt to end has failed.
    pub failure: Option<Failure>,
    /// When the latest attempt ended.
    ended_at: Instant,
    backoff: Backoff,
    pub waits: u64,
    failed_loads: u64,
}

/// Why an attempt has failed.
#[derive(Clone)]
pub(super) struct Failure {
    pub error: Error,
    /// How many attempts had begun by its end.
    pub attempts_begun: u64,
}

/// One call's request for numbers that are loaded after it began, and for it alone. Only a handle that [is
/// ordered](Plan::is_ordered) makes bookings, in place of using the buffer.
pub(super) struct Booking {
    pub count: u64,
    pub positions: OnceLock<Range<u64>>,
}

/// What one attempt sets out to do.
#[derive(Clone, Copy)]
enum Task {
    /// Opens the counter and, with prefetch, loads its first range.
    Open,
    /// Loads this many numbers.
    Load(u64),
    /// Finds out whether a fault has passed.
    Probe,
}

/// What an attempt brings back: the plan if it opened the counter, and the positions that it loaded, if any.
type Delivery = (Option<Plan>, Range<u64>);

impl Supply {
    /// Joins the store's queue. This does no I/O: the counter is opened once somebody asks for it.
    pub(super) fn new(store: Store, options: CounterOptions) -> Result<Arc<Self>> {
        let queue = store.queue()?;
        Ok(Arc::new_cyclic(|job: &Weak<Self>| Self {
            buffer: Buffer::new(),
            plan: OnceLock::new(),
            ran_dry: AtomicBool::new(false),
            state: Mutex::new(SupplyState {
                client: CounterClient::new(options.clone()),
                step: 0,
                last_load: None,
                bookings: Vec::new(),
                wakers: Vec::new(),
                attempts_begun: 0,
                attempts_ended: 0,
                failure: None,
                ended_at: Instant::now(),
                backoff: Backoff::up_to(Backoff::LONGEST),
                waits: 0,
                failed_loads: 0,
            }),
            attempt_ended: Condvar::new(),
            ticket: queue.add(job.clone()),
            store,
            options,
        }))
    }

    pub(super) fn status(&self) -> SegmentsStatus {
        let (state, buffered) = (lock(&self.state), self.buffer.len());
        SegmentsStatus {
            is_ready: buffered > 0 || state.failure.is_none(),
            buffered,
            step: state.step,
            waits: state.waits,
            failed_loads: state.failed_loads,
            server_changes: state.client.server_changes,
            is_server_unknown: state.client.is_server_unknown,
            last_store_error: state.failure.clone().map(|failure| failure.error),
        }
    }

    /// Records that a caller has found the buffer empty. Returns whether it is the first to do so.
    pub(super) fn note_dry(&self) -> bool {
        !self.ran_dry.swap(true, Relaxed)
    }

    /// Whether a caller has found the buffer empty, and it still is.
    ///
    /// A flag that was raised just as a range came in is lowered here, so that the next caller to raise it wakes
    /// the job. The lock of `state` must be held. A waiter raises the flag under that lock, so its flag is never
    /// lost.
    fn recheck_dry(&self) -> bool {
        if self.buffer.len() > 0 {
            self.ran_dry.store(false, Relaxed);
        }
        self.ran_dry.load(Relaxed)
    }

    fn wants_range(&self) -> bool {
        let prefetch = self.plan.get().is_some_and(|plan| plan.prefetch);
        (prefetch || self.recheck_dry()) && self.buffer.has_room()
    }

    /// Chooses an attempt's task. It also returns the bookings that the attempt serves, and a copy of the client.
    fn begin_attempt(&self) -> (Task, Vec<Arc<Booking>>, CounterClient) {
        let state = &mut *lock(&self.state);
        state.attempts_begun += 1;
        let bookings: Vec<_> = state.bookings.iter().filter_map(Weak::upgrade).collect();
        let task = match self.plan.get() {
            None => Task::Open,
            Some(_) if !bookings.is_empty() => {
                Task::Load(bookings.iter().map(|booking| booking.count).sum())
            }
            Some(plan) if self.wants_range() => {
                if let Some((time, in_hand)) = state.last_load.take() {
                    let used = in_hand.saturating_sub(self.buffer.len());
                    let step = next_step(state.step, used, time.elapsed(), self.recheck_dry());
                    state.step = step.clamp(plan.step, plan.max_step);
                }
                Task::Load(state.step)
            }
            Some(_) => Task::Probe,
        };
        (task, bookings, state.client.clone())
    }

    /// Hands a range to the bookings that it was loaded for, or else to the buffer.
    fn deliver(
        &self,
        state: &mut SupplyState,
        bookings: &[Arc<Booking>],
        (plan, mut positions): Delivery,
    ) {
        if let Some(plan) = plan {
            state.step = self.plan.get_or_init(|| plan).step;
        }
        if !bookings.is_empty() {
            // A number that a `try_` call asked for and left would now be out of order.
            self.buffer.take(u64::MAX, || ());
            for booking in bookings {
                let end = positions.end.min(positions.start.saturating_add(booking.count));
                booking.positions.set(positions.start..end).ok();
                positions.start = end;
            }
        } else if !positions.is_empty() {
            let in_hand = self.buffer.len() + (positions.end - positions.start);
            state.last_load = Some((Instant::now(), in_hand));
            self.buffer.offer(positions);
        }
    }

    /// Records an attempt's outcome, and wakes the callers that wait. `client` is `None` if the attempt timed out.
    fn end_attempt(
        &self,
        client: Option<CounterClient>,
        bookings: &[Arc<Booking>],
        outcome: Result<Delivery>,
    ) {
        let mut state = lock(&self.state);
        // This attempt answers those who asked meanwhile. Whoever still lacks a number asks again.
        self.ran_dry.store(false, Relaxed);

        if let Some(client) = client {
            state.client = client;
        }
        match outcome {
            Ok(delivery) => {
                state.failure = None;
                state.backoff.reset();
                self.deliver(&mut state, bookings, delivery);
            }
            Err(error) => {
                state.failure = Some(Failure { error, attempts_begun: state.attempts_begun });
                state.failed_loads += 1;
                state.backoff.fail();
            }
        }
        (state.attempts_ended, state.ended_at) = (state.attempts_ended + 1, Instant::now());
        let wakers = std::mem::take(&mut state.wakers);
        drop(state);
        self.attempt_ended.notify_all();
        wakers.into_iter().for_each(Waker::wake);
    }

    /// Puts the kind of store in front of a store's error, and logs a failure that is new. A failure to open is not
    /// logged, since the call that opens returns it.
    fn report(&self, mut error: Error) -> Error {
        if error.kind() == ErrorKind::Store {
            error = self.store.named(error);
        }
        let before = lock(&self.state).failure.as_ref().map(|failure| failure.error.to_string());
        if self.plan.get().is_some() && before != Some(error.to_string()) {
            event!(WARN, "cannot load a range: {error}");
        }
        error
    }
}

impl Job for Supply {
    fn due(&self) -> Option<(Lane, Duration)> {
        let state = &mut *lock(&self.state);
        state.bookings.retain(|booking| {
            booking.upgrade().is_some_and(|booking| booking.positions.get().is_none())
        });
        let is_awaited = self.recheck_dry() || !state.bookings.is_empty();
        match &state.failure {
            None if is_awaited => Some((Lane::Waiting, Duration::ZERO)),
            None => self.wants_range().then_some((Lane::Prefetch, Duration::ZERO)),
            // The fault may have been mended a moment ago, so a caller does not wait out the backoff.
            Some(_) if is_awaited => {
                Some((Lane::Retry, Backoff::FIRST.saturating_sub(state.ended_at.elapsed())))
            }
            Some(Failure { error, .. }) => {
                let may_recover =
                    self.plan.get().is_some() && error.kind() != ErrorKind::CounterEnded;
                may_recover.then(|| (Lane::Recheck, state.backoff.left()))
            }
        }
    }

    /// Twice that of a single request, since an attempt makes several.
    fn time_limit(&self) -> Duration {
        2 * self.store.time_limit()
    }

    fn run(self: Arc<Self>, session: &mut Session) -> Finish {
        let (task, bookings, mut client) = self.begin_attempt();
        let outcome = session.run(self.store.target().timeout, |store| match task {
            Task::Open => {
                let plan = client.open(store)?;
                Ok((Some(plan), if plan.prefetch { client.load(store, plan.step)? } else { 0..0 }))
            }
            Task::Load(count) => Ok((None, client.load(store, count)?)),
            Task::Probe => client.probe(store).map(|()| (None, 0..0)),
        });
        if let Ok((_, positions)) = &outcome
            && let count @ 1.. = positions.end - positions.start
        {
            event!(DEBUG, "loaded a range", count);
        }
        let outcome = outcome.map_err(|error| self.report(error));
        Box::new(move || self.end_attempt(Some(client), &bookings, outcome))
    }

    fn fail(&self, error: Error) {
        self.end_attempt(None, &[], Err(self.report(error)));
    }
}

/// The step that follows the demand, if `used` numbers went in the time `elapsed`.
///
/// Growth is bounded so that a short burst does not leave a huge gap at the next restart, and is faster once callers
/// have had to wait. Shrinking is slow, since bursts return.
pub(crate) fn next_step(step: u64, used: u64, elapsed: Duration, ran_dry: bool) -> u64 {
    let wanted = u128::from(used) * HORIZON.as_micros() / elapsed.as_micros().max(1);
    let most = step.saturating_mul(if ran_dry { 16 } else { 4 });
    (wanted.min(most.into()) as u64).max(step / 2)
}
