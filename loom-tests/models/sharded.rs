use super::{LAYOUT, attempts, both, check, manual, merged};
use crate::ShardedGenerator;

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
