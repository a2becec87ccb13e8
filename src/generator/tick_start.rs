//! Where in its sequence a tick starts.

use std::hint::select_unpredictable;
use std::sync::atomic::Ordering::Relaxed;

use super::word::Word;
use crate::layout::Layout;

/// A tick that follows a busy one starts at 0, to use all its room. After a quiet one it starts a
/// varying way in: at low traffic every ID would otherwise have sequence 0, and `id % n` be uneven.
#[derive(Clone, Copy)]
pub(crate) struct TickStart {
    /// A last ID at most this far below a tick was an eighth of a sequence into the tick before.
    busy_gap: u64,
    /// The furthest start: under a sixteenth of a sequence.
    mask: u64,
}

impl TickStart {
    pub(crate) fn new(layout: &Layout, varies: bool) -> Self {
        let sequence_len = 1 << layout.sequence_bits();
        // Only where the sequence is the lowest field does it decide `id % n`.
        let mask = if varies && layout.sequence_shift() == 0 { (sequence_len - 1) / 16 } else { 0 };
        Self { busy_gap: (1 << layout.time_shift()) - sequence_len / 8, mask }
    }

    /// How many IDs to skip from `first`, unless the word's `last` has reached that tick already.
    #[inline(always)]
    pub(super) fn after(&self, word: &Word, first: u64, last: u64) -> Option<u64> {
        // Found by search: in its multiples, and in every second, third or fourth of them as each
        // of several tables gets, the bits from 16 up are more even than random numbers.
        const STRIDE: u64 = 0x7a9b_4997;
        (last < first).then(|| {
            // Only evenness depends on the turn, so a racing thread may overwrite it.
            let turn = word.turn.load(Relaxed).wrapping_add(STRIDE);
            word.turn.store(turn, Relaxed);
            select_unpredictable(first - last > self.busy_gap, (turn >> 16) & self.mask, 0)
        })
    }
}
