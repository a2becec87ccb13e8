use std::cell::RefCell;
use std::sync::mpsc;

use flakegen::ErrorKind::{Closed, Exhausted, InvalidConfig, LayoutEnded, NoFreeShard};
use flakegen::{Clock, Generator, Id, Layout, ShardedGenerator};

use crate::support::{START, assert_fails, assert_rising, manual, millis, own_layout, race, take};

fn worker(id: Id) -> u64 {
    Layout::DEFAULT.decode(id).worker()
}

#[test]
fn shards_need_one_worker_id_each_and_one_to_spare() {
    let build = |workers, shards| manual().1.workers(workers).build_sharded(shards);
    assert_fails(build(0..2, 2), InvalidConfig, &["at least 3"]);
    assert_fails(build(0..2, 0), InvalidConfig, &["1..=4096"]);
    assert_fails(build(0..2, usize::MAX), InvalidConfig, &["1..=4096"]);
    assert!(format!("{:?}", build(0..3, 2).unwrap()).contains("shards: 2"));
}

#[test]
fn each_shard_has_its_own_slice_and_the_overflow_the_rest() {
    let ids = manual().1.workers(10..19).quiet_start(false).build_sharded(3).unwrap();
    let mut shards: Vec<_> = (0..3).map(|_| ids.take_shard().unwrap()).collect();
    assert_fails(ids.take_shard(), NoFreeShard, &["all 3 shards"]);
    let mut tick = vec![Id::MIN; 20_000];
    for (shard, first) in shards.iter_mut().zip([10, 12, 14]) {
        assert_eq!(shard.try_fill(&mut tick).unwrap(), 2 * 4096);
        assert_eq!((worker(tick[0]), worker(tick[8191])), (first, first + 1));
        assert_fails(shard.try_next_id(), Exhausted, &[]);
    }
    assert_eq!(ids.try_fill(&mut tick).unwrap(), 3 * 4096);
    assert_eq!(worker(tick[0]), 16);
    assert_eq!(ids.status().workers(), 10..19);
}

#[test]
fn a_shard_returns_with_its_state_from_a_handle_or_a_thread() {
    let ids = manual().1.workers(0..2).quiet_start(false).build_sharded(1).unwrap();
    let mut issued = Vec::new();
    for _ in 0..3 {
        let mut shard = ids.take_shard().unwrap();
        issued.extend(take(2, || shard.next_id()));
        drop(shard);
        issued.extend(race(1, |_| take(2, || ids.try_next_id())));
    }
    let expected: Vec<_> = (0..12).map(|n| Layout::DEFAULT.compose(START, 0, n).unwrap()).collect();
    assert_eq!(issued, expected);
}

#[test]
fn a_thread_that_overflowed_stays_there_so_that_its_ids_rise() {
    let ids = manual().1.workers(0..2).build_sharded(1).unwrap();
    let shard = ids.take_shard().unwrap();
    let first = ids.next_id().unwrap();
    drop(shard);
    assert_eq!((worker(first), worker(ids.next_id().unwrap())), (1, 1));
}

#[test]
fn a_thread_keeps_a_shard_of_each_generator_that_it_uses() {
    let pools = [(); 4].map(|()| manual().1.workers(0..2).build_sharded(1).unwrap());
    assert!(pools.iter().all(|pool| pool.next_id().is_ok()));
    assert!(pools.iter().all(|pool| pool.take_shard().is_err()));
}

#[test]
fn every_mix_of_calls_on_a_shard_leaves_no_gap() {
    let mut random = fastrand::Rng::with_seed(4);
    for above in [false, true] {
        let layout =
            Layout::builder().sequence_bits(3).sequence_above_worker(above).build().unwrap();
        let builder = || manual().1.layout(layout).quiet_start(false);
        let plain = builder().workers(0..3).build().unwrap();
        let expected = take(3_000, || plain.next_id());

        let pools = [(); 3].map(|()| builder().workers(0..4).build_sharded(1).unwrap());
        assert_eq!(pools[0].layout(), layout);
        let mut shard = pools[2].take_shard().unwrap();
        let mut issued = [(); 3].map(|()| Vec::new());
        for _ in 0..900 {
            let which = random.usize(..3);
            let mut batch = vec![Id::MIN; random.usize(..9)];
            match (which, random.u8(..4)) {
                (2, 0) => shard.fill(&mut batch).unwrap(),
                (2, _) => batch = take(batch.len(), || shard.next_id()),
                (_, 0) => pools[which].fill(&mut batch).unwrap(),
                _ => batch = take(batch.len(), || pools[which].next_id()),
            }
            issued[which].extend(batch);
        }
        for issued in issued {
            assert_eq!(issued, expected[..issued.len()]);
        }
    }
}

#[test]
fn shards_follow_the_clock_and_stop_at_the_layouts_end_or_on_close() {
    for (closing, kind) in [(false, LayoutEnded), (true, Closed)] {
        let (time, builder) = manual();
        let ids = builder.workers(0..3).build_sharded(2).unwrap();
        let mut shard = ids.take_shard().unwrap();
        for now in START..START + 3 {
            for id in [ids.next_id(), shard.next_id(), shard.try_next_id()] {
                assert_eq!(ids.layout().decode(id.unwrap()).unix_millis(), now);
            }
            time.advance(millis(1));
        }
        assert_rising(&[ids.next_id().unwrap(), ids.next_id().unwrap()]);
        if closing {
            ids.close().unwrap()
        } else {
            time.set_millis(ids.layout().end_millis())
        }

        let batch = &mut [Id::MIN; 2];
        for result in [ids.next_id(), ids.try_next_id(), shard.next_id(), shard.try_next_id()] {
            assert_fails(result, kind, &[]);
        }
        assert_fails(ids.fill(batch), kind, &[]);
        assert_fails(shard.fill(batch), kind, &[]);
        assert!(format!("{shard:?}").starts_with("Shard"));
    }
}

