//! Records that were damaged, restored, or written by another release.

use flakegen::ErrorKind::{CounterMovedBack, StoreData, WorkerInUse};

use crate::site::{Site, leased};
use crate::support::{assert_fails, eventually};

crate::conformance!([file postgres mysql redis zookeeper]:
    a_damaged_record_is_reported_and_kept_until_it_is_reset,
    a_newer_format_is_reported_and_never_overwritten,
    a_counter_that_moved_back_is_refused_until_it_is_mended,
    a_negative_counter_is_refused,
    records_of_format_1_keep_opening,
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
