//! Calls made flat out, each between two clock reads.

use std::hint::black_box;

use flakegen::Clock;

use crate::generators::wide;
use crate::harness::on_threads;
use crate::peers::{self, WideId, yield_now};

/// (name, threads, calls on each)
const LOADS: [(&str, usize, usize); 3] =
    [("1 thread", 1, 4_000_000), ("2 threads", 2, 4_000_000), ("8 threads", 8, 1_000_000)];

pub fn report() {
    let ferroid = peers::ferroid::<WideId>(1);
    println!("| p50 / p99 / p99.9, ns | {} |", LOADS.map(|load| load.0).join(" | "));
    println!("| --- |{}", " --- |".repeat(LOADS.len()));
    percentiles("the timer alone", || 0);
    for (name, clock) in [("precise", Clock::precise()), ("coarse", Clock::coarse())] {
        let ids = wide(clock.clone()).build().unwrap();
        percentiles(&format!("{name}, shared"), || ids.next_id().unwrap().into());
        drop(ids);
        let pool = wide(clock).build_sharded(8).unwrap();
        percentiles(&format!("{name}, sharded"), || pool.next_id().unwrap().into());
    }
    percentiles("ferroid atomic", || ferroid.next_id(yield_now).to_raw());
}

fn percentiles(name: &str, next: impl Fn() -> u64 + Sync) {
    let timer = quanta::Clock::new();
    let cells = LOADS.map(|(_, threads, calls)| {
        let call = |_| {
            let started = timer.raw();
            black_box(next());
            timer.delta_as_nanos(started, timer.raw())
        };
        let mut nanos = on_threads(threads, || (0..calls).map(call).collect::<Vec<_>>()).concat();
        nanos.sort_unstable();
        [500, 990, 999]
            .map(|per_mille| nanos[nanos.len() * per_mille / 1000].to_string())
            .join(" / ")
    });
    println!("| {name} | {} |", cells.join(" | "));
}
