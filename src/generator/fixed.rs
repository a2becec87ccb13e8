//! Fixed worker ids: which words they are counted through, and which of them this process has used.

use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::anchor::Anchor;
use super::permit::Permit;
use super::word::{SharedWord, Words};
use crate::error::{Error, ErrorKind, Result};
use crate::event::{WaitNotice, event};
use crate::layout::Layout;
use crate::sys::fork::with_lock;
use crate::sys::memory::Memory;

/// A mapping that shows other processes that some worker ids are in use. Private words have none.
pub(super) type Presence = Option<Memory<SharedWord>>;

/// The words that all processes of this host share for some worker ids.
pub(super) struct OnHost {
    pub words: Words,
    /// The first tick in which no other run of worker ids has used any of these.
    pub floor: u64,
    pub presence: Presence,
}

/// Worker ids that this process has used. An entry outlives its generators, so that the next one
/// continues where they stopped. A forked child inherits it, and shares its words.
struct Entry {
    workers: Range<u64>,
    shards: usize,
    words: Words,
    is_private: bool,
    /// When the first tick that this process may use starts, in Unix milliseconds. `None` if a lease
    /// of this process has had some of the ids since.
    start_millis: Option<u64>,
    users: Weak<Presence>,
}

impl Entry {
    fn overlaps(&self, layout: &Layout, workers: &Range<u64>) -> bool {
        self.words.layout == *layout && overlap(&self.workers, workers)
    }
}

pub(super) fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

static ENTRIES: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

/// One generator's hold on fixed worker ids.
pub(crate) struct Fixed {
    user: Mutex<Option<Arc<Presence>>>,
    pub is_private: bool,
}

impl Fixed {
    /// A hold on words that no other generator knows of.
    pub(crate) fn alone() -> Self {
        Self { user: Mutex::new(None), is_private: true }
    }

    /// Claims `workers`, and returns their words once those are ready for use.
    pub(crate) fn claim(
        anchor: &Anchor,
        workers: Range<u64>,
        shards: usize,
        keeps_private: bool,
    ) -> Result<(Self, Words)> {
        let Anchor { layout, clock, .. } = anchor;
        let count = workers.end - workers.start;
        if clock.manual().is_some() {
            let words = Words::anonymous(*layout, count, shards)?;
            Permit::new(words.clone()).grant(workers.start, 0..layout.tick_count());
            return Ok((Self::alone(), words));
        }
        // If a live generator of this process has the words, this keeps them live, and the host need not be asked.
        let live = with_lock(&ENTRIES, |entries| {
            let mut overlapping = entries.iter().filter(|entry| entry.overlaps(layout, &workers));
            overlapping.find_map(|entry| entry.users.upgrade().filter(|_| entry.workers == workers))
        });
        let asks_host = !keeps_private && live.is_none();
        let on_host = if asks_host { on_host(anchor, &workers, shards)? } else { None };

        let (fixed, words, now, start_millis) = with_lock(&ENTRIES, |entries| -> Result<_> {
            let (user, entry) = find_or_add_entry(entries, layout, workers, shards, on_host)?;
            let now = clock.catch_up(layout.tick_start(entry.words.reached_tick()));
            // A process that does not share the words may have used the current tick a moment ago.
            let next_tick = || layout.tick_start(layout.tick_at(now.millis()) + 1);
            let start_millis = *entry.start_millis.get_or_insert_with(next_tick);
            let fixed = Self { user: Mutex::new(Some(user)), is_private: entry.is_private };
            Ok((fixed, entry.words.clone(), now, start_millis))
        })?;

        let wait = Duration::from_micros(now.micros_until(start_millis));
        WaitNotice::new().waiting(&"a fixed worker id is first used in the next tick", wait);
        clock.sleep_until(start_millis);
        Ok((fixed, words))
    }

    /// Lets another run of worker ids have these, once no other generator or process uses them.
    pub(super) fn release(&self) {
        with_lock(&self.user, Option::take);
    }
}

