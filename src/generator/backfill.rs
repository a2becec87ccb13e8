//! IDs for rows that exist already.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::error::{Error, ErrorKind, Result};
use crate::generator::grid::Grid;
use crate::human::date::Date;
use crate::id::Id;
use crate::layout::Layout;

/// Gives old rows IDs that carry the rows' own times, in any order.
///
/// Its IDs are distinct, and the same times in the same order always give the same IDs. Rows beyond
/// a tick's room go to the next ticks that have some. Time is linear in the rows. Memory is up to
/// 60 bytes for each tick that is used, at its peak: 430 MB for ten million.
///
/// It knows only its own IDs. **Give it worker ids that no generator has used or will**, and give
/// each further `Backfill` in the series others again.
///
/// ```
/// use std::time::{Duration, UNIX_EPOCH};
/// use flakegen::{Backfill, Layout};
///
/// let mut old = Backfill::new(Layout::DEFAULT, 1000..1002)?;
/// let created = UNIX_EPOCH + Duration::from_secs(1_500_000_000);
/// let id = old.id_at(created)?;
/// assert_eq!(Layout::DEFAULT.decode(id).system_time(), created);
/// assert_ne!(old.id_at(created)?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
pub struct Backfill {
    layout: Layout,
    workers: Range<u64>,
    grid: Grid,
    /// For a tick with room, how many of its IDs are used. For a full one, `FULL` plus a later tick
    /// before which all are full.
    ticks: HashMap<u64, u64>,
    /// The wall clock as last read, in Unix milliseconds.
    now_millis: u64,
}

const FULL: u64 = 1 << 63;

impl Backfill {
    /// Each of `workers` adds a full sequence to every tick. The layout may have ended.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if `workers` is empty or does
    /// not fit the layout.
    pub fn new(layout: Layout, workers: Range<u64>) -> Result<Self> {
        crate::sys::require_os()?;
        let grid = Grid::new(&layout, layout.count_workers(&workers)?);
        Ok(Self { layout, workers, grid, ticks: HashMap::new(), now_millis: 0 })
    }

    /// A new ID in the tick of `time`, or else in the first one after it that has room.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`] if `time`, or that later tick, is in
    /// the future or outside the layout. No ID is used up then, nor after [`ErrorKind::System`], which says
    /// that there is no memory for another tick.
    pub fn id_at(&mut self, time: SystemTime) -> Result<Id> {
        let Ok(since_1970) = time.duration_since(UNIX_EPOCH) else {
            let epoch = Date(self.layout.epoch_millis());
            return Err(Error::invalid_id(format!(
                "a time before 1970 is before the epoch, {epoch}"
            )));
        };
        let millis = since_1970.as_millis().try_into().unwrap_or(u64::MAX);
        self.check(millis)?;
        self.ticks.try_reserve(1).map_err(|_| {
            let message = format!(
                "memory has run out at the limit of {} distinct times, which take up to 60 bytes each; \
                 split the rows, and give each part other worker ids",
                self.ticks.len()
            );
            Error::new(ErrorKind::System, message)
        })?;
        let own = self.layout.tick_at(millis);
        let tick = self.first_with_room(own);
        if tick != own {
            let spilled = self.check(self.layout.tick_start(tick));
            spilled.map_err(|error| {
                error.within(format_args!("the ticks from {} on are full", Date(millis)))
            })?;
        }
        let used = self.ticks.entry(tick).or_insert(0);
        let index = std::mem::replace(
            used,
            if *used + 1 == self.grid.capacity { FULL + tick + 1 } else { *used + 1 },
        );
        let first =
            (tick << self.layout.time_shift()) + (self.workers.start << self.layout.worker_shift());
        Ok(Id::from_bits(self.grid.id_at(first, index)))
    }

    fn check(&mut self, millis: u64) -> Result<()> {
        if millis > self.now_millis {
            self.now_millis = crate::clock::now_millis();
        }
        let problem = if millis < self.layout.epoch_millis() {
            format!("before the epoch, {}", Date(self.layout.epoch_millis()))
        } else if millis > self.now_millis {
            format!("in the future: the clock reads {}", Date(self.now_millis))
        } else if millis >= self.layout.end_millis() {
            format!("past the layout's end, {}", Date(self.layout.end_millis()))
        } else {
            return Ok(());
        };
        Err(Error::invalid_id(format!("{} is {problem}", Date(millis))))
    }

    /// Shortens the path that it follows, so that a crowd of rows on one time stays linear.
    fn first_with_room(&mut self, mut tick: u64) -> u64 {
        let later = |ticks: &HashMap<u64, u64>, tick| ticks.get(&tick)?.checked_sub(FULL);
        while let Some(next) = later(&self.ticks, tick) {
            let Some(after) = later(&self.ticks, next) else { return next };
            self.ticks.insert(tick, FULL + after);
            tick = after;
        }
        tick
    }
}

impl fmt::Debug for Backfill {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Backfill")
            .field("layout", &self.layout)
            .field("workers", &self.workers)
            .finish_non_exhaustive()
    }
}
