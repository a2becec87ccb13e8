//! Calls made flat out, each between two clock reads, and what each clock costs at rest.

use std::hint::black_box;
use std::time::Duration;

use flakegen::Clock;

use crate::generators::wide;
use crate::harness::on_threads;
use crate::peers::{self, WideId, yield_now};

/// (name, threads, calls on each)
const LOADS: [(&str, usize, usize); 3] =
    [("1 thread", 1, 4_000_000), ("2 threads", 2, 4_000_000), ("8 threads", 8, 1_000_000)];

pub fn report() {
    // First, since ferroid's ticker never stops once it has started.
    println!(
        "| clock | CPU at rest, µs a second | CPU at one call in 2 ms, µs a second |\n| --- | --: | --: |"
    );
    for (name, clock) in [("precise", Clock::precise()), ("coarse", Clock::coarse())] {
        let ids = wide(clock).build().unwrap();
        idle_cost(name, || ids.next_id().unwrap().into());
    }
    let ferroid = peers::ferroid::<WideId>(1);
    idle_cost("ferroid", || ferroid.next_id(yield_now).to_raw());

    println!("\n| p50 / p99 / p99.9, ns | {} |", LOADS.map(|load| load.0).join(" | "));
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

/// The CPU time of the process's other threads, while this one rests and while it calls sparsely.
fn idle_cost(name: &str, next: impl Fn() -> u64) {
    let background_micros = |work: &dyn Fn()| {
        let others = || {
            cpu_micros(libc::CLOCK_PROCESS_CPUTIME_ID) - cpu_micros(libc::CLOCK_THREAD_CPUTIME_ID)
        };
        let (before, started) = (others(), std::time::Instant::now());
        work();
        (others() - before).max(0.0) / started.elapsed().as_secs_f64()
    };
    next();
    std::thread::sleep(Duration::from_millis(200));
    let resting = background_micros(&|| std::thread::sleep(Duration::from_secs(2)));
    let sparse = background_micros(&|| {
        for _ in 0..1_000 {
            next();
            std::thread::sleep(Duration::from_millis(2));
        }
    });
    println!("| {name} | {resting:.0} | {sparse:.0} |");
}

fn cpu_micros(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid timespec that outlives the call.
    assert_eq!(unsafe { libc::clock_gettime(clock, &raw mut time) }, 0);
    time.tv_sec as f64 * 1e6 + time.tv_nsec as f64 / 1e3
}
