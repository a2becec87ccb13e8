//! How the blocking calls wait, and when they give up.

use std::time::{Duration, Instant};

use super::issuer::Issuer;
use crate::error::{Error, Reason, Result};
use crate::id::Id;

/// The wait for an overdue renewal, unless `max_wait` is set.
const RENEWAL_WAIT: Duration = Duration::from_secs(1);
/// A sleep overshoots by about this much (Linux's timer slack alone is 50 µs).
const SLEEP_OVERSHOOT: Duration = Duration::from_micros(100);
/// Below this, yielding takes longer than the wait.
const SPIN_BELOW: Duration = Duration::from_micros(2);

/// The waiting done so far in one call.
pub(crate) struct Patience<'a> {
    issuer: &'a Issuer,
    pub spent: Duration,
    /// Without `max_wait`, each kind of wait has its own allowance.
    default_limit: Duration,
}

impl<'a> Patience<'a> {
    pub(crate) fn new(issuer: &'a Issuer) -> Self {
        Self { issuer, spent: Duration::ZERO, default_limit: Duration::MAX }
    }

    /// Repeats `attempt` for as long as waiting can help.
    pub(crate) fn retry<T>(&mut self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        loop {
            match attempt() {
                Ok(value) => return Ok(value),
                Err(error) => {
                    if let Some(time) = self.time_to_wait(error)? {
                        let started = Instant::now();
                        pause(time);
                        self.spent += started.elapsed();
                    }
                }
            }
        }
    }

    pub(crate) fn fill(
        &mut self,
        mut ids: &mut [Id],
        mut try_fill: impl FnMut(&mut [Id]) -> Result<usize>,
    ) -> Result<()> {
        while !ids.is_empty() {
            let filled = self.retry(|| try_fill(ids))?;
            ids = &mut ids[filled..];
        }
        Ok(())
    }

    /// The real time to wait after `error`, or `None` if a manual clock was advanced instead.
    pub(crate) fn time_to_wait(&mut self, error: Error) -> Result<Option<Duration>> {
        let (default_limit, manual) = match error.reason() {
            Reason::TickUsedUp { .. } => (Duration::MAX, self.issuer.clock.manual()),
            Reason::LeaseExpired { renewal_is_near: true } => (RENEWAL_WAIT, None),
            _ => return Err(error),
        };
        if std::mem::replace(&mut self.default_limit, default_limit) != default_limit
            && self.issuer.max_wait.is_none()
        {
            self.spent = Duration::ZERO;
        }
        let time = error.retry_after().unwrap_or_default();
        if self.spent.saturating_add(time) > self.issuer.max_wait.unwrap_or(default_limit) {
            return Err(error);
        }
        let Some(clock) = manual else { return Ok(Some(time)) };
        clock.advance(time);
        self.spent += time;
        Ok(None)
    }
}

/// Waits for part of `time`; the caller tries again and comes back with what is left.
fn pause(time: Duration) {
    if time > 2 * SLEEP_OVERSHOOT {
        std::thread::sleep(time - SLEEP_OVERSHOOT);
    } else if time > SPIN_BELOW {
        std::thread::yield_now();
    } else {
        std::hint::spin_loop();
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;
    use crate::{Clock, Generator, GeneratorBuilder, ManualClock};

    /// How long a call waits for a renewal that never comes, after two seconds for a tick.
    fn wait_for_renewal(builder: GeneratorBuilder) -> Duration {
        let time = ManualClock::at_millis(1_800_000_000_000);
        let ids = builder.worker(1).clock(Clock::manual(&time)).build().unwrap();
        let mut patience = Patience::new(&ids.issuer);
        patience.time_to_wait(Reason::TickUsedUp { wait_micros: 2_000_000 }.error()).unwrap();

        let overdue = || Reason::LeaseExpired { renewal_is_near: true }.error();
        let mut waited = Duration::ZERO;
        while let Ok(Some(time)) = patience.time_to_wait(overdue()) {
            patience.spent += time;
            waited += time;
            assert!(waited.as_secs() < 10, "the call never gives up");
        }
        waited
    }

    #[test]
    fn a_renewal_has_a_second_of_its_own_unless_max_wait_covers_the_whole_call() {
        assert_eq!(wait_for_renewal(Generator::builder()), Duration::from_secs(1));
        let bounded = Generator::builder().max_wait(Duration::from_secs(5));
        assert_eq!(wait_for_renewal(bounded), Duration::from_secs(3));
    }
}
