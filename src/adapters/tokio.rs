//! Calls that do not block the runtime.
//!
//! Generating only sleeps between calls that never wait, so dropping it at any point can skip IDs
//! but never repeat one. It needs a runtime with its timer enabled. Opening a store, and building or
//! closing a generator, run on a thread of their own, which cleans up after a caller that has gone. Counters need no
//! thread: the store's queue wakes their callers.

use tokio::sync::oneshot;

use crate::error::{Error, ErrorKind, Result};
use crate::generator::wait::Filling;
use crate::segment::wait::Wait;
use crate::{
    Counters, Generator, GeneratorBuilder, Id, Segments, SegmentsBuilder, Shard, ShardedGenerator,
    Store,
};

/// Repeats `try_fill` until `ids` is full, and sleeps on tokio's timer in between.
async fn fill(
    generator: &Generator,
    ids: &mut [Id],
    try_fill: impl FnMut(&mut [Id]) -> Result<usize>,
) -> Result<()> {
    let mut filling = Filling::new(generator, ids, try_fill);
    while let Some(time) = filling.advance()? {
        tokio::time::sleep(time).await;
    }
    Ok(())
}

/// `work` is told whether its caller has gone. Not `spawn_blocking`, which a runtime that shuts
/// down would wait for.
async fn in_background<T: Send + 'static>(
    work: impl FnOnce(&dyn Fn() -> bool) -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = oneshot::channel();
    crate::sys::threads::spawn("flakegen-async", move || {
        let outcome = work(&|| sender.is_closed());
        sender.send(outcome).ok();
    })?;
    outcome
        .await
        .unwrap_or_else(|_| Err(Error::new(ErrorKind::System, "a background thread panicked")))
}

impl Store {
    /// [`open`](Self::open) without blocking the runtime. Safe to cancel. Needs the `tokio` feature.
    ///
    /// # Errors
    ///
    /// As for `open`.
    pub async fn open_async(url: &str) -> Result<Self> {
        let url = url.to_owned();
        in_background(move |_| Self::open(&url)).await
    }

    /// [`with_backend`](Self::with_backend) without blocking the runtime, so `connect` may use it.
    /// Safe to cancel.
    ///
    /// # Errors
    ///
    /// As for `with_backend`.
    pub async fn with_backend_async<B: crate::backend::Backend + Send + 'static>(
        name: &'static str,
        connect: impl Fn() -> Result<B> + Send + Sync + 'static,
    ) -> Result<Self> {
        in_background(move |_| Self::with_backend(name, connect)).await
    }
}

impl GeneratorBuilder {
    /// [`build`](Self::build) without blocking the runtime. If it is cancelled, a lease that it
    /// got is released. Needs the `tokio` feature.
    ///
    /// Dropping this generator never blocks either: its lease is released in the background. Await
    /// [`close_async`](Generator::close_async) before the process ends, or the lease is left to expire.
    ///
    /// # Errors
    ///
    /// As for `build`.
    pub async fn build_async(self) -> Result<Generator> {
        in_background(|is_cancelled| Ok(self.assemble(None, Some(is_cancelled))?.overflow)).await
    }

    /// As [`build_async`](Self::build_async), for [`build_sharded`](Self::build_sharded).
    ///
    /// # Errors
    ///
    /// As for `build_sharded`.
    pub async fn build_sharded_async(self, shards: usize) -> Result<ShardedGenerator> {
        in_background(move |is_cancelled| self.assemble(Some(shards), Some(is_cancelled))).await
    }
}

impl SegmentsBuilder {
    /// [`build`](Self::build) without blocking the runtime. If it is cancelled, a range may be
    /// skipped. Needs the `tokio` feature.
    ///
    /// # Errors
    ///
    /// As for `build`.
    pub async fn build_async(self) -> Result<Segments> {
        self.build_by(Wait::Async).await
    }
}

#[cfg(feature = "dated")]
impl crate::DatedSegmentsBuilder {
    /// [`build`](Self::build) without blocking the runtime. Needs the `tokio` feature.
    ///
    /// # Errors
    ///
    /// As for `build`.
    pub async fn build_async(self) -> Result<crate::DatedSegments> {
        self.build_by(Wait::Async).await
    }
}

#[cfg(feature = "dated")]
impl crate::DatedSegments {
    /// [`next_number`](Self::next_number) without blocking the runtime. If it is cancelled, a number may be
    /// skipped. Needs the `tokio` feature.
    ///
    /// # Errors
    ///
    /// As for `next_number`.
    pub async fn next_number_async(&self) -> Result<crate::DatedNumber> {
        Ok(self.next_numbers_async(1).await?[0])
    }

    /// The same for [`next_numbers`](Self::next_numbers).
    ///
    /// # Errors
    ///
    /// As for `next_numbers`.
    pub async fn next_numbers_async(&self, count: usize) -> Result<Vec<crate::DatedNumber>> {
        self.next_numbers_by(Wait::Async, count).await
    }
}

impl Counters {
    /// [`get`](Self::get) without blocking the runtime. Safe to cancel. Needs the `tokio` feature.
    ///
    /// # Errors
    ///
    /// As for `get`.
    pub async fn get_async(&self, name: &str) -> Result<Segments> {
        self.open_plain(Wait::Async, name).await
    }

    /// The same for [`dated`](Self::dated).
    ///
    /// # Errors
    ///
    /// As for `dated`.
    #[cfg(feature = "dated")]
    pub async fn dated_async(
        &self,
        name: &str,
        period: crate::Period,
        zone: &str,
    ) -> Result<crate::DatedSegments> {
        self.open_dated(Wait::Async, name, period, zone).await
    }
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
        fill(self, ids, |rest| self.try_fill(rest)).await
    }

    /// [`close`](Self::close) without blocking the runtime. Once it has been polled, the generator
    /// is closed and the release goes on, even if it is cancelled.
    ///
    /// # Errors
    ///
    /// As for `close`.
    pub async fn close_async(&self) -> Result<()> {
        self.anchor.close();
        let ids = self.clone();
        in_background(move |_| ids.close()).await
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
        fill(&self.overflow, ids, |rest| self.try_fill(rest)).await
    }

    /// As [`Generator::close_async`].
    ///
    /// # Errors
    ///
    /// As for [`close`](Self::close).
    pub async fn close_async(&self) -> Result<()> {
        self.overflow.close_async().await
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
        fill(&self.ids.clone(), ids, |rest| self.try_fill(rest)).await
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
        self.fill_by(Wait::Async, ids).await
    }
}
