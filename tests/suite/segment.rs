//! Segments on the memory store. `tests/stores` has what differs between stores.

use std::time::Duration;

use flakegen::ErrorKind::{self, Exhausted, InvalidConfig};
use flakegen::{Id, Segments, SegmentsBuilder, Store};

use crate::support::{assert_fails, eventually, race, take};

fn counter() -> (Store, SegmentsBuilder) {
    let store = Store::open("memory:").unwrap();
    let builder = Segments::builder(&store, "invoice").create(true);
    (store, builder)
}

fn numbers(ids: impl IntoIterator<Item = Id>) -> Vec<u64> {
    ids.into_iter().map(u64::from).collect()
}

fn next_in(store: &Store) -> u64 {
    store.counters().unwrap()[0].next_number().unwrap()
}

#[test]
fn a_handle_crosses_threads() {
    fn shareable<T: Send + Sync + std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    shareable::<(Segments, Store)>();
    assert!(format!("{:?}", counter().1.build().unwrap()).contains("buffered: 1000"));
}

#[test]
fn settings_out_of_range_are_refused() {
    let (store, builder) = counter();
    let refused =
        |builder: SegmentsBuilder, words| assert_fails(builder.build(), InvalidConfig, &[words]);
    refused(builder.clone().step(0), "step 0");
    refused(builder.clone().step(1 << 31), "2147483647");
    refused(builder.clone().step(10).max_step(9), "max_step 9");
    refused(builder.clone().stride(0), "stride 0");
    refused(builder.clone().stride(3).offset(3), "offset 3");
    refused(builder.clone().start(1 << 63), "start");
    refused(builder.redis_key("key"), "redis://");
    refused(Segments::builder(&store, ""), "1 to 128 bytes");
    assert!(store.counters().unwrap().is_empty());
}

#[test]
fn every_mix_of_calls_and_settings_leaves_no_gap() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let (start, stride, step) =
            (random.u64(..50), random.u64(1..4), [1, 2, 7, 40][random.usize(..4)]);
        let offset = random.u64(..stride);
        let builder = counter().1.start(start).stride(stride).offset(offset).step(step);
        // Auto-increment may skip a number that a `try_` call asked for, so it has its own test.
        let segments = builder
            .max_step(step * random.u64(1..4))
            .prefetch(random.bool() || step == 1)
            .build()
            .unwrap();
        let mut issued = Vec::new();
        while issued.len() < 200 {
            let mut batch = vec![Id::MIN; random.usize(..20)];
            match random.u8(..4) {
                0 => segments.fill(&mut batch).unwrap(),
                1 => {
                    let filled = eventually(|| segments.try_fill(&mut batch).ok());
                    batch.truncate(filled);
                }
                2 => batch = vec![eventually(|| segments.try_next_id().ok())],
                _ => batch = take(batch.len(), || segments.next_id()),
            }
            issued.extend(batch);
        }
        let series = (start..).filter(|number| number % stride == offset);
        assert_eq!(series.take(issued.len()).collect::<Vec<_>>(), numbers(issued));
    }
}

#[test]
fn threads_share_the_numbers_with_no_repeat_and_no_gap() {
    for (step, prefetch) in [(1, false), (3, false), (3, true), (500, true)] {
        let segments = counter().1.step(step).max_step(step).prefetch(prefetch).build().unwrap();
        let all = race(4, |_| take(1_000, || segments.clone().next_id()));
        assert_eq!(numbers(all).into_iter().max(), Some(4_000));
    }
}

#[test]
fn the_next_range_loads_once_a_tenth_is_used() {
    let (store, builder) = counter();
    let segments = builder.step(100).max_step(100).build().unwrap();
    take(10, || segments.try_next_id());
    // Building a second counter is a round trip, which gives a wrong load the time to show.
    Segments::builder(&store, "other")
        .create(true)
        .build()
        .unwrap()
        .fill(&mut [Id::MIN; 2_000])
        .unwrap();
    assert_eq!((next_in(&store), segments.status().buffered()), (101, 90));

    take(1, || segments.try_next_id());
    eventually(|| (segments.status().buffered() == 189).then_some(()));
    assert_eq!(segments.try_fill(&mut [Id::MIN; 189]).unwrap(), 189);
    assert_eq!(segments.status().waits(), 0);
}

#[test]
fn the_step_grows_under_load_and_comes_from_the_store_if_not_given() {
    let (store, builder) = counter();
    let segments = builder.clone().step(10).max_step(5_000).build().unwrap();
    take(20_000, || segments.next_id());
    assert_eq!(segments.status().step(), 5_000);
    assert_eq!(builder.clone().build().unwrap().status().step(), 10);
    assert_eq!(builder.max_step(4).build().unwrap().status().step(), 4);
    let listed = &store.counters().unwrap()[0];
    assert_eq!(
        (listed.name(), listed.step(), listed.error().is_none()),
        ("invoice", Some(10), true)
    );

    let by_default = counter().1.step(2).build().unwrap();
    take(5_000, || by_default.next_id());
    assert!(by_default.status().step() > 1_000);
}

