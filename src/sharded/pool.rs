//! The shards of one generator, and who holds them.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::generator::lane::Lane;
use crate::sync::atomic::AtomicBool;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const MAX_SHARDS: usize = 4096;

/// Splits `worker_count` ids into one slice per shard, and a last one for the overflow generator.
pub(crate) fn slices(worker_count: u64, shards: usize) -> Result<Vec<Range<u64>>> {
    if !(1..=MAX_SHARDS).contains(&shards) {
        return Err(Error::config(format!(
            "cannot build {shards} shards: expected 1..={MAX_SHARDS}"
        )));
    }
    let shards = shards as u64;
    if worker_count <= shards {
        return Err(Error::config(format!(
            "{shards} shards need at least {} worker ids, one each and one for threads that find no \
             free shard, but there are {worker_count}",
            shards + 1
        )));
    }
    let each = (worker_count - 1) / shards;
    let owned = (0..shards).map(|shard| shard * each..(shard + 1) * each);
    Ok(owned.chain(std::iter::once(shards * each..worker_count)).collect())
}

pub(crate) struct Pool {
    /// Each shard's lane, and whether it has an owner.
    ///
    /// The flag is taken with Acquire and dropped with Release, so the next owner finds the word
    /// as the last one left it. Uniqueness does not rest on the flag but on the word.
    /// Model: `shards_are_claimed_once_and_the_rest_overflow`.
    lanes: Vec<(Arc<Lane>, AtomicBool)>,
    /// The lane of the threads that have no shard, which without shards is all of them.
    pub shared: Arc<Lane>,
}

/// The ownership of one shard, which ends when this is dropped.
pub(super) struct Seat {
    pool: Arc<Pool>,
    index: usize,
}

impl Pool {
    /// The last of `lanes`, of which there is at least one, is the shared one.
    pub(crate) fn new(lanes: &[Arc<Lane>]) -> Arc<Self> {
        let (owned, shared) = lanes.split_at(lanes.len() - 1);
        let lanes = owned.iter().map(|lane| (Arc::clone(lane), AtomicBool::new(false))).collect();
        Arc::new(Self { lanes, shared: Arc::clone(&shared[0]) })
    }

    pub(super) fn len(&self) -> usize {
        self.lanes.len()
    }

    pub(super) fn take_seat(self: &Arc<Self>) -> Option<Seat> {
        let take = |(_, owned): &(_, AtomicBool)| {
            owned.compare_exchange(false, true, Acquire, Relaxed).is_ok()
        };
        self.lanes.iter().position(take).map(|index| Seat { pool: Arc::clone(self), index })
    }
}

impl Seat {
    pub(super) fn lane(&self) -> &Lane {
        &self.pool.lanes[self.index].0
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.pool.lanes[self.index].1.store(false, Release);
    }
}
