//! How many numbers to load at a time.

use std::time::Duration;

/// A range should last about this long, which is then also the outage that it bridges.
const HORIZON: Duration = Duration::from_secs(10);

pub(super) struct Pace {
    pub step: u64,
    min: u64,
    max: u64,
}

impl Pace {
    pub(super) fn new(min: u64, max: u64) -> Self {
        Self { step: min, min, max }
    }

    /// Follows the demand since the last load.
    ///
    /// Growth is bounded so that a short burst does not leave a huge gap at the next restart, and
    /// is faster once callers have had to wait. Shrinking is slow, since bursts return.
    pub(super) fn adapt(&mut self, used: u64, elapsed: Duration, ran_dry: bool) {
        let wanted = u128::from(used) * HORIZON.as_micros() / elapsed.as_micros().max(1);
        let most = self.step.saturating_mul(if ran_dry { 16 } else { 4 });
        self.step = (wanted.min(most.into()) as u64).max(self.step / 2).clamp(self.min, self.max);
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;

    #[test]
    fn the_step_follows_demand_within_its_bounds() {
        let mut pace = Pace::new(1_000, 500_000);
        let mut step_after = |used, seconds, ran_dry| {
            pace.adapt(used, Duration::from_secs(seconds), ran_dry);
            pace.step
        };
        assert_eq!(step_after(3_000, 20, false), 1_500, "ten seconds' worth");
        assert_eq!(step_after(1_500, 0, false), 6_000, "four times at most");
        assert_eq!(step_after(6_000, 0, true), 96_000, "sixteen times once callers have waited");
        assert_eq!(step_after(96_000, 0, true), 500_000, "the upper bound");
        assert_eq!(step_after(1, 3_600, false), 250_000, "half at least");
        assert_eq!(
            (0..20).map(|_| step_after(1, 3_600, false)).last(),
            Some(1_000),
            "the lower bound"
        );
    }
}
