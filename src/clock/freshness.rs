//! For how long a reading of the time can be trusted.

use super::Counter;
use crate::beat;

/// Marks a beat that comes with a deadline. The beat itself never grows that far.
const TIMED: u64 = 1 << 63;

/// A reading holds while the beat is unchanged and, on a clock with a counter, until a deadline.
#[derive(Clone, Copy)]
pub(crate) struct Freshness {
    pub beat: u64,
    pub deadline: u64,
}

impl Freshness {
    pub(crate) const STALE: Self = Self { beat: beat::NEVER, deadline: 0 };

    pub(super) fn new(beat: u64, deadline: Option<u64>) -> Self {
        match deadline {
            Some(deadline) => Self { beat: beat + TIMED, deadline },
            None => Self { beat, deadline: 0 },
        }
    }

    /// Takes the rest lazily, so that a clock with no counter pays for one comparison only.
    #[inline(always)]
    pub(crate) fn holds(
        beat: u64,
        timed: impl FnOnce() -> (u64, Option<&'static Counter>),
    ) -> bool {
        let current = beat::current();
        if beat == current {
            return true;
        }
        // Not rare, but one jump vanishes next to reading the counter.
        crate::sync::unlikely();
        let (deadline, counter) = timed();
        beat == current + TIMED && counter.is_some_and(|counter| counter.is_before(deadline))
    }
}
