//! The lease protocol, one step at a time.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::time::Duration;

use super::rig::{PlainStore, Rig, starting_now};
use crate::error::{Error, ErrorKind, Result};
use crate::lease::protocol::Outcome;
use crate::lease::records::Record;
use crate::store::backend::{Backend, Expected, Server};
use crate::store::header::QUARANTINE_SLOT;
use crate::{Layout, ManualClock};

const START: u64 = 1_800_000_000_000;

/// A holder of `count` of the workers 0..4 with a ttl of 100 ms, on a clock that reads `START`.
fn rig(name: &str, count: u64) -> (ManualClock, Rig) {
    let time = ManualClock::at_millis(START);
    let rig = Rig::new(name, Layout::DEFAULT, 0..4, count, 100, &time);
    (time, rig)
}

fn worker_of_next_id(rig: &Rig) -> Result<u64> {
    rig.ids.try_next_id().map(|id| Layout::DEFAULT.decode(id).worker())
}

#[test]
fn a_holder_that_is_robbed_of_half_its_block_moves_over() {
    let store = PlainStore::default();
    let (time, mut a) = rig("a", 2);
    a.extend(&store);
    assert_eq!(a.holder.due_millis(), START + 25);
    let robber =
        Record { floor: START + 100, holder: Some("b".into()), ..Record::free(9, START + 900) };
    store.set(1, &robber);

    time.advance(Duration::from_millis(50));
    (0..2).for_each(|_| _ = a.extend(&store));
    assert_eq!(worker_of_next_id(&a).unwrap(), 2);
    assert_eq!(store.record(0).unwrap(), Record::free(3, START + 100), "the half that was left");
}

#[test]
fn a_worker_that_has_just_expired_is_taken_last() {
    let store = PlainStore::default();
    let worker_at = |name: &str, millis| {
        let (time, mut rig) = rig(name, 1);
        time.advance(Duration::from_millis(millis));
        rig.extend(&store);
        worker_of_next_id(&rig).ok()
    };
    let workers = [
        ("a", 0),
        ("b", 60_099),
        ("c", 60_100),
        ("d", 60_100),
        ("e", 60_100),
        ("f", 60_198),
        ("g", 60_199),
    ];
    assert_eq!(
        workers.map(|(name, at)| worker_at(name, at)),
        [Some(0), Some(1), Some(0), Some(2), Some(3), None, Some(1)]
    );
}

/// A store whose clock stands at `START`.
#[derive(Default)]
struct Stopped {
    store: PlainStore,
    server: Cell<u8>,
    loses_next_reply: Cell<bool>,
    fails_over_in_next_write: Cell<bool>,
    /// Its uptime, if it started empty.
    started_empty: Option<Duration>,
    reads: RefCell<Vec<Range<i64>>>,
}

impl Backend for &Stopped {
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(Some(START))
    }

    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        Ok(Some(Server {
            started_empty: self.started_empty,
            ..Server::new(&self.server.get().to_string())
        }))
    }

    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        self.reads.borrow_mut().push(slots.clone());
        (&self.store).read(key, slots)
    }

    fn compare_and_swap(&mut self, key: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let is_worker = expected[0].0 >= 0;
        self.server
            .update(|server| server + u8::from(is_worker && self.fails_over_in_next_write.take()));
        let outcome = (&self.store).compare_and_swap(key, expected, new);
        if is_worker && self.loses_next_reply.take() {
            Err(Error::store("no reply"))
        } else {
            outcome
        }
    }

    fn list(&mut self) -> Result<Vec<String>> {
        (&self.store).list()
    }
}

#[test]
fn a_host_over_a_minute_ahead_of_the_store_may_renew_in_time_but_not_acquire() {
    let (store, mut holder) = (Stopped::default(), rig("a", 1).1.holder);
    let error = holder.extend(&mut &store, starting_now(&|| START + 60_001)).unwrap_err();
    assert!(error.kind() == ErrorKind::ClockSkew && error.to_string().contains("over 60 s"));
    assert!(store.store.0.lock().unwrap().is_empty());

    assert!(holder.extend(&mut &store, starting_now(&|| START + 60_000)).is_ok());
    assert!(holder.extend(&mut &store, starting_now(&|| START + 60_070)).is_ok());
    assert!(
        holder.extend(&mut &store, starting_now(&|| START + 60_199)).is_err(),
        "the ceiling has passed"
    );
}

#[test]
fn an_acquisition_whose_reply_was_lost_grants_nothing_but_is_found_again() {
    for gives_up in [false, true] {
        let (store, (_, mut a)) = (Stopped::default(), rig("a", 1));
        store.loses_next_reply.set(true);
        a.extend(&store);
        assert!(worker_of_next_id(&a).is_err());
        if gives_up {
            a.release(&store)
        } else {
            a.extend(&store);
        }
        let holders: Vec<_> = (0..4)
            .filter_map(|worker| store.store.record(worker))
            .map(|record| record.holder)
            .collect();
        assert_eq!(holders, [(!gives_up).then(|| "a".to_owned())]);
    }
}

