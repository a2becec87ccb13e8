use std::sync::Barrier;

use flakegen::ErrorKind::{CounterEnded, UnknownCounter};
use flakegen::Id;

use crate::site::Site;
use crate::support::{assert_fails, race, take};

crate::conformance!([memory file postgres mysql redis zookeeper etcd]:
    clients_that_create_a_counter_together_share_it_exactly,
    clients_that_raise_a_counter_together_raise_it_once,
    an_unknown_counter_is_not_created_unasked,
    a_counter_is_exact_up_to_its_end_and_does_not_wrap,
);

fn clients_that_create_a_counter_together_share_it_exactly(site: &Site) {
    let start = Barrier::new(8);
    let all = race(8, |_| {
        let builder = site.counter().start(0).step(5).prefetch(false);
        start.wait();
        let numbers = builder.build().unwrap();
        take(50, || numbers.next_id())
    });
    assert_eq!(all.into_iter().map(u64::from).max(), Some(399));
    let listed = &site.open().counters().unwrap()[0];
    assert_eq!(
        (listed.name(), listed.next_number(), listed.step()),
        ("invoice", Some(400), Some(5))
    );
}

fn clients_that_raise_a_counter_together_raise_it_once(site: &Site) {
    let (builder, start) = (|| site.counter().step(1).prefetch(false), Barrier::new(8));
    builder().build().unwrap();
    let all = race(8, |_| {
        let builder = builder().start(1_000_000_000);
        start.wait();
        take(1, || builder.clone().build()?.next_id())
    });
    assert_eq!(all.into_iter().map(u64::from).max(), Some(1_000_000_007));
}

fn an_unknown_counter_is_not_created_unasked(site: &Site) {
    assert_fails(site.counter().create(false).build(), UnknownCounter, &["\"invoice\""]);
    let store = site.open();
    assert!(store.counters().unwrap().is_empty() && store.namespaces().unwrap().is_empty());
}

fn a_counter_is_exact_up_to_its_end_and_does_not_wrap(site: &Site) {
    let start = i64::MAX - 25;
    let numbers = site.counter().start(start as u64).step(10).max_step(10).build().unwrap();
    assert!(take(25, || numbers.next_id()).into_iter().map(i64::from).eq(start..i64::MAX));
    assert_fails(numbers.next_id(), CounterEnded, &["2^63"]);
    assert_fails(numbers.fill(&mut [Id::MIN; 2]), CounterEnded, &[]);
    assert_fails(site.counter().build(), CounterEnded, &[]);
}