#[test]
fn sixty_four_threads_come_and_go_on_four_shards() {
    for clock in [Clock::precise(), Clock::coarse()] {
        let builder = Generator::builder().layout(own_layout()).workers(0..9).clock(clock);
        let ids = builder.build_sharded(4).unwrap();
        let waves = (0..3).flat_map(|_| race(64, |thread| take(20 * thread, || ids.next_id())));
        crate::support::assert_distinct(waves.collect());
        let returned: Vec<_> = std::iter::from_fn(|| ids.take_shard().ok()).collect();
        assert_eq!(returned.len(), 4);
    }
}

#[test]
fn a_thread_local_destructor_can_still_generate() {
    struct Farewell(ShardedGenerator, mpsc::Sender<Id>);
    impl Drop for Farewell {
        fn drop(&mut self) {
            self.1.send(self.0.next_id().unwrap()).unwrap();
        }
    }
    thread_local!(static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) });

    let ids = manual().1.workers(0..2).build_sharded(1).unwrap();
    let (sender, receiver) = mpsc::channel();
    let earlier = race(1, |_| {
        FAREWELL.set(Some(Farewell(ids.clone(), sender.clone())));
        take(1, || ids.next_id())
    });
    assert!(receiver.recv().unwrap() > earlier[0]);
}

#[test]
fn an_id_from_a_thread_local_destructor_still_rises_where_the_worker_is_the_lowest_field() {
    struct OnExit(ShardedGenerator, mpsc::Sender<Id>);
    impl Drop for OnExit {
        fn drop(&mut self) {
            self.1.send(self.0.next_id().unwrap()).unwrap();
        }
    }
    thread_local!(static LAST: RefCell<Option<OnExit>> = const { RefCell::new(None) });

    let ids = manual().1.layout(Layout::SONYFLAKE).workers(0..3).build_sharded(2).unwrap();
    let (sender, issued) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        // Set first, so that it is dropped after the thread's shard has gone back.
        LAST.set(Some(OnExit(ids.clone(), sender.clone())));
        take(20, || ids.next_id()).into_iter().for_each(|id| sender.send(id).unwrap());
    });
    thread.join().unwrap();
    let issued: Vec<_> = issued.iter().collect();
    assert_eq!(issued.len(), 21);
    assert_rising(&issued);
}

#[test]
fn a_rebuilt_generator_issues_while_an_idle_thread_holds_the_rest_of_a_long_tick() {
    let layout = Layout::builder().epoch_millis(START / 2 + 9).tick(millis(1_000)).build().unwrap();
    let build = || Generator::builder().layout(layout).workers(0..2).build_sharded(1).unwrap();
    let ((sender, issued), (wake, idle)) = (mpsc::channel(), mpsc::channel::<()>());
    let old = build();
    let thread = std::thread::spawn(move || {
        let ids = take(100, || old.next_id());
        drop(old);
        sender.send(ids).unwrap();
        idle.recv().ok();
    });
    let mut issued = issued.recv().unwrap();
    let mut shard = build().take_shard().unwrap();
    issued.extend(take(100, || shard.try_next_id()));
    assert_rising(&issued);
    drop(wake);
    thread.join().unwrap();
}

#[test]
fn a_ticks_first_id_on_a_real_clock_is_in_the_shards_own_slice() {
    let layout = crate::support::own_layout();
    let ids = flakegen::Generator::builder().layout(layout).workers(4..8).build_sharded(3).unwrap();
    let [_first, mut second] = [(); 2].map(|()| ids.take_shard().unwrap());
    let mut ticks = std::collections::HashSet::new();
    while ticks.len() < 20 {
        let both = [second.next_id(), ids.next_id()].map(|id| layout.decode(id.unwrap()));
        assert_eq!(both.each_ref().map(|parts| parts.worker()), [5, 6]);
        ticks.insert(both[0].unix_millis());
    }
}

#[test]
fn a_shard_goes_on_in_its_tick_after_a_look_at_the_wall_clock() {
    let (time, builder) = crate::support::manual();
    let ids = builder.workers(4..8).build_sharded(3).unwrap();
    let [_first, mut second] = [(); 2].map(|()| ids.take_shard().unwrap());
    let before = second.try_next_id().unwrap();
    time.advance(std::time::Duration::from_micros(1));
    assert_eq!(second.try_next_id().unwrap().get(), before.get() + 1);
}

#[test]
fn a_run_in_hand_stops_at_a_close_on_each_real_clock() {
    for clock in [Clock::precise(), Clock::coarse()] {
        // A long tick, so that the runs are still current after the close.
        let layout = Layout::builder().epoch_millis(own_layout().epoch_millis()).tick(millis(200));
        let builder = Generator::builder().layout(layout.build().unwrap()).workers(0..3);
        let ids = builder.clock(clock).build_sharded(2).unwrap();
        let mut shard = ids.take_shard().unwrap();
        assert_rising(&take(4, || shard.next_id()));
        assert_rising(&take(4, || ids.next_id()));
        ids.close().unwrap();
        assert_fails(shard.next_id(), Closed, &[]);
        assert_fails(ids.next_id(), Closed, &[]);
    }
}
