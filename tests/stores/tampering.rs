//! Records that were damaged, restored, or written by another release.

use flakegen::ErrorKind::{CounterMovedBack, LeaseExpired, StoreData, WorkerInUse};

use crate::site::{Site, leased, sealed};
use crate::support::{assert_fails, eventually, millis};

crate::conformance!([file postgres mysql redis zookeeper etcd]:
    a_damaged_record_is_reported_and_kept_until_it_is_reset,
    a_newer_format_is_reported_and_never_overwritten,
    a_counter_that_moved_back_is_refused_until_it_is_mended,
    a_negative_counter_is_refused,
    records_of_format_1_keep_opening,
    one_damaged_record_counts_as_taken_and_the_rest_work,
    after_a_wipe_holders_write_their_own_ids_back_and_newcomers_wait,
    a_wipe_loses_no_reservation_while_a_holder_lives,
    a_reservation_that_was_freed_is_not_written_back,
    a_holder_whose_worker_is_taken_stops_at_once_and_later_moves_on,
    a_mended_counter_works_on_the_next_call_and_is_ready_without_one,
);

fn a_damaged_record_is_reported_and_kept_until_it_is_reset(site: &Site) {
    let (store, lease) = (site.open(), site.lease().worker(0));
    leased(lease.clone()).unwrap().next_id().unwrap();
    let sound = site.back_door.record("orders", 0);
    for damaged in ["garbage", &sound[..sound.len() - 20], &sound.replace("ceiling=1", "ceiling=0")]
    {
        site.back_door.set_record("orders", 0, damaged);
        assert_fails(leased(lease.clone()), StoreData, &["worker 0", "orders", "damaged"]);
        assert_eq!(site.back_door.record("orders", 0), damaged);
        assert!(store.workers("orders").unwrap()[0].error().is_some());
    }
    store.reset_worker("orders", 0).unwrap();
    assert!(leased(lease).is_ok());
}

fn a_newer_format_is_reported_and_never_overwritten(site: &Site) {
    leased(site.lease()).unwrap();
    for slot in [0, -1] {
        site.back_door.set_record("orders", slot, "flakegen=2 anything");
        assert_fails(leased(site.lease()), StoreData, &["newer format 2"]);
        assert_fails(site.open().reset_worker("orders", 0), StoreData, &["newer format 2"]);
        assert_eq!(site.back_door.record("orders", slot), "flakegen=2 anything");
    }
}

fn a_counter_that_moved_back_is_refused_until_it_is_mended(site: &Site) {
    let numbers = site.counter().step(1).prefetch(false).build().unwrap();
    numbers.fill(&mut [flakegen::Id::MIN; 30]).unwrap();
    site.back_door.set_counter("invoice", 29);
    for _ in 0..20 {
        assert_fails(numbers.next_id(), CounterMovedBack, &["invoice", "back to 29", "below 31"]);
    }
    assert_eq!(site.open().counters().unwrap()[0].next_number(), Some(29), "it is left as it is");

    site.back_door.set_counter("invoice", 31);
    let first = u64::from(eventually(|| numbers.next_id().ok()));
    assert!((31..36).contains(&first), "the failed calls took numbers after all: {first}");
}

fn a_negative_counter_is_refused(site: &Site) {
    let numbers = site.counter().prefetch(false).build().unwrap();
    site.back_door.set_counter("invoice", -5);
    assert_fails(numbers.next_id(), StoreData, &["negative: -5"]);
}

/// These texts are what the first release wrote. They must never change.
fn records_of_format_1_keep_opening(site: &Site) {
    let fixture = include_str!("../fixtures/store/orders.workers");
    let record = |slot: i64| {
        fixture.lines().find_map(|line| line.strip_prefix(&format!("{slot} "))).unwrap()
    };
    leased(site.lease().worker_count(2)).unwrap();
    assert_eq!(site.back_door.record("orders", -1), record(-1));
    (0..2).for_each(|slot| site.back_door.set_record("orders", slot, record(slot)));

    let records = site.open().workers("orders").unwrap();
    let seen: Vec<_> = records
        .iter()
        .map(|record| (record.ceiling_millis(), record.holder_host().zip(record.holder_pid())))
        .collect();
    assert_eq!(
        seen,
        [(Some(3_155_760_010_000), Some(("orders-7", 4242))), (Some(1_700_000_000_001), None)]
    );
    assert_fails(leased(site.lease().worker(0)), WorkerInUse, &["2070"]);
    assert!(leased(site.lease().worker(1)).unwrap().next_id().is_ok());
}

fn one_damaged_record_counts_as_taken_and_the_rest_work(site: &Site) {
    let [first, second] = [(); 2].map(|()| leased(site.lease()).unwrap());
    drop(first);
    site.back_door.set_record("orders", 0, "garbage");
    let third = leased(site.lease()).unwrap();
    assert_eq!((third.status().workers(), third.status().damaged_records()), (2..3, 1));
    assert!(second.close().is_ok() && third.close().is_ok());
    assert_eq!(site.back_door.record("orders", 0), "garbage");
}

