//! Waits that do not block the runtime.
//!
//! Each one only sleeps between calls that never wait, so dropping it at any point can skip IDs
//! but never repeat one. They need a runtime with its timer enabled.

use std::time::Duration;

use tokio::time::sleep;

use crate::error::Result;
use crate::generator::slow_path::Shared;
use crate::generator::wait::Filling;
use crate::segment;
use crate::{Generator, Id, Segments, Shard, ShardedGenerator};

/// The resolution of tokio's timer.
const POLL: Duration = Duration::from_millis(1);

async fn fill(
    shared: &Shared,
    ids: &mut [Id],
    try_fill: impl FnMut(&mut [Id]) -> Result<usize>,
) -> Result<()> {
    let mut filling = Filling::new(shared, ids, try_fill);
    while let Some(time) = filling.advance()? {
        sleep(time).await;
    }
    Ok(())
}

/// Keeps the fast path as it is, and turns to `fill` only to wait.
async fn next(ready: Result<Id>, fill: impl AsyncFnOnce(&mut [Id]) -> Result<()>) -> Result<Id> {
    let mut ids = [Id::MIN];
    if ready.is_ok() { ready } else { fill(&mut ids).await.map(|()| ids[0]) }
}

impl Generator {
    /// [`next_id`](Self::next_id) without blocking the runtime. Safe to cancel. Needs the `tokio`
    /// feature.
    ///
    /// # Errors
    ///
    /// As for `next_id`.
    pub async fn next_id_async(&self) -> Result<Id> {
        next(self.try_next_id(), async |ids| self.fill_async(ids).await).await
    }

    /// [`fill`](Self::fill) without blocking the runtime. If it is cancelled, discard the slice.
    ///
    /// # Errors
    ///
    /// As for `fill`.
    pub async fn fill_async(&self, ids: &mut [Id]) -> Result<()> {
        fill(&self.shared, ids, |rest| self.try_fill(rest)).await
    }
}

impl ShardedGenerator {
    /// As [`Generator::next_id_async`]. IDs rise on each thread, so they need not rise in a task
    /// that moves between threads.
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id).
    pub async fn next_id_async(&self) -> Result<Id> {
        next(self.try_next_id(), async |ids| self.fill_async(ids).await).await
    }

    /// As [`Generator::fill_async`], and with the same caveat on order.
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill).
    pub async fn fill_async(&self, ids: &mut [Id]) -> Result<()> {
        fill(&self.overflow.shared, ids, |rest| self.try_fill(rest)).await
    }
}

impl Shard {
    /// As [`Generator::next_id_async`].
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id).
    pub async fn next_id_async(&mut self) -> Result<Id> {
        next(self.try_next_id(), async |ids| self.fill_async(ids).await).await
    }

    /// As [`Generator::fill_async`].
    ///
    /// # Errors
    ///
    /// As for [`fill`](Self::fill).
    pub async fn fill_async(&mut self, ids: &mut [Id]) -> Result<()> {
        fill(&self.ids.shared.clone(), ids, |rest| self.try_fill(rest)).await
    }
}

impl Segments {
    /// [`next_id`](Self::next_id) without blocking the runtime. Safe to cancel. Needs the `tokio`
    /// feature.
    ///
    /// # Errors
    ///
    /// As for `next_id`.
    pub async fn next_id_async(&self) -> Result<Id> {
        let mut ids = [Id::MIN];
        match self.next_in_range() {
            Some(id) => Ok(id),
            None => self.fill_async(&mut ids).await.map(|()| ids[0]),
        }
    }

    /// [`fill`](Self::fill) without blocking the runtime. If it is cancelled, discard the slice.
    ///
    /// # Errors
    ///
    /// As for `fill`.
    pub async fn fill_async(&self, ids: &mut [Id]) -> Result<()> {
        let mut filling = segment::wait::Filling::new(self, ids);
        while let Some(left) = filling.advance()? {
            sleep(left.min(POLL)).await;
        }
        Ok(())
    }
}
