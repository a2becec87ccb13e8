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
    /// Nanoseconds an item in each run, ours and the peer's.
    runs: Vec<(f64, f64)>,
}

impl Row {
    fn ratios(&self) -> Vec<f64> {
        self.runs.iter().map(|(ours, theirs)| theirs / ours).collect()
    }

    /// Our speed over the peer's: the median of the runs.
    pub fn ratio(&self) -> f64 {
        median(self.ratios())
    }
}

pub struct Table {
    filter: String,
    pub rows: Vec<Row>,
}

impl Table {
    pub fn new(filter: String) -> Self {
        Self { filter, rows: Vec::new() }
    }

    pub fn wants(&self, work: &str) -> bool {
        work.contains(&self.filter)
    }

    /// Adds a run to the row, with the medians that `measure` returns.
    pub fn row(&mut self, work: &str, peer: &'static str, measure: impl FnOnce() -> (f64, f64)) {
        if !self.wants(work) {
            return;
        }
        match self.rows.iter_mut().find(|row| row.work == work && row.peer == peer) {
            Some(row) => row.runs.push(measure()),
            None => self.rows.push(Row { work: work.to_owned(), peer, runs: vec![measure()] }),
        }
    }

    pub fn print(&self) {
        println!("| work | against | ours, ns | theirs, ns | our speed over theirs | spread |");
        println!("| --- | --- | --: | --: | --: | --: |");
        for row in &self.rows {
            let (ours, theirs) = row.runs.iter().copied().unzip();
            let [ours, theirs] = [ours, theirs].map(median).map(|nanos| match nanos {
                ..20.0 => format!("{nanos:.2}"),
                _ => format!("{nanos:.0}"),
            });
            let [low, high] =
                [f64::min, f64::max].map(|pick| row.ratios().into_iter().fold(f64::NAN, pick));
            let (work, peer, ratio) = (&row.work, row.peer, row.ratio());
            println!("| {work} | {peer} | {ours} | {theirs} | {ratio:.2} | {low:.2}–{high:.2} |");
        }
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
