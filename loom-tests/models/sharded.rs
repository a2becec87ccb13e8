use super::{LAYOUT, START, attempts, both, check, manual, merged};
use crate::testing::rig::generator_on;
use crate::{Clock, Layout, ManualClock, ShardedGenerator};

/// One shard on worker 0, and the overflow on worker 1.
fn pool() -> ShardedGenerator {
    manual().1.workers(0..2).build_sharded(1).unwrap()
}

#[test]
fn shards_are_claimed_once_and_the_rest_overflow() {
    check(|| {
        let ids = pool();
        let other = ids.clone();
        let (a, b) = both(move || attempts(2, || other.try_next_id()), || ids.take_shard().ok());
        assert_eq!(a.len(), 2, "a thread without a shard overflows");
        if let Some(mut shard) = b {
            let b = attempts(2, || shard.try_next_id());
            assert!(b.iter().all(|&id| LAYOUT.decode(id).worker() == 0));
            merged(&[a, b]);
        }
    });
    check(|| {
        let ids = pool();
        let other = ids.clone();
        let (a, b) = both(move || other.take_shard().ok(), || ids.take_shard().ok());
        assert!(a.is_some() != b.is_some(), "exactly one gets the shard");
    });
}

#[test]
fn a_returned_shard_continues_above_its_last_id() {
    check(|| {
        let ids = pool();
        let other = ids.clone();
        let borrow = |ids: &ShardedGenerator| match ids.take_shard() {
            Ok(mut shard) => vec![shard.try_next_id().unwrap(), shard.try_next_id().unwrap()],
            Err(_) => Vec::new(),
        };
        let (a, b) = both(move || borrow(&other), || borrow(&ids));
        assert!(merged(&[a, b]).len() >= 2);
    });
}

/// The twin's first ID is taken alone, the second starts a run, and the third comes from that run.
#[test]
fn twins_that_take_batches_from_one_shard_never_share_an_id() {
    check(|| {
        let roomy = Layout::builder().sequence_bits(5).build().unwrap();
        let ids =
            manual().1.layout(roomy).quiet_start(false).workers(0..2).build_sharded(1).unwrap();
        let twin = generator_on(&ids.overflow.shared.words, &ManualClock::at_millis(START));
        let twin = ShardedGenerator::new(twin, 1);
        let mut shard = ids.take_shard().unwrap();
        let (a, b) = both(
            move || attempts(3, || twin.try_next_id()),
            move || attempts(3, || shard.try_next_id()),
        );
        let after = attempts(1, || ids.try_next_id());
        assert_eq!(merged(&[a, b, after]).len(), 7);
    });
}

#[test]
fn a_thread_that_switches_generators_uses_the_word_of_each() {
    check(|| {
        let time = ManualClock::at_millis(START);
        let [first, second] = [0..2, 2..4].map(|workers| {
            manual().1.clock(Clock::manual(&time)).workers(workers).build_sharded(1).unwrap()
        });
        let other = second.clone();
        let switch = move || {
            // The overflow generator sets the anchor, so each call on the shard tries the fast path.
            [&first, &first, &second, &second].map(|ids| {
                time.advance(super::TICK);
                ids.overflow.try_next_id().unwrap();
                LAYOUT.decode(ids.try_next_id().unwrap()).worker()
            })
        };
        let (workers, _) = both(switch, || other.take_shard().is_ok());
        assert!(matches!(workers, [0, 0, 2, 2] | [0, 0, 3, 3]), "{workers:?}");
    });
}
