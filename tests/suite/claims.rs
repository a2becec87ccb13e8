use flakegen::ErrorKind::WorkerInUse;
use flakegen::{Clock, Generator, GeneratorBuilder, Layout};

use crate::support::{assert_fails, assert_rising, millis, own_layout, race, take};

fn builder() -> GeneratorBuilder {
    Generator::builder().layout(own_layout())
}

#[test]
fn a_generator_built_per_call_never_repeats() {
    let builder = builder().worker(1);
    race(2, |_| take(10_000, || builder.clone().build()?.next_id()));
}

#[test]
fn a_sharded_generator_built_per_call_never_repeats_and_wastes_no_row() {
    let builder = builder().workers(0..2).quiet_start(false);
    let issued = take(10_000, || builder.clone().build_sharded(1)?.next_id());
    assert_rising(&issued);
    assert!(issued.iter().any(|&id| Layout::DEFAULT.decode(id).sequence() > 0));
    assert!(issued.iter().all(|&id| Layout::DEFAULT.decode(id).worker() == 0));
}

#[test]
fn two_live_generators_on_one_worker_share_their_state_whatever_their_clocks() {
    let builder = builder().worker(1);
    let both = [builder.clone().build().unwrap(), builder.clock(Clock::coarse()).build().unwrap()];
    assert_rising(&(0..10_000).map(|turn| both[turn % 2].next_id().unwrap()).collect::<Vec<_>>());
    race(2, |thread| take(20_000, || both[thread].next_id()));

    both[0].close().unwrap();
    assert!(both[1].next_id().is_ok());
}

#[test]
fn generators_on_the_same_workers_never_repeat_however_they_are_sharded() {
    for first_shards in [1, 2, 3] {
        let builder = builder().workers(0..8);
        let both = [first_shards, 2].map(|shards| builder.clone().build_sharded(shards).unwrap());
        let plain = builder.build().unwrap();
        race(5, |thread| match thread {
            0 => take(10_000, || plain.next_id()),
            _ => take(10_000, || both[thread % 2].next_id()),
        });
    }
}

#[test]
fn overlapping_workers_on_the_host_take_turns() {
    overlapping_workers_take_turns(builder());
}

#[test]
fn overlapping_private_workers_take_turns() {
    overlapping_workers_take_turns(builder().private(true));
}

/// Each is refused while the other lives, and starts above it afterwards.
fn overlapping_workers_take_turns(builder: GeneratorBuilder) {
    let on = |workers| builder.clone().workers(workers);
    let wide = on(4..8).build().unwrap();
    let before = wide.next_id().unwrap();
    for workers in [3..5, 7..9, 5..6, 0..16] {
        assert_fails(on(workers).build(), WorkerInUse, &["4..8"]);
    }
    let neighbours =
        [on(0..4), on(8..9), on(4..6).layout(own_layout())].map(|b| b.build().unwrap());

    drop(wide);
    let narrow = on(4..5).build().unwrap();
    let after = narrow.next_id().unwrap();
    assert!(
        narrow.layout().decode(after).unix_millis() > narrow.layout().decode(before).unix_millis()
    );

    narrow.close().unwrap();
    assert!(on(4..8).build().unwrap().next_id().unwrap() > after);
    assert!(neighbours.iter().all(|ids| ids.next_id().is_ok()));
}

#[test]
fn the_first_claim_waits_out_the_tick_that_an_earlier_process_may_have_used() {
    let layout = Layout::builder().tick(millis(50)).build().unwrap();
    let started = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let ids = Generator::builder().layout(layout).worker(1).build().unwrap();
    assert!(layout.decode(ids.try_next_id().unwrap()).unix_millis() > started);
}
