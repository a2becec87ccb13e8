//! Fixed worker ids: which of them this process has used, so that no two generators clash.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use super::permit::WorkerSource;
use super::word::Word;
use crate::clock::RunningClock;
use crate::error::{Error, ErrorKind, Result};
use crate::fork::Process;
use crate::layout::Layout;
use crate::sync::lock;

/// An entry outlives its generators, so that the next one continues where they stopped.
struct Entry {
    process: Process,
    layout: Layout,
    workers: Range<u64>,
    slices: Vec<Range<u64>>,
    words: Arc<[Word]>,
    /// When the first tick that the words may use starts, in Unix milliseconds.
    start_millis: u64,
    users: Weak<()>,
    generation: u64,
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
    /// Rises once all generators on these words are gone, which frees the shards of idle threads.
    pub generation: u64,
}

impl Fixed {
    /// Claims `workers`, and returns a word for each of `slices` once they are ready for use.
    pub(crate) fn claim(
        layout: &Layout,
        workers: Range<u64>,
        slices: &[Range<u64>],
        clock: &RunningClock,
        process: Process,
    ) -> Result<(Self, Arc<[Word]>)> {
        let new_words = || Word::each(layout, slices, clock.now().millis());
        if clock.manual().is_some() {
            return Ok((Self { user: Mutex::new(None), generation: 1 }, new_words()));
        }
        let no_fork = process.hold_off_forks();
        let mut entries = lock(&ENTRIES);
        entries.retain(|entry| entry.process == process);
        let is_same = |e: &Entry| e.layout == *layout && e.workers == workers && e.slices == slices;
        let index = match entries.iter().position(is_same) {
            Some(index) => index,
            None => {
                let first_unused = retire_overlapping(&mut entries, layout, &workers)?;
                // A process that ended a moment ago may have used the current tick.
                let start = first_unused.max(layout.tick_at(clock.now().millis()) + 1);
                entries.push(Entry {
                    process,
                    layout: *layout,
                    workers,
                    slices: slices.to_vec(),
                    words: new_words(),
                    start_millis: layout.tick_start(start),
                    users: Weak::new(),
                    generation: 0,
                    was_leased: false,
                });
                entries.len() - 1
            }
        };
        let entry = &mut entries[index];
        if std::mem::take(&mut entry.was_leased) {
            entry.start_millis = layout.tick_start(layout.tick_at(clock.now().millis()) + 1);
        }
        let user = entry.users.upgrade().unwrap_or_else(|| {
            entry.generation += 1;
            Arc::new(())
        });
        entry.users = Arc::downgrade(&user);
        let fixed = Self { user: Mutex::new(Some(user)), generation: entry.generation };
        let (words, start_millis) = (Arc::clone(&entry.words), entry.start_millis);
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
        first_unused = first_unused.max(Word::first_unused_tick(&entry.words, layout));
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
            live.slices.len() - 1
        );
        return Err(Error::new(ErrorKind::WorkerInUse, message));
    }
    let retired = entries.extract_if(.., |entry| overlaps(entry));
    Ok(retired.map(|entry| Word::close_all(&entry.words, layout)).max().unwrap_or(0))
}

impl WorkerSource for Fixed {
    fn release(&self) -> Result<()> {
        lock(&self.user).take();
        Ok(())
    }
}
