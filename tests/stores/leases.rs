use std::collections::HashSet;
use std::sync::{Barrier, Mutex};
use std::time::Duration;

use flakegen::ErrorKind::{InvalidConfig, StoreData, WorkerInUse};
use flakegen::{Generator, Layout, Lease, Segments, Store};

use crate::site::{Site, leased};
use crate::support::{assert_fails, assert_rising, eventually, millis, race, take};

crate::conformance!([memory file postgres mysql redis zookeeper etcd]:
    holders_that_start_together_get_disjoint_blocks,
    holders_that_scatter_fill_a_pool_exactly,
    no_lease_takes_a_reserved_worker_and_one_starts_above_its_last_use,
    a_live_holder_keeps_its_worker_and_one_too_many_gets_a_clear_error,
    a_clean_restart_does_not_wait_out_the_ttl,
    the_largest_block_is_acquired_renewed_and_released,
    another_layout_is_refused,
    a_name_stays_a_name_or_is_refused,
    everything_works_inside_a_tokio_runtime,
    the_exported_suite_passes,
);

crate::conformance!([file postgres mysql redis zookeeper etcd]:
    a_namespace_that_nobody_made_is_refused_with_those_that_exist,
    making_a_namespace_again_changes_nothing,
    a_reservation_needs_the_namespace,
    a_named_worker_is_leased_so_that_nobody_else_has_it,
    a_named_worker_that_is_reserved_is_used_as_it_is,
    a_backfill_reserves_its_workers,
    a_backfill_is_refused_workers_that_a_lease_has_or_had,
);

fn holders_that_start_together_get_disjoint_blocks(site: &Site) {
    let (start, holders) = (Barrier::new(12), Mutex::new(Vec::new()));
    race(12, |thread| {
        let lease = site.lease().worker_count(1 + thread as u64 % 3).ttl(millis(60_000));
        start.wait();
        let ids = leased(lease).unwrap();
        holders.lock().unwrap().push(ids.clone());
        take(100, || ids.next_id())
    });
    let workers: HashSet<_> =
        holders.lock().unwrap().iter().flat_map(|ids| ids.status().workers()).collect();
    assert_eq!(workers.len(), 24);
    let records = site.open().workers("orders").unwrap();
    let held: HashSet<_> =
        records.iter().filter(|r| r.holder_pid().is_some()).map(|r| r.worker()).collect();
    assert!(held.is_superset(&workers));
}

fn a_live_holder_keeps_its_worker_and_one_too_many_gets_a_clear_error(site: &Site) {
    let lease = || site.lease().pool(4..5).ttl(millis(2_000)).max_wait(millis(2_100));
    let holder = leased(lease()).unwrap();
    assert_fails(leased(lease()), WorkerInUse, &["4..5", "orders", "live holders"]);
    assert!(holder.next_id().is_ok());
}

fn a_clean_restart_does_not_wait_out_the_ttl(site: &Site) {
    let lease = site.lease().worker(7).ttl(millis(3_600_000)).max_wait(millis(10));
    assert_rising(&take(10, || leased(lease.clone())?.next_id()));
}

fn the_largest_block_is_acquired_renewed_and_released(site: &Site) {
    let store = site.open();
    let ids = leased(site.lease().worker_count(1024).ttl(millis(2_000))).unwrap();
    let ceiling = || store.workers("orders").unwrap()[1023].ceiling_millis();
    let first = ceiling();
    eventually(|| (ceiling() > first).then_some(()));
    ids.close().unwrap();
    let records = store.workers("orders").unwrap();
    assert!(records.len() == 1024 && records.iter().all(|record| record.holder_pid().is_none()));
}

fn another_layout_is_refused(site: &Site) {
    let on =
        |layout, pool| Generator::builder().layout(layout).lease(site.lease().pool(pool)).build();
    on(Layout::DEFAULT, 0..1).unwrap();
    assert_fails(on(Layout::DISCORD, 5..6), StoreData, &["2010-11-04", "2015-01-01"]);
    assert_eq!(site.open().workers("orders").unwrap().len(), 1);
    on(Layout::TWITTER, 0..1).unwrap();
}

fn a_name_stays_a_name_or_is_refused(site: &Site) {
    let store = site.open();
    let mut accepted = Vec::new();
    let longest = "n".repeat(128);
    for name in [
        "a'b",
        "../x",
        "a/b",
        "..",
        "订单",
        "a%2Fb",
        "*",
        "a b; DROP TABLE x; --",
        "{a}:b",
        "🙂",
        &longest,
    ] {
        let counter = Segments::builder(&store, name).create(true).build();
        match leased(Lease::new(&store, name).create(true).max_wait(Duration::ZERO).worker(0)) {
            Ok(ids) => {
                assert_eq!(
                    u64::from(counter.unwrap().next_id().unwrap()),
                    1,
                    "{name} met another name"
                );
                accepted.push((name, ids));
            }
            Err(error) => {
                assert!(error.kind() == InvalidConfig && counter.is_err(), "{name}: {error}")
            }
        }
    }
    let mut names: Vec<_> = accepted.iter().map(|accepted| accepted.0).collect();
    names.sort_unstable();
    assert!(names.contains(&"a'b") && names.contains(&"订单"));
    assert_eq!(store.namespaces().unwrap(), names);
    assert!(store.counters().unwrap().iter().map(|counter| counter.name()).eq(names));
}

fn everything_works_inside_a_tokio_runtime(site: &Site) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        assert!(leased(site.lease()).unwrap().next_id().is_ok());
        assert!(site.counter().prefetch(false).build().unwrap().next_id().is_ok());
    });
    assert!(site.open().workers("orders").unwrap()[0].holder_pid().is_none());
}

