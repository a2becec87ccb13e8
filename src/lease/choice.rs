//! Which block of worker ids to ask for. Any choice is safe; this one avoids needless conflict.

use std::ops::Range;

use super::records::Workers;

/// How far clocks may disagree before a host is refused, and after which an expired record is
/// taken to be abandoned.
pub(super) const CLOCK_TOLERANCE_MILLIS: u64 = 60_000;
/// After a conflict, rivals spread out over this many of the best blocks, and then over more.
const SPREAD: usize = 64;
/// How many worker ids a newcomer who scatters reads at a time, and how often.
const PART: u64 = 32;
const PARTS_TRIED: u32 = 3;

/// In order of preference.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Mine,
    /// Never used, released or long expired.
    Free,
    /// Its holder may only be slow, or its clock behind ours.
    JustExpired,
    /// This process uses it as a fixed id, which is harmless only in another series of IDs.
    Fixed,
    BusyUntil(u64),
}

/// The blocks of `count` worker ids in `pool`, aligned to its start.
pub(crate) struct Blocks {
    pub pool: Range<u64>,
    pub count: u64,
    /// The worker ids that this process holds without a lease.
    pub fixed: Vec<Range<u64>>,
    scatters: bool,
    /// The part of the pool that a newcomer who scatters is looking at, and how many it has tried.
    part: Option<(Range<u64>, u32)>,
}

impl Blocks {
    pub(crate) fn new(pool: Range<u64>, count: u64) -> Self {
        Self { pool, count, fixed: Vec::new(), scatters: false, part: None }
    }

    /// Chooses at random from now on. A newcomer then reads only a part of the pool, or a crowd's
    /// start would grow with its square.
    pub(crate) fn scatter(&mut self, dice: u64) {
        (self.scatters, self.part) = (true, Some((0..0, 0)));
        self.look_elsewhere(dice);
    }

    /// The worker ids to choose from just now.
    pub(super) fn in_view(&self) -> Range<u64> {
        self.part.as_ref().map_or(&self.pool, |part| &part.0).clone()
    }

    /// Moves on to another part, and after a few to the whole pool. False if that was in view.
    pub(super) fn look_elsewhere(&mut self, dice: u64) -> bool {
        let Some((_, tried)) = self.part.take() else { return false };
        let (len, size) =
            (self.pool.end - self.pool.start, (PART / self.count).max(1) * self.count);
        let start = self.pool.start + dice % (len - len % self.count) / size * size;
        self.part = (tried < PARTS_TRIED && size < len)
            .then(|| (start..self.pool.end.min(start + size), tried + 1));
        true
    }

    pub(super) fn view_all(&mut self) {
        self.part = None;
    }

    /// The block to take, or the time at which the first one expires, which is `u64::MAX` if every
    /// block has an unreadable record. Unless it scatters or has failed, it picks the lowest among equals.
    pub(super) fn choose(
        &self,
        workers: &Workers,
        me: &str,
        now_millis: u64,
        failures: u64,
        dice: u64,
    ) -> Result<Range<u64>, u64> {
        let stored = |worker: u64| match workers.sound.get(&worker) {
            None if workers.unreadable.contains_key(&worker) => Standing::BusyUntil(u64::MAX),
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
        let standing = |worker: u64| match self.fixed.iter().any(|run| run.contains(&worker)) {
            true => stored(worker).max(Standing::Fixed),
            false => stored(worker),
        };
        let pool = self.in_view();
        let block =
            |index: u64| pool.start + index * self.count..pool.start + (index + 1) * self.count;
        // A pool can have millions of blocks, but among this many from its start, and from the end
        // of each fixed run, at least `spread` are unused.
        let spread = match if self.scatters { u64::MAX } else { failures } {
            0 => 1,
            failures => SPREAD << (2 * (failures - 1).min(2)),
        };
        let enough = (workers.sound.len() + workers.unreadable.len() + spread) as u64;
        let after = |run: &Range<u64>| run.end.saturating_sub(pool.start).div_ceil(self.count);
        let total = (pool.end - pool.start) / self.count;
        let looked_at = std::iter::once(0).chain(self.fixed.iter().map(after));
        let mut ranked: Vec<_> = looked_at
            .flat_map(|first| first..total.min(first + enough))
            .filter_map(|index| Some((block(index).map(standing).max()?, index)))
            .collect();
        ranked.sort_unstable();
        match ranked.first().map_or(Standing::BusyUntil(u64::MAX), |best| best.0) {
            Standing::BusyUntil(time) => Err(time),
            // Another part may have a better one.
            Standing::JustExpired | Standing::Fixed if self.part.is_some() => Err(now_millis),
            best => {
                let equals = ranked.partition_point(|rank| rank.0 == best).min(spread);
                Ok(block(ranked[dice as usize % equals].1))
            }
        }
    }
}
