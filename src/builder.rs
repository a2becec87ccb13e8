//! Joins a layout, a clock and a source of worker ids into a generator.

use std::ops::Range;

use std::time::Duration;

use crate::clock::Clock;
use crate::error::{Error, Reason, Result};
use crate::generator::anchor::Anchor;
use crate::generator::fixed::Fixed;
use crate::generator::sharded::{self, ShardedGenerator};
use crate::generator::source::WorkerSource;
use crate::generator::ticker::Ticker;
use crate::generator::word::Words;
use crate::generator::{Generator, Shared};
use crate::human::date::Date;
use crate::layout::Layout;
use crate::lease::Lease;

/// Builds a [`Generator`] or a [`ShardedGenerator`]. Only the worker ids have no default.
///
/// ```
/// use flakegen::{Clock, Generator, Layout};
///
/// let ids = Generator::builder()
///     .layout(Layout::SONYFLAKE)
///     .workers(0..128)
///     .clock(Clock::coarse())
///     .build()?;
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GeneratorBuilder {
    layout: Layout,
    clock: Clock,
    workers: Option<WorkerChoice>,
    max_wait: Option<Duration>,
    quiet_start: bool,
    is_private: bool,
}

#[derive(Clone, Debug)]
enum WorkerChoice {
    Fixed(Range<u64>),
    Leased(Lease),
}

impl Generator {
    /// A generator for one worker id, on [`Layout::DEFAULT`] and the precise clock.
    ///
    /// Processes of one user on one host can share a worker id. No other host may use it.
    ///
    /// # Errors
    ///
    /// As for [`GeneratorBuilder::build`].
    pub fn new(worker: u64) -> Result<Self> {
        Self::builder().worker(worker).build()
    }

    /// Starts a generator with other settings.
    pub fn builder() -> GeneratorBuilder {
        GeneratorBuilder {
            layout: Layout::DEFAULT,
            clock: Clock::precise(),
            workers: None,
            max_wait: None,
            quiet_start: true,
            is_private: false,
        }
    }
}