fn after_a_wipe_holders_write_their_own_ids_back_and_newcomers_wait(site: &Site) {
    let lease = || site.lease().ttl(millis(2_000));
    let mut holders: Vec<_> = (0..4).map(|_| leased(lease()).unwrap()).collect();
    holders.remove(0);
    let layout = site.back_door.record("orders", -1);
    site.back_door.wipe("orders");
    let store = site.open();
    eventually(|| {
        assert!(holders.iter().all(|ids| ids.try_next_id().is_ok()));
        (store.workers("orders").unwrap().len() == 3).then_some(())
    });
    assert!(holders.iter().map(|ids| ids.status().workers().start).eq(1..4));
    assert_eq!(site.back_door.record("orders", -1), layout);
    assert_fails(leased(lease().max_wait(millis(100))), WorkerInUse, &["quarantine"]);
    assert_eq!(leased(lease()).unwrap().status().workers(), 0..1);
}

/// Returns once `ids` has begun and ended a whole renewal.
fn wait_for_a_renewal(ids: &flakegen::Generator) {
    let before = ids.status().renewals();
    eventually(|| (ids.status().renewals() >= before + 2).then_some(()));
}

fn reserved(site: &Site) -> Vec<(u64, String)> {
    let records = site.open().workers("orders").unwrap();
    records.iter().filter_map(|record| Some((record.worker(), record.reservation()?))).collect()
}

fn a_wipe_loses_no_reservation_while_a_holder_lives(site: &Site) {
    let store = site.open();
    store.create_namespace("orders", flakegen::Layout::DEFAULT).unwrap();
    store.reserve_workers("orders", 1000..1001, "before its start").unwrap();
    let ids = leased(site.lease().pool(0..4).ttl(millis(1_000))).unwrap();
    store.reserve_workers("orders", 7..8, "since").unwrap();
    let all = reserved(site);
    wait_for_a_renewal(&ids);

    site.back_door.wipe("orders");
    wait_for_a_renewal(&ids);
    assert!(reserved(site) == all && all.len() == 2);
    let late = site.lease().worker(7).quarantine(false);
    assert_fails(leased(late), WorkerInUse, &["reserved"]);
}

fn a_reservation_that_was_freed_is_not_written_back(site: &Site) {
    let (store, ids) = (site.open(), leased(site.lease().ttl(millis(1_000))).unwrap());
    store.reserve_workers("orders", 7..9, "").unwrap();
    wait_for_a_renewal(&ids);
    store.unreserve_workers("orders", 7..8, None).unwrap();
    wait_for_a_renewal(&ids);
    assert_eq!(reserved(site), [(8, String::new())]);
}

fn a_holder_whose_worker_is_taken_stops_at_once_and_later_moves_on(site: &Site) {
    let ids = leased(site.lease().ttl(millis(4_000))).unwrap();
    let other = sealed("version=1 floor=0 ceiling=3155760010000 holder=a/1/elsewhere");
    site.back_door.set_record("orders", 0, &other);
    let cause = eventually(|| ids.status().last_store_error().cloned());
    assert!(
        cause.kind() == WorkerInUse && cause.to_string().contains("another holder has worker 0"),
        "{cause}"
    );
    assert_fails(ids.try_next_id(), LeaseExpired, &[]);
    assert!(!ids.status().is_ready() && ids.status().failed_renewals() > 0);
    // No renewal can help before the old ceiling, so a call does not wait for one.
    assert_fails(ids.next_id(), LeaseExpired, &[]);
    assert_eq!(ids.status().waits(), 0);

    let id = eventually(|| ids.try_next_id().ok());
    assert_ne!(ids.layout().decode(id).worker(), 0);
    eventually(|| {
        (ids.status().worker_changes() == 1 && ids.status().last_store_error().is_none())
            .then_some(())
    });
    assert_eq!(site.back_door.record("orders", 0), other);
}

fn a_mended_counter_works_on_the_next_call_and_is_ready_without_one(site: &Site) {
    let numbers = site.counter().start(100).step(1).prefetch(false).build().unwrap();
    for (mended, waits) in [(200, false), (300, true)] {
        site.back_door.set_counter("invoice", 5);
        (0..10).for_each(|_| _ = assert_fails(numbers.next_id(), CounterMovedBack, &[]));
        assert!(!numbers.status().is_ready());
        site.back_door.set_counter("invoice", mended);
        if waits {
            eventually(|| numbers.status().is_ready().then_some(()));
        }
        assert_eq!(i64::from(numbers.next_id().unwrap()), mended);
    }
}

#[test]
#[cfg(feature = "full")]
#[ignore = "needs scripts/with-stores"]
fn a_zookeeper_tree_that_is_copied_begins_a_quarantine() {
    use zookeeper_client::{Acls, CreateMode};

    use crate::servers::{block_on, zookeeper, zookeeper_client};

    let (original, copy) = (zookeeper(), zookeeper());
    leased(original.lease()).unwrap();
    copy.open().create_namespace("other", flakegen::Layout::DEFAULT).unwrap();
    let [from, to] = [&original, &copy].map(|site| zookeeper_client(&site.url, true));
    let folder = "/flakegen/workers/orders";
    let slots = block_on(from.list_children(folder)).unwrap();
    let paths = slots.iter().map(|slot| format!("{folder}/{slot}"));
    for path in std::iter::once(folder.to_owned()).chain(paths) {
        let data = block_on(from.get_data(&path)).unwrap().0;
        let options = CreateMode::Persistent.with_acls(Acls::creator_all());
        block_on(to.create(&path, &data, &options)).unwrap();
    }
    assert_fails(leased(copy.lease().max_wait(millis(100))), WorkerInUse, &["quarantine"]);
}
