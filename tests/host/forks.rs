//! Children that inherit a generator with fixed worker ids, or the state behind UUIDs.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use flakegen::{Clock, ErrorKind, Generator, ManualClock};

use crate::child::{Child, alone, in_child};
use crate::support::{START, assert_distinct, assert_fails, eventually, millis, own_layout, take};
use crate::{thread_count, wall_clock};

#[test]
fn a_child_goes_on_with_the_generators_and_shards_that_it_inherited() {
    alone(|| {
        // On the manual clock, the fork is sure to come in the middle of the shards' runs.
        let manual = Clock::manual(&ManualClock::at_millis(START));
        for (clock, is_private) in [
            (Clock::precise(), false),
            (Clock::coarse(), false),
            (Clock::precise(), true),
            (manual, true),
        ] {
            let builder =
                Generator::builder().layout(own_layout()).clock(clock).private(is_private);
            let ids = builder.clone().worker(0).build().unwrap();
            let pool = builder.workers(1..5).build_sharded(3).unwrap();
            let mut shard = pool.take_shard().unwrap();
            let mut draw = |count| {
                let lists = [take(count, || ids.next_id()), take(count, || pool.next_id())];
                [&lists.concat()[..], &take(count, || shard.next_id())].concat()
            };
            let before = draw(100);
            let child = Child::fork(|| {
                let issued = [draw(3), draw(20_000)].concat();
                assert_eq!(thread_count(), 1);
                issued
            });
            assert_distinct([before, draw(3), draw(20_000), child.finish()].concat());
        }
    });
}

#[test]
fn a_child_can_take_the_shards_of_threads_that_it_does_not_have() {
    alone(|| {
        let pool =
            Generator::builder().layout(own_layout()).workers(0..2).build_sharded(1).unwrap();
        let _held = pool.take_shard().unwrap();
        in_child(|| assert!(pool.take_shard().is_ok()));
    });
}

#[test]
fn a_child_does_not_stay_in_the_tick_that_its_parents_ticker_published() {
    alone(|| {
        let builder = Generator::builder().layout(own_layout()).clock(Clock::coarse());
        let ids = builder.workers(0..2).build_sharded(1).unwrap();
        for _ in 0..10 {
            // A busy tick wakes the ticker, which then runs for 20 ms.
            ids.fill(&mut [flakegen::Id::MIN; 2_000]).unwrap();
            take(10, || ids.next_id());
            std::thread::sleep(millis(2));
            in_child(|| {
                let forked = wall_clock::now_millis();
                eventually(|| (wall_clock::now_millis() > forked + 5).then_some(()));
                assert!(ids.layout().decode(ids.next_id().unwrap()).unix_millis() as i64 > forked);
            });
        }
    });
}

#[test]
fn closing_in_one_process_does_not_stop_the_other() {
    alone(|| {
        let ids = Generator::builder().layout(own_layout()).worker(0).build().unwrap();
        in_child(|| {
            ids.close().unwrap();
            assert_fails(ids.next_id(), ErrorKind::Closed, &[]);
        });
        assert!(ids.next_id().is_ok());
    });
}

#[test]
fn a_fork_while_another_thread_builds_does_not_hang_the_child() {
    alone(|| {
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
    });
}

#[test]
#[cfg(feature = "uuid")]
fn a_child_does_not_continue_its_parents_uuids() {
    alone(|| {
        use flakegen::uuid::{v1, v4, v7};
        use std::io::{Read, Write};

        // The node of v1, and the random ends of the others.
        let tails =
            || [v1, v4, v7].map(|make| make().unwrap().as_u128() as u32).map(u32::to_ne_bytes);
        tails();
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        in_child(|| writer.write_all(tails().as_flattened()).unwrap());
        let mut childs = [[0; 4]; 3];
        reader.read_exact(childs.as_flattened_mut()).unwrap();
        assert!(childs.iter().zip(tails()).all(|(childs, parents)| *childs != parents));
    });
}

#[test]
#[cfg(feature = "ulid")]
fn a_child_does_not_continue_its_parents_ulids() {
    alone(|| {
        use std::io::{Read, Write};

        let tail = || (flakegen::ulid::new().unwrap().0 as u32).to_ne_bytes();
        tail();
        let (mut reader, mut writer) = std::io::pipe().unwrap();
        in_child(|| writer.write_all(&tail()).unwrap());
        let mut childs = [0; 4];
        reader.read_exact(&mut childs).unwrap();
        assert_ne!(childs, tail());
    });
}

#[test]
fn a_coarse_clock_that_is_built_in_the_child_gets_a_ticker_of_its_own() {
    alone(|| {
        let build =
            || Generator::builder().layout(own_layout()).clock(Clock::coarse()).worker(0).build();
        let _parents = build().unwrap();
        in_child(|| assert!(build().unwrap().next_id().is_ok() && thread_count() == 2));
    });
}
