use std::sync::Arc;

use super::{LAYOUT, START, TICK, attempts, both, check, merged};
use crate::lease::protocol::Outcome;
use crate::lease::records::Record;
use crate::testing::rig::{PlainStore, Rig};
use crate::{Id, ManualClock, ShardedGenerator};

const TTL: u64 = 3;

/// A holder of one of the workers 0 and 1.
fn holder(name: &str, store: &PlainStore, time: &ManualClock) -> Rig {
    let mut rig = Rig::new(name, LAYOUT, 0..2, 1, TTL, time);
    rig.extend(store);
    rig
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
        let (ids, seen) = (rig.ids.clone(), Arc::clone(&store));
        time.advance(TICK * TTL as u32);
        let caller = move || ids.try_next_id().map(|id| assert!(cell(id).1 < ceiling(&seen))).ok();
        both(caller, || rig.extend(&*store));
        assert_eq!(cell(rig.ids.try_next_id().unwrap()), (0, TTL));
    });
}

#[test]
fn a_new_permit_never_mixes_with_the_old() {
    check(|| {
        let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
        let mut rig = holder("a", &store, &time);
        time.advance(TICK * TTL as u32);
        Rig::new("b", LAYOUT, 0..1, 1, TTL, &time).extend(&store);

        let ids = rig.ids.clone();
        let (issued, _) = both(move || attempts(2, || ids.try_next_id()), || rig.extend(&store));
        let after = vec![rig.ids.try_next_id().unwrap()];
        assert!(
            merged(&[issued, after]).into_iter().all(|id| cell(id) == (1, TTL)),
            "worker 0 is b's now"
        );
    });
}

#[test]
fn no_id_is_issued_past_a_released_ceiling() {
    for is_shard in [false, true] {
        check(move || {
            let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
            let mut rig = holder("a", &store, &time);
            let ids = rig.ids.clone();
            let mut shard =
                ShardedGenerator { overflow: ids.clone(), shards: Arc::clone(&rig.words.shards) }
                    .take_shard()
                    .unwrap();
            let caller = move || {
                attempts(2, || {
                    time.advance(TICK);
                    if is_shard { shard.try_next_id() } else { ids.try_next_id() }
                })
            };
            let (issued, ()) = both(caller, || rig.release(&store));
            assert!(issued.into_iter().all(|id| cell(id).1 < ceiling(&store)));
        });
    }
}

#[test]
fn no_anchor_outlasts_a_revoked_permit() {
    check(|| {
        let (store, time) = (PlainStore::default(), ManualClock::at_millis(START));
        let mut rig = holder("a", &store, &time);
        store.set(0, &Record { floor: 0, holder: Some("b".into()), ..Record::free(1, START + 9) });
        assert_eq!(rig.extend(&store), Some(Outcome::Conflict));

        let ids = rig.ids.clone();
        let (_, step) = both(move || ids.try_next_id().ok(), || rig.extend(&store));
        assert_eq!(step, Some(Outcome::Taken(0)));
        assert!(rig.ids.try_next_id().is_err());
    });
}
