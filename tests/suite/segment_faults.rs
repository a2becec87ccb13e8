//! Counters on a store that hangs, fails or fails over.

use std::fs;

use flakegen::ErrorKind::{CounterMovedBack, CounterStopped, UnknownCounter};
use flakegen::{Segments, SegmentsBuilder, Store};

use crate::own::Own;
use crate::support::{assert_distinct, assert_fails, eventually, millis, take};

fn one_by_one(own: &Own) -> SegmentsBuilder {
    Segments::builder(&own.open(), "invoice").create(true).step(1).prefetch(false)
}

/// A store on the server "a", whose counter "invoice" exists.
fn used() -> Own {
    let own = Own::default();
    own.state().server = Some("a");
    one_by_one(&own).build().unwrap();
    own
}

/// Fails over to `server`, which lacks all that `work` has written.
fn lose<T>(own: &Own, server: &'static str, work: impl FnOnce() -> T) -> T {
    let replicated = own.state().records.clone();
    let outcome = work();
    let state = &mut *own.state();
    (state.records, state.server) = (replicated, Some(server));
    outcome
}

fn first(builder: SegmentsBuilder) -> u64 {
    builder.build().unwrap().next_id().unwrap().get()
}

#[test]
fn a_counter_serves_its_range_in_hand_and_then_stops() {
    let own = used();
    let numbers = one_by_one(&own).step(10).build().unwrap();
    lose(&own, "b", || take(4, || numbers.next_id()));
    take(6, || numbers.next_id());
    assert_fails(
        numbers.next_id(),
        CounterStopped,
        &["`flakegen segment resume invoice --skip N`"],
    );
}

#[test]
fn a_counter_that_has_stopped_is_not_advanced_by_those_who_keep_asking() {
    let own = used();
    let numbers = one_by_one(&own).build().unwrap();
    lose(&own, "b", || ());
    let next_after_asking = || {
        assert_fails(numbers.next_id(), CounterStopped, &[]);
        own.open().counters().unwrap()[0].next_number()
    };
    assert_eq!(next_after_asking(), next_after_asking());
}

#[test]
fn a_start_in_a_service_does_not_let_a_counter_go_on() {
    let own = used();
    lose(&own, "b", || first(one_by_one(&own).start(500)));
    assert_fails(one_by_one(&own).start(500).build(), CounterStopped, &[]);
    assert_eq!(first(one_by_one(&own).start(501).resume(true)), 501);
}

#[test]
fn a_set_up_script_that_runs_again_does_not_let_a_counter_go_on() {
    let own = used();
    let set_up = || one_by_one(&own).start(500).resume(true);
    first(set_up());
    lose(&own, "b", || first(set_up()));
    assert_fails(set_up().build(), CounterStopped, &[]);
}

#[test]
fn a_set_up_script_does_not_resume_a_backup_from_before_the_first_number() {
    let own = used();
    let set_up = || one_by_one(&own).start(500).resume(true);
    set_up().build().unwrap();
    lose(&own, "b", || first(one_by_one(&own)));
    assert_fails(set_up().build(), CounterStopped, &[]);
}

#[test]
fn a_skip_that_loses_each_race_is_not_taken_for_the_counters_end() {
    let own = used();
    lose(&own, "b", || ());
    own.state().flaw = Some("loses each race for a counter");
    assert_fails(own.open().resume_counters(None, 100), flakegen::ErrorKind::Store, &["races"]);
}

#[test]
fn a_refusal_that_passes_does_not_make_a_client_forget_the_stored_skip() {
    let own = used();
    own.open().set_skip_after_failover("invoice", 1_000).unwrap();
    let numbers =
        one_by_one(&own).stride(1).skip_after_failover(1).max_wait(millis(200)).build().unwrap();
    own.state().flaw = Some("refuses reads of headers");
    assert_fails(numbers.next_id(), flakegen::ErrorKind::Store, &["disk"]);
    own.state().flaw = None;
    lose(&own, "b", || ());
    assert!(eventually(|| numbers.next_id().ok()).get() > 1_000);
}

#[test]
fn resuming_twice_skips_once() {
    let own = used();
    lose(&own, "b", || ());
    let resume = || own.open().resume_counters(None, 100).unwrap();
    assert_eq!((resume(), resume()), (vec!["invoice".to_owned()], vec![]));
    assert_eq!(first(one_by_one(&own)), 101);
    assert_fails(own.open().resume_counters(Some("invoce"), 1), UnknownCounter, &[]);
}

#[test]
fn a_running_client_refuses_a_skip_that_it_knows_to_be_too_small() {
    let own = used();
    let numbers = one_by_one(&own).build().unwrap();
    lose(&own, "b", || take(50, || numbers.next_id()));
    own.open().resume_counters(None, 10).unwrap();
    assert_fails(numbers.next_id(), CounterMovedBack, &["segment create invoice --start"]);
}