#[test]
fn a_fail_over_in_the_middle_of_an_acquisition_grants_nothing_and_leaves_the_id_free() {
    let (store, (_, mut a)) = (Stopped::default(), rig("a", 1));
    store.fails_over_in_next_write.set(true);
    assert_eq!(a.extend(&store), Some(Outcome::TryAgain));
    assert_eq!(a.extend(&store), Some(Outcome::QuarantineUntil(START + 125)));
    assert!(worker_of_next_id(&a).is_err());
    assert_eq!(store.store.record(0), Some(Record::free(2, Layout::DEFAULT.epoch_millis())));
}

#[test]
fn the_record_of_a_predecessor_does_not_stop_a_holder_if_it_comes_back_in_a_fail_over() {
    for (server, step) in [(1, Outcome::Extended), (0, Outcome::Taken(0))] {
        let (store, (time, mut old)) = (Stopped::default(), rig("old", 1));
        old.extend(&store);
        let before_its_release = store.store.record(0).unwrap();
        old.release(&store);
        let mut new = Rig::new("new", Layout::DEFAULT, 0..4, 1, 100, &time);
        new.extend(&store);

        store.store.set(0, &before_its_release);
        store.server.set(server);
        time.advance(Duration::from_millis(25));
        assert_eq!([(); 2].map(|()| new.extend(&store)), [Some(Outcome::TryAgain), Some(step)]);
        assert_eq!(worker_of_next_id(&new).is_ok(), server == 1);
    }
}

#[test]
fn after_a_wipe_the_quarantine_covers_a_holder_that_has_not_renewed_yet() {
    let (store, (time, mut short)) = (PlainStore::default(), rig("short", 1));
    short.extend(&store);
    Rig::new("long", Layout::DEFAULT, 0..4, 1, 8_000, &time).extend(&store);
    short.holder.watch_server(&mut &store, starting_now(&|| START)).unwrap();
    store.0.lock().unwrap().clear();
    (0..2).for_each(|_| _ = short.extend(&store));
    assert_eq!(rig("late", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 9_000)));
}

#[test]
fn a_quarantine_lasts_the_longest_ttl_that_is_still_in_use() {
    // A holder of format 1.1 has no ttl in its name.
    for name in ["long+8000", "long"] {
        for (passed, has_left, end) in
            [(0, false, 9_000), (0, true, 125), (7_401, false, 9_000), (59_000, false, 9_000)]
        {
            let (store, (time, mut short)) = (Stopped::default(), rig("short+100", 1));
            let mut long = Rig::new(name, Layout::DEFAULT, 0..4, 1, 8_000, &time);
            long.extend(&store);
            short.extend(&store);
            if has_left {
                long.release(&store);
            }
            short.holder.watch_server(&mut &store, starting_now(&|| START + passed)).unwrap();
            store.server.set(1);
            let step = rig("late", 1)
                .1
                .holder
                .extend(&mut &store, starting_now(&|| START + passed))
                .unwrap();
            assert_eq!(step, Outcome::QuarantineUntil(START + passed + end), "{name} {passed}");
        }
    }
}

#[test]
fn the_ttl_of_a_holder_that_has_crashed_counts_for_a_minute_after_its_ceiling() {
    let (store, (time, mut short)) = (Stopped::default(), rig("short+100", 1));
    Rig::new("long+8000", Layout::DEFAULT, 0..4, 1, 8_000, &time).extend(&store);
    for (passed, ttl) in [(67_999, " ttl=8000 "), (68_000, " ttl=100 ")] {
        short.holder.watch_server(&mut &store, starting_now(&|| START + passed)).unwrap();
        assert!(
            str::from_utf8(&store.store.0.lock().unwrap()[&QUARANTINE_SLOT]).unwrap().contains(ttl)
        );
    }
}

#[test]
fn a_ttl_that_a_client_of_an_earlier_format_has_lowered_is_put_right_by_the_holders_records() {
    let (store, (time, mut short)) = (Stopped::default(), rig("short+100", 1));
    short.extend(&store);
    let lowered = store.store.0.lock().unwrap()[&QUARANTINE_SLOT].clone();
    Rig::new("long+8000", Layout::DEFAULT, 0..4, 1, 8_000, &time).extend(&store);
    store.store.0.lock().unwrap().insert(QUARANTINE_SLOT, lowered);
    store.server.set(1);
    assert_eq!(rig("late", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 9_000)));
}

