//! Real forks. Apart from the other tests, whose threads a child would lose.

#![cfg(unix)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flakegen::{Clock, Error, ErrorKind, Generator, Id, Lease, Segments, Store};

/// Runs `work` in a forked child, and fails if that panics or hangs.
fn in_child(work: impl FnOnce()) {
    // SAFETY: the child runs only `work` and leaves by `_exit`; `status` outlives `waitpid`.
    let status = unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(30);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into());
        }
        let mut status = -1;
        libc::waitpid(child, &raw mut status, 0);
        status
    };
    assert_eq!(status, 0, "the child panicked or hung");
}

#[track_caller]
fn assert_forked<T: std::fmt::Debug>(result: Result<T, Error>) {
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Forked);
}

#[test]
fn inherited_handles_fail_in_the_child_and_go_on_in_the_parent() {
    let manual = Clock::manual(&flakegen::ManualClock::at_millis(1_800_000_000_000));
    for clock in [Clock::precise(), Clock::coarse(), manual] {
        let builder = Generator::builder().clock(clock);
        let ids = builder.clone().worker(0).build().unwrap();
        let pool = builder.workers(1..5).build_sharded(3).unwrap();
        let mut shard = pool.take_shard().unwrap();
        let before = [ids.next_id(), pool.next_id(), shard.next_id()].map(Result::unwrap);

        in_child(|| {
            [ids.next_id(), pool.next_id(), shard.next_id()].into_iter().for_each(assert_forked);
            let batch = &mut [Id::MIN; 2];
            [ids.fill(batch), pool.fill(batch), shard.fill(batch), ids.close()]
                .into_iter()
                .for_each(assert_forked);
            assert_forked(ids.clone().try_next_id());
            assert_forked(pool.take_shard());
            assert!(!ids.status().is_ready());
        });

        let after = [ids.next_id(), pool.next_id(), shard.next_id()].map(Result::unwrap);
        assert!(before.iter().zip(&after).all(|(before, after)| before < after));
    }
}

#[test]
fn what_is_built_in_the_child_works_and_its_coarse_clock_runs() {
    let builder = Generator::builder().clock(Clock::coarse());
    let parent = builder.clone().workers(100..200).build().unwrap();
    let before = parent.next_id().unwrap();
    in_child(|| {
        let ids = builder.workers(100..600).build().unwrap();
        let stamp = || ids.layout().decode(ids.next_id().unwrap()).unix_millis();
        let first = stamp();
        assert!(first > ids.layout().decode(before).unix_millis());
        // Far fewer IDs than a tick holds, so only a running ticker can move the stamp.
        assert!((0..1_000_000).any(|_| {
            std::thread::yield_now();
            stamp() > first
        }));
    });
}

#[test]
fn a_fork_while_another_thread_builds_does_not_hang_the_child() {
    Generator::new(900).unwrap();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                Generator::new(900).unwrap();
            }
        });
        let build = || assert!(Generator::new(901).unwrap().next_id().is_ok());
        let forks = catch_unwind(|| (0..50).for_each(|_| in_child(build)));
        done.store(true, Relaxed);
        forks.unwrap();
    });
}

#[test]
fn a_child_cannot_use_or_release_its_parents_lease_and_counter_but_can_take_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("file:{}", folder.path().display());
    let open = || {
        let store = Store::open(&url).unwrap();
        let ids = Generator::builder().lease(Lease::new(&store, "orders")).build().unwrap();
        let numbers = Segments::builder(&store, "invoice").create(true).build().unwrap();
        assert!(ids.next_id().is_ok() && numbers.next_id().is_ok());
        (store, ids, numbers)
    };
    let mut parents = Some(open());
    in_child(|| {
        let (store, ids, numbers) = parents.take().unwrap();
        [ids.next_id(), numbers.next_id(), numbers.try_next_id()]
            .into_iter()
            .for_each(assert_forked);
        assert_forked(store.namespaces());
        assert_forked(ids.close());
        assert!(!numbers.status().is_ready());
        drop((store, ids, numbers));

        let (_, ids, numbers) = open();
        assert_eq!((ids.status().workers(), u64::from(numbers.next_id().unwrap())), (1..2, 1_002));
    });
    let (store, ids, numbers) = parents.unwrap();
    assert_eq!(store.workers("orders").unwrap()[0].holder_pid().unwrap(), std::process::id());
    assert!(ids.next_id().is_ok() && u64::from(numbers.next_id().unwrap()) == 2);
}

#[test]
#[cfg(feature = "uuid")]
fn a_child_does_not_continue_its_parents_uuids() {
    use flakegen::uuid::{v1, v4, v7};
    use std::io::{Read, Write};

    // The node of v1, and the random ends of the others.
    let tails = || [v1, v4, v7].map(|make| make().unwrap().as_u128() as u32).map(u32::to_ne_bytes);
    tails();
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    in_child(|| writer.write_all(tails().as_flattened()).unwrap());
    let mut childs = [[0; 4]; 3];
    reader.read_exact(childs.as_flattened_mut()).unwrap();
    assert!(childs.iter().zip(tails()).all(|(childs, parents)| *childs != parents));
}

#[test]
#[cfg(feature = "ulid")]
fn a_child_does_not_continue_its_parents_ulids() {
    use std::io::{Read, Write};

    let tail = || (flakegen::ulid::new().unwrap().0 as u32).to_ne_bytes();
    tail();
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    in_child(|| writer.write_all(&tail()).unwrap());
    let mut childs = [0; 4];
    reader.read_exact(&mut childs).unwrap();
    assert_ne!(childs, tail());
}
