//! What the callers of one counter share with the loader: when a range is due, and how large.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::SyncSender;
use std::sync::{Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::source::Source;
use crate::error::{Error, ErrorKind, Result};
use crate::store::Lane;
use crate::sys::backoff::Backoff;
use crate::sys::sync::lock;

/// A range should last about this long, which is then also the outage that it bridges.
const HORIZON: Duration = Duration::from_secs(10);

pub(crate) struct Refill {
    pub buffer: Buffer,
    prefetch: bool,
    /// A caller found the buffer empty. Relaxed: an `unpark` follows.
    ran_dry: AtomicBool,
    /// Never held during I/O.
    pub(super) state: Mutex<State>,
    /// Notified after each attempt.
    pub(super) attempted: Condvar,
    /// Held during an attempt.
    pub loading: Mutex<Loading>,
}

pub(super) struct State {
    pub orders: Vec<Order>,
    /// How many attempts have begun.
    pub attempts: u64,
    /// Why the latest attempt to end failed, and its number.
    pub failure: Option<(Error, u64)>,
    ended_at: Instant,
    backoff: Backoff,
    pub counts: Counts,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Counts {
    pub step: u64,
    pub waits: u64,
    pub failed_loads: u64,
    pub server_changes: u64,
    pub is_server_unknown: bool,
}

/// A request for numbers that are fetched after it was made, and for it alone.
pub(super) struct Order {
    pub count: u64,
    /// Dead once the call has failed or was cancelled.
    pub caller: Weak<()>,
    pub reply: SyncSender<Range<u64>>,
}

pub(crate) struct Loading {
    source: Source,
    pub step: Step,
    /// When the last range was loaded, and how many numbers were in hand with it.
    pub last_load: Option<(Instant, u64)>,
}

pub(super) struct Due {
    pub delay: Duration,
    /// A caller has found no number.
    pub is_urgent: bool,
}

impl Refill {
    pub(super) fn new(source: Source, step: Step, prefetch: bool) -> Self {
        Self {
            buffer: Buffer::new(),
            prefetch,
            ran_dry: AtomicBool::new(false),
            state: Mutex::new(State {
                orders: Vec::new(),
                attempts: 0,
                failure: None,
                ended_at: Instant::now(),
                backoff: Backoff::up_to(Backoff::LONGEST),
                counts: Counts {
                    step: step.size,
                    is_server_unknown: source.is_server_unknown,
                    ..Counts::default()
                },
            }),
            attempted: Condvar::new(),
            loading: Mutex::new(Loading { source, step, last_load: None }),
        }
    }

    pub(super) fn note_dry(&self) {
        self.ran_dry.store(true, Relaxed);
    }

    fn is_dry(&self) -> bool {
        self.ran_dry.load(Relaxed) && self.buffer.len() == 0
    }

    fn wants_range(&self) -> bool {
        (self.prefetch || self.is_dry()) && self.buffer.has_room()
    }

    /// When the next attempt is due, if one is and it belongs in `queue`.
    pub(super) fn due(&self, queue: Lane) -> Option<Due> {
        let state = &mut *lock(&self.state);
        if state.failure.is_some() != (queue == Lane::Retry) {
            return None;
        }
        state.orders.retain(|order| order.caller.strong_count() > 0);
        let is_urgent = self.is_dry() || !state.orders.is_empty();
        let may_recover = state
            .failure
            .as_ref()
            .is_some_and(|failure| failure.0.kind() != ErrorKind::CounterEnded);
        // The fault may have been mended a moment ago, so a caller does not wait out the backoff.
        let longest = if is_urgent {
            Backoff::FIRST.saturating_sub(state.ended_at.elapsed())
        } else {
            Duration::MAX
        };
        (is_urgent || may_recover || self.wants_range())
            .then(|| Due { delay: state.backoff.left().min(longest), is_urgent })
    }

    /// Fills an order, loads a range, or finds out whether a fault has passed.
    pub(super) fn attempt(&self, queue: Lane) -> Result<()> {
        let loading = &mut *lock(&self.loading);
        loading.source.store.lane = queue;
        let (number, ordered, has_failed) = {
            let state = &mut *lock(&self.state);
            state.attempts += 1;
            (state.attempts, state.orders.first().map(|order| order.count), state.failure.is_some())
        };
        let outcome = match ordered {
            Some(count) => self.fill_order(loading, count),
            None if self.wants_range() => self.load(loading),
            None if has_failed => loading.source.probe(),
            None => Ok(()),
        };
        // This attempt answers those who asked meanwhile. Whoever still lacks a number asks again.
        self.ran_dry.store(false, Relaxed);

        let state = &mut *lock(&self.state);
        #[cfg(feature = "tracing")]
        if let Err(error) = &outcome
            && state
                .failure
                .as_ref()
                .is_none_or(|failure| failure.0.to_string() != error.to_string())
        {
            tracing::warn!(%error, "cannot load a range");
        }
        state.backoff.record(&outcome);
        (state.failure, state.ended_at) =
            (outcome.clone().err().map(|error| (error, number)), Instant::now());
        state.counts.failed_loads += u64::from(outcome.is_err());
        (state.counts.step, state.counts.server_changes) =
            (loading.step.size, loading.source.server_changes);
        state.counts.is_server_unknown = loading.source.is_server_unknown;
        self.attempted.notify_all();
        outcome
    }

    pub(crate) fn load(&self, loading: &mut Loading) -> Result<()> {
        if let Some((time, in_hand)) = loading.last_load.take() {
            let used = in_hand.saturating_sub(self.buffer.len());
            loading.step.adapt(used, time.elapsed(), self.ran_dry.load(Relaxed));
        }
        let range = loading.source.load(loading.step.size)?;
        #[cfg(feature = "tracing")]
        tracing::debug!(count = range.end - range.start, "loaded a range");
        loading.last_load = Some((Instant::now(), self.buffer.len() + (range.end - range.start)));
        lock(&self.state).counts.step = loading.step.size;
        self.buffer.offer(range);
        Ok(())
    }

    fn fill_order(&self, loading: &mut Loading, count: u64) -> Result<()> {
        let range = loading.source.load(count)?;
        // A number that a `try_` call asked for and left would now be out of order.
        self.buffer.take(u64::MAX, || ());
        // Only the thread whose queue the counter is in removes orders, so the first is still there.
        lock(&self.state).orders.remove(0).reply.try_send(range).ok();
        Ok(())
    }
}

/// How many numbers to load at a time.
pub(crate) struct Step {
    pub size: u64,
    min: u64,
    max: u64,
}

impl Step {
    pub(crate) fn new(min: u64, max: u64) -> Self {
        Self { size: min, min, max }
    }

    /// Follows the demand since the last load.
    ///
    /// Growth is bounded so that a short burst does not leave a huge gap at the next restart, and
    /// is faster once callers have had to wait. Shrinking is slow, since bursts return.
    pub(crate) fn adapt(&mut self, used: u64, elapsed: Duration, ran_dry: bool) {
        let wanted = u128::from(used) * HORIZON.as_micros() / elapsed.as_micros().max(1);
        let most = self.size.saturating_mul(if ran_dry { 16 } else { 4 });
        self.size = (wanted.min(most.into()) as u64).max(self.size / 2).clamp(self.min, self.max);
    }
}
