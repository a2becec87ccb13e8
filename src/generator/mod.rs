//! Making Snowflake IDs: the generator, its shards, fixed worker ids, and IDs for old rows.
//!
//! `call.rs` has one whole `next_id`.

pub(crate) mod anchor;
pub(crate) mod backfill;
mod call;
pub(crate) mod fixed;
pub(crate) mod grid;
#[cfg(all(target_os = "linux", not(flakegen_loom)))]
mod host;
pub(crate) mod permit;
pub(crate) mod sharded;
pub(crate) mod source;

pub(crate) mod ticker;
pub(crate) mod wait;
pub(crate) mod word;
pub(crate) mod worker;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anchor::Anchor;
use crossbeam_utils::CachePadded;
use source::WorkerSource;

use wait::Filling;
use word::{Word, Words};

use crate::error::Result;
use crate::id::Id;
use crate::layout::Layout;
use crate::status::Status;

/// The coarse clock wakes its ticker when a millisecond has this many IDs beyond any quiet start.
const BUSY_PER_MILLI: u64 = 1500;

/// Issues unique, rising IDs to any number of threads, without a lock.
///
/// If one call returns before another starts, its ID is the smaller. That holds among all threads,
/// clones and forked children, and among the processes of one user on one host that have built the
/// same layout and fixed worker ids.
///
/// ```
/// let ids = flakegen::Generator::new(7)?;
/// let (first, second) = (ids.next_id()?, ids.next_id()?);
/// assert!(first < second);
/// assert_eq!(ids.layout().decode(first).worker(), 7);
/// # Ok::<(), flakegen::Error>(())
/// ```
// What starts a tick comes first, to lie in one cache line.
#[derive(Clone)]
#[repr(C, align(64))]
pub struct Generator {
    pub(crate) anchor: Arc<CachePadded<Anchor>>,
    /// A tick is quiet if the last ID lies further below it than this, which means that the tick
    /// before it used less than an eighth of a sequence.
    quiet_gap: u64,
    /// The furthest that a quiet tick starts into its sequence: under a sixteenth.
    quiet_mask: u64,
    /// The bits of an ID below its time.
    below_time: u64,
    /// How far into a tick a swap wakes the ticker. Without a ticker, that is past the tick's end.
    busy_from: u64,
    pub(crate) word: Word,
    pub(crate) shared: Arc<Shared>,
}

/// What the clones and shards of one built generator have in common, off the fast path.
pub(crate) struct Shared {
    pub words: Words,
    pub source: WorkerSource,
    pub max_wait: Option<Duration>,
    /// Relaxed: a statistic.
    pub waits: AtomicU64,
}

impl Generator {
    pub(crate) fn join(anchor: Anchor, shared: Shared, quiet_start: bool) -> Self {
        let (layout, anchor) = (anchor.layout, Arc::new(CachePadded::new(anchor)));
        if let Some(ticker) = anchor.ticker {
            ticker.serve(&anchor);
        }
        // Short-lived processes must not all start at the same sequence number.
        let seed = anchor.clock.now().millis() << 16;
        shared.words.iter().for_each(|word| _ = word.turn.fetch_add(seed, Relaxed));
        let sequence_len = 1 << layout.sequence_bits();
        // Only where the sequence is the lowest field does it decide `id % n`.
        let varies = quiet_start && layout.sequence_shift() == 0;
        let (tick_size, grid) = (1 << layout.time_shift(), &shared.words.of_shard(0).grid);
        let quiet_mask = if varies { (sequence_len - 1) / 16 } else { 0 };
        let busy = layout.tick_millis().saturating_mul(BUSY_PER_MILLI).saturating_add(quiet_mask);
        let wakes_ticker = anchor.ticker.is_some() && busy < grid.capacity;
        Self {
            anchor,
            below_time: tick_size - 1,
            busy_from: if wakes_ticker { grid.id_at(0, busy) } else { tick_size },
            quiet_gap: tick_size - sequence_len / 8,
            quiet_mask,
            word: shared.words.own().clone(),
            shared: Arc::new(shared),
        }
    }