#[test]
fn a_longer_ttl_does_not_bring_back_a_quarantine_that_is_over() {
    let (store, (time, mut short)) = (Stopped::default(), rig("short+100", 1));
    short.extend(&store);
    store.server.set(1);
    short.holder.watch_server(&mut &store, starting_now(&|| START)).unwrap();
    time.advance(Duration::from_millis(150));
    let mut long = Rig::new("long+8000", Layout::DEFAULT, 0..4, 1, 8_000, &time);
    assert_eq!(long.extend(&store), Some(Outcome::Extended));
}

#[test]
fn a_crowd_that_scatters_fills_the_pool_and_seldom_reads_all_of_it() {
    let (store, time) = (Stopped::default(), ManualClock::at_millis(START));
    let start = |number: u64| {
        let mut rig = Rig::new(&number.to_string(), Layout::DEFAULT, 5..506, 2, 100, &time);
        rig.holder.blocks.scatter(fastrand::Rng::with_seed(number).u64(..));
        std::iter::repeat_with(|| rig.extend(&store)).find(|step| *step != Some(Outcome::TryAgain));
        worker_of_next_id(&rig).ok()
    };
    let mut workers: Vec<_> = (0..250).map(|number| start(number).unwrap()).collect();
    assert!(store.reads.take().iter().filter(|read| read.end - read.start > 32).count() < 15);
    assert!(workers[..10].iter().filter(|&&worker| worker > 100).count() > 4, "{workers:?}");
    workers.sort_unstable();
    assert!(workers.into_iter().eq((5..505).step_by(2)) && start(250).is_none());
}

#[test]
fn a_holder_that_lost_nothing_starts_the_quarantine_for_later_newcomers() {
    let (store, (_, mut a)) = (Stopped::default(), rig("a", 1));
    a.extend(&store);
    store.server.set(1);
    a.holder.watch_server(&mut &store, starting_now(&|| START)).unwrap();
    let (time, mut late) = rig("late", 1);
    time.advance(Duration::from_millis(125));
    assert_eq!(late.extend(&store), Some(Outcome::Extended));
}

#[test]
fn an_anchor_on_a_running_counter_ends_at_the_ceiling() {
    let time = ManualClock::new(START, false);
    time.advance(Duration::from_micros(700));
    let mut rig = Rig::new("a", Layout::DEFAULT, 0..1, 1, 10, &time);
    rig.extend(&PlainStore::default());
    let next_tick = |_| {
        let id = rig.ids.try_next_id().ok();
        time.advance(Duration::from_micros(100));
        time.0.count.fetch_add(100_000, std::sync::atomic::Ordering::Relaxed);
        id.map(|id| Layout::DEFAULT.decode(id).unix_millis() - START)
    };
    assert_eq!((0..300).filter_map(next_tick).max(), Some(9));
}

#[test]
fn a_damaged_record_of_the_server_or_one_that_started_empty_begins_a_quarantine() {
    let damaged = Stopped::default();
    damaged.store.0.lock().unwrap().insert(QUARANTINE_SLOT, b"flakegen=1 ser".to_vec());
    let young = Stopped { started_empty: Some(Duration::from_millis(25)), ..Stopped::default() };
    for (store, end) in [(damaged, 125), (young, 100)] {
        assert_eq!(rig("a", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + end)));
    }
}

#[test]
fn each_loss_begins_a_quarantine_of_its_own_after_which_a_renewal_is_one_request_again() {
    let (store, (time, mut a)) = (Stopped::default(), rig("a", 1));
    a.extend(&store);
    for now in [START + 20, START + 40, START + 60] {
        time.advance(Duration::from_millis(10));
        let before = store.store.record(0).unwrap();
        store.reads.take();
        assert_eq!((a.extend(&store), store.reads.take()), (Some(Outcome::Extended), vec![]));

        store.store.set(0, &before);
        time.advance(Duration::from_millis(10));
        (0..2).for_each(|_| _ = a.extend(&store));
        assert_eq!(rig("late", 1).1.extend(&store), Some(Outcome::QuarantineUntil(now + 125)));
    }
}

#[test]
fn a_strangers_record_of_the_same_version_shows_a_loss() {
    let (store, (_, mut a)) = (Stopped::default(), rig("a", 1));
    a.extend(&store);
    store.store.set(0, &Record::free(1, START));
    (0..2).for_each(|_| _ = a.extend(&store));
    assert_eq!(rig("late", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 125)));
}

