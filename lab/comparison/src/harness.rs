//! Times two contenders in turns, after checking that neither repeats a value.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant, UNIX_EPOCH};

pub const BURST: usize = 2_000;
pub const BURST_ROUNDS: usize = 2_001;
pub const SUSTAINED_ROUNDS: usize = 11;

pub struct Row {
    pub work: String,
    pub peer: &'static str,
    /// Nanoseconds an item, ours and the peer's.
    pub nanos: (f64, f64),
}

pub struct Table {
    filter: String,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(filter: String) -> Self {
        println!("| work | against | ours, ns | theirs, ns | our speed over theirs | goal |");
        println!("| --- | --- | --: | --: | --: | --: |");
        Self { filter, rows: Vec::new() }
    }

    pub fn wants(&self, work: &str) -> bool {
        work.contains(&self.filter)
    }

    /// Prints the row, with the medians that `measure` returns.
    pub fn row(
        &mut self,
        work: &str,
        peer: &'static str,
        goal: Option<f64>,
        measure: impl FnOnce() -> (f64, f64),
    ) {
        if !self.wants(work) {
            return;
        }
        let (ours, theirs) = measure();
        let ratio = theirs / ours;
        let goal = goal.map_or(String::new(), |goal| {
            format!("{goal}{}", if ratio < goal { ", missed" } else { "" })
        });
        println!("| {work} | {peer} | {ours:.2} | {theirs:.2} | {ratio:.2} | {goal} |");
        self.rows.push(Row { work: work.to_owned(), peer, nanos: (ours, theirs) });
    }
}

/// The medians of two measurements that take turns.
pub fn interleave(
    rounds: usize,
    mut ours: impl FnMut() -> f64,
    mut theirs: impl FnMut() -> f64,
) -> (f64, f64) {
    let (ours, theirs) = (0..rounds).map(|_| (ours(), theirs())).unzip();
    (median(ours), median(theirs))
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
pub fn burst<T>(mut next: impl FnMut() -> T) -> impl FnMut() -> f64 {
    move || time_burst(|| repeat(BURST, &mut next))
}

/// The same, once `next` has shown that it does not repeat.
pub fn unique_burst<T: Ord>(mut next: impl FnMut() -> T) -> impl FnMut() -> f64 {
    assert_unique((0..50 * BURST).map(|_| next()).collect());
    burst(next)
}

#[inline(never)]
fn repeat<T>(count: usize, next: &mut impl FnMut() -> T) {
    for _ in 0..count {
        black_box(next());
    }
}

/// A measurement of `threads` threads that start together and share `count` calls, once they have
/// shown that they do not repeat.
pub fn sustained(
    threads: usize,
    count: usize,
    next: impl Fn() -> u64 + Sync + Copy,
) -> impl FnMut() -> f64 {
    assert_unique(
        on_threads(threads, || (0..1_000_000).map(|_| next()).collect::<Vec<_>>()).concat(),
    );
    move || {
        let spans = on_threads(threads, || {
            let started = Instant::now();
            repeat(count / threads, &mut { next });
            (started, Instant::now())
        });
        let (starts, ends): (Vec<_>, Vec<_>) = spans.into_iter().unzip();
        let elapsed = ends.into_iter().max().unwrap() - starts.into_iter().min().unwrap();
        elapsed.as_nanos() as f64 / count as f64
    }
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
