//! loom models of every atomic protocol, run on the library's own source.
//!
//! Each explores all interleavings with up to `PREEMPTIONS` forced thread switches.
//! `scripts/planted-bugs` shows that each fails when its protocol is broken.

mod clock;
mod generator;
mod lease;
mod segment;
mod sharded;

use std::time::Duration;

use crate::{Clock, Generator, GeneratorBuilder, Id, Layout, ManualClock};

const PREEMPTIONS: usize = 3;
const START: u64 = 1_800_000_000_000;
const TICK: Duration = Duration::from_millis(1);
/// Four IDs a tick, so that a model can use one up.
const LAYOUT: Layout = Layout::builder().sequence_bits(2).build_const().unwrap();

fn check(model: impl Fn() + Send + Sync + 'static) {
    check_within(PREEMPTIONS, model);
}

fn check_within(preemptions: usize, model: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(model);
}

fn manual() -> (ManualClock, GeneratorBuilder) {
    let time = ManualClock::at_millis(START);
    let builder = Generator::builder().layout(LAYOUT).worker(1).clock(Clock::manual(&time));
    (time, builder)
}

/// Runs `other` on a second thread and `own` on this one.
fn both<A: Send + 'static, B>(
    other: impl FnOnce() -> A + Send + 'static,
    own: impl FnOnce() -> B,
) -> (A, B) {
    let thread = loom::thread::spawn(other);
    let own = own();
    (thread.join().unwrap(), own)
}

/// The IDs that `count` calls gave, leaving out the errors.
fn attempts(count: usize, mut next: impl FnMut() -> Result<Id, crate::Error>) -> Vec<Id> {
    (0..count).filter_map(|_| next().ok()).collect()
}

/// Checks that each list rises and that no ID is in two, and returns them all, sorted.
fn merged(lists: &[Vec<Id>]) -> Vec<Id> {
    let rises = |list: &Vec<Id>| list.is_sorted_by(|a, b| a < b);
    assert!(lists.iter().all(rises), "a thread's IDs do not rise: {lists:?}");
    let mut all = lists.concat();
    all.sort();
    assert!(rises(&all), "an ID was repeated: {lists:?}");
    all
}
