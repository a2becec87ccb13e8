//! Which block of worker ids to ask for. Any choice is safe; this one avoids needless conflict.

use std::ops::Range;

use super::records::Workers;
use super::time::CLOCK_TOLERANCE_MILLIS;

/// After a conflict, newcomers spread out over this many of the best blocks, and then over more.
const SPREAD: usize = 64;
/// A newcomer who scatters reads one part of this many worker ids at a time.
const PART: u64 = 32;
/// How many parts it tries before it reads the whole pool.
const PARTS_TRIED: u32 = 3;
/// It picks among this many parts at the start of the pool. Each worker id that was ever used keeps
/// a record, so a layout with millions must not get to use them all.
const PARTS: u64 = 32;

/// How good a choice a worker id is, the best first.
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
    /// The part of the pool that a newcomer who scatters has in view, and how many it has tried.
    part: Option<(Range<u64>, u32)>,
}

impl Blocks {
    pub(crate) fn new(pool: Range<u64>, count: u64) -> Self {
        Self { pool, count, fixed: Vec::new(), scatters: false, part: None }
    }

    /// Chooses at random from now on. A newcomer then reads only a part of the pool, or a crowd's
    /// start would grow with its square.
    pub(crate) fn scatter(&mut self, random: u64) {
        (self.scatters, self.part) = (true, Some((0..0, 0)));
        self.view_another_part(random);
    }

    /// The worker ids to choose from just now.
    pub(super) fn in_view(&self) -> Range<u64> {
        self.part.as_ref().map_or(&self.pool, |part| &part.0).clone()
    }

    /// Moves on to another part, and after a few to the whole pool. False if that was in view.
    pub(super) fn view_another_part(&mut self, random: u64) -> bool {
        let Some((_, tried)) = self.part.take() else { return false };
        let (len, size) =
            (self.pool.end - self.pool.start, (PART / self.count).max(1) * self.count);
        let whole_blocks = (len - len % self.count).min(PARTS * size);
        let start = self.pool.start + random % whole_blocks / size * size;
        self.part = (tried < PARTS_TRIED && size < len)
            .then(|| (start..self.pool.end.min(start + size), tried + 1));
        true
    }

    /// False if the whole pool was in view already.
    pub(super) fn view_all(&mut self) -> bool {
        self.part.take().is_some()
    }

    /// As [`choose`](Self::choose), but only among the blocks that were released with the `pass` of
    /// a quarantine. The time is `u64::MAX` if there is none.
    pub(super) fn choose_released(
        &self,
        workers: &Workers,
        pass: u64,
        now_millis: u64,
        random: u64,
    ) -> Result<Range<u64>, u64> {
        let free_from = |worker: u64| match workers.sound.get(&worker) {
            _ if self.fixed.iter().any(|run| run.contains(&worker)) => u64::MAX,
            Some(record) if record.has_pass(pass) => record.ceiling,
            _ => u64::MAX,
        };
        let (mut ready, mut soonest) = (Vec::new(), u64::MAX);
        let starts_a_block = |first: &&u64| (*first - self.pool.start).is_multiple_of(self.count);
        for &first in workers.sound.keys().filter(starts_a_block) {
            let block = first..first + self.count;
            match block.clone().map(free_from).max().unwrap_or(u64::MAX) {
                time if time <= now_millis => ready.push(block),
                time => soonest = soonest.min(time),
            }
        }
        ready.get(random as usize % ready.len().max(1)).cloned().ok_or(soonest)
    }

    /// The block to take, or the time at which the first one expires, which is `u64::MAX` if every
    /// block has an unreadable record. Unless it scatters or has failed, it picks the lowest among equals.
    pub(super) fn choose(
        &self,
        workers: &Workers,
        me: &str,
        now_millis: u64,
        failures: u64,
        random: u64,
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
        let firsts = std::iter::once(0).chain(self.fixed.iter().map(after));
        let mut ranked: Vec<_> = firsts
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
                Ok(block(ranked[random as usize % equals].1))
            }
        }
    }
}
