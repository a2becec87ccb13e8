//! Which worker ids to ask for. Any choice is safe, since the store decides who gets them. This one avoids needless
//! conflict.

use std::collections::BTreeSet;
use std::ops::Range;

use super::records::Records;
use crate::clock::WRONG_CLOCK_MILLIS;

/// A holder who scatters picks among this many of the lowest free blocks. Each worker id that was ever used keeps a
/// record, so a layout with millions must not get to use them all.
const SCATTER: usize = 1024;
/// A holder who does not scatter picks among this many after a conflict, so that a crowd spreads out.
const SPREAD: usize = 64;
/// A newcomer who scatters reads one *part* of the pool at a time, which has this many worker ids.
const PART: u64 = 32;
/// How many parts it tries before it reads the whole pool.
const PARTS_TRIED: u32 = 3;

/// Stands for the time at which a block becomes free, if waiting will not free it.
pub(super) const FOR_GOOD: u64 = u64::MAX;

/// What a holder should do next.
pub(super) enum Choice {
    Take(Range<u64>),
    /// No block in view is free before this Unix millisecond.
    BusyUntil(u64),
}

/// How good a choice a worker id is, the best first. A block is as good as its worst worker id.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// Its record names this holder.
    Mine,
    /// Never used, released or long expired.
    Free,
    /// Its holder may only be slow, or its clock behind ours.
    JustExpired,
    /// This process uses it as a fixed id, which is harmless only in another series of IDs.
    Fixed,
    /// It cannot be taken before this Unix millisecond.
    BusyUntil(u64),
}

/// The *blocks* that a holder chooses from: runs of `count` adjacent worker ids, from the start of `pool` on.
pub(crate) struct Blocks {
    pub pool: Range<u64>,
    pub count: u64,
    /// The worker ids that this process uses without a lease.
    pub fixed: Vec<Range<u64>>,
    scatters: bool,
    /// The part of the pool that a newcomer who scatters has in view, and how many it has tried.
    part: Option<(Range<u64>, u32)>,
}

/// Who chooses a block, and when.
pub(super) struct Chooser<'a> {
    /// The holder's name.
    pub name: &'a str,
    pub now_millis: u64,
    /// During a quarantine, the pass that a record must have to be taken.
    pub pass: Option<u64>,
    /// How many of the holder's writes in a row were not confirmed, as after races that it lost.
    pub unconfirmed_writes: u64,
    pub random: u64,
}

impl Blocks {
    pub(crate) fn new(pool: Range<u64>, count: u64) -> Self {
        Self { pool, count, fixed: Vec::new(), scatters: false, part: None }
    }

    /// Chooses at random from now on, instead of the lowest block. A newcomer then reads only a part of the pool, or
    /// the time that a crowd takes to start would grow with its square.
    pub(crate) fn scatter(&mut self, random: u64) {
        (self.scatters, self.part) = (true, Some((0..0, 0)));
        self.view_another_part(random);
    }

    /// The worker ids to read and choose from just now.
    pub(super) fn in_view(&self) -> Range<u64> {
        self.part.as_ref().map_or(&self.pool, |part| &part.0).clone()
    }

    /// Moves on to another part, and after a few to the whole pool. False if that was in view already.
    pub(super) fn view_another_part(&mut self, random: u64) -> bool {
        let Some((_, tried)) = self.part.take() else { return false };
        let pool_len = self.pool.end - self.pool.start;
        let part_len = (PART / self.count).max(1) * self.count;
        // A part starts among the first worker ids that belong to a block.
        let reach = (pool_len - pool_len % self.count).min(SCATTER as u64 / PART * part_len);
        let start = self.pool.start + random % reach / part_len * part_len;
        if tried < PARTS_TRIED && part_len < pool_len {
            self.part = Some((start..self.pool.end.min(start + part_len), tried + 1));
        }
        true
    }

    /// Moves on to the whole pool. False if that was in view already.
    pub(super) fn view_all(&mut self) -> bool {
        self.part.take().is_some()
    }

    /// Chooses among the blocks in view, given their `records`.
    pub(super) fn choose(&self, records: &Records, chooser: &Chooser<'_>) -> Choice {
        // How many of the best blocks the choice falls among.
        let spread = match chooser.unconfirmed_writes {
            0 if !self.scatters => 1,
            1 if !self.scatters => SPREAD,
            2 if !self.scatters => 4 * SPREAD,
            _ => SCATTER,
        };
        let rank_block = |first: u64| {
            let ranks =
                (first..first + self.count).map(|worker| self.rank(worker, records, chooser));
            Some((ranks.max()?, first))
        };
        let mut ranked: Vec<_> =
            self.candidates(records, spread).into_iter().filter_map(rank_block).collect();
        ranked.sort_unstable();
        match ranked.first().map_or(Rank::BusyUntil(FOR_GOOD), |best| best.0) {
            Rank::BusyUntil(time) => Choice::BusyUntil(time),
            // Another part may have a better one.
            Rank::JustExpired | Rank::Fixed if self.part.is_some() => {
                Choice::BusyUntil(chooser.now_millis)
            }
            best => {
                let equals = ranked.partition_point(|block| block.0 == best).min(spread);
                let (_, first) = ranked[chooser.random as usize % equals];
                Choice::Take(first..first + self.count)
            }
        }
    }

    /// The first worker id of each block that is worth ranking, since a pool can have millions. These are the blocks
    /// that have a record, and enough from the pool's start and after each fixed run to hold `spread` unused ones.
    fn candidates(&self, records: &Records, spread: usize) -> BTreeSet<u64> {
        let view = self.in_view();
        let enough = (records.sound.len() + records.unreadable.len() + spread) as u64;
        let total = (view.end - view.start) / self.count;
        let after_fixed =
            self.fixed.iter().map(|run| run.end.saturating_sub(view.start).div_ceil(self.count));
        let unused = after_fixed.chain([0]).flat_map(|index| index..total.min(index + enough));
        let used =
            records.sound.keys().map(|worker| worker.saturating_sub(view.start) / self.count);
        unused
            .chain(used)
            .filter(|&index| index < total)
            .map(|index| view.start + index * self.count)
            .collect()
    }

    fn rank(&self, worker: u64, records: &Records, chooser: &Chooser<'_>) -> Rank {
        let (record, now) = (records.sound.get(&worker), chooser.now_millis);
        let is_fixed = self.fixed.iter().any(|run| run.contains(&worker));
        let lacks_pass = |pass| is_fixed || !record.is_some_and(|record| record.has_pass(pass));
        if chooser.pass.is_some_and(lacks_pass) || records.unreadable.contains_key(&worker) {
            return Rank::BusyUntil(FOR_GOOD);
        }
        let rank = match record {
            Some(record) if record.is_held_by(chooser.name) => Rank::Mine,
            Some(record) if now < record.ceiling => Rank::BusyUntil(record.ceiling),
            Some(record)
                if record.holder.is_some() && now - record.ceiling < WRONG_CLOCK_MILLIS =>
            {
                Rank::JustExpired
            }
            _ => Rank::Free,
        };
        if is_fixed { rank.max(Rank::Fixed) } else { rank }
    }
}
