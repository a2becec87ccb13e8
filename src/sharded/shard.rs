//! A shard as an owned handle.

use std::fmt;
use std::sync::Arc;

use super::pool::Seat;
use super::row::Row;
use crate::error::Result;
use crate::generator::issuer::Issuer;
use crate::generator::wait::Patience;
use crate::id::Id;

/// One shard of a [`ShardedGenerator`](super::ShardedGenerator), owned outright: the fastest way
/// to single IDs.
///
/// Its IDs rise. They are distinct from those of other shards, but comparing the two does not tell
/// which came first. Dropping it returns it to its generator.
pub struct Shard {
    row: Row,
    seat: Seat,
    pub(crate) issuer: Arc<Issuer>,
}

impl Shard {
    pub(super) fn new(issuer: Arc<Issuer>, seat: Seat) -> Self {
        Self { row: Row::EMPTY, seat, issuer }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`Generator::next_id`](crate::Generator::next_id).
    #[inline(always)]
    pub fn next_id(&mut self) -> Result<Id> {
        match self.row.next() {
            Some(id) => Ok(id),
            None => self.wait_for_row(),
        }
    }

    /// Returns the next ID, and never waits.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_next_id`](crate::Generator::try_next_id).
    #[inline(always)]
    pub fn try_next_id(&mut self) -> Result<Id> {
        match self.row.next() {
            Some(id) => Ok(id),
            None => self.row.renew(&self.issuer, self.seat.lane()),
        }
    }

    /// Fills `ids` with rising IDs.
    ///
    /// # Errors
    ///
    /// As for [`Generator::fill`](crate::Generator::fill).
    pub fn fill(&mut self, ids: &mut [Id]) -> Result<()> {
        Patience::new(&self.issuer)
            .fill(ids, |rest| self.row.try_fill(&self.issuer, self.seat.lane(), rest))
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`](crate::Generator::try_fill).
    pub fn try_fill(&mut self, ids: &mut [Id]) -> Result<usize> {
        self.row.try_fill(&self.issuer, self.seat.lane(), ids)
    }

    #[cold]
    fn wait_for_row(&mut self) -> Result<Id> {
        Patience::new(&self.issuer).retry(|| self.row.renew(&self.issuer, self.seat.lane()))
    }
}

impl Drop for Shard {
    fn drop(&mut self) {
        self.row.give_back(self.seat.lane());
    }
}

impl fmt::Debug for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shard").field("layout", &self.issuer.layout).finish_non_exhaustive()
    }
}
