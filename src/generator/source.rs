//! Where a generator's worker ids come from.

use std::panic::AssertUnwindSafe;

use super::fixed::Fixed;
use crate::clock::Reading;
use crate::error::Reason;
use crate::lease::LeaseHandle;

pub(crate) enum WorkerSource {
    Fixed(Fixed),
    // A panic cannot leave the handle half changed: its locks guard plain reports.
    Leased(Box<AssertUnwindSafe<LeaseHandle>>),
}

impl WorkerSource {
    /// For a forked child: takes the lease over if nobody is renewing it.
    #[cold]
    pub(super) fn watch(&self, now: Reading) {
        if let Self::Leased(lease) = self {
            lease.watch(now);
        }
    }

    /// Why a call has found no permit for the tick of `now`. It also wakes the renewer.
    pub(super) fn at_ceiling(&self, now: Reading) -> Reason {
        match self {
            Self::Fixed(_) => Reason::Displaced,
            Self::Leased(lease) => Reason::LeaseExpired { renewal_is_near: lease.hurry(now) },
        }
    }
}
