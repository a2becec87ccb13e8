//! Leases on a manual clock. `tests/stores` has what differs between stores.

use std::time::Duration;

use flakegen::ErrorKind::{Closed, InvalidConfig, WorkerInUse};
use flakegen::{Clock, Generator, GeneratorBuilder, Layout, Lease, ManualClock, Store};

use crate::support::{START, assert_fails, assert_rising, eventually, millis, race, take};

fn lease() -> (Store, Lease) {
    let store = Store::open("memory:").unwrap();
    let lease = Lease::new(&store, "orders");
    (store, lease)
}

/// A host of its own, whose clock reads `unix_millis`.
fn host(unix_millis: u64, lease: &Lease) -> (ManualClock, GeneratorBuilder) {
    let time = ManualClock::at_millis(unix_millis);
    let builder = Generator::builder().clock(Clock::manual(&time)).lease(lease.clone());
    (time, builder)
}

#[test]
fn settings_that_cannot_work_are_refused_before_anything_is_written() {
    let (store, lease) = lease();
    let refused =
        |lease: Lease, words| assert_fails(host(START, &lease).1.build(), InvalidConfig, &[words]);
    refused(lease.clone().ttl(millis(2)), "three ticks");
    refused(lease.clone().ttl(Duration::from_secs(24 * 3600 + 1)), "a day");
    refused(lease.clone().ttl(Duration::MAX), "a day");
    refused(lease.clone().pool(0..1025), "0..=1023");
    refused(lease.clone().worker(1024), "0..=1023");
    refused(lease.clone().pool(4..4), "pool of 0");
    refused(lease.clone().worker_count(0), "1 to 1024");
    refused(lease.clone().worker_count(u64::MAX), "1 to 1024");
    refused(lease.clone().pool(0..4).worker_count(5), "pool of 4");
    refused(lease.clone().worker(1).worker_count(2), "pool of 1");
    refused(Lease::new(&store, "orders "), "space or quote");
    refused(Lease::new(&store, "a\0b"), "control character");
    refused(Lease::new(&store, "x".repeat(129)), "1 to 128 bytes");
    assert_fails(host(START, &lease).1.build_sharded(usize::MAX), InvalidConfig, &["shards"]);
    assert!(store.namespaces().unwrap().is_empty());

    refused(lease.clone().baidu_worker_node("host", 80), "mysql://");
    refused(lease.clone().baidu_worker_node("", 80), "1 to 64");
    refused(lease.clone().leaf_node("leaf", "127.0.0.1:80".parse().unwrap()), "zk://");
    assert!(
        host(START, &lease.ttl(Duration::from_secs(24 * 3600)).worker_count(1024))
            .1
            .build()
            .is_ok()
    );
}

#[test]
fn a_manual_clock_is_refused_with_a_real_store() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    assert_fails(
        host(START, &Lease::new(&store, "orders")).1.build(),
        InvalidConfig,
        &["manual clock"],
    );
}

#[test]
fn blocks_are_aligned_and_a_sharded_lease_takes_one_more_than_its_shards() {
    let lease = lease().1.pool(10..20).max_wait(Duration::ZERO);
    let one = host(START, &lease).1.build().unwrap();
    let sharded = host(START, &lease).1.build_sharded(2).unwrap();
    let block = host(START, &lease.clone().worker_count(3)).1.build().unwrap();
    assert_eq!(
        [one.status(), sharded.status(), block.status()].map(|s| s.workers()),
        [10..11, 13..16, 16..19]
    );
    assert_fails(host(START, &lease.worker_count(3)).1.build(), WorkerInUse, &["10..20", "orders"]);
    assert_eq!(Layout::DEFAULT.decode(sharded.next_id().unwrap()).worker(), 13);
}