impl GeneratorBuilder {
    /// The shape of the IDs. The default is [`Layout::DEFAULT`].
    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = layout;
        self
    }

    /// The clock. The default is [`Clock::precise`].
    pub fn clock(mut self, clock: Clock) -> Self {
        self.clock = clock;
        self
    }

    /// Uses one fixed worker id, which no other host or user may use.
    pub fn worker(self, worker: u64) -> Self {
        self.workers(crate::layout::only(worker))
    }

    /// Uses a run of fixed worker ids. Each adds a full sequence to every tick.
    pub fn workers(mut self, workers: Range<u64>) -> Self {
        self.workers = Some(WorkerChoice::Fixed(workers));
        self
    }

    /// Leases the worker ids from a store, instead of fixing them.
    pub fn lease(mut self, lease: Lease) -> Self {
        self.workers = Some(WorkerChoice::Leased(lease));
        self
    }

    /// The longest that one `next_id` or `fill` may wait in all. A call that would wait longer
    /// fails at once.
    ///
    /// By default a call waits for as many ticks as it needs, and up to 5 s for a renewal.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = Some(limit);
        self
    }

    /// Whether a tick that follows a quiet one starts at a varying sequence number, within the
    /// first sixteenth, so that `id % n` is even for small `n`. On by default; busy ticks start at 0.
    pub fn quiet_start(mut self, vary: bool) -> Self {
        self.quiet_start = vary;
        self
    }

    /// Whether to count fixed worker ids in this process alone, instead of in a file in `/dev/shm`
    /// that the host's other processes share. Off by default.
    ///
    /// Another process on the same worker id then repeats IDs, and so can a restart with the clock set
    /// back. Forked children still share.
    pub fn private(mut self, is_private: bool) -> Self {
        self.is_private = is_private;
        self
    }

    /// Builds a generator that all threads share.
    ///
    /// The first use of a fixed worker id in a process waits out the current tick, so that a quick
    /// restart cannot reuse it.
    ///
    /// # Errors
    ///
    /// - [`InvalidConfig`](crate::ErrorKind::InvalidConfig): no worker id was given, one does not
    ///   fit, or the epoch is in the future.
    /// - [`LayoutEnded`](crate::ErrorKind::LayoutEnded): the layout's time is over.
    /// - [`WorkerInUse`](crate::ErrorKind::WorkerInUse): a live generator on this host has an
    ///   overlapping but different set of worker ids, or a lease finds none free in time.
    /// - [`ClockSkew`](crate::ErrorKind::ClockSkew): this host has used the fixed worker ids at a time
    ///   that is over a minute ahead of the clock.
    /// - For a lease also [`Store`](crate::ErrorKind::Store),
    ///   [`StoreData`](crate::ErrorKind::StoreData), and
    ///   [`ClockSkew`](crate::ErrorKind::ClockSkew) if this host is over a minute ahead of the store.
    pub fn build(self) -> Result<Generator> {
        Ok(self.assemble(None, None)?.overflow)
    }

    /// Builds a generator that splits the worker ids among `shards` shards, and keeps at least
    /// one back for threads that find no free shard.
    ///
    /// # Errors
    ///
    /// As for [`build`](Self::build), and `InvalidConfig` unless there are 1 to 4,096 shards and
    /// more worker ids than shards.
    pub fn build_sharded(self, shards: usize) -> Result<ShardedGenerator> {
        self.assemble(Some(shards), None)
    }

    /// Only an async caller can cancel.
    pub(crate) fn assemble(
        self,
        shards: Option<usize>,
        is_cancelled: Option<&dyn Fn() -> bool>,
    ) -> Result<ShardedGenerator> {
        let Self { layout, clock, workers, max_wait, quiet_start, is_private } = self;
        let is_coarse = clock.is_coarse();
        let clock = clock.start(matches!(workers, Some(WorkerChoice::Leased(_))))?;
        check_dates(&layout, clock.now().millis())?;

        let workers = workers
            .ok_or_else(|| Error::config("no worker id: call worker(), workers() or lease()"))?;
        let shard_count = shards.unwrap_or(0);
        let count = match &workers {
            WorkerChoice::Fixed(run) => layout.count_workers(run)?,
            WorkerChoice::Leased(lease) => {
                lease.worker_count.unwrap_or((shard_count as u64).saturating_add(1))
            }
        };
        shards.map_or(Ok(()), |shards| sharded::check_count(count, shards))?;
        if let WorkerChoice::Leased(lease) = &workers {
            lease.check(&layout, count, &clock)?;
        }
        let ticker = is_coarse.then(Ticker::running).transpose()?;
        let anchor = Anchor::new(layout, clock.clone(), ticker);

        let (source, words) = match workers {
            WorkerChoice::Fixed(run) => {
                let (fixed, words) = Fixed::claim(&anchor, run, shard_count, is_private)?;
                (WorkerSource::Fixed(fixed), words)
            }
            WorkerChoice::Leased(lease) => {
                let words = Words::anonymous(layout, count, shard_count)?;
                let handle = lease.start(clock, words.clone(), is_cancelled)?;
                (WorkerSource::Leased(Box::new(handle)), words)
            }
        };
        let shared = Shared { words, source, max_wait, waits: 0.into() };
        Ok(ShardedGenerator::new(Generator::join(anchor, shared, quiet_start), shard_count))
    }
}

fn check_dates(layout: &Layout, now_millis: u64) -> Result<()> {
    if now_millis < layout.epoch_millis() {
        let (epoch, now) = (Date(layout.epoch_millis()), Date(now_millis));
        return Err(Error::config(format!(
            "the epoch {epoch} is in the future: the clock reads {now}"
        )));
    }
    if now_millis >= layout.end_millis() {
        return Err(Reason::LayoutEnded { end_millis: layout.end_millis() }.error());
    }
    Ok(())
}