fn the_exported_suite_passes(site: &Site) {
    flakegen::backend::check(|| Ok(site.open())).unwrap();
}

/// A store with the namespace `orders`, and a lease there with every setting at its default.
fn made(site: &Site) -> (Store, Lease) {
    let store = site.open();
    assert!(store.create_namespace("orders", Layout::DEFAULT).unwrap());
    let lease = Lease::new(&store, "orders");
    (store, lease)
}

fn a_namespace_that_nobody_made_is_refused_with_those_that_exist(site: &Site) {
    let (store, lease) = made(site);
    site.counter().build().unwrap().next_id().unwrap();
    let words = ["\"order\" does not exist", "has \"orders\".", "flakegen init"];
    assert_fails(leased(Lease::new(&store, "order")), InvalidConfig, &words);
    assert_eq!(store.namespaces().unwrap(), ["orders"]);
    assert!(leased(lease).is_ok());
}

fn making_a_namespace_again_changes_nothing(site: &Site) {
    let (store, _) = made(site);
    assert!(!store.create_namespace("orders", Layout::DEFAULT).unwrap());
    assert_fails(store.create_namespace("orders", Layout::DISCORD), StoreData, &["has the layout"]);
    assert_eq!(store.layout("orders").unwrap(), Some(Layout::DEFAULT));
}

fn a_reservation_needs_the_namespace(site: &Site) {
    let store = site.open();
    assert_fails(store.reserve_workers("orders", 1..2, ""), InvalidConfig, &["flakegen init"]);
    assert!(store.namespaces().unwrap().is_empty());
}

fn a_named_worker_is_leased_so_that_nobody_else_has_it(site: &Site) {
    let lease = made(site).1.max_wait(Duration::ZERO);
    let named = |workers| lease.clone().fixed_workers(Layout::DEFAULT, workers)?.build();
    let first = named(5..7).unwrap();
    assert_eq!(first.status().workers(), 5..7);
    assert_fails(named(6..7), WorkerInUse, &["live holders"]);
    assert_fails(leased(lease.clone().worker(5)), WorkerInUse, &["live holders"]);
}

fn a_named_worker_that_is_reserved_is_used_as_it_is(site: &Site) {
    let (store, lease) = made(site);
    store.reserve_workers("orders", 900..902, "cron").unwrap();
    let named = |workers| lease.clone().fixed_workers(Layout::DEFAULT, workers)?.build();
    assert_eq!(named(900..902).unwrap().status().lease_remaining(), None);
    assert_fails(named(901..903), WorkerInUse, &["reserved"]);
}

fn a_backfill_reserves_its_workers(site: &Site) {
    let lease = made(site).1;
    (0..2).for_each(|_| _ = lease.backfill(Layout::DEFAULT, 5..7).unwrap());
    assert_fails(leased(lease.worker(6)), WorkerInUse, &["reserved"]);
}

fn a_backfill_is_refused_workers_that_a_lease_has_or_had(site: &Site) {
    let (store, lease) = made(site);
    let ids = leased(lease.clone().worker(5)).unwrap();
    ids.next_id().unwrap();
    assert_fails(lease.backfill(Layout::DEFAULT, 4..6), WorkerInUse, &["worker 5"]);
    ids.close().unwrap();
    assert_fails(lease.backfill(Layout::DEFAULT, 4..6), WorkerInUse, &["worker 5"]);
    assert!(store.workers("orders").unwrap().iter().all(|record| record.reservation().is_none()));
}

fn holders_that_scatter_fill_a_pool_exactly(site: &Site) {
    let lease = site.lease().pool(70..170).worker_count(5).ttl(millis(60_000)).scatter(true);
    let holders: Vec<_> = (0..20).map(|_| leased(lease.clone()).unwrap()).collect();
    let mut firsts: Vec<_> = holders.iter().map(|ids| ids.status().workers().start).collect();
    assert!(!firsts.is_sorted());
    firsts.sort_unstable();
    assert!(firsts.into_iter().eq((70..170).step_by(5)));
}

fn no_lease_takes_a_reserved_worker_and_one_starts_above_its_last_use(site: &Site) {
    let (store, note) = (made(site).0, "old fleet: 100% 'Java' 订单");
    assert_eq!(store.reserve_workers("orders", 0..3, note).unwrap(), 0);
    let holder = leased(site.lease()).unwrap();
    assert_eq!(holder.status().workers(), 3..4);
    assert_fails(leased(site.lease().worker(1)), WorkerInUse, &["reserved"]);
    assert_fails(store.reserve_workers("orders", 3..9, ""), WorkerInUse, &["worker 3 is held"]);
    assert_fails(store.reserve_workers("orders", 2..3, ""), WorkerInUse, &["old fleet"]);
    let notes =
        || store.workers("orders").unwrap().iter().map(|r| r.reservation()).collect::<Vec<_>>();
    assert!(notes().iter().map(Option::as_deref).eq([Some(note), Some(note), Some(note), None]));

    let last = holder.layout().decode(holder.next_id().unwrap()).unix_millis();
    holder.close().unwrap();
    assert!(store.reserve_workers("orders", 0..1024, note).unwrap() > last);
    let in_use_until = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    assert_eq!(store.unreserve_workers("orders", 0..9, Some("another")).unwrap(), 0);
    assert_eq!(store.unreserve_workers("orders", 1..2, None).unwrap(), 1);
    let next = holder.layout().decode(leased(site.lease()).unwrap().next_id().unwrap());
    assert!(next.worker() == 1 && next.unix_millis() > in_use_until + 900);
}