#[test]
fn a_lease_is_renewed_in_the_background_and_at_once_after_a_long_pause() {
    let (time, builder) = host(START, &lease().1.ttl(millis(40)));
    let ids = builder.build().unwrap();
    assert_eq!(ids.status().lease_remaining(), Some(millis(40)));
    time.advance(millis(10));
    eventually(|| (ids.status().lease_remaining() == Some(millis(40))).then_some(()));

    let (time, builder) = host(START, &lease().1.ttl(millis(60_000)));
    let ids = builder.max_wait(millis(500)).build().unwrap();
    for _ in 0..5 {
        time.advance(millis(3_600_000));
        assert_eq!(ids.layout().decode(ids.next_id().unwrap()).unix_millis(), time.now_millis());
    }
    assert!(ids.status().is_ready());
}

#[test]
fn a_long_fill_still_waits_for_each_renewal() {
    let layout = Layout::builder().sequence_bits(1).tick(millis(1_000)).build().unwrap();
    let (time, builder) = host(START, &lease().1.ttl(millis(3_000)));
    builder.layout(layout).build().unwrap().fill(&mut [flakegen::Id::MIN; 100]).unwrap();
    assert!(time.now_millis() > START + 48_000);
}

#[test]
fn a_paused_holder_whose_worker_was_taken_fails_and_then_recovers_by_itself() {
    let lease = lease().1.worker(5).ttl(millis(100));
    let (time_a, a) = host(START, &lease);
    let a = a.build().unwrap();
    let mut issued = take(1, || a.next_id());

    let b = host(START + 100, &lease).1.build().unwrap();
    issued.extend(take(1, || b.next_id()));
    time_a.advance(millis(100));
    let error = assert_fails(a.next_id(), flakegen::ErrorKind::LeaseExpired, &["status()"]);
    assert!(error.retry_after().is_some() && !a.status().is_ready());
    assert_eq!(eventually(|| a.status().last_store_error().cloned()).kind(), WorkerInUse);

    drop(b);
    time_a.advance(millis(1));
    issued.push(eventually(|| a.try_next_id().ok()));
    assert_rising(&issued);
    eventually(|| a.status().last_store_error().is_none().then_some(()));
}

#[test]
fn a_restart_after_a_crash_waits_a_bounded_time_or_fails_with_the_reason() {
    let lease = lease().1.worker(5).ttl(millis(10_000));
    // Its clock stands still, so it never renews: it is as good as dead.
    let crashed = host(START, &lease).1.build().unwrap();
    let last = crashed.next_id().unwrap();

    let (time, hour_back) = host(START - 3_600_000, &lease);
    assert_fails(hour_back.build(), WorkerInUse, &["2027-01-15T08:00:10", "2027-01-15T07:00:00"]);
    assert_eq!(time.now_millis(), START - 3_600_000, "waiting could not have helped");
    assert_fails(host(START - 5_001, &lease).1.build(), WorkerInUse, &[]);

    let (time, seconds_back) = host(START - 5_000, &lease);
    assert!(seconds_back.build().unwrap().try_next_id().unwrap() > last);
    assert_eq!(time.now_millis(), START + 10_000);
}

#[test]
fn a_release_lowers_the_ceiling_to_the_last_tick_used_even_with_shards_out() {
    let (store, lease) = lease();
    let lease = lease.pool(0..2);
    let (time, builder) = host(START, &lease);
    let ids = builder.build_sharded(1).unwrap();
    let mut shard = ids.take_shard().unwrap();
    time.advance(millis(7));
    let last = shard.next_id().unwrap();
    let held = &store.workers("orders").unwrap()[1];
    assert_eq!((held.worker(), held.holder_pid().unwrap()), (1, std::process::id()));
    #[cfg(target_os = "linux")]
    assert_eq!(
        held.holder_host().unwrap(),
        std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim()
    );

    ids.close().unwrap();
    assert_fails(shard.next_id(), Closed, &[]);
    for record in store.workers("orders").unwrap() {
        assert_eq!((record.ceiling_millis(), record.holder_pid()), (Some(START + 8), None));
    }
    let (time, restart) = host(START + 7, &lease);
    assert!(restart.build().unwrap().try_next_id().unwrap() > last);
    assert_eq!(time.now_millis(), START + 8);
}

