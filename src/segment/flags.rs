//! Which counters have news for a loader's thread.

use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A flag for each of 64 counters, which a caller raises without a lock or an allocation.
///
/// The caller changes its counter, releases the flag and then unparks the thread. So the thread that
/// lowers the flag sees the change, and one that misses it does not stay parked.
/// Model: `a_loader_that_lowers_a_flag_sees_why_it_was_raised`.
#[derive(Default)]
pub(crate) struct Flags(AtomicU64);

impl Flags {
    pub(crate) const LEN: usize = 64;

    pub(crate) fn raise(&self, index: usize) {
        self.0.fetch_or(1 << (index % Self::LEN), Release);
    }

    /// Lowers them all, and gives those that were up.
    pub(crate) fn take(&self) -> impl Iterator<Item = usize> + use<> {
        let raised = if self.0.load(Relaxed) == 0 { 0 } else { self.0.swap(0, Acquire) };
        let rest = std::iter::successors(Some(raised), |bits| Some(bits & bits.wrapping_sub(1)));
        rest.take_while(|&bits| bits != 0).map(|bits| bits.trailing_zeros() as usize)
    }
}
