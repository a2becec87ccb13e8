//! Forks whose child starts threads. One test, alone in its process: if another test's thread began
//! or ended during the fork, the child could inherit a lock of `std` that every new thread needs.

#![cfg(unix)]

#[path = "support/child.rs"]
mod child;

use child::{assert_forked, in_child};
use flakegen::{Clock, Generator, Lease, Segments, Store};

#[test]
fn what_is_built_in_the_child_works() {
    a_childs_coarse_clock_runs();
    // Last, since it leaves threads that are ending.
    a_child_cannot_use_or_release_its_parents_lease_and_counter_but_can_take_its_own();
}

fn a_childs_coarse_clock_runs() {
    let builder = Generator::builder().clock(Clock::coarse());
    let parent = builder.clone().workers(100..200).build().unwrap();
    let before = parent.next_id().unwrap();
    in_child(|| {
        let ids = builder.workers(100..600).build().unwrap();
        let stamp = || ids.layout().decode(ids.next_id().unwrap()).unix_millis();
        let first = stamp();
        assert!(first > ids.layout().decode(before).unix_millis());
        // Far fewer IDs than a tick holds, so only a running ticker can move the stamp.
        assert!((0..1_000_000).any(|_| {
            std::thread::yield_now();
            stamp() > first
        }));
    });
}

fn a_child_cannot_use_or_release_its_parents_lease_and_counter_but_can_take_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file:{}", folder.path().display());
    let open = || {
        let store = Store::open(&url).unwrap();
        let ids = Generator::builder()
            .lease(Lease::new(&store, "orders").create(true).scatter(false))
            .build()
            .unwrap();
        let numbers = Segments::builder(&store, "invoice").create(true).build().unwrap();
        assert!(ids.next_id().is_ok() && numbers.next_id().is_ok());
        (store, ids, numbers)
    };
    let mut parents = Some(open());
    in_child(|| {
        let (store, ids, numbers) = parents.take().unwrap();
        assert_forked(ids.next_id());
        assert_eq!(store.namespaces().unwrap(), ["orders"]);
        assert_forked(ids.close());
        drop((store, ids, numbers));

        let (_, ids, numbers) = open();
        assert_eq!((ids.status().workers(), u64::from(numbers.next_id().unwrap())), (1..2, 1_002));
    });
    let (store, ids, numbers) = parents.unwrap();
    assert_eq!(store.workers("orders").unwrap()[0].holder_pid().unwrap(), std::process::id());
    assert!(ids.next_id().is_ok() && u64::from(numbers.next_id().unwrap()) == 2);
}
