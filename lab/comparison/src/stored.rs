//! Leases and segments, on the servers of `scripts/with-stores`.

use std::hint::black_box;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use flakegen::{Clock, Generator, Lease, Segments, Store};

use crate::harness::{SUSTAINED_ROUNDS, interleave, median, on_threads, sustained};
use crate::proxy::Proxy;
use crate::table::Run;

const COUNT: usize = 5_000_000;

fn url(server: &str) -> String {
    std::env::var(format!("FLAKEGEN_TEST_{server}"))
        .expect("these rows need servers; run scripts/compare")
}

fn fresh_name() -> String {
    format!("bench_{}", fastrand::u64(..))
}

fn counter(url: &str) -> Segments {
    Segments::builder(&Store::open(url).unwrap(), fresh_name()).create(true).build().unwrap()
}

/// The usual design, with the store left out: its next range costs it nothing.
fn take_guarded(segment: &Mutex<Range<u64>>) -> u64 {
    let mut range = segment.lock().unwrap();
    if range.is_empty() {
        range.end += 1_000_000;
    }
    range.next().unwrap()
}

pub fn rows(run: &Run) {
    run.row("leased on PostgreSQL, renewed every 50 ms", "our fixed worker ids", || {
        let builder = Generator::builder().clock(Clock::coarse());
        let lease = Lease::new(&Store::open(&url("POSTGRES")).unwrap(), fresh_name()).create(true);
        let leased =
            builder.clone().lease(lease.worker_count(128).ttl(Duration::from_millis(200))).build();
        let both = [leased.unwrap(), builder.workers(0..128).build().unwrap()];
        let [ours, fixed] = both.each_ref().map(|ids| {
            sustained(
                1,
                COUNT,
                #[inline(always)]
                move || ids.next_id().unwrap().into(),
            )
        });
        interleave(2 * SUSTAINED_ROUNDS, [ours], fixed)
    });

    let (word, guarded) = (AtomicU64::new(0), Mutex::new(0..0));
    run.row("segment on PostgreSQL, 1 thread", "a bare `fetch_add`", || {
        let ours = counter(&url("POSTGRES"));
        let ours = sustained(
            1,
            COUNT,
            #[inline(always)]
            || ours.next_id().unwrap().into(),
        );
        interleave(
            SUSTAINED_ROUNDS,
            [ours],
            sustained(
                1,
                COUNT,
                #[inline(always)]
                || word.fetch_add(1, Relaxed),
            ),
        )
    });
    for (work, threads) in [("segment in memory, 1 thread", 1), ("segment in memory, 2 threads", 2)]
    {
        run.row(work, "a mutex-guarded segment", || {
            let ours = {
                let store = Store::open("memory:").unwrap();
                let numbers = Segments::builder(&store, "n").step(100_000_000);
                let numbers = numbers.create(true).build().unwrap();
                sustained(
                    threads,
                    COUNT,
                    #[inline(always)]
                    move || numbers.next_id().unwrap().into(),
                )
            };
            interleave(
                SUSTAINED_ROUNDS,
                [ours],
                sustained(
                    threads,
                    COUNT,
                    #[inline(always)]
                    || take_guarded(&guarded),
                ),
            )
        });
    }
}

pub fn report() {
    println!(
        "| store | 10 taken: ms | round trips | 1,000 taken: ms | round trips |\n| --- | --: | --: | --: | --: |"
    );
    let folder = tempfile::tempdir().unwrap();
    let servers = ["POSTGRES", "MYSQL", "REDIS", "ZOOKEEPER", "ETCD"].map(url);
    let urls: Vec<_> =
        [format!("file:{}", folder.path().display())].into_iter().chain(servers).collect();
    let name = |url: &str| url.split(':').next().unwrap().to_owned();
    for url in &urls {
        println!("| {} | {} | {} |", name(url), acquire(url, 10), acquire(url, 1_000));
    }
    println!(
        "\n| store | 100 start: s | 1,000 start: s | requests a second |\n| --- | --: | --: | --: |"
    );
    for url in &urls {
        println!("| {} | {} | {} |", name(url), crowd(url, 100), crowd(url, 1_000));
    }
    steady_demand();
    [1_000, 10_000].into_iter().for_each(many_counters);
}

