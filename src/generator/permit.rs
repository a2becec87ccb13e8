//! Which cells a generator may use: a run of worker ids, over a range of ticks.

use std::ops::Range;

use super::word::Words;

/// One writer's permit on a generator's words.
///
/// After a `fork`, the renewers of two processes can write to the same words. That is safe, since
/// each grants only what the store has acknowledged to it, and revokes only what it has granted.
/// Model: `two_renewers_on_one_word_each_keep_to_their_own_cells`.
pub(crate) struct Permit {
    words: Words,
    /// The latest grant, as the first ID that it does not allow. It is 0 while there is none.
    granted: u64,
    /// The highest ceiling, a tick, that this writer has granted or found at its start.
    ceiling: u64,
    /// The first tick that was not used under any permit that has been revoked.
    first_unused_tick: u64,
}

impl Permit {
    pub(crate) fn new(words: Words) -> Self {
        Self { ceiling: words.permit().1, words, granted: 0, first_unused_tick: 0 }
    }

    /// Lets calls use the worker ids from `first_worker` on, in `ticks`.
    pub(crate) fn grant(&mut self, first_worker: u64, ticks: Range<u64>) {
        let layout = &self.words.layout;
        let [floor, ceiling] = [ticks.start, ticks.end].map(|tick| tick.min(layout.tick_count()));
        let permit = (ceiling << layout.time_shift()) + (first_worker << layout.worker_shift());
        self.words.grant(floor, permit, self.granted);
        (self.granted, self.ceiling) = (permit, self.ceiling.max(ceiling));
    }

    /// Stops all calls under this permit, and returns the first tick that none of them has used.
    pub(crate) fn revoke(&mut self) -> u64 {
        if self.granted != 0 {
            self.first_unused_tick = self.words.revoke(std::mem::take(&mut self.granted));
        }
        self.first_unused_tick
    }

    /// No call under this permit, or an earlier one, can use this tick or a later one.
    pub(crate) fn ceiling(&self) -> u64 {
        self.ceiling
    }

    /// Whether another process has granted a permit that runs longer than this one.
    pub(crate) fn is_superseded(&self) -> bool {
        self.words.permit().1 > self.ceiling
    }
}
