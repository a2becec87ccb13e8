//! Keeps `id % n` even at low traffic, where every ID would otherwise have sequence 0.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::Layout;

/// 2^64 divided by the golden ratio. Its multiples spread more evenly than random numbers, and so
/// does every second or third of them, which is what each of several tables gets.
const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

pub(crate) struct QuietStart {
    /// A sixteenth of one worker's sequence.
    spread: u64,
    /// Only evenness depends on this, so it needs no ordering and no model.
    turn: AtomicU64,
}

impl QuietStart {
    /// `None` where the sequence is not the lowest field, or is too short to spare any.
    pub(crate) fn new(layout: &Layout, seed: u64) -> Option<Self> {
        let spread = (1 << layout.sequence_bits()) / 16;
        (layout.sequence_shift() == 0 && spread > 0)
            .then(|| Self { spread, turn: AtomicU64::new(seed) })
    }

    /// Where a tick starts, given how far the one just before it got.
    pub(super) fn first_index(&self, used_before: u64) -> u64 {
        if used_before > 2 * self.spread {
            return 0;
        }
        // The top bits of the multiple are the even ones, and `id % n` looks at the bottom.
        self.turn.fetch_add(1, Relaxed).wrapping_mul(GOLDEN).reverse_bits() & (self.spread - 1)
    }
}