/// The host's words, or `None` if no shared memory can be had.
fn on_host(anchor: &Anchor, workers: &Range<u64>, shards: usize) -> Result<Option<OnHost>> {
    #[cfg(all(target_os = "linux", not(flakegen_loom)))]
    let opened = super::host::open(anchor, workers, shards)?;
    #[cfg(not(all(target_os = "linux", not(flakegen_loom))))]
    let (opened, _) = (Err("that needs Linux"), (anchor, shards));
    if let Err(cause) = &opened {
        event!(
            WARN,
            "workers {workers:?} cannot be shared, so no other process may use them: {cause}"
        );
    }
    Ok(opened.ok())
}

/// The entry of `workers`, with a hold on it. It is added, unless a live generator of this process has it.
fn find_or_add_entry<'a>(
    entries: &'a mut Vec<Entry>,
    layout: &Layout,
    workers: Range<u64>,
    shards: usize,
    on_host: Option<OnHost>,
) -> Result<(Arc<Presence>, &'a mut Entry)> {
    let mut overlapping = entries.iter().enumerate().filter(|it| it.1.overlaps(layout, &workers));
    if let Some((index, user)) = overlapping.find_map(|it| Some((it.0, it.1.users.upgrade()?))) {
        let entry = &mut entries[index];
        if entry.workers == workers {
            return Ok((user, entry));
        }
        let message = format!(
            "workers {workers:?} overlap a live generator of this process on workers {:?}; \
             clone that one, build the same, or close it first",
            entry.workers
        );
        return Err(Error::new(ErrorKind::WorkerInUse, message));
    }

    let is_private = on_host.is_none();
    let same = entries.iter().position(|entry| {
        entry.overlaps(layout, &workers)
            && (&entry.workers, entry.shards, entry.is_private) == (&workers, shards, is_private)
    });
    let same = same.map(|index| entries.swap_remove(index));
    let (words, mut floor, presence) = match (on_host, &same) {
        (Some(OnHost { words, floor, presence }), _) => (words, floor, presence),
        (None, Some(same)) => (same.words.clone(), 0, None),
        (None, None) => (Words::anonymous(*layout, workers.end - workers.start, shards)?, 0, None),
    };
    let mut start_millis = same.and_then(|same| same.start_millis);
    for earlier in entries.iter().filter(|entry| entry.overlaps(layout, &workers)) {
        let first_unused = match earlier.is_private {
            true => earlier.words.retire(),
            // Other processes may still be using these.
            false if is_private => earlier.words.first_unused_tick(),
            // The host's floor covers them.
            false => 0,
        };
        floor = floor.max(first_unused);
    }
    if floor > words.first_unused_tick() {
        start_millis = None;
    }
    Permit::new(words.clone()).grant(workers.start, floor..layout.tick_count());
    let user = Arc::new(presence);
    let users = Arc::downgrade(&user);
    entries.push(Entry { workers, shards, words, is_private, start_millis, users });
    let index = entries.len() - 1;
    Ok((user, &mut entries[index]))
}

/// The worker ids that live generators of this process have fixed.
pub(crate) fn in_use(layout: &Layout) -> Vec<Range<u64>> {
    let is_in_use =
        |entry: &&Entry| entry.words.layout == *layout && entry.users.strong_count() > 0;
    with_lock(&ENTRIES, |entries| {
        entries.iter().filter(is_in_use).map(|entry| entry.workers.clone()).collect()
    })
}

/// Notes that a lease has `workers`, and returns the first tick that no fixed generator has used.
pub(crate) fn hand_over(layout: &Layout, workers: &Range<u64>) -> u64 {
    with_lock(&ENTRIES, |entries| {
        let mut first_unused = 0;
        for entry in entries.iter_mut().filter(|entry| entry.overlaps(layout, workers)) {
            entry.start_millis = None;
            first_unused = first_unused.max(entry.words.first_unused_tick());
        }
        first_unused
    })
}