/// Holders with the default settings that start at the same moment, on 50 stores. For a thousand, it
/// also counts the requests of one round of renewals, which takes a quarter of the ttl.
fn crowd(url: &str, holders: usize) -> String {
    let (name, proxy) = (fresh_name(), (!url.starts_with("file")).then(|| Proxy::before(url)));
    let stores: Vec<_> = (0..50)
        .map(|_| Store::open(proxy.as_ref().map_or(url, |proxy| &proxy.url)).unwrap())
        .collect();
    let (turn, started) = (AtomicU64::new(0), Instant::now());
    let all = on_threads(holders, || {
        let store = &stores[turn.fetch_add(1, Relaxed) as usize % stores.len()];
        Generator::builder().lease(Lease::new(store, &name).create(true)).build()
    });
    let (seconds, failed) =
        (started.elapsed().as_secs_f64(), all.iter().filter(|ids| ids.is_err()).count());
    let failed = if failed > 0 { format!(", {failed} failed") } else { String::new() };
    let load = proxy.as_ref().filter(|_| holders == 1_000).map_or(String::new(), |proxy| {
        proxy.faults().round_trips = 0;
        std::thread::sleep(Duration::from_millis(7_500));
        format!(" | {}", proxy.faults().round_trips * 2 / 15)
    });
    std::thread::scope(|scope| all.into_iter().for_each(|ids| _ = scope.spawn(|| drop(ids))));
    format!("{seconds:.2}{failed}{load}")
}

fn acquire(url: &str, taken: u64) -> String {
    let name = fresh_name();
    let build = |store: &Store, count| {
        let lease =
            Lease::new(store, &name).create(true).worker_count(count).ttl(Duration::from_secs(600));
        Generator::builder().lease(lease).build().unwrap()
    };
    let store = Store::open(url).unwrap();
    let _others = build(&store, taken);
    let timed = |_| {
        let started = Instant::now();
        let _ids = build(&store, 1);
        started.elapsed().as_secs_f64() * 1e3
    };
    let millis = median((0..21).map(timed).collect());
    if url.starts_with("file") {
        return format!("{millis:.1} | ");
    }
    let proxy = Proxy::before(url);
    let store = Store::open(&proxy.url).unwrap();
    proxy.faults().round_trips = 0;
    let _ids = build(&store, 1);
    format!("{millis:.1} | {}", proxy.faults().round_trips)
}

/// 10 million numbers a second, with 5 ms added to each round trip.
fn steady_demand() {
    const SECONDS: u64 = 30;
    let proxy = Proxy::before(&url("POSTGRES"));
    proxy.faults().delay = Duration::from_millis(5);
    let numbers = counter(&proxy.url);
    let started = Instant::now();
    let draw_until = |millis: Range<u64>| {
        for milli in millis {
            std::thread::sleep(Duration::from_millis(milli).saturating_sub(started.elapsed()));
            (0..10_000).for_each(|_| _ = black_box(numbers.next_id().unwrap()));
        }
        (numbers.status().waits(), proxy.faults().round_trips)
    };
    let (warming, trips_before) = draw_until(0..1_000);
    let (all, trips) = draw_until(1_000..1_000 * (SECONDS + 1));
    println!(
        "\nsegment at 10 M/s, 5 ms a round trip: {warming} calls waited in the first second, and {} in \
         the next {SECONDS} s, over {} loads; the step reached {}",
        all - warming,
        trips - trips_before,
        numbers.status().step()
    );
}

/// Each runs empty ten times, and so queues ten loads.
fn many_counters(count: usize) {
    let (store, started) = (Store::open("memory:").unwrap(), Instant::now());
    let build = |name: usize| {
        Segments::builder(&store, name.to_string()).create(true).step(10).max_step(10).build()
    };
    let counters: Vec<_> = (0..count).map(|name| build(name).unwrap()).collect();
    for _ in 0..100 {
        counters.iter().for_each(|counter| _ = black_box(counter.next_id().unwrap()));
    }
    println!("{count} counters in memory, 100 numbers from each: {:.2?}", started.elapsed());
}
