//! A row of IDs that one owner took from its lane, and hands out with no atomic write.

use crate::clock::{Counter, Freshness};
use crate::error::Result;
use crate::generator::issuer::{Issuer, Want};
use crate::generator::lane::Lane;
use crate::id::Id;

#[derive(Clone, Copy)]
pub(super) struct Row {
    /// The last ID handed out.
    pub last: u64,
    pub bounds: Bounds,
}

/// The part of a row that the fast path only reads.
#[derive(Clone, Copy)]
pub(super) struct Bounds {
    limit: u64,
    step: u64,
    freshness: Freshness,
    counter: Option<&'static Counter>,
}

impl Bounds {
    #[inline(always)]
    pub(super) fn after(&self, last: u64) -> Option<u64> {
        let timed = || (self.freshness.deadline, self.counter);
        (last < self.limit && Freshness::holds(self.freshness.beat, timed))
            .then(|| last + self.step)
    }
}

impl Row {
    pub(super) const EMPTY: Self = Self {
        last: 0,
        bounds: Bounds { limit: 0, step: 0, freshness: Freshness::STALE, counter: None },
    };

    #[inline(always)]
    pub(super) fn next(&mut self) -> Option<Id> {
        self.last = self.bounds.after(self.last)?;
        Some(Id::from_bits(self.last))
    }

    #[inline(always)]
    pub(super) fn next_or_renew(&mut self, issuer: &Issuer, lane: &Lane) -> Result<Id> {
        self.next().map_or_else(|| self.renew(issuer, lane), Ok)
    }

    /// Trades what is left of this row for a new one, and returns the new one's first ID.
    #[cold]
    pub(super) fn renew(&mut self, issuer: &Issuer, lane: &Lane) -> Result<Id> {
        self.give_back(lane);
        let taken = issuer.take(lane, Want::RestOfRow)?;
        self.last = taken.first;
        self.bounds = Bounds {
            limit: taken.row_last,
            step: lane.grid.step,
            freshness: taken.freshness,
            counter: issuer.clock.counter,
        };
        Ok(Id::from_bits(taken.first))
    }

    pub(super) fn try_fill(
        &mut self,
        issuer: &Issuer,
        lane: &Lane,
        ids: &mut [Id],
    ) -> Result<usize> {
        self.give_back(lane);
        issuer.take_into(lane, ids)
    }

    pub(super) fn give_back(&mut self, lane: &Lane) {
        lane.give_back(self.bounds.limit, self.last);
        *self = Self::EMPTY;
    }
}
