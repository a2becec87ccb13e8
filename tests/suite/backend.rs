//! Leases on a store of the user's own, and the check of such a store.

use flakegen::ErrorKind::{self, StoreData};
use flakegen::backend::check;
use flakegen::{Generator, Lease, Segments};

use crate::own::Own;
use crate::support::{assert_fails, eventually, manual, millis, take};

#[test]
fn the_suite_passes_a_sound_store_and_names_the_rule_that_another_breaks() {
    let check = |flaw| {
        let own = Own::default();
        own.state().flaw = flaw;
        check(|| Ok(own.open()))
    };
    check(None).unwrap();
    for (flaw, rule) in [
        ("reads too far", "start..end"),
        ("does not compare", "None matches"),
        ("is not atomic", "exactly one"),
        ("lets go of its lock", "comparison and write are one step"),
        ("answers for the last slot", "only if every slot matched"),
        ("reads by prefix", "start with it"),
        ("caches reads", "acknowledged before it"),
        ("lists too little", "every key"),
    ] {
        assert_fails(check(Some(flaw)), StoreData, &[rule]);
    }
    assert_fails(check(Some("panics")), ErrorKind::Store, &["own store", "panicked"]);
}

#[test]
fn a_blip_between_two_statuses_leaves_a_trace_in_the_counts() {
    let own = Own::default();
    let ids = Generator::builder()
        .lease(Lease::new(&own.open(), "orders").create(true).ttl(millis(200)))
        .build()
        .unwrap();
    own.state().is_down = true;
    let cause = eventually(|| ids.status().last_store_error().cloned());
    assert_eq!(cause.to_string(), "own store: the cable is out");
    let before = ids.status().renewals();
    own.state().is_down = false;
    let status =
        eventually(|| Some(ids.status()).filter(|status| status.last_store_error().is_none()));
    assert!(
        status.failed_renewals() > 0 && status.renewals() > before && status.worker_changes() == 0
    );

    let ids = manual().1.quiet_start(false).build().unwrap();
    take(3 * 4096, || ids.next_id());
    assert_eq!(ids.status().waits(), 2);
}

#[test]
fn a_renewal_does_not_queue_behind_a_counter() {
    let own = Own::default();
    let store = own.open();
    let numbers =
        Segments::builder(&store, "invoice").create(true).prefetch(false).build().unwrap();
    let ids = Generator::builder()
        .lease(Lease::new(&store, "orders").create(true).ttl(millis(200)))
        .build()
        .unwrap();
    own.stick_on(Some("invoice"));
    assert!(numbers.try_next_id().is_err());
    eventually(|| (own.state().stuck_requests == 1).then_some(()));
    let before = ids.status().renewals();
    eventually(|| (ids.status().renewals() > before + 5).then_some(()));
    assert_eq!((ids.status().failed_renewals(), numbers.status().failed_loads()), (0, 0));
    own.stick_on(None);
}

/// These keys and records are what users' stores hold. They must never change.
#[test]
fn the_records_of_servers_are_as_first_released() {
    let pinned: Vec<_> = include_str!("../fixtures/store/servers.txt")
        .lines()
        .map(|line| &line.as_bytes()[3..])
        .collect();
    let own = Own::default();
    own.state().server = Some("a");
    let lease = Lease::new(&own.open(), "orders").create(true).ttl(millis(10_000));
    let build = || Generator::builder().lease(lease.clone()).build();
    build().unwrap();
    Segments::builder(&own.open(), "invoice").create(true).skip_after_failover(9).build().unwrap();
    let place = |key: &str, slot| (key.to_owned(), slot);
    assert_eq!(own.state().records[&place("workers/orders", -2)], pinned[1]);
    assert!(own.state().records.contains_key(&place("counters/invoice", 0)));

    own.state().records.insert(place("workers/orders", -2), pinned[0].to_vec());
    assert_fails(build(), ErrorKind::WorkerInUse, &["quarantine until 2070-01-01T00:00:11.000Z"]);
}

#[test]
fn by_default_a_newcomer_waits_out_a_quarantine_that_is_longer_than_its_own_ttl() {
    let own = Own::default();
    own.state().server = Some("a");
    let lease = Lease::new(&own.open(), "orders").create(true);
    Generator::builder().lease(lease.clone().ttl(millis(400))).build().unwrap();
    own.state().server = Some("b");
    let build = |lease: Lease| Generator::builder().lease(lease.ttl(millis(100))).build();
    assert!(build(lease).is_ok());
}

#[test]
fn any_two_names_of_servers_stay_apart() {
    let long = |end: &str| &*format!("{}{end}", "é".repeat(2_000)).leak();
    for (old, new) in [("-", "b"), ("a b", "a_b"), (long("1"), long("2"))] {
        let own = Own::default();
        let build = |server| {
            own.state().server = Some(server);
            Generator::builder()
                .lease(Lease::new(&own.open(), "orders").create(true).max_wait(millis(1)))
                .build()
        };
        build(old).unwrap();
        assert_fails(build(new), ErrorKind::WorkerInUse, &["quarantine"]);
        assert!(own.state().records.values().all(|record| record.len() <= 1024));
    }
}

