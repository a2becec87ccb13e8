//! How a call waits for a tick or a renewal, and when it gives up.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{Generator, Shared};
use crate::error::{Error, Reason, Result};
use crate::event::WaitNotice;
use crate::id::Id;

/// The wait for an overdue renewal, unless `max_wait` is set. A forked child may have to connect to the
/// store in that time. Once a renewal is known to fail, calls do not wait at all.
const RENEWAL_WAIT: Duration = Duration::from_secs(5);
/// A sleep overshoots by about this much (Linux's timer slack alone is 50 µs).
const SLEEP_OVERSHOOT: Duration = Duration::from_micros(100);
/// Below this, yielding takes longer than the wait.
const SPIN_BELOW: Duration = Duration::from_micros(2);

/// Fills a slice in steps that never block, so that blocking and async calls wait alike.
pub(crate) struct Filling<'a, F> {
    ids: &'a Generator,
    rest: &'a mut [Id],
    try_fill: F,
    pub spent: Duration,
    waiting_since: Option<Instant>,
    has_waited: bool,
    /// Without `max_wait`, each kind of wait has its own allowance.
    default_limit: Duration,
}

impl<'a, F: FnMut(&mut [Id]) -> Result<usize>> Filling<'a, F> {
    pub(crate) fn new(ids: &'a Generator, rest: &'a mut [Id], try_fill: F) -> Self {
        let (spent, default_limit) = (Duration::ZERO, Duration::MAX);
        Self { ids, rest, try_fill, spent, waiting_since: None, has_waited: false, default_limit }
    }

    /// Takes what there is. Returns how long to wait for more, or `None` once it is done.
    pub(crate) fn advance(&mut self) -> Result<Option<Duration>> {
        self.spent += self.waiting_since.take().map_or(Duration::ZERO, |since| since.elapsed());
        while !self.rest.is_empty() {
            match (self.try_fill)(self.rest) {
                Ok(filled) => self.rest = &mut std::mem::take(&mut self.rest)[filled..],
                Err(error) => {
                    if let Some(time) = self.time_to_wait(error)? {
                        self.waiting_since = Some(Instant::now());
                        return Ok(Some(time));
                    }
                }
            }
        }
        Ok(None)
    }

    pub(crate) fn block(mut self) -> Result<()> {
        // Each wait is for part of the time; the next step comes back with what is left.
        while let Some(time) = self.advance()? {
            if time > 2 * SLEEP_OVERSHOOT {
                std::thread::sleep(time - SLEEP_OVERSHOOT);
            } else if time > SPIN_BELOW {
                std::thread::yield_now();
            }
        }
        Ok(())
    }

    /// The real time to wait after `error`, or `None` if a manual clock was advanced instead.
    pub(crate) fn time_to_wait(&mut self, error: Error) -> Result<Option<Duration>> {
        let (Shared { max_wait, waits, .. }, anchor) = (&*self.ids.shared, &self.ids.anchor);
        let (default_limit, manual) = match error.reason() {
            Reason::TickUsedUp { .. } => (Duration::MAX, anchor.clock.manual()),
            Reason::LeaseExpired { renewal_is_near: true } => (RENEWAL_WAIT, None),
            _ => return Err(error),
        };
        if std::mem::replace(&mut self.default_limit, default_limit) != default_limit
            && max_wait.is_none()
        {
            self.spent = Duration::ZERO;
        }
        let time = error.retry_after().unwrap_or_default();
        if self.spent.saturating_add(time) > max_wait.unwrap_or(default_limit) {
            return Err(error);
        }
        if !std::mem::replace(&mut self.has_waited, true) {
            waits.fetch_add(1, Relaxed);
        }
        let Some(clock) = manual else {
            if time.as_secs() > 0 {
                WaitNotice::new().waiting(&"the IDs of this tick are used up", time);
            }
            return Ok(Some(time));
        };
        clock.advance(time);
        self.spent += time;
        Ok(None)
    }
}

/// Repeats `try_next` for as long as waiting can help.
#[cold]
#[inline(never)]
pub(crate) fn for_one(
    generator: &Generator,
    mut try_next: impl FnMut() -> Result<Id>,
) -> Result<Id> {
    let mut ids = [Id::MIN];
    let try_fill = |ids: &mut [Id]| try_next().map(|id| ids[0] = id).map(|()| 1);
    Filling::new(generator, &mut ids, try_fill).block().map(|()| ids[0])
}