    /// Returns the next ID, waiting for the next tick if this one is used up.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), but `Exhausted` only if the wait would pass
    /// [`max_wait`](crate::GeneratorBuilder::max_wait).
    #[inline(always)]
    pub fn next_id(&self) -> Result<Id> {
        self.next(true)
    }

    /// Returns the next ID, and never waits.
    ///
    /// # Errors
    ///
    /// - [`Exhausted`](crate::ErrorKind::Exhausted): the tick is used up.
    ///   [`Error::retry_after`](crate::Error::retry_after) gives the time to the next.
    /// - [`LeaseExpired`](crate::ErrorKind::LeaseExpired) and
    ///   [`ClockSkew`](crate::ErrorKind::ClockSkew), which pass when their cause does.
    /// - [`LayoutEnded`](crate::ErrorKind::LayoutEnded) and [`Closed`](crate::ErrorKind::Closed),
    ///   which are final.
    #[inline(always)]
    pub fn try_next_id(&self) -> Result<Id> {
        self.next(false)
    }

    /// Fills `ids` with rising IDs, with one compare-and-swap per tick touched.
    ///
    /// # Errors
    ///
    /// As for [`next_id`](Self::next_id). Discard the slice then: only part of it is new.
    pub fn fill(&self, ids: &mut [Id]) -> Result<()> {
        Filling::new(self, ids, |rest| self.try_fill(rest)).block()
    }

    /// Fills the front of `ids` with what this tick has left, and returns how many that is. Never
    /// waits.
    ///
    /// # Errors
    ///
    /// As for [`try_next_id`](Self::try_next_id), when not even one ID can be had.
    pub fn try_fill(&self, ids: &mut [Id]) -> Result<usize> {
        self.take_into(&self.word, ids)
    }

    /// The layout of the IDs.
    pub fn layout(&self) -> Layout {
        self.anchor.layout
    }

    /// A cheap snapshot for a health check or metrics.
    pub fn status(&self) -> Status {
        let (anchor, shared) = (&self.anchor, &*self.shared);
        let now = anchor.clock.now();
        let is_usable = anchor.check(now).is_ok();
        if is_usable && anchor.process.is_inherited() {
            // A child that gets no calls because it is not ready must still take the lease over.
            shared.source.take_over_if_overdue(now);
        }

        let (workers, ceiling) = shared.words.permit();
        let ceiling_millis = shared.words.layout.tick_start(ceiling);
        let remaining = Duration::from_millis(ceiling_millis.saturating_sub(now.millis()));
        let of_source = match &shared.source {
            WorkerSource::Fixed(fixed) => {
                Status { is_private: fixed.is_private, ..Status::default() }
            }
            WorkerSource::Leased(lease) => {
                Status { lease_remaining: Some(remaining), ..lease.status(now) }
            }
        };
        Status {
            is_ready: is_usable && !now.is_leap && !remaining.is_zero(),
            workers,
            clock_lead: Duration::from_millis(anchor.clock.lead_millis(now)),
            waits: shared.waits.load(Relaxed),
            ..of_source
        }
    }

    /// Stops this generator and its clones in the calling process, and gives up their worker ids.
    /// Other processes go on: a forked child leases new ones if it has to.
    ///
    /// Dropping the last clone does the same, though inside tokio it waits only a second for the
    /// store. Call this for one in a `static`, which never drops.
    ///
    /// # Errors
    ///
    /// [`Store`](crate::ErrorKind::Store) if a lease could not be released, and is left to expire.
    pub fn close(&self) -> Result<()> {
        self.anchor.close();
        match &self.shared.source {
            WorkerSource::Fixed(fixed) => fixed.release(),
            WorkerSource::Leased(lease) => lease.release(Duration::MAX)?,
        }
        Ok(())
    }
}

impl fmt::Debug for Generator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Generator")
            .field("layout", &self.layout())
            .field("status", &self.status())
            .finish()
    }
}
