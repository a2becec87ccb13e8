//! The beat: one process-wide counter that sends every generator to its cold path.
//!
//! A generator notes the beat when it checks the time, and trusts that check while the beat is
//! unchanged. The ticker, a manual clock, `close` and the fork hook all bump it, so the fast path
//! learns of any of them by one load. A bump meant for another generator only costs a second look.

use crossbeam_utils::CachePadded;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{Acquire, Release};

/// A value that the beat never has.
pub(crate) const NEVER: u64 = 0;

#[cfg(not(flakegen_loom))]
static BEAT: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(NEVER + 1));
#[cfg(flakegen_loom)]
loom::lazy_static! {
    static ref BEAT: CachePadded<AtomicU64> = CachePadded::new(AtomicU64::new(NEVER + 1));
}

// Acquire and Release: a change is made first and the beat bumped second, and a checker reads the
// beat first and the state second. So it sees the change, or notes a beat that is about to pass.
// Model: `a_clock_change_is_never_hidden_by_a_racing_check`.
#[inline(always)]
pub(crate) fn current() -> u64 {
    BEAT.load(Acquire)
}

pub(crate) fn bump() {
    BEAT.fetch_add(1, Release);
}
