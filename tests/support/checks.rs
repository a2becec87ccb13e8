use std::cell::Cell;
use std::fmt::Debug;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use flakegen::{Clock, Error, ErrorKind, Generator, GeneratorBuilder, Id, Layout, ManualClock};

/// 2027-01-15T08:00:00Z.
pub const START: u64 = 1_800_000_000_000;

pub const fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A builder for worker 1 on a manual clock that reads `START`.
pub fn manual() -> (ManualClock, GeneratorBuilder) {
    let time = ManualClock::at_millis(START);
    let builder = Generator::builder().worker(1).clock(Clock::manual(&time));
    (time, builder)
}

/// A layout that no other test has, since generators on a real clock share state by layout. Each run
/// of a test gets the same ones, so the host's files do not pile up.
pub fn own_layout() -> Layout {
    thread_local!(static MADE: Cell<u64> = const { Cell::new(0) });
    let mut hasher = DefaultHasher::new();
    (std::thread::current().name(), MADE.replace(MADE.get() + 1)).hash(&mut hasher);
    let epoch = 1_600_000_000_000 + hasher.finish() % 100_000_000_000;
    Layout::builder().epoch_millis(epoch).build().unwrap()
}

#[track_caller]
pub fn assert_fails<T: Debug>(result: Result<T, Error>, kind: ErrorKind, words: &[&str]) -> Error {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), kind, "{error}");
    for word in words {
        assert!(error.to_string().contains(word), "{word:?} is not in: {error}");
    }
    error
}

#[track_caller]
pub fn assert_rising(ids: &[Id]) {
    assert!(ids.is_sorted_by(|a, b| a < b), "the IDs do not rise");
}

#[track_caller]
pub fn assert_distinct(mut ids: Vec<Id>) {
    ids.sort_unstable();
    assert_eq!(ids.windows(2).find(|pair| pair[0] == pair[1]), None, "an ID was repeated");
}

/// Runs `work` on each of `threads` threads, and checks that IDs rise on each and never repeat.
pub fn race(threads: usize, work: impl Fn(usize) -> Vec<Id> + Sync) -> Vec<Id> {
    let work = &work;
    let lists: Vec<_> = std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|index| scope.spawn(move || work(index))).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    });
    lists.iter().for_each(|list| assert_rising(list));
    assert_distinct(lists.concat());
    lists.concat()
}

pub fn take(count: usize, mut next: impl FnMut() -> Result<Id, Error>) -> Vec<Id> {
    (0..count).map(|_| next().unwrap()).collect()
}

/// Polls for what a background thread or another process brings about.
#[track_caller]
pub fn eventually<T>(mut outcome: impl FnMut() -> Option<T>) -> T {
    let started = std::time::Instant::now();
    loop {
        match outcome() {
            Some(value) => return value,
            None => assert!(started.elapsed() < Duration::from_secs(30), "it never came about"),
        }
        std::thread::sleep(millis(1));
    }
}