#[test]
fn a_holder_that_issued_nothing_leaves_the_ceiling_that_it_found() {
    let (store, lease) = lease();
    host(START, &lease).1.build().unwrap().next_id().unwrap();
    drop(host(START + 50, &lease).1.build().unwrap());
    assert_eq!(store.workers("orders").unwrap()[0].ceiling_millis(), Some(START + 1));
}

#[test]
fn a_crowd_on_a_pool_of_millions_gets_distinct_workers() {
    let layout =
        Layout::builder().time_bits(30).worker_bits(30).sequence_bits(3).tick(millis(1_000));
    let (layout, lease) = (layout.build().unwrap(), lease().1);
    race(32, |_| {
        let ids = host(START, &lease).1.layout(layout).build().unwrap();
        take(2, || ids.next_id())
    });
}

#[test]
fn a_reset_frees_a_worker_whose_ceiling_is_far_ahead() {
    let (store, lease) = lease();
    let lease = lease.worker(3);
    let in_2070 = host(3_155_760_000_000, &lease).1.build().unwrap();
    let now = || Generator::builder().lease(lease.clone()).build();
    assert_fails(now(), WorkerInUse, &["2070"]);

    assert_fails(store.reset_worker("orders", 2), InvalidConfig, &["no record of worker 2"]);
    assert_fails(store.reset_worker("other", 3), InvalidConfig, &["no record"]);
    let before = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    store.reset_worker("orders", 3).unwrap();
    assert!(store.workers("orders").unwrap()[0].ceiling_millis().unwrap() > before);
    assert!(now().unwrap().next_id().is_ok());
    drop(in_2070);
}

#[test]
fn a_url_that_is_no_store_is_refused_without_being_repeated() {
    for url in [
        "",
        "orders",
        "memory:x",
        "hunter2:x@host",
        "jdbc:mysql://u:hunter2@h/db",
        "file:",
        "file://ids",
        "file:~/ids",
        "file:ids?timeout=1s",
    ] {
        let error = assert_fails(Store::open(url), InvalidConfig, &["file:"]);
        assert!(!format!("{error:?}").contains("hunter2"));
    }
    assert_fails(Store::open(&"x".repeat(9_000)), InvalidConfig, &["8192"]);
    assert_eq!(format!("{:?}", Store::open(" \"Memory:\"\n").unwrap()), "Store(memory)");
    if !cfg!(feature = "redis") {
        assert_fails(Store::open("rediss://127.0.0.1"), InvalidConfig, &["feature \"redis\""]);
    }
}

/// The procedure of `docs/migrating.md`, with both fleets generating flat out in the same ticks.
#[test]
fn a_wider_worker_field_runs_beside_the_old_one_only_on_disjoint_pools() {
    let wide: Layout =
        "time=41,worker=12,sequence=10,epoch=2010-11-04T01:42:54.657Z".parse().unwrap();
    let repeats = |new_pool: std::ops::Range<u64>| {
        let (store, old) = lease();
        let fleet = |layout, lease: Lease, count| {
            let ids = host(START, &lease.worker_count(count))
                .1
                .layout(layout)
                .quiet_start(false)
                .build()
                .unwrap();
            let mut tick = vec![flakegen::Id::MIN; 512 * 4096];
            let filled = ids.try_fill(&mut tick).unwrap();
            (ids, tick[0]..=tick[filled - 1])
        };
        let old = fleet(Layout::DEFAULT, old.pool(0..512), 512);
        let new = fleet(wide, Lease::new(&store, "orders-wide").pool(new_pool), 1024);
        old.1.contains(new.1.start()) || new.1.contains(old.1.start())
    };
    assert!(repeats(0..4096) && repeats(512..4096) && !repeats(2048..4096));
}
