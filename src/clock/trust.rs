//! Whether the counter can stand in for the wall clock.
//!
//! The CPU's can be miscalibrated by 2,000 ppm, differ between cores, and stop in suspend.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::{Reading, SLACK_MICROS, WINDOW_MICROS};
use crate::sys::sync::unlikely;

/// For how long the wall clock is read each millisecond once the counter has disagreed with it.
const DISTRUST_MICROS: u64 = 60_000_000;

/// Judges the counter by an earlier reading. Relaxed: only the anchor's one writer comes here.
#[derive(Default)]
pub(super) struct Trust {
    earlier: [AtomicU64; 3],
    distrust_until: AtomicU64,
}

impl Trust {
    /// Whether the counter has kept pace with time lately. `None` if it stands still.
    #[inline(always)]
    pub(super) fn check(&self, count: u64, now: Reading, counts_per_milli: u64) -> Option<bool> {
        let [then, wall, monotonic] = self.earlier.each_ref().map(|word| word.load(Relaxed));
        let passed = now.monotonic.wrapping_sub(monotonic);
        let counted = count.wrapping_sub(then).wrapping_mul(1000) / counts_per_milli;
        let lag = passed.wrapping_add(SLACK_MICROS).wrapping_sub(counted);
        if lag > passed / 100 + 2 * SLACK_MICROS {
            unlikely();
            // In a suspend only the wall clock goes on, and the counter may do anything.
            if now.wall.saturating_sub(wall) < passed.saturating_add(WINDOW_MICROS) {
                self.distrust_until.store(now.monotonic + DISTRUST_MICROS, Relaxed);
            }
            if count == then {
                return None;
            }
        } else if passed < WINDOW_MICROS {
            // A drift takes longer to show.
            unlikely();
            return Some(now.monotonic >= self.distrust_until.load(Relaxed));
        }
        let new = [count, now.wall, now.monotonic];
        self.earlier.iter().zip(new).for_each(|(word, value)| word.store(value, Relaxed));
        Some(now.monotonic >= self.distrust_until.load(Relaxed))
    }
}