#[test]
fn a_running_client_stops_the_others_if_the_note_of_the_server_was_lost_too() {
    let own = used();
    own.state().records.retain(|place, _| place.0.starts_with("counters/"));
    let numbers = lose(&own, "b", || one_by_one(&own).build().unwrap());
    assert_fails(numbers.next_id(), CounterStopped, &[]);
    assert_fails(one_by_one(&own).build(), CounterStopped, &[]);
}

#[test]
fn a_stored_skip_serves_a_client_that_has_none() {
    for skip in [0, 1_000] {
        let own = used();
        own.open().set_skip_after_failover("invoice", skip).unwrap();
        lose(&own, "b", || ());
        assert_eq!(first(one_by_one(&own)), skip + 1);
    }
}

#[test]
fn a_client_with_a_skip_goes_by_the_server_that_format_1_1_has_noted() {
    let own = used();
    let note = &include_str!("../fixtures/store/servers.txt").lines().nth(2).unwrap()[3..];
    own.state().records.retain(|place, _| place.0.starts_with("counters/"));
    own.state().records.insert(("workers/invoice".to_owned(), -3), note.into());
    lose(&own, "b", || ());
    assert_eq!(first(one_by_one(&own).skip_after_failover(9)), 10);
}

#[test]
fn a_named_period_that_was_lost_whole_goes_on_above_the_skip() {
    let own = used();
    let period = || one_by_one(&own).period("FY2026");
    let running =
        lose(&own, "b", || period().build().inspect(|numbers| _ = numbers.next_id()).unwrap());
    assert_fails(running.next_id(), CounterStopped, &["resume invoice --skip"]);
    assert_fails(period().build(), CounterStopped, &["resume invoice --skip"]);
    own.open().resume_counters(Some("invoice"), 100).unwrap();
    assert_eq!((running.next_id().unwrap().get(), first(period())), (101, 102));
}

#[test]
fn a_start_for_the_parent_says_nothing_about_its_periods() {
    let own = used();
    let period = |name| one_by_one(&own).period(name);
    first(period("kept"));
    lose(&own, "b", || [period("kept"), period("lost")].map(first));
    one_by_one(&own).start(2).resume(true).build().unwrap();
    for name in ["kept", "lost"] {
        assert_fails(
            period(name).build(),
            CounterStopped,
            &[&format!("create invoice@{name} --start")],
        );
    }
    own.open().resume_counters(Some("invoice"), 100).unwrap();
    assert_eq!([period("kept"), period("lost")].map(first), [102, 101]);
}

#[test]
fn a_lost_period_that_is_created_by_its_full_name_goes_by_its_parent() {
    let own = used();
    let by_full_name = || Segments::builder(&own.open(), "invoice@2026").create(true);
    lose(&own, "b", || first(one_by_one(&own).period("2026")));
    assert_fails(by_full_name().build(), CounterStopped, &["resume invoice"]);
    own.open().resume_counters(None, 100).unwrap();
    assert_eq!(first(by_full_name()), 101);
}

/// A store that has lost the number 2 of the period 2026, which has no notes, as in format 1.2.
fn with_loss_in_a_period_without_notes() -> Own {
    let own = used();
    first(one_by_one(&own).period("2026"));
    own.state().records.retain(|place, _| place.0 != "workers/invoice@2026");
    lose(&own, "b", || first(one_by_one(&own).period("2026")));
    own
}

#[test]
fn a_period_without_notes_skips_once_with_its_parent() {
    let own = with_loss_in_a_period_without_notes();
    own.open().set_skip_after_failover("invoice", 100).unwrap();
    assert_eq!([(); 2].map(|()| first(one_by_one(&own).period("2026"))), [102, 103]);
}

#[test]
fn a_period_without_notes_stops_if_its_parent_was_given_a_start() {
    let own = with_loss_in_a_period_without_notes();
    one_by_one(&own).start(50).resume(true).build().unwrap();
    let period = || one_by_one(&own).period("2026");
    assert_fails(period().build(), CounterStopped, &["create invoice@2026 --start"]);
    assert_eq!(first(period().start(10).resume(true)), 10);
}

/// A `file:` store with the counter "invoice". After `work`, it is put back to the files from before, but for those
/// whose names end in `left_out`.
fn restore_folder<T>(
    left_out: Option<&str>,
    work: impl FnOnce(SegmentsBuilder) -> T,
) -> (tempfile::TempDir, Store, T) {
    let parent = tempfile::tempdir().unwrap();
    let [ids, backup, old] = ["ids", "backup", "old"].map(|name| parent.path().join(name));
    let store = Store::open(&format!("file:{}", ids.display())).unwrap();
    let invoices = Segments::builder(&store, "invoice").step(1);
    invoices.clone().create(true).build().unwrap();
    fs::create_dir(&backup).unwrap();
    for name in fs::read_dir(&ids).unwrap().map(|file| file.unwrap().file_name()) {
        if left_out.is_none_or(|end| !name.to_str().unwrap().ends_with(end)) {
            fs::copy(ids.join(&name), backup.join(&name)).unwrap();
        }
    }
    let outcome = work(invoices);
    fs::rename(&ids, old).and_then(|()| fs::rename(backup, &ids)).unwrap();
    (parent, store, outcome)
}

