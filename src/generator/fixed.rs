//! Fixed worker ids: which of them this process has used, so that no two generators clash.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::line::Words;
use super::permit::WorkerSource;
use crate::clock::RunningClock;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::sys::fork::Process;
use crate::sys::sync::lock;

/// An entry outlives its generators, so that the next one continues where they stopped.
struct Entry {
    process: Process,
    layout: Layout,
    workers: Range<u64>,
    words: Words,
    /// When the first tick that the words may use starts, in Unix milliseconds.
    start_millis: u64,
    users: Weak<()>,
    /// A lease of this process has had some of these ids since the last claim.
    was_leased: bool,
}

impl Entry {
    fn overlaps(&self, layout: &Layout, workers: &Range<u64>) -> bool {
        self.layout == *layout
            && self.workers.start < workers.end
            && workers.start < self.workers.end
    }

    fn is_live(&self) -> bool {
        self.users.strong_count() > 0
    }
}

static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// One generator's hold on fixed worker ids.
pub(crate) struct Fixed {
    user: Mutex<Option<Arc<()>>>,
}

impl Fixed {
    /// Claims `workers`, and returns their words once those are ready for use: `new`, unless a
    /// live generator has the same.
    pub(crate) fn claim(
        layout: &Layout,
        workers: Range<u64>,
        new: Words,
        clock: &RunningClock,
        process: Process,
    ) -> Result<(Self, Words)> {
        if clock.manual().is_some() {
            return Ok((Self { user: Mutex::new(None) }, new));
        }
        let no_fork = process.hold_off_forks();
        let mut entries = lock(&ENTRIES);
        entries.retain(|entry| entry.process == process);
        let is_same = |e: &Entry| {
            e.layout == *layout && e.workers == workers && e.words.shards.len() == new.shards.len()
        };
        let index = match entries.iter().position(is_same) {
            Some(index) if entries[index].is_live() => index,
            Some(index) => {
                // New words come with an open anchor, and with shards that no idle thread holds.
                new.continue_from(&entries[index].words);
                entries[index].words = new;
                index
            }
            None => {
                let first_unused = retire_overlapping(&mut entries, layout, &workers)?;
                // A process that ended a moment ago may have used the current tick.
                let start = first_unused.max(layout.tick_at(clock.now().millis()) + 1);
                entries.push(Entry {
                    process,
                    layout: *layout,
                    workers,
                    words: new,
                    start_millis: layout.tick_start(start),
                    users: Weak::new(),
                    was_leased: false,
                });
                entries.len() - 1
            }
        };
        let entry = &mut entries[index];
        if std::mem::take(&mut entry.was_leased) {
            entry.start_millis = layout.tick_start(layout.tick_at(clock.now().millis()) + 1);
        }
        let user = entry.users.upgrade().unwrap_or_default();
        entry.users = Arc::downgrade(&user);
        let fixed = Self { user: Mutex::new(Some(user)) };
        let (words, start_millis) = (entry.words.clone(), entry.start_millis);
        drop((entries, no_fork));
        clock.sleep_until(start_millis);
        Ok((fixed, words))
    }
}

/// The worker ids that live generators of this process have fixed.
pub(crate) fn in_use(layout: &Layout, process: Process) -> Vec<Range<u64>> {
    let _no_fork = process.hold_off_forks();
    let is_in_use =
        |entry: &&Entry| entry.process == process && entry.layout == *layout && entry.is_live();
    lock(&ENTRIES).iter().filter(is_in_use).map(|entry| entry.workers.clone()).collect()
}

/// Notes that a lease has `workers`, and returns the first tick that no fixed generator has used.
pub(crate) fn hand_over(layout: &Layout, workers: &Range<u64>, process: Process) -> u64 {
    let _no_fork = process.hold_off_forks();
    let mut first_unused = 0;
    for entry in
        lock(&ENTRIES).iter_mut().filter(|e| e.process == process && e.overlaps(layout, workers))
    {
        entry.was_leased = true;
        first_unused = first_unused.max(entry.words.first_unused_tick(layout));
    }
    first_unused
}

/// Removes the entries that overlap `workers`, and returns the first tick that none of them used.
fn retire_overlapping(
    entries: &mut Vec<Entry>,
    layout: &Layout,
    workers: &Range<u64>,
) -> Result<u64> {
    let overlaps = |entry: &Entry| entry.overlaps(layout, workers);
    if let Some(live) = entries.iter().find(|e| overlaps(e) && e.is_live()) {
        let message = format!(
            "workers {workers:?} overlap a live generator of this process on workers {:?} with {} \
             shards; clone that one, build the same, or close it first",
            live.workers,
            live.words.shards.len()
        );
        return Err(Error::new(ErrorKind::WorkerInUse, message));
    }
    let retired = entries.extract_if(.., |entry| overlaps(entry));
    Ok(retired.map(|entry| entry.words.close(layout)).max().unwrap_or(0))
}

impl WorkerSource for Fixed {
    fn release(&self) -> Result<()> {
        lock(&self.user).take();
        Ok(())
    }
}
