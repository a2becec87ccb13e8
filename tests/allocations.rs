//! Counts allocations. A single test, so that the process's live bytes are its own.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use flakegen::{Clock, Format, Generator, Id, Lease, Segments, Store};

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static LIVE_BYTES: AtomicUsize = AtomicUsize::new(0);
thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: every call is passed on unchanged to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[track_caller]
fn assert_allocates_nothing(work: impl FnOnce()) {
    let before = ALLOCATIONS.get();
    work();
    assert_eq!(ALLOCATIONS.get() - before, 0);
}

#[track_caller]
fn assert_no_growth(mut round: impl FnMut()) {
    round();
    let before = LIVE_BYTES.load(Relaxed);
    (0..10).for_each(|_| round());
    assert!(LIVE_BYTES.load(Relaxed) <= before);
}

#[test]
fn generating_allocates_nothing_and_memory_does_not_grow() {
    generating();
    leases_segments_and_text();
    #[cfg(target_os = "linux")]
    a_thousand_counters();
    threads_and_generators_coming_and_going();
}

fn leases_segments_and_text() {
    let store = Store::open("memory:").unwrap();
    let lease = Lease::new(&store, "orders").create(true).ttl(std::time::Duration::from_millis(20));
    let ids = Generator::builder().lease(lease).build().unwrap();
    let numbers =
        Segments::builder(&store, "invoice").create(true).max_step(1_000).build().unwrap();
    assert_allocates_nothing(|| {
        for _ in 0..50_000 {
            assert!(numbers.next_id().is_ok());
            let id = ids.next_id().unwrap();
            for format in [Format::Decimal, Format::Base32, Format::Base62, Format::Hex] {
                assert_eq!(Id::parse(&id.encode(format), format).unwrap(), id);
            }
        }
    });
}

#[cfg(target_os = "linux")]
fn a_thousand_counters() {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let before = threads();
    let store = Store::open("memory:").unwrap();
    let build = |number| {
        Segments::builder(&store, format!("{number}")).create(true).step(1).build().unwrap()
    };
    let counters: Vec<_> = (0..1_000).map(build).collect();
    assert!(counters.iter().all(|counter| counter.fill(&mut [Id::MIN; 3]).is_ok()));
    assert!(threads() <= before + 8, "they share the threads of the store");

    drop((store, counters));
    let names = || {
        std::fs::read_dir("/proc/self/task")
            .unwrap()
            .flatten()
            .flat_map(|task| std::fs::read_to_string(task.path().join("comm")))
    };
    let started = std::time::Instant::now();
    while names().any(|name| name.starts_with("flakegen-") && !name.starts_with("flakegen-ticker"))
    {
        assert!(started.elapsed().as_secs() < 30, "a background thread outlives its last handle");
        std::thread::yield_now();
    }
}

fn generating() {
    for clock in [Clock::precise(), Clock::coarse()] {
        let builder = Generator::builder().clock(clock);
        let ids = builder.clone().worker(0).build().unwrap();
        let pool = builder.workers(1..4).build_sharded(2).unwrap();
        let batch = &mut [Id::MIN; 5_000];
        assert_allocates_nothing(|| {
            let mut shard = pool.take_shard().unwrap();
            for _ in 0..20_000 {
                assert!(ids.next_id().is_ok() && pool.next_id().is_ok() && shard.next_id().is_ok());
            }
            assert!(
                ids.fill(batch).is_ok() && pool.fill(batch).is_ok() && shard.fill(batch).is_ok()
            );
            while ids.try_fill(batch).is_ok() {}
        });
    }
}

fn threads_and_generators_coming_and_going() {
    let pool = Generator::builder().workers(10..20).build_sharded(4).unwrap();
    assert_no_growth(|| {
        let work = |pool: flakegen::ShardedGenerator| move || pool.next_id().unwrap();
        let threads: Vec<_> = (0..64).map(|_| std::thread::spawn(work(pool.clone()))).collect();
        assert!(threads.into_iter().all(|thread| thread.join().is_ok()));
    });
    // Each generator is used here but dropped elsewhere, so this thread has to notice by itself.
    assert_no_growth(|| {
        let pools =
            [20..22, 22..24].map(|run| Generator::builder().workers(run).build_sharded(1).unwrap());
        assert!(pools.iter().all(|pool| pool.next_id().is_ok()));
        std::thread::spawn(move || drop(pools)).join().unwrap();
    });
}
