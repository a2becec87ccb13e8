//! Where a generator's worker ids come from.

use super::fixed::Fixed;
use crate::clock::Reading;
use crate::error::Reason;
use crate::lease::LeaseHandle;

pub(crate) enum WorkerSource {
    Fixed(Fixed),
    Leased(Box<LeaseHandle>),
}

impl WorkerSource {
    /// For a forked child: takes the lease over if nobody is renewing it.
    #[cold]
    pub(super) fn take_over_if_overdue(&self, now: Reading) {
        if let Self::Leased(lease) = self {
            lease.take_over_if_overdue(now);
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
