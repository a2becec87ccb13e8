//! Times contenders in turns, after checking that none repeats a value.
//!
//! A contender's closure is `inline(always)`, or only the shorter ones would become part of the loop.

#![allow(clippy::redundant_closure, reason = "a reference to a closure would not be inlined")]

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub const BURST: usize = 2_000;
pub const BURST_ROUNDS: usize = 301;
pub const SUSTAINED_ROUNDS: usize = 15;

/// Does one round of some work, and returns the nanoseconds an item.
pub type Measurement<'a> = Box<dyn FnMut() -> f64 + 'a>;

/// The medians of measurements that take turns.
pub fn interleave<'a>(
    rounds: usize,
    ours: impl IntoIterator<Item = Measurement<'a>>,
    theirs: Measurement<'a>,
) -> Vec<f64> {
    let mut sides: Vec<_> = ours.into_iter().chain([theirs]).map(|side| (side, vec![])).collect();
    for _ in 0..rounds {
        // No side always follows the same other one.
        let mut order: Vec<_> = sides.iter_mut().collect();
        fastrand::shuffle(&mut order);
        order.into_iter().for_each(|(side, samples)| samples.push(side()));
    }
    sides.into_iter().map(|(_, samples)| median(samples)).collect()
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn assert_unique<T: Ord>(mut values: Vec<T>) {
    values.sort_unstable();
    assert!(values.windows(2).all(|pair| pair[0] != pair[1]), "a contender repeated a value");
}

pub fn wall() -> Duration {
    UNIX_EPOCH.elapsed().unwrap()
}

/// Times `work` on `BURST` items, 0.3 ms into a new millisecond, so that it stays inside one tick.
pub fn time_burst(work: impl FnOnce()) -> f64 {
    let start = (wall().as_millis() + 1) * 1000 + 300;
    while wall().as_micros() < start {}
    let started = Instant::now();
    work();
    started.elapsed().as_nanos() as f64 / BURST as f64
}

/// A measurement of one burst of `next`.
pub fn burst<'a, T>(mut next: impl FnMut() -> T + 'a) -> Measurement<'a> {
    Box::new(move || {
        time_burst(|| {
            repeat(
                BURST,
                #[inline(always)]
                || next(),
            )
        })
    })
}

/// The same, once `next` has shown that it does not repeat.
pub fn unique_burst<'a, T: Ord>(mut next: impl FnMut() -> T + 'a) -> Measurement<'a> {
    assert_unique((0..50 * BURST).map(|_| next()).collect());
    burst(next)
}

#[inline(never)]
fn repeat<T>(count: usize, mut next: impl FnMut() -> T) {
    for _ in 0..count {
        black_box(next());
    }
}

/// A measurement of `threads` threads that start together and share `count` calls, once they have
/// shown that they do not repeat.
pub fn sustained<'a>(
    threads: usize,
    count: usize,
    next: impl Fn() -> u64 + Sync + 'a,
) -> Measurement<'a> {
    assert_unique(
        on_threads(threads, || (0..500_000).map(|_| next()).collect::<Vec<_>>()).concat(),
    );
    Box::new(move || {
        let spans = on_threads(threads, || {
            let started = Instant::now();
            repeat(
                count / threads,
                #[inline(always)]
                || next(),
            );
            (started, Instant::now())
        });
        let (starts, ends): (Vec<_>, Vec<_>) = spans.into_iter().unzip();
        let elapsed = ends.into_iter().max().unwrap() - starts.into_iter().min().unwrap();
        elapsed.as_nanos() as f64 / count as f64
    })
}

pub fn on_threads<T: Send>(threads: usize, work: impl Fn() -> T + Sync) -> Vec<T> {
    let barrier = Barrier::new(threads);
    let together = || {
        barrier.wait();
        work()
    };
    std::thread::scope(|scope| {
        let handles: Vec<_> = (0..threads).map(|_| scope.spawn(together)).collect();
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    })
}
