//! Which block of worker ids to ask for. Any choice is safe; this one avoids needless conflict.

use std::ops::Range;

use super::ledger::Records;

/// How far clocks may disagree before a host is refused, and after which an expired record is
/// taken to be abandoned.
pub(super) const CLOCK_TOLERANCE_MILLIS: u64 = 60_000;
/// After a conflict, rivals spread out over this many of the best blocks.
const SPREAD: usize = 64;

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Mine,
    /// Never used, released or long expired.
    Free,
    /// Its holder may only be slow, or its clock behind ours.
    JustExpired,
    BusyUntil(u64),
}

/// The blocks of `count` worker ids in `pool`, aligned to its start.
pub(crate) struct Blocks {
    pub pool: Range<u64>,
    pub count: u64,
}

impl Blocks {
    /// The block to take, or the time at which the first one expires. `dice` picks among equals,
    /// and 0 picks the lowest.
    pub(super) fn choose(
        &self,
        records: &Records,
        me: &str,
        now_millis: u64,
        dice: u64,
    ) -> Result<Range<u64>, u64> {
        let standing = |worker: u64| match records.get(&worker) {
            None => Standing::Free,
            Some(record) => {
                match (record.holder.as_deref(), now_millis.checked_sub(record.ceiling)) {
                    (Some(holder), _) if holder == me => Standing::Mine,
                    (_, None) => Standing::BusyUntil(record.ceiling),
                    (Some(_), Some(..CLOCK_TOLERANCE_MILLIS)) => Standing::JustExpired,
                    _ => Standing::Free,
                }
            }
        };
        let block = |index: u64| {
            self.pool.start + index * self.count..self.pool.start + (index + 1) * self.count
        };
        // A pool can have millions of blocks, but among this many, at least SPREAD are unused.
        let looked_at =
            ((self.pool.end - self.pool.start) / self.count).min((records.len() + SPREAD) as u64);
        let ranked: Vec<_> = (0..looked_at)
            .filter_map(|index| Some((block(index).map(standing).max()?, index)))
            .collect();
        match ranked.iter().min().map_or(Standing::BusyUntil(u64::MAX), |best| best.0) {
            Standing::BusyUntil(time) => Err(time),
            best => {
                let equals: Vec<_> =
                    ranked.iter().filter(|rank| rank.0 == best).take(SPREAD).collect();
                Ok(block(equals[dice as usize % equals.len()].1))
            }
        }
    }
}
