//! Which thread owns which cells: each shard has a slice of the worker ids.

mod local;
pub(crate) mod pool;
mod row;
mod shard;

use std::fmt;
use std::sync::Arc;

use pool::Pool;
pub use shard::Shard;

use crate::error::{Error, ErrorKind, Result};
use crate::generator::issuer::Issuer;
use crate::generator::wait::Patience;
use crate::generator::{Generator, Status};
use crate::id::Id;
use crate::layout::Layout;

/// Issues IDs from one shard per thread, so that threads do not contend.
///
/// A thread's first call gives it a free shard for the rest of its life. Threads that find none
/// share an overflow [`Generator`], also for life; they neither fail nor lock. IDs are unique, and
/// rise on each thread, but those of two threads do not tell which came first. Clones share the
/// shards.
///
/// ```
/// let ids = flakegen::Generator::builder().workers(0..256).build_sharded(2)?;
/// let id = ids.next_id()?;
///
/// let mut shard = ids.take_shard()?;
/// assert_ne!(shard.next_id()?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct ShardedGenerator(Arc<Shared>);

struct Shared {
    pool: Arc<Pool>,
    overflow: Generator,
}

/// The address of a `Shared`, by which a thread finds its shard.
type Owner = usize;

impl ShardedGenerator {
    pub(crate) fn new(pool: Arc<Pool>, overflow: Generator) -> Self {
        Self(Arc::new(Shared { pool, overflow }))
    }

    /// Returns this thread's next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`Generator::next_id`].
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        match local::next_in_row(Arc::as_ptr(&self.0).addr()) {
            Some(id) => Ok(id),
            None => self.wait_off_row(),
        }
    }

    /// Returns this thread's next ID, and never waits.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_next_id`].
    #[inline(always)]
    pub fn try_next_id(&self) -> Result<Id> {
        match local::next_in_row(Arc::as_ptr(&self.0).addr()) {
            Some(id) => Ok(id),
            None => self.try_off_row(),
        }
    }

    /// Fills `ids` with rising IDs.
    ///
    /// # Errors
    ///
    /// As for [`Generator::fill`].
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Patience::new(self.issuer()).fill(ids, |rest| self.try_fill(rest))
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is.
    ///
    /// # Errors
    ///
    /// As for [`Generator::try_fill`].
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        let overflow = &self.0.overflow;
        local::with_shard(&self.0, |row, lane| row.try_fill(&overflow.issuer, lane, ids))
            .unwrap_or_else(|| overflow.try_fill(ids))
    }

    /// Takes a free shard, until the handle is dropped.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::NoFreeShard`] if threads and handles hold them all, and [`ErrorKind::Forked`]
    /// in a child.
    pub fn take_shard(&self) -> Result<Shard> {
        let Shared { pool, overflow } = &*self.0;
        overflow.issuer.origin.check()?;
        let seat = pool.take_seat().ok_or_else(|| {
            let message = format!("all {} shards are held by threads or handles", pool.len());
            Error::new(ErrorKind::NoFreeShard, message)
        })?;
        Ok(Shard::new(Arc::clone(&overflow.issuer), seat))
    }

    /// The layout of the IDs.
    pub fn layout(&self) -> Layout {
        self.0.overflow.layout()
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> Status {
        self.0.overflow.status()
    }

    /// Stops this generator, its clones and its shards, and gives up their worker ids.
    ///
    /// # Errors
    ///
    /// As for [`Generator::close`].
    pub fn close(&self) -> Result<()> {
        self.0.overflow.close()
    }

    pub(crate) fn issuer(&self) -> &Issuer {
        &self.0.overflow.issuer
    }

    #[cold]
    fn try_off_row(&self) -> Result<Id> {
        let overflow = &self.0.overflow;
        local::with_shard(&self.0, |row, lane| row.next_or_renew(&overflow.issuer, lane))
            .unwrap_or_else(|| overflow.try_next_id())
    }

    #[cold]
    fn wait_off_row(&self) -> Result<Id> {
        Patience::new(self.issuer()).retry(|| self.try_off_row())
    }
}

impl fmt::Debug for ShardedGenerator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardedGenerator")
            .field("shards", &self.0.pool.len())
            .field("layout", &self.layout())
            .field("status", &self.status())
            .finish()
    }
}