#[test]
fn a_running_client_goes_on_with_a_period_that_a_restored_folder_lacks() {
    let (_folder, store, running) = restore_folder(None, |invoices| {
        invoices.period("2026").build().inspect(|numbers| _ = numbers.next_id()).unwrap()
    });
    assert_fails(running.next_id(), CounterStopped, &["resume invoice"]);
    store.resume_counters(None, 100).unwrap();
    assert_eq!(running.next_id().unwrap().get(), 101);
    assert_eq!(first(Segments::builder(&store, "invoice").period("2026")), 102);
}

#[test]
fn a_folder_that_is_restored_without_its_lock_files_stops_until_it_is_resumed() {
    let (_folder, store, _) = restore_folder(Some(".lock"), first);
    assert!(store.counters().unwrap()[0].is_stopped());
    store.resume_counters(None, 100).unwrap();
    assert_eq!(first(Segments::builder(&store, "invoice")), 101);
}

#[test]
fn retiring_gives_the_number_whichever_reply_is_lost() {
    for key in ["workers/", "counters/"] {
        let own = used();
        let store = own.open();
        first(one_by_one(&own).start(41));
        own.state().lose_reply_to = Some(key);
        assert_eq!(store.retire_counter("invoice").unwrap(), 42);
        assert!(own.state().lose_reply_to.is_none());
    }
}

#[test]
fn a_counter_skips_after_a_fail_over_and_back_that_one_client_slept_through() {
    let own = Own::default();
    let client = || {
        let builder =
            Segments::builder(&own.open(), "invoice").create(true).skip_after_failover(1_000);
        builder.step(1).prefetch(false).build().unwrap()
    };
    own.state().server = Some("a");
    let (first, busy) = (client(), client());
    own.state().server = Some("b");
    let mut issued = take(5, || busy.next_id());
    let replicated = own.state().records.clone();
    issued.extend(take(5, || busy.next_id()));
    own.state().records = replicated;
    own.state().server = Some("a");
    issued.push(first.next_id().unwrap());

    // Once more, but now the other's skip falls between this one's load and its look at the record.
    own.state().server = Some("b");
    issued.push(busy.next_id().unwrap());
    let replicated = own.state().records.clone();
    issued.extend(take(5, || busy.next_id()));
    own.state().records = replicated;
    own.state().server = Some("a");
    own.state().before_server = Some(Box::new(move || _ = busy.next_id().unwrap()));
    issued.push(first.next_id().unwrap());
    assert_distinct(issued);
}

#[test]
fn a_counter_that_has_failed_holds_up_no_other_and_is_ready_only_once_it_can_write() {
    let own = Own::default();
    let store = own.open();
    let [failing, healthy] = ["failing", "healthy"]
        .map(|name| Segments::builder(&store, name).create(true).prefetch(false).build().unwrap());
    own.state().is_down = true;
    assert!(failing.try_next_id().is_err());
    eventually(|| (failing.status().failed_loads() > 2).then_some(()));
    own.stick_on(Some("failing"));
    eventually(|| (own.state().stuck_requests > 0).then_some(()));
    own.state().is_down = false;
    assert!(healthy.next_id().is_ok() && !failing.status().is_ready());

    own.stick_on(None);
    eventually(|| failing.status().is_ready().then_some(()));
    assert_eq!(failing.status().buffered(), 0);
}

#[test]
fn a_client_skips_past_its_own_numbers_even_if_the_record_of_its_server_is_lost() {
    let own = Own::default();
    own.state().server = Some("a");
    one_by_one(&own).start(1 << 62).build().unwrap();
    let replicated = own.state().records.clone();
    let numbers = one_by_one(&own).skip_after_failover(10).build().unwrap();
    take(50, || numbers.next_id());
    own.state().records = replicated;
    own.state().server = Some("b");
    assert_eq!(u64::from(numbers.next_id().unwrap()), (1 << 62) + 60);
}

#[test]
fn a_range_grows_to_no_more_than_a_hundredth_of_the_skip() {
    let builder = one_by_one(&Own::default()).prefetch(true).stride(3).skip_after_failover(6_000);
    let numbers = builder.build().unwrap();
    take(500, || numbers.next_id());
    assert_eq!(numbers.status().step(), 20);
}
