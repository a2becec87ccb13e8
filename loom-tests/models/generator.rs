use std::sync::Arc;

use loom::sync::atomic::{AtomicU64, Ordering};

use super::{LAYOUT, START, TICK, attempts, both, check, check_within, manual, merged};
use crate::generator::permit::Permit;
use crate::generator::word::Words;
use crate::testing::rig::generator_on;
use crate::{Clock, Generator, Id, ManualClock};

/// One handle for both threads, with `used` IDs gone.
fn shared(used: usize) -> (ManualClock, Arc<Generator>, Vec<Id>) {
    let (time, builder) = manual();
    let ids = Arc::new(builder.build().unwrap());
    let earlier = attempts(used, || ids.try_next_id());
    (time, ids, earlier)
}

/// The same on a counter that runs, so that the anchor from the first ID names later ticks too.
fn anchored(used: usize) -> (ManualClock, Arc<Generator>, Vec<Id>) {
    let time = ManualClock::new(START, false);
    let ids = Arc::new(manual().1.clock(Clock::manual(&time)).build().unwrap());
    let earlier = attempts(used, || ids.try_next_id());
    (time, ids, earlier)
}

const COUNTS_TO_NEXT_TICK: u64 = 1_100_000;

fn next_tick(time: &ManualClock) {
    time.advance(TICK * 11 / 10);
    time.0.count.fetch_add(COUNTS_TO_NEXT_TICK, Ordering::Release);
}

fn taker(ids: &Arc<Generator>, count: usize) -> impl FnOnce() -> Vec<Id> + use<> {
    let ids = Arc::clone(ids);
    move || attempts(count, || ids.try_next_id())
}

#[test]
fn racing_threads_never_share_an_id() {
    check(|| {
        let (time, ids, _) = anchored(1);
        next_tick(&time);
        let (a, b) = both(taker(&ids, 2), taker(&ids, 2));
        assert_eq!(merged(&[a, b]).len(), 4);
    });
}

#[test]
fn a_tick_change_during_a_race_repeats_nothing() {
    check(|| {
        let (time, ids, earlier) = anchored(2);
        let (a, b) = both(taker(&ids, 2), || {
            next_tick(&time);
            taker(&ids, 1)()
        });
        assert_eq!(LAYOUT.decode(b[0]).unix_millis(), START + 1);
        assert!(merged(&[earlier, a, b]).iter().all(|&id| LAYOUT.decode(id).worker() == 1));
    });
}

/// On worker 0, a tick's first ID is the tick's base itself.
#[test]
fn a_call_that_is_overtaken_by_the_next_tick_is_not_refused() {
    check_within(2, || {
        let (time, builder) = manual();
        let ids = Arc::new(builder.worker(0).build().unwrap());
        let (a, b) = both(taker(&ids, 1), || {
            time.advance(TICK);
            taker(&ids, 1)()
        });
        assert_eq!(merged(&[a, b]).len(), 2);
    });
}

#[test]
fn a_used_up_tick_never_spills_over() {
    check(|| {
        let (_, ids, earlier) = shared(2);
        let (a, b) = both(taker(&ids, 2), taker(&ids, 2));
        let tick: Vec<_> =
            (0..4).map(|sequence| LAYOUT.compose(START, 1, sequence).unwrap()).collect();
        assert_eq!(merged(&[earlier, a, b]), tick);
    });
}

#[test]
fn a_clock_step_during_a_race_repeats_nothing() {
    // Both threads set an anchor, whose every field the other may read old or new.
    check_within(2, || {
        let (time, ids, earlier) = shared(1);
        time.set_millis(START + 1);
        let (a, b) = both(taker(&ids, 1), || {
            time.set_millis(START - 5);
            taker(&ids, 1)()
        });
        assert_eq!(merged(&[earlier, a, b]).len(), 3);
    });
}

#[test]
fn a_fill_and_single_calls_share_a_tick_exactly() {
    check(|| {
        let (_, ids, earlier) = shared(1);
        let (singles, batch) = both(taker(&ids, 2), || {
            let mut batch = [Id::MIN; 2];
            let filled = ids.try_fill(&mut batch).unwrap();
            batch[..filled].to_vec()
        });
        assert_eq!(merged(&[earlier, singles, batch]).len(), 4);
    });
}

#[test]
fn an_id_taken_after_a_hand_off_is_larger() {
    check(|| {
        let (time, ids, _) = anchored(1);
        let handed = Arc::new(AtomicU64::new(0));
        let (sender, clone) = (Arc::clone(&handed), Generator::clone(&ids));
        let send = move || {
            next_tick(&time);
            let id = clone.try_next_id().unwrap();
            // The receiver's core has a counter that lags, and is still in the tick before.
            time.0.count.fetch_sub(COUNTS_TO_NEXT_TICK, Ordering::Release);
            sender.store(id.into(), Ordering::Release);
        };
        both(send, || {
            let received = handed.load(Ordering::Acquire);
            assert!(u64::from(ids.try_next_id().unwrap()) > received);
        });
    });
}

#[test]
fn twins_with_different_clocks_never_share_an_id() {
    check_within(2, || {
        let (_, ids, earlier) = shared(1);
        let twin = Arc::new(generator_on(&ids.shared.words, &ManualClock::at_millis(START + 1)));
        let (a, b) = both(taker(&ids, 1), taker(&twin, 2));
        assert_eq!(merged(&[earlier, a, b]).len(), 4);
    });
}

#[test]
fn overlapping_worker_ids_start_above_a_call_that_races_with_their_claim() {
    check(|| {
        let (time, old, earlier) = shared(1);
        time.advance(TICK);
        let words = Words::anonymous(LAYOUT, 1, 0).unwrap();
        let new = generator_on(&words, &ManualClock::at_millis(START + 1));
        let (late, first) = both(taker(&old, 1), || {
            Permit::new(words).grant(1, old.shared.words.retire()..LAYOUT.tick_count());
            new.next_id().unwrap()
        });
        assert_eq!(merged(&[earlier, late, vec![first]]).last(), Some(&first));
    });
}