#[test]
fn a_start_waits_for_a_store_that_is_away_but_a_call_does_not_for_one_that_is_known_to_fail() {
    let own = Own::default();
    own.state().is_down = true;
    let builder = Generator::builder().lease(
        Lease::new(&own.open(), "orders").create(true).ttl(millis(100)).max_wait(millis(30_000)),
    );
    let start = std::thread::spawn(|| builder.build());
    eventually(|| (own.state().refusals.len() > 2).then_some(()));
    own.state().is_down = false;
    let ids = start.join().unwrap().unwrap();

    own.state().is_down = true;
    eventually(|| {
        Some(ids.status())
            .filter(|status| !status.is_ready() && status.last_store_error().is_some())
    });
    assert_fails(ids.next_id(), ErrorKind::LeaseExpired, &[]);
    assert_eq!((ids.status().waits(), ids.status().damaged_records()), (0, 0));
}

#[test]
fn a_counters_record_is_no_namespace_and_a_worker_says_if_it_never_issued() {
    let own = Own::default();
    own.state().server = Some("a");
    let store = own.open();
    Segments::builder(&store, "invoice").create(true).skip_after_failover(9).build().unwrap();
    let lease = |worker| {
        Generator::builder()
            .lease(Lease::new(&store, "orders").create(true).worker(worker))
            .build()
            .unwrap()
    };
    lease(0).close().unwrap();
    lease(1).next_id().unwrap();
    let _held = lease(2);
    assert_eq!(store.namespaces().unwrap(), ["orders"]);
    assert!(
        store
            .workers("orders")
            .unwrap()
            .iter()
            .map(|record| record.never_issued())
            .eq([true, false, false])
    );
}

#[test]
fn a_renewal_gets_a_fifth_of_the_ttl_and_more_after_failures_which_it_spaces_out() {
    let own = Own::default();
    let lease = Lease::new(&own.open(), "orders").create(true).ttl(millis(3_000));
    let ids = Generator::builder().lease(lease).build().unwrap();
    own.state().is_down = true;
    eventually(|| (ids.status().failed_renewals() > 0).then_some(()));
    let started = std::time::Instant::now();
    eventually(|| (ids.status().failed_renewals() > 7).then_some(()));
    assert!(started.elapsed() > millis(100), "it did not back off");
    let mut timeouts = own.state().refusals.clone();
    timeouts.dedup();
    assert_eq!(timeouts[..4], [600, 1_200, 2_400, 3_000].map(millis));

    let before = ids.status().renewals();
    own.state().is_down = false;
    eventually(|| (ids.status().renewals() > before + 1).then_some(()));
    assert_eq!(own.state().timeout, millis(600));
}

#[test]
fn a_holder_begins_the_quarantine_for_a_fail_over_that_lost_none_of_its_writes() {
    let own = Own::default();
    own.state().server = Some("a");
    let lease = Lease::new(&own.open(), "orders").create(true).ttl(millis(400));
    let _ids = Generator::builder().lease(lease).build().unwrap();
    own.state().server = Some("b");
    let record = || own.state().records[&("workers/orders".to_owned(), -2)].clone();
    eventually(|| record().starts_with(b"flakegen=1 server=b").then_some(()));
    assert!(!str::from_utf8(&record()).unwrap().contains("quarantine=0 "));
}

#[test]
fn a_taken_worker_id_stays_in_the_status_until_there_is_a_new_permit() {
    let own = Own::default();
    let lease = Lease::new(&own.open(), "orders")
        .create(true)
        .ttl(millis(4_000))
        .quarantine(false)
        .worker(0);
    let build = || Generator::builder().lease(lease.clone()).build().unwrap();
    let ids = build();
    own.state().records.clear();
    let other = build();
    let status = eventually(|| Some(ids.status()).filter(|status| status.failed_renewals() > 1));
    assert!(status.last_store_error().unwrap().to_string().contains("another holder has worker 0"));
    assert!(!status.is_ready());
    drop(other);
    eventually(|| {
        Some(ids.status()).filter(|status| status.is_ready() && status.last_store_error().is_none())
    });
}

#[test]
fn a_store_of_ones_own_can_warn_refuse_for_good_and_say_that_it_only_restarted() {
    let own = Own::default();
    own.state().server = Some("a");
    let lease = Lease::new(&own.open(), "orders").create(true).ttl(millis(60_000));
    let build = |wait| Generator::builder().lease(lease.clone().max_wait(millis(wait))).build();
    build(1).unwrap();
    own.state().server = Some("b");
    own.state().uptime = Some(millis(62_000));
    build(1).unwrap();

    own.state().flaw = Some("has a wrong password");
    own.state().is_down = true;
    assert_eq!(own.open().warnings(), ["it has a wrong password"]);
    assert_fails(build(3_600_000), ErrorKind::Store, &["wrong password"]);
    assert_eq!(own.state().refusals.len(), 2, "once more on a new connection, and no further");
}
