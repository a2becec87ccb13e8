//! Fixed worker ids: which of them this process has used, so that no two generators clash.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::clock::RunningClock;
use crate::error::{Error, ErrorKind, Result};
use crate::fork::Origin;
use crate::generator::grant::{Grant, Grantor, NO_CEILING};
use crate::generator::lane::Lane;
use crate::layout::Layout;
use crate::sharded::pool::Pool;
use crate::sync::lock;

/// An entry outlives its generators, so that the next one continues where they stopped.
struct Entry {
    origin: Origin,
    layout: Layout,
    workers: Range<u64>,
    slices: Vec<Range<u64>>,
    lanes: Vec<Arc<Lane>>,
    /// When the first tick that the lanes may use starts, in Unix milliseconds.
    start_millis: u64,
    users: Weak<Users>,
}

/// Alive while any generator on an entry is. The pool does not outlive them as the lanes do, since
/// idle threads keep their seats in it.
struct Users(Arc<Pool>);

static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// One generator's hold on fixed worker ids.
pub(crate) struct Claim {
    grant: Grant,
    user: Mutex<Option<Arc<Users>>>,
}

impl Claim {
    /// Claims `workers`, and returns a lane for each of `slices` once they are ready for use.
    pub(crate) fn new(
        layout: &Layout,
        workers: Range<u64>,
        slices: &[Range<u64>],
        clock: &RunningClock,
        origin: Origin,
    ) -> Result<(Self, Arc<Pool>)> {
        let grant = Grant::new(layout, workers.clone(), NO_CEILING);
        if clock.manual().is_some() {
            return Ok((
                Self { grant, user: Mutex::new(None) },
                Pool::new(&Lane::each(layout, slices)),
            ));
        }
        let (user, start_millis) = {
            let _no_fork = origin.hold_off_forks();
            let mut entries = lock(&ENTRIES);
            entries.retain(|entry| entry.origin == origin);
            let is_same =
                |e: &Entry| e.layout == *layout && e.workers == workers && e.slices == slices;
            let index = match entries.iter().position(is_same) {
                Some(index) => index,
                None => {
                    let first_unused = retire_overlapping(&mut entries, layout, &workers)?;
                    // A process that ended a moment ago may have used the current tick.
                    let start = first_unused.max(layout.tick_at(clock.now().millis()) + 1);
                    entries.push(Entry {
                        origin,
                        layout: *layout,
                        workers,
                        slices: slices.to_vec(),
                        lanes: Lane::each(layout, slices),
                        start_millis: layout.tick_start(start),
                        users: Weak::new(),
                    });
                    entries.len() - 1
                }
            };
            let entry = &mut entries[index];
            let user =
                entry.users.upgrade().unwrap_or_else(|| Arc::new(Users(Pool::new(&entry.lanes))));
            entry.users = Arc::downgrade(&user);
            (user, entry.start_millis)
        };
        clock.sleep_until(start_millis);
        let pool = Arc::clone(&user.0);
        Ok((Self { grant, user: Mutex::new(Some(user)) }, pool))
    }
}

/// Removes the entries that overlap `workers`, and returns the first tick that none of them used.
fn retire_overlapping(
    entries: &mut Vec<Entry>,
    layout: &Layout,
    workers: &Range<u64>,
) -> Result<u64> {
    let overlaps = |e: &Entry| {
        e.layout == *layout && e.workers.start < workers.end && workers.start < e.workers.end
    };
    if let Some(live) =
        entries.iter().find(|entry| overlaps(entry) && entry.users.strong_count() > 0)
    {
        let message = format!(
            "workers {workers:?} overlap a live generator of this process on workers {:?} with {} \
             shards; clone that one, build the same, or close it first",
            live.workers,
            live.slices.len() - 1
        );
        return Err(Error::new(ErrorKind::WorkerInUse, message));
    }
    let retired = entries.extract_if(.., |entry| overlaps(entry));
    Ok(retired.map(|entry| Lane::close_all(&entry.lanes, layout)).max().unwrap_or(0))
}

impl Grantor for Claim {
    fn grant(&self) -> &Grant {
        &self.grant
    }

    fn release(&self) -> Result<()> {
        lock(&self.user).take();
        Ok(())
    }
}
