//! The calls that have to wait for the store. Each is written once, as an `async fn`, for both kinds of caller.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use super::stride::Stride;
use super::supply::{Booking, Failure, Supply};
use crate::error::{Error, ErrorKind, Result};
use crate::event::WaitNotice;
use crate::id::Id;
use crate::store::queue::Job;
use crate::sys::sync::lock;

/// How a caller waits.
#[derive(Clone, Copy)]
pub(crate) enum Wait {
    /// By blocking its thread. Such a call is run with [`block`].
    Blocking,
    /// On tokio's timer, until it is woken.
    #[cfg(feature = "tokio")]
    Async,
}

/// Runs a call that waits by [`Wait::Blocking`], and so is done when it is first polled.
pub(super) fn block<T>(call: impl Future<Output = T>) -> T {
    match pin!(call).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("a blocking call never yields"),
    }
}

/// What a caller still lacks.
enum Need {
    Nothing,
    /// An open counter, or numbers in its buffer.
    Buffer,
    /// The numbers of a booking that it has made.
    Booking,
}

impl Supply {
    /// Waits until the counter is open, for at most `limit`.
    pub(super) async fn open(&self, wait: Wait, limit: Duration) -> Result<()> {
        let need = || if self.plan.get().is_some() { Need::Nothing } else { Need::Buffer };
        self.wait_until(wait, limit, need).await
    }

    /// As `open`, for `build`, which sees the first attempt to its end however short its `max_wait` is.
    pub(super) async fn open_at_build(&self, wait: Wait) -> Result<()> {
        let started = Instant::now();
        self.pause(wait, 0, Need::Buffer, self.time_limit()).await;
        let failure = lock(&self.state).failure.clone();
        if let Some(Failure { error, .. }) =
            failure.filter(|failure| self.is_lasting(&failure.error))
            && self.plan.get().is_none()
        {
            return Err(error);
        }
        self.open(wait, self.options.max_wait.saturating_sub(started.elapsed())).await
    }

    /// Fills `rest` from the buffer or, on an ordered handle, by a booking. It waits for the store up to `max_wait`.
    pub(super) async fn fill(&self, wait: Wait, mut rest: &mut [Id]) -> Result<()> {
        let mut booking = None;
        let take_ready = || {
            let Some(plan) = self.plan.get() else { return Need::Buffer };
            let (filled, need) = match plan.is_ordered() {
                true => (self.drain_booking(&mut booking, plan.stride, rest), Need::Booking),
                false => (self.drain_into(rest), Need::Buffer),
            };
            rest = &mut std::mem::take(&mut rest)[filled..];
            if rest.is_empty() { Need::Nothing } else { need }
        };
        self.wait_until(wait, self.options.max_wait, take_ready).await
    }

    /// Fills the front of `ids` from `booking` if its numbers have come, and returns how many that is. What is still
    /// missing is booked, unless it is already.
    fn drain_booking(
        &self,
        booking: &mut Option<Arc<Booking>>,
        stride: Stride,
        ids: &mut [Id],
    ) -> usize {
        let delivered = booking.as_ref().and_then(|booking| booking.positions.get().cloned());
        let filled = delivered.map_or(0, |positions| {
            *booking = None;
            stride.write(positions, ids)
        });
        if booking.is_none() && filled < ids.len() {
            let new = Booking { count: (ids.len() - filled) as u64, positions: OnceLock::new() };
            lock(&self.state).bookings.push(Arc::downgrade(booking.insert(Arc::new(new))));
        }
        filled
    }

    /// Fills the front of `ids` from the buffer, and returns how many that is.
    pub(super) fn drain_into(&self, ids: &mut [Id]) -> usize {
        let (Some(plan), mut filled) = (self.plan.get(), 0) else { return 0 };
        while let wanted @ 1.. = ids.len() - filled
            && let Some(positions) = self.buffer.take(wanted as u64, || self.ticket.wake())
        {
            filled += plan.stride.write(positions, &mut ids[filled..]);
        }
        filled
    }

    /// Repeats `take_ready` after each attempt, until it needs nothing, the counter has a fault or the time is up.
    async fn wait_until(
        &self,
        wait: Wait,
        limit: Duration,
        mut take_ready: impl FnMut() -> Need,
    ) -> Result<()> {
        if matches!(take_ready(), Need::Nothing) {
            return Ok(());
        }
        let (started, mut notice) = (Instant::now(), WaitNotice::new());
        let earlier_attempts = {
            let mut state = lock(&self.state);
            state.waits += u64::from(self.plan.get().is_some());
            state.attempts_begun
        };
        loop {
            // Before `take_ready`, so that an attempt which ends afterwards is not missed.
            let (ended, failure) = {
                let state = lock(&self.state);
                (state.attempts_ended, state.failure.clone())
            };
            let (need, left) = (take_ready(), limit.saturating_sub(started.elapsed()));
            if matches!(need, Need::Nothing) {
                return Ok(());
            }
            if let Some(Failure { error, attempts_begun }) = failure {
                // Someone may have mended the fault since an attempt that began before this call.
                let is_final = attempts_begun > earlier_attempts && self.is_lasting(&error);
                if is_final || left.is_zero() {
                    return Err(error);
                }
                notice.retrying(&error, left);
            }
            self.pause(wait, ended, need, left).await;
            if left.is_zero() {
                return Err(Error::store(format!(
                    "the store did not supply the numbers within {limit:?}"
                )));
            }
        }
    }

    /// Whether waiting will not help. Once the counter is open, even a refusal by the store is waited out, since a
    /// fail-over can cause one for a moment.
    fn is_lasting(&self, error: &Error) -> bool {
        error.kind() != ErrorKind::Store || (self.plan.get().is_none() && !error.is_transient())
    }

    /// Asks for an attempt and waits for its end, unless more than `ended` have ended already.
    async fn pause(&self, wait: Wait, ended: u64, need: Need, limit: Duration) {
        {
            // Under the lock, or the request could come just after the range that answers it.
            let state = lock(&self.state);
            if state.attempts_ended != ended {
                return;
            }
            if matches!(need, Need::Buffer) {
                self.note_dry();
            }
        }
        self.ticket.wake();
        match wait {
            Wait::Blocking => {
                let state = lock(&self.state);
                drop(
                    self.attempt_ended
                        .wait_timeout_while(state, limit, |state| state.attempts_ended == ended),
                );
            }
            #[cfg(feature = "tokio")]
            Wait::Async => {
                let attempt_ends = std::future::poll_fn(|context| {
                    let mut state = lock(&self.state);
                    if state.attempts_ended != ended {
                        return Poll::Ready(());
                    }
                    state.wakers.push(context.waker().clone());
                    Poll::Pending
                });
                tokio::time::timeout(limit, attempt_ends).await.ok();
            }
        }
    }
}