#[test]
fn without_prefetch_nothing_is_taken_until_it_is_asked_for() {
    let (store, builder) = counter();
    let segments = builder.step(20).prefetch(false).build().unwrap();
    assert!(next_in(&store) == 1 && segments.status().is_ready());
    assert!(assert_fails(segments.try_next_id(), Exhausted, &["loading"]).retry_after().is_some());
    take(55, || segments.next_id());
    assert_eq!((next_in(&store), segments.status().step()), (61, 20));
    assert!(segments.status().waits() >= 2);
}

#[test]
fn auto_increment_is_ordered_across_handles_even_after_a_try_left_a_number_behind() {
    let (store, builder) = counter();
    let builder = builder.step(1).prefetch(false);
    let (a, b) = (builder.clone().build().unwrap(), builder.build().unwrap());
    assert_eq!(numbers([&a, &b, &b, &a].map(|handle| handle.next_id().unwrap())), [1, 2, 3, 4]);

    assert_fails(a.try_next_id(), Exhausted, &[]);
    eventually(|| (a.status().buffered() == 1).then_some(()));
    assert_eq!(numbers([&b, &a].map(|handle| handle.next_id().unwrap())), [6, 7]);
    assert_eq!((a.status().buffered(), next_in(&store)), (0, 8));
}

#[test]
fn start_raises_a_lower_counter_and_leaves_a_higher_one() {
    let builder = counter().1.step(1).prefetch(false);
    let first = |start| builder.clone().start(start).build().unwrap().next_id().unwrap();
    assert_eq!(numbers([0, 500, 20, 502].map(first)), [0, 500, 501, 502]);
}

#[test]
fn a_strided_counter_ends_cleanly_below_2_to_the_63() {
    let last = i64::MAX as u64;
    let builder = counter().1.start(last - 25).stride(10).offset(5).step(1).max_wait(Duration::MAX);
    let segments = builder.prefetch(false).build().unwrap();
    assert_eq!(numbers(take(3, || segments.next_id())), [last - 22, last - 12, last - 2]);
    assert_fails(segments.next_id(), ErrorKind::CounterEnded, &["invoice"]);
    assert_fails(segments.try_next_id(), ErrorKind::CounterEnded, &[]);
    assert!(!segments.status().is_ready() && segments.status().last_store_error().is_some());
}

#[test]
fn a_handle_is_ready_while_it_has_numbers_even_though_loading_fails() {
    let segments = counter().1.start(i64::MAX as u64 - 5).step(5).build().unwrap();
    segments.next_id().unwrap();
    assert!(
        eventually(|| Some(segments.status()).filter(|status| status.last_store_error().is_some()))
            .is_ready()
    );
}

#[test]
fn max_wait_of_zero_fails_instead_of_waiting() {
    let segments = counter().1.prefetch(false).max_wait(Duration::ZERO).build().unwrap();
    assert_fails(segments.next_id(), ErrorKind::Store, &["within 0ns"]);
    assert_eq!(u64::from(eventually(|| segments.next_id().ok())), 1);
}

#[test]
fn a_stored_step_of_1_gives_consecutive_numbers_across_handles() {
    let (store, builder) = counter();
    builder.step(1).build().unwrap();
    let [a, b] = [(); 2].map(|()| Segments::builder(&store, "invoice").build().unwrap());
    assert_eq!(numbers([&a, &b, &a, &b].map(|handle| handle.next_id().unwrap())), [1, 2, 3, 4]);
}

#[test]
fn a_named_period_counts_from_1_while_its_parent_exists() {
    let (store, builder) = counter();
    let draw = |period| Segments::builder(&store, "invoice").period(period).build()?.next_id();
    assert_fails(draw("FY2026"), ErrorKind::UnknownCounter, &["\"invoice\""]);
    builder.build().unwrap();
    assert_eq!(
        numbers(["FY2026", "FY2026", "FY2027"].map(|period| draw(period).unwrap())),
        [1, 2, 1]
    );
    for period in ["", "a@b", "FY2026 "] {
        assert_fails(draw(period), InvalidConfig, &["period"]);
    }
}

#[test]
fn a_stride_that_is_stored_later_binds_a_client_that_is_running() {
    let builder = counter().1.step(1);
    let running = builder.clone().build().unwrap();
    builder.stride(2).offset(1).fix_stride(true).build().unwrap();
    assert_fails(running.next_id(), InvalidConfig, &["stride 2"]);
}
