//! A counter as every store presents it, whatever its own convention.

use super::record::{self, number};
use crate::error::{Error, Fault, Result};

/// Which counter a request is about.
#[derive(Clone, Debug, Default)]
pub(crate) struct CounterKey {
    pub name: String,
    /// For a *foreign* counter, the Redis key that another program counts on, to use instead of ours.
    pub foreign: Option<String>,
}

/// What the store holds for a counter. It is signed and wide, so that
/// whatever another program left in the store can be reported.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredCounter {
    /// The first number that nobody has been given.
    pub next: i128,
    /// How many numbers a client loads at least, unless it is told otherwise. `None` where the store keeps no step,
    /// as for a foreign counter.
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

/// A store that keeps each counter as a record of ours.
pub(super) trait SwapsCounters {
    /// What shows whether a counter has changed since it was read.
    type Version;

    fn read_counter(&mut self, name: &str) -> Result<Option<(StoredCounter, Self::Version)>>;

    /// Writes `new` if the counter is still at `old`, or for `None` if it does not exist. Returns whether it did.
    fn swap_counter(
        &mut self,
        name: &str,
        old: Option<Self::Version>,
        new: StoredCounter,
    ) -> Result<bool>;
}

/// How many swaps an advance tries. Each that is lost is one that another client won, so only a huge crowd reaches
/// this.
const MAX_RACES: usize = 200;

/// `Connection::advance_counter` for a store that cannot add: reads the counter, and swaps in the sum.
pub(super) fn advance_by_swap(
    store: &mut impl SwapsCounters,
    name: &str,
    by: Advance,
) -> Result<Option<u64>> {
    for _ in 0..MAX_RACES {
        let Some((StoredCounter { next, step }, version)) = store.read_counter(name)? else {
            return Ok(None);
        };
        if !(by.lowest.into()..=by.highest.into()).contains(&next) {
            return Ok(None);
        }
        let advanced = StoredCounter { next: next + i128::from(by.amount), step };
        if store.swap_counter(name, Some(version), advanced)? {
            return Ok(Some(next as u64));
        }
    }
    Err(Error::store(format!("lost {MAX_RACES} races in a row for a counter"))
        .with_fault(Fault::Busy))
}

impl StoredCounter {
    pub(super) fn encode(self) -> Vec<u8> {
        record::seal(&[("next", &self.next), ("step", &self.step.unwrap_or(1))])
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let [next, step] = record::open(bytes.trim_ascii_end(), ["next", "step"])?;
        Ok(Self { next: number::<i64>(next)?.into(), step: Some(number(step)?) })
    }
}
