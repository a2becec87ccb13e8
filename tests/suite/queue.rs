//! The queue of a store, under requests that hang and crowds of counters.

use flakegen::ErrorKind::{self, Exhausted, UnknownCounter};
use flakegen::{Counters, Generator, Lease, Segments, Store};

use crate::own::Own;
use crate::support::{assert_fails, eventually, millis, race, take};

#[test]
fn renewals_go_on_while_earlier_ones_hang() {
    let own = Own::default();
    let store = own.open();
    let lease = |namespace| Lease::new(&store, namespace).create(true).ttl(millis(500));
    let [_stuck, healthy] = ["stuck", "healthy"]
        .map(|namespace| Generator::builder().lease(lease(namespace)).build().unwrap());
    own.stick_on(Some("stuck"));
    eventually(|| (own.state().stuck_requests >= 2).then_some(()));
    let before = healthy.status().renewals();
    eventually(|| (healthy.status().renewals() > before + 3).then_some(()));
    own.stick_on(None);
}

#[test]
fn calls_at_the_ceiling_outwait_one_renewal_that_gets_no_answer() {
    let own = Own::default();
    let lease = Lease::new(&own.open(), "orders").create(true).ttl(millis(400));
    let ids = Generator::builder().lease(lease).build().unwrap();
    let (_end_of_test, hang) = std::sync::mpsc::channel::<()>();
    own.state().before_write = Some(Box::new(move || _ = hang.recv()));
    // The request is given up only after the lease has run out.
    eventually(|| {
        let has_failed = ids.status().failed_renewals() > 0;
        ids.next_id().unwrap();
        has_failed.then_some(())
    });
    assert!(ids.status().waits() > 0);
}

#[test]
fn an_empty_counter_does_not_wait_behind_those_that_only_prefetch() {
    let own = Own::default();
    let store = own.open();
    let build =
        |name: String| Segments::builder(&store, name).create(true).step(10).build().unwrap();
    let many: Vec<_> = (0..200).map(|number| build(format!("many{number}"))).collect();
    let empty = build("empty".to_owned());
    own.stick_on(Some("many"));
    many.iter().for_each(|numbers| _ = take(2, || numbers.try_next_id()));
    eventually(|| (own.state().stuck_requests == 1).then_some(()));
    take(50, || empty.next_id());
    assert_eq!(own.state().stuck_requests, 1);
    own.stick_on(None);
}

#[test]
fn every_counter_of_a_crowd_gets_its_next_range() {
    let counters = Counters::with(&Store::open("memory:").unwrap(), |each| {
        each.create(true).step(2).max_step(2)
    });
    let all: Vec<_> = (0..10_000).map(|name| counters.get(&name.to_string()).unwrap()).collect();
    all.iter().for_each(|numbers| _ = numbers.try_next_id().unwrap());
    eventually(|| all.iter().all(|numbers| numbers.status().buffered() == 3).then_some(()));
    assert_fails(counters.get("one more"), Exhausted, &["10000"]);
}

#[test]
fn callers_who_give_up_on_a_stuck_counter_share_one_request() {
    let own = Own::default();
    let store = own.open();
    Segments::builder(&store, "invoice").create(true).step(1).build().unwrap();
    let numbers = Counters::with(&store, |each| each.max_wait(millis(20)));
    let numbers = eventually(|| numbers.get("invoice").ok());
    own.stick_on(Some("invoice"));
    assert!(numbers.try_next_id().is_err());
    eventually(|| (own.state().stuck_requests == 1).then_some(()));
    race(8, |_| {
        (0..5)
            .for_each(|_| _ = assert_fails(numbers.next_id(), ErrorKind::Store, &["within 20ms"]));
        Vec::new()
    });
    assert_eq!(own.state().stuck_requests, 1);
    own.stick_on(None);
    assert_eq!(eventually(|| numbers.try_next_id().ok()).get(), 1);
}

#[test]
fn all_who_ask_for_a_name_share_one_handle() {
    let counters = Counters::with(&Store::open("memory:").unwrap(), |each| each.create(true));
    let all = race(8, |_| take(5, || counters.get("invoice")?.next_id()));
    assert_eq!(all.iter().max().unwrap().get(), 40);
}

#[test]
fn names_that_fail_to_open_are_not_kept() {
    let store = Store::open("memory:").unwrap();
    let counters = Counters::new(&store);
    for name in 0..10_001 {
        assert_fails(counters.get(&name.to_string()), UnknownCounter, &[]);
    }
    Segments::builder(&store, "7").create(true).build().unwrap();
    counters.get("7").unwrap();
    assert!(counters.statuses().iter().map(|status| &status.0).eq(["7"]));
}
