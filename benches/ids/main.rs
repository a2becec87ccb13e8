//! flakegen alone, for work on its code. `lab/comparison` measures it against its peers.

mod generate;
mod segments;
mod text;

use std::hint::black_box;
use std::sync::Barrier;
use std::time::{Duration, Instant};

use criterion::{Bencher, Criterion};
use flakegen::Id;

fn main() {
    let second = Duration::from_secs(1);
    let mut criterion = Criterion::default()
        .warm_up_time(second / 2)
        .measurement_time(second)
        .configure_from_args();
    generate::benches(&mut criterion);
    segments::benches(&mut criterion);
    text::benches(&mut criterion);
    criterion.final_summary();
}

/// Shares the iterations among `threads` threads that call `next` flat out.
fn on_threads(bencher: &mut Bencher<'_>, threads: u64, next: impl Fn() -> Id + Sync) {
    bencher.iter_custom(|iterations| {
        let barrier = Barrier::new(threads as usize);
        let work = || {
            barrier.wait();
            let started = Instant::now();
            (0..iterations.div_ceil(threads)).for_each(|_| _ = black_box(next()));
            (started, Instant::now())
        };
        let (starts, ends): (Vec<_>, Vec<_>) = std::thread::scope(|scope| {
            let handles: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
            handles.into_iter().map(|handle| handle.join().unwrap()).unzip()
        });
        ends.into_iter().max().unwrap() - starts.into_iter().min().unwrap()
    });
}