#[test]
fn a_holder_that_finds_no_block_holds_none_and_a_release_reads_only_what_it_must() {
    let (store, (time, mut a)) = (Stopped::default(), rig("a", 4));
    a.extend(&store);
    time.advance(Duration::from_millis(100));
    Rig::new("b", Layout::DEFAULT, 0..4, 4, 100, &time).extend(&store);
    assert_eq!(
        (a.extend(&store), a.holder.due_millis()),
        (Some(Outcome::BusyUntil(START + 200)), 0)
    );
    store.reads.take();
    a.release(&store);
    assert!(store.reads.take().is_empty());

    let (store, (_, mut a)) = (Stopped::default(), rig("a", 2));
    a.extend(&store);
    store.reads.take();
    a.release(&store);
    assert!(store.reads.take().into_iter().filter(|slots| slots.end > 0).eq(std::iter::once(0..2)));
}

#[test]
fn on_long_ticks_a_renewal_is_due_no_sooner_than_it_can_raise_the_ceiling() {
    let layout = Layout::builder().epoch_millis(0).tick(Duration::from_secs(1)).build().unwrap();
    let mut rig = Rig::new("a", layout, 0..1, 1, 3_000, &ManualClock::at_millis(START));
    rig.extend(&PlainStore::default());
    assert_eq!(rig.holder.due_millis(), START + 1_000);
}

#[test]
fn newcomers_spread_out_further_with_each_failure() {
    let spread = |failures| {
        let worker = |name: u64| {
            let time = ManualClock::at_millis(START);
            let (store, mut rig) = (
                Stopped::default(),
                Rig::new(&name.to_string(), Layout::DEFAULT, 0..1024, 1, 100, &time),
            );
            for _ in 0..failures {
                store.loses_next_reply.set(true);
                rig.extend(&store);
                store.store.0.lock().unwrap().retain(|&slot, _| slot < 0);
            }
            rig.extend(&store);
            worker_of_next_id(&rig).unwrap()
        };
        ((0..20).map(worker).max().unwrap() + 1).next_power_of_two()
    };
    assert_eq!([0, 1, 2, 3].map(spread), [1, 64, 256, 1024]);
}

/// A store that has failed over `passed` milliseconds after worker 0 was leased, which was then released.
fn released_after_a_fail_over(passed: u64) -> Stopped {
    let (store, (time, mut old)) = (Stopped::default(), rig("old", 1));
    old.extend(&store);
    time.advance(Duration::from_millis(passed));
    store.server.set(1);
    old.release(&store);
    store
}

#[test]
fn a_worker_that_was_released_during_a_quarantine_serves_one_newcomer() {
    let store = released_after_a_fail_over(0);
    assert_eq!(rig("new", 1).1.extend(&store), Some(Outcome::Extended));
    assert_eq!(rig("late", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 125)));
}

#[test]
fn a_worker_whose_lease_may_have_run_out_before_its_release_waits_for_the_quarantine() {
    let store = released_after_a_fail_over(75);
    assert_eq!(rig("new", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 200)));
}

#[test]
fn a_release_does_not_count_after_a_further_fail_over_in_the_same_millisecond() {
    let store = released_after_a_fail_over(0);
    store.server.set(2);
    assert_eq!(rig("new", 1).1.extend(&store), Some(Outcome::QuarantineUntil(START + 125)));
}

#[test]
fn a_release_covers_the_ids_of_renewals_that_the_store_has_lost() {
    let (store, (time, mut old)) = (Stopped::default(), rig("old", 1));
    old.extend(&store);
    let first = store.store.record(0).unwrap();
    for _ in 0..3 {
        time.advance(Duration::from_millis(50));
        old.extend(&store);
    }
    worker_of_next_id(&old).unwrap();
    store.store.set(0, &first);
    store.server.set(1);
    old.release(&store);
    assert_eq!(store.store.record(0).unwrap().ceiling, START + 151);
}

#[test]
fn those_who_scatter_keep_to_the_start_of_a_huge_pool() {
    let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
    let layout = Layout::builder().worker_bits(20).sequence_bits(2).build().unwrap();
    for number in 0..50 {
        let mut rig = Rig::new(&number.to_string(), layout, layout.workers(), 1, 100, &time);
        rig.holder.blocks.scatter(fastrand::Rng::with_seed(number).u64(..));
        assert_eq!(rig.extend(&store), Some(Outcome::Extended));
    }
    assert!(store.0.lock().unwrap().keys().all(|&slot| slot < 1024));
}

#[test]
fn a_leap_in_the_middle_of_a_try_reaches_no_record() {
    for sound_readings in 1..6 {
        let (store, (_, mut a)) = (PlainStore::default(), rig("a", 1));
        let readings = Cell::new(0);
        let clock = || match readings.replace(readings.get() + 1) < sound_readings {
            true => START,
            false => START + 60_000,
        };
        a.holder.extend(&mut &store, starting_now(&clock)).unwrap();
        let ceiling = store.record(0).map_or(0, |record| record.ceiling);
        assert!(ceiling <= START + 100, "after {sound_readings} readings");
    }
}
