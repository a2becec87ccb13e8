//! A counter as every store presents it, whatever its own convention.

use super::record::{self, number};
use crate::error::Result;

#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub name: String,
    /// On Redis, another program's counter, to use instead of ours.
    pub foreign: Option<String>,
}

/// Signed and wide, so that whatever another program left in the store can be reported.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counter {
    /// The first number that nobody has been given.
    pub next: i128,
    /// `None` where the store has none, as for a foreign counter.
    pub step: Option<i64>,
}

/// Takes `amount` numbers if the first of them would be in `lowest..=highest`. All three are
/// non-negative, and `highest + amount` does not overflow.
#[derive(Clone, Copy)]
pub(crate) struct Advance {
    pub amount: i64,
    pub lowest: i64,
    pub highest: i64,
}

impl Advance {
    /// Only for [`Counter::advance`], which stops at the end.
    pub(super) const ALL: Self = Self { amount: i64::MAX, lowest: 0, highest: i64::MAX };
}

/// Where a counter is advanced by compare-and-swap. Each race that is lost is one that a rival won,
/// so this is reached only in a huge crowd.
pub(crate) const MAX_RACES: usize = 200;

/// For stores that keep a counter as a record of ours.
impl Counter {
    /// Returns the first number of the range.
    pub(super) fn advance(&mut self, by: Advance) -> Option<u64> {
        let first =
            i64::try_from(self.next).ok().filter(|next| (by.lowest..=by.highest).contains(next))?;
        self.next = first.saturating_add(by.amount).into();
        Some(first.unsigned_abs())
    }

    pub(super) fn encode(self) -> Vec<u8> {
        record::seal(&[("next", &self.next), ("step", &self.step.unwrap_or(1))])
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let [next, step] = record::open(bytes.trim_ascii_end(), ["next", "step"])?;
        Ok(Self { next: number::<i64>(next)?.into(), step: Some(number(step)?) })
    }
}
