//! Which thread owns which cells: each shard has a slice of the worker ids.

mod local;
mod shard;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use shard::Shard;
use shard::{Claim, Place};

use crate::error::{Error, ErrorKind, Result};
use crate::generator::Generator;
use crate::generator::wait::{self, Filling};
use crate::id::Id;
use crate::layout::Layout;
use crate::status::Status;

const MAX_SHARDS: usize = 4096;

/// Issues IDs from one shard per thread, so that threads do not contend.
///
/// A thread's first call gives it a free shard for the rest of its life. Threads that find none
/// share an overflow [`Generator`], also for life; they neither fail nor lock. IDs are unique, and
/// rise on each thread, but those of two threads do not tell which came first. Clones share the
/// shards.
///
/// ```
/// let ids = flakegen::Generator::builder().workers(256..512).build_sharded(2)?;
/// let id = ids.next_id()?;
///
/// let mut shard = ids.take_shard()?;
/// assert_ne!(shard.next_id()?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct ShardedGenerator {
    pub(crate) overflow: Generator,
    shards: Arc<[Place]>,
}

impl ShardedGenerator {
    pub(crate) fn new(overflow: Generator, shards: usize) -> Self {
        let shards = (0..shards).map(|shard| Place::new(overflow.shared.words.of_shard(shard)));
        Self { shards: shards.collect(), overflow }
    }

    /// Returns this thread's next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`Generator::next_id`].
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        local::next(self).map_or_else(|| self.next_slowly(true), Ok)
    }

    /// Returns this thread's next ID, and never waits.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_next_id`].
    #[inline(always)]
    pub fn try_next_id(&self) -> Result<Id> {
        local::next(self).map_or_else(|| self.next_slowly(false), Ok)
    }

    /// Fills `ids` with rising IDs.
    ///
    /// # Errors
    ///
    /// As for [`Generator::fill`].
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Filling::new(&self.overflow, ids, |rest| self.try_fill(rest)).block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`].
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        let filled = local::with_shard(self, |batch, word| {
            let word = word.unwrap_or(&self.overflow.word);
            batch.give_back(word);
            self.overflow.take_into(word, ids)
        });
        filled.unwrap_or_else(|| self.fill_while_exiting(ids))
    }

    /// Takes a free shard, until the handle is dropped.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NoFreeShard`] if threads and handles hold them all.
    pub fn take_shard(&self) -> Result<Shard> {
        let claim = Claim::take(&self.shards).ok_or_else(|| {
            let message =
                format!("all {} shards are held by threads or handles", self.shards.len());
            Error::new(ErrorKind::NoFreeShard, message)
        })?;
        Ok(Shard::new(self.overflow.clone(), claim))
    }

    /// The layout of the IDs.
    pub fn layout(&self) -> Layout {
        self.overflow.layout()
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> Status {
        self.overflow.status()
    }

    /// Stops this generator, its clones and its shards, and gives up their worker ids.
    ///
    /// # Errors
    ///
    /// As for [`Generator::close`].
    pub fn close(&self) -> Result<()> {
        self.overflow.close()
    }

    #[cold]
    #[inline(never)]
    fn next_slowly(&self, waits: bool) -> Result<Id> {
        let ids = &self.overflow;
        let attempt = || {
            let id = local::with_shard(self, |batch, word| match word {
                Some(word) => batch.next_slowly(ids, word),
                None => ids.try_next_id(),
            });
            let mut one = [Id::MIN];
            id.unwrap_or_else(|| self.fill_while_exiting(&mut one).map(|_| one[0]))
        };
        attempt().or_else(|e| if waits { wait::for_one(ids, attempt) } else { Err(e) })
    }

    /// An exiting thread no longer knows its shard, so it goes on above all of them.
    fn fill_while_exiting(&self, ids: &mut [Id]) -> Result<usize> {
        loop {
            let lasts =
                self.overflow.shared.words.iter().map(|word| (word, word.last.load(Relaxed)));
            let (highest, last) = lasts.max_by_key(|w| w.1).unwrap_or((&self.overflow.word, 0));
            let filled = self.overflow.take_into(highest, ids)?;
            // Its owner may have given IDs back meanwhile.
            if ids.first().is_none_or(|id| id.bits() > last) {
                return Ok(filled);
            }
        }
    }
}

/// Checks that `worker_count` ids can be split among `shards`.
pub(crate) fn check_count(worker_count: u64, shards: usize) -> Result<()> {
    if !(1..=MAX_SHARDS).contains(&shards) {
        let message = format!("cannot build {shards} shards: expected 1..={MAX_SHARDS}");
        return Err(Error::config(message));
    }
    let shards = shards as u64;
    if worker_count <= shards {
        return Err(Error::config(format!(
            "{shards} shards need at least {} worker ids, one each and one for threads that find no \
             free shard, but there are {worker_count}",
            shards + 1
        )));
    }
    Ok(())
}

impl fmt::Debug for ShardedGenerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedGenerator")
            .field("shards", &self.shards.len())
            .field("layout", &self.layout())
            .field("status", &self.status())
            .finish()
    }
}
