//! Snowflake IDs: bursts inside one tick, and sustained runs.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ferroid::generator::BasicSnowflakeGenerator;
use ferroid::id::SnowflakeTwitterId;
use flakegen::{Clock, Generator, GeneratorBuilder, Id};

use crate::harness::{BURST, BURST_ROUNDS, Measurement, SUSTAINED_ROUNDS};
use crate::harness::{
    assert_unique, burst, interleave, median, sustained, time_burst, unique_burst, wall,
};
use crate::peers::{self, WideId, yield_now};
use crate::table::Run;

/// All 1,024 worker ids, so that the format is not our limit either.
pub fn wide(clock: Clock) -> GeneratorBuilder {
    Generator::builder().clock(clock).workers(0..1024)
}

pub fn bursts(run: &Run) {
    let shared = |is_coarse: bool| {
        let clock = if is_coarse { Clock::coarse() } else { Clock::precise() };
        let ids = Generator::builder().worker(1).clock(clock).build().unwrap();
        unique_burst(
            #[inline(always)]
            move || ids.next_id().unwrap(),
        )
    };
    run.row("burst, precise clock", "a bare quanta `raw()`", || {
        let counter = quanta::Clock::new();
        interleave(BURST_ROUNDS, [shared(false)], burst(|| counter.raw()))
    });
    run.row("burst, precise clock", "snowflaked `sync`", || {
        let (ours, peer) = (shared(false), snowflaked::sync::Generator::new(1));
        interleave(
            BURST_ROUNDS,
            [ours],
            unique_burst(
                #[inline(always)]
                move || peer.generate::<u64>(),
            ),
        )
    });
    run.row("burst, coarse clock, shared", "ferroid atomic", || {
        let peer = peers::ferroid::<SnowflakeTwitterId>(1);
        interleave(
            BURST_ROUNDS,
            [shared(true)],
            unique_burst(
                #[inline(always)]
                move || peer.next_id(yield_now),
            ),
        )
    });
    run.row("burst, coarse clock, shared", "a bare compare-and-swap", || {
        let (ours, word) = (shared(true), AtomicU64::new(0));
        let bare = || black_box(&word).update(Relaxed, Relaxed, |last| last + 1);
        interleave(BURST_ROUNDS, [ours], unique_burst(bare))
    });
    run.row("burst, coarse clock, owned `Shard`", "ferroid basic", || {
        let ours = {
            let builder = Generator::builder().clock(Clock::coarse());
            let mut shard = builder.workers(0..2).build_sharded(1).unwrap().take_shard().unwrap();
            unique_burst(
                #[inline(always)]
                move || shard.next_id().unwrap(),
            )
        };
        let peer = BasicSnowflakeGenerator::<SnowflakeTwitterId, _>::new(1, peers::ferroid_clock());
        interleave(
            BURST_ROUNDS,
            [ours],
            unique_burst(
                #[inline(always)]
                move || peer.next_id(yield_now),
            ),
        )
    });
    run.row("`fill` of 2,000", "snowflake_me `next_ids_into`", || {
        let ours = {
            let ids = Generator::new(1).unwrap();
            let mut batch = vec![Id::MIN; 50 * BURST];
            ids.fill(&mut batch).unwrap();
            assert_unique(batch.clone());
            Box::new(move || time_burst(|| ids.fill(black_box(&mut batch[..BURST])).unwrap()))
                as Measurement
        };
        let (peer, mut list) = (peers::snowflake_me(1).unwrap(), Vec::with_capacity(BURST));
        assert_unique(peer.next_ids(50 * BURST).unwrap());
        let theirs = move || {
            list.clear();
            time_burst(|| peer.next_ids_into(BURST, black_box(&mut list)).unwrap())
        };
        interleave(BURST_ROUNDS, [ours], Box::new(theirs))
    });
}

pub fn sustained_runs(run: &Run) {
    const COUNT: usize = 6_000_000;
    let ferroid = || {
        let peer = peers::ferroid::<WideId>(1);
        sustained(
            2,
            COUNT,
            #[inline(always)]
            move || peer.next_id(yield_now).to_raw(),
        )
    };
    for (name, is_coarse) in [("coarse", true), ("precise", false)] {
        run.row(&format!("2 threads flat out, {name} clock, shared"), "ferroid atomic", || {
            let ours = {
                let clock = if is_coarse { Clock::coarse() } else { Clock::precise() };
                let ids = Generator::builder().clock(clock).workers(0..1024);
                let ids = ids.build().unwrap();
                sustained(
                    2,
                    COUNT,
                    #[inline(always)]
                    move || ids.next_id().unwrap().into(),
                )
            };
            interleave(SUSTAINED_ROUNDS, [ours], ferroid())
        });
    }
    run.row("2 threads flat out, coarse clock, sharded", "ferroid atomic", || {
        let ours = {
            let builder = Generator::builder().clock(Clock::coarse());
            let ids = builder.workers(0..1024).build_sharded(2).unwrap();
            sustained(
                2,
                4 * COUNT,
                #[inline(always)]
                move || ids.next_id().unwrap().into(),
            )
        };
        interleave(SUSTAINED_ROUNDS, [ours], ferroid())
    });
    run.row("2 threads flat out, precise clock, sharded", "our own 1 thread", || {
        let ours = wide(Clock::precise()).build_sharded(2).unwrap();
        let on = |threads| {
            sustained(
                threads,
                threads * COUNT / 2,
                #[inline(always)]
                || ours.next_id().unwrap().into(),
            )
        };
        interleave(SUSTAINED_ROUNDS, [on(2)], on(1))
    });
    run.row("8 worker ids, never ahead of the clock", "the format's 32.768 M/s", || {
        let ours = Generator::builder().workers(0..8).build().unwrap();
        let mut run = sustained(
            1,
            COUNT,
            #[inline(always)]
            || ours.next_id().unwrap().into(),
        );
        let checked = |_| {
            let nanos = run();
            let stamp = ours.layout().decode(ours.next_id().unwrap()).unix_millis();
            assert!(u128::from(stamp) <= wall().as_millis(), "a timestamp is ahead of the clock");
            nanos
        };
        [median((0..5).map(checked).collect()), 1e6 / (8.0 * 4096.0)]
    });
}
