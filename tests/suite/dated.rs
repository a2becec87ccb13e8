use flakegen::ErrorKind::{CounterEnded, CounterStopped, InvalidConfig, UnknownCounter};
use flakegen::{DatedSegments, ManualClock, Period, Segments, SegmentsBuilder, Store};

use crate::own::Own;
use crate::support::assert_fails;

/// 2027-01-01T00:00:00+08:00.
const NEW_YEAR: u64 = 1_798_732_800_000;

fn invoices(store: &Store) -> SegmentsBuilder {
    Segments::builder(store, "invoice")
}

fn daily(builder: SegmentsBuilder, clock: &ManualClock) -> DatedSegments {
    builder.per(Period::Day).zone("Asia/Shanghai").clock(clock).build().unwrap()
}

fn next(numbers: &DatedSegments) -> String {
    numbers.next_number().unwrap().to_string()
}

#[test]
fn each_period_starts_at_1_in_its_zone_and_a_restart_skips_nothing() {
    let (store, clock) = (Store::open("memory:").unwrap(), ManualClock::at_millis(0));
    for (period, before, after) in [
        (Period::Day, "20261231", "20270101"),
        (Period::Month, "202612", "202701"),
        (Period::Year, "2026", "2027"),
    ] {
        let builder = invoices(&store).create(true).per(period).zone("Asia/Shanghai").clock(&clock);
        let restart = || builder.clone().build().unwrap();
        clock.set_millis(NEW_YEAR - 1);
        let running = restart();
        assert_eq!(
            [(); 3].map(|()| next(&restart())),
            [1, 2, 3].map(|n| format!("{before}-000{n}"))
        );
        clock.set_millis(NEW_YEAR);
        assert_eq!(next(&running), format!("{after}-0001"));
    }
    assert_eq!(invoices(&store).build().unwrap().next_id().unwrap().get(), 1);
}

#[test]
fn a_range_ends_with_its_period_and_a_clock_set_back_over_midnight_repeats_nothing() {
    let (store, clock) = (Store::open("memory:").unwrap(), ManualClock::at_millis(NEW_YEAR - 1));
    let numbers = daily(invoices(&store).create(true).step(10), &clock);
    let drawn = [NEW_YEAR - 1, NEW_YEAR - 1, NEW_YEAR, NEW_YEAR - 1, NEW_YEAR].map(|time| {
        clock.set_millis(time);
        next(&numbers)
    });
    assert_eq!(
        drawn,
        ["20261231-0001", "20261231-0002", "20270101-0001", "20261231-0011", "20270101-0011"]
    );
}

#[test]
fn an_emptied_store_is_refused_in_this_period_and_the_next() {
    let (own, clock) = (Own::default(), ManualClock::at_millis(NEW_YEAR - 1));
    let numbers = daily(invoices(&own.open()).create(true), &clock);
    next(&numbers);
    own.state().records.clear();
    assert_fails(numbers.next_number(), UnknownCounter, &[]);
    clock.set_millis(NEW_YEAR);
    assert_fails(numbers.next_number(), UnknownCounter, &[]);
    assert_fails(invoices(&own.open()).per(Period::Day).build(), UnknownCounter, &["\"invoice\""]);
    assert!(own.state().records.is_empty());
}

#[test]
fn periods_have_their_counters_stride_and_end_with_it() {
    let (store, clock) = (Store::open("memory:").unwrap(), ManualClock::at_millis(NEW_YEAR - 1));
    invoices(&store).create(true).stride(2).offset(0).build().unwrap();
    let numbers = daily(invoices(&store), &clock);
    assert!(numbers.next_numbers(2).unwrap().iter().map(|each| each.number()).eq([2, 4]));
    store.retire_counter("invoice").unwrap();
    clock.set_millis(NEW_YEAR);
    assert_fails(numbers.next_number(), CounterEnded, &["retired"]);
    assert_fails(
        invoices(&store).per(Period::Day).zone("Mars/Base").build(),
        InvalidConfig,
        &["Mars"],
    );
}

#[test]
fn a_period_that_a_fail_over_has_lost_whole_is_skipped_into() {
    let (own, clock) = (Own::default(), ManualClock::at_millis(NEW_YEAR - 1));
    own.state().server = Some("a");
    let start = || daily(invoices(&own.open()).create(true).skip_after_failover(500), &clock);
    next(&start());
    let replica = own.state().records.clone();
    clock.set_millis(NEW_YEAR);
    assert_eq!(next(&start()), "20270101-0001");

    own.state().records = replica;
    own.state().server = Some("b");
    assert_eq!(next(&start()), "20270101-0501");
    clock.set_millis(NEW_YEAR + 86_400_000);
    assert_eq!(next(&start()), "20270102-0001");
}

#[test]
fn after_a_resume_only_the_periods_that_had_begun_skip() {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let (own, clock) = (Own::default(), ManualClock::at_millis(now));
    own.state().server = Some("a");
    invoices(&own.open()).create(true).build().unwrap();
    let replica = own.state().records.clone();
    let running = daily(invoices(&own.open()), &clock);
    next(&running);

    own.state().records = replica;
    own.state().server = Some("b");
    assert_fails(running.next_number(), CounterStopped, &["resume invoice"]);
    own.open().resume_counters(None, 500).unwrap();
    assert!(next(&running).ends_with("-0501"));
    clock.set_millis(now + 2 * 86_400_000);
    assert!(next(&running).ends_with("-0001"));
}
