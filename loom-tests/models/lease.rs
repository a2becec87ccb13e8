use std::sync::Arc;

use super::{LAYOUT, START, TICK, attempts, both, check, merged};
use crate::generator::word::Words;
use crate::lease::protocol::Outcome;
use crate::lease::records::Record;
use crate::testing::rig::{PlainStore, Rig, generator_on};
use crate::{Generator, Id, ManualClock, ShardedGenerator};

const TTL: u64 = 3;

/// A holder of one of the workers 0 and 1.
fn holder(name: &str, store: &PlainStore, time: &ManualClock) -> Rig {
    let mut rig = Rig::new(name, LAYOUT, 0..2, 1, TTL, time);
    rig.extend(store);
    rig
}

/// What a forked child has: the same words, and an anchor of its own.
fn child(rig: &Rig, time: &ManualClock) -> Generator {
    generator_on(&rig.ids.shared.words, time)
}

fn cell(id: Id) -> (u64, u64) {
    (LAYOUT.decode(id).worker(), LAYOUT.decode(id).unix_millis() - START)
}

fn ceiling(store: &PlainStore) -> u64 {
    store.record(0).unwrap().ceiling - START
}

#[test]
fn no_id_is_issued_at_the_ceiling_before_the_renewal_is_stored() {
    check(|| {
        let (store, time) = (Arc::new(PlainStore::default()), ManualClock::at_millis(START));
        let mut rig = holder("a", &store, &time);
        let (ids, seen) = (child(&rig, &time), Arc::clone(&store));
        time.advance(TICK * TTL as u32);
        let caller = move || ids.try_next_id().map(|id| assert!(cell(id).1 < ceiling(&seen))).ok();
        both(caller, || rig.extend(&*store));
        assert_eq!(cell(rig.ids.try_next_id().unwrap()), (0, TTL));
    });
}

/// The child's clock is a tick behind, in which worker 1 was still another holder's.
#[test]
fn a_new_worker_id_is_never_used_below_its_floor() {
    check(|| {
        let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
        let mut rig = holder("a", &store, &time);
        let ids = child(&rig, &ManualClock::at_millis(START + TTL));
        time.advance(TICK * (TTL as u32 + 1));
        Rig::new("b", LAYOUT, 0..1, 1, TTL, &time).extend(&store);
        store.set(1, &Record::free(1, START + TTL + 1));

        let (issued, _) = both(move || attempts(2, || ids.try_next_id()), || rig.extend(&store));
        let after = vec![rig.ids.try_next_id().unwrap()];
        assert!(merged(&[issued, after]).into_iter().all(|id| cell(id) == (1, TTL + 1)));
    });
}

#[test]
fn no_id_is_issued_past_a_released_ceiling() {
    for is_shard in [false, true] {
        check(move || {
            let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
            let mut rig = Rig::on(&Words::anonymous(LAYOUT, 2, 1).unwrap(), "a", 0..2, TTL, &time);
            rig.extend(&store);
            let childs_time = ManualClock::at_millis(START);
            let ids = child(&rig, &childs_time);
            let mut shard = ShardedGenerator::new(ids.clone(), 1).take_shard().unwrap();
            let caller = move || {
                attempts(2, || {
                    childs_time.advance(TICK);
                    if is_shard { shard.try_next_id() } else { ids.try_next_id() }
                })
            };
            let (issued, ()) = both(caller, || rig.release(&store));
            assert!(issued.into_iter().all(|id| cell(id).1 < ceiling(&store)));
        });
    }
}

#[test]
fn no_call_outlasts_a_revoked_permit() {
    check(|| {
        let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
        let mut rig = holder("a", &store, &time);
        store.set(0, &Record { floor: 0, holder: Some("b".into()), ..Record::free(1, START + 9) });
        assert_eq!(rig.extend(&store), Some(Outcome::TryAgain));

        let (ids, other) = (child(&rig, &time), child(&rig, &time));
        let caller = other.clone();
        let (_, step) = both(move || caller.try_next_id().ok(), || rig.extend(&store));
        assert_eq!(step, Some(Outcome::Taken(0)));
        assert!(ids.try_next_id().is_err() && other.try_next_id().is_err());
    });
}

/// The parent releases worker 0 while a child's stand-in takes worker 1 and issues.
#[test]
fn two_renewers_on_one_word_each_keep_to_their_own_cells() {
    check(|| {
        let (store, time) = (Arc::new(PlainStore::default()), ManualClock::at_millis(START));
        let mut parent = holder("a", &store, &time);
        let later = ManualClock::at_millis(START + 1);
        let mut stand_in = Rig::on(&parent.ids.shared.words, "b", 1..2, TTL, &later);
        let seen = Arc::clone(&store);
        let take_over = move || {
            let mut issued = attempts(1, || stand_in.ids.try_next_id());
            stand_in.extend(&*seen);
            issued.extend(stand_in.ids.try_next_id());
            (issued, stand_in)
        };
        let ((issued, stand_in), ()) = both(take_over, || parent.release(&*store));
        let after = vec![stand_in.ids.try_next_id().unwrap()];
        assert_eq!(cell(after[0]), (1, 1), "the release leaves the stand-in's permit alone");
        for (worker, tick) in merged(&[issued, after]).into_iter().map(cell) {
            assert!(worker == 1 || tick < ceiling(&store));
        }
    });
}
