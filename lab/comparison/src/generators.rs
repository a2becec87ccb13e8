//! Snowflake IDs: bursts inside one tick, and sustained runs.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ferroid::generator::BasicSnowflakeGenerator;
use ferroid::id::SnowflakeTwitterId;
use flakegen::{Clock, Generator, GeneratorBuilder, Id};

use crate::harness::{BURST, BURST_ROUNDS, SUSTAINED_ROUNDS, Table};
use crate::harness::{
    assert_unique, burst, interleave, median, sustained, time_burst, unique_burst, wall,
};
use crate::peers::{self, WideId, yield_now};

/// All 1,024 worker ids, so that the format is not our limit either.
pub fn wide(clock: Clock) -> GeneratorBuilder {
    Generator::builder().clock(clock).workers(0..1024)
}

pub fn bursts(table: &mut Table) {
    table.row("burst, precise clock", "a bare quanta `raw()`", || {
        let (ours, counter) = (Generator::new(1).unwrap(), quanta::Clock::new());
        interleave(BURST_ROUNDS, unique_burst(|| ours.next_id().unwrap()), burst(|| counter.raw()))
    });
    table.row("burst, precise clock", "snowflaked `sync`", || {
        let (ours, peer) = (Generator::new(1).unwrap(), snowflaked::sync::Generator::new(1));
        interleave(
            BURST_ROUNDS,
            unique_burst(|| ours.next_id().unwrap()),
            unique_burst(|| peer.generate::<u64>()),
        )
    });
    table.row("burst, coarse clock, shared", "ferroid atomic", || {
        let ours = Generator::builder().worker(1).clock(Clock::coarse()).build().unwrap();
        let peer = peers::ferroid::<SnowflakeTwitterId>(1);
        interleave(
            BURST_ROUNDS,
            unique_burst(|| ours.next_id().unwrap()),
            unique_burst(|| peer.next_id(yield_now)),
        )
    });
    table.row("burst, coarse clock, shared", "a bare compare-and-swap", || {
        let ours = Generator::builder().worker(1).clock(Clock::coarse()).build().unwrap();
        let word = AtomicU64::new(0);
        let bare = || black_box(&word).update(Relaxed, Relaxed, |last| last + 1);
        interleave(BURST_ROUNDS, unique_burst(|| ours.next_id().unwrap()), unique_burst(bare))
    });
    table.row("burst, coarse clock, owned `Shard`", "ferroid basic", || {
        let pool =
            Generator::builder().workers(0..2).clock(Clock::coarse()).build_sharded(1).unwrap();
        let mut ours = pool.take_shard().unwrap();
        let peer = BasicSnowflakeGenerator::<SnowflakeTwitterId, _>::new(1, peers::ferroid_clock());
        let (ours, peer) = (move || ours.next_id().unwrap(), move || peer.next_id(yield_now));
        interleave(BURST_ROUNDS, unique_burst(ours), unique_burst(peer))
    });
    table.row("`fill` of 2,000", "snowflake_me `next_ids_into`", || {
        let (ours, peer) = (Generator::new(1).unwrap(), peers::snowflake_me(1).unwrap());
        let mut batch = vec![Id::MIN; 50 * BURST];
        ours.fill(&mut batch).unwrap();
        assert_unique(batch);
        assert_unique(peer.next_ids(50 * BURST).unwrap());

        let (mut batch, mut list) = (vec![Id::MIN; BURST], Vec::with_capacity(BURST));
        let theirs = || {
            list.clear();
            time_burst(|| peer.next_ids_into(BURST, black_box(&mut list)).unwrap())
        };
        interleave(
            BURST_ROUNDS,
            || time_burst(|| ours.fill(black_box(&mut batch)).unwrap()),
            theirs,
        )
    });
}

pub fn sustained_runs(table: &mut Table) {
    const COUNT: usize = 60_000_000;
    let peer = peers::ferroid::<WideId>(1);
    let ferroid = || sustained(2, COUNT, || peer.next_id(yield_now).to_raw());

    table.row("2 threads, coarse clock, shared", "ferroid atomic", || {
        let ours = wide(Clock::coarse()).build().unwrap();
        interleave(
            SUSTAINED_ROUNDS,
            sustained(2, COUNT, || ours.next_id().unwrap().into()),
            ferroid(),
        )
    });
    table.row("2 threads, coarse clock, sharded", "ferroid atomic", || {
        let ours = wide(Clock::coarse()).build_sharded(2).unwrap();
        interleave(
            SUSTAINED_ROUNDS,
            sustained(2, 4 * COUNT, || ours.next_id().unwrap().into()),
            ferroid(),
        )
    });
    table.row("2 threads, precise clock, sharded", "our own 1 thread", || {
        let ours = wide(Clock::precise()).build_sharded(2).unwrap();
        let on =
            |threads| sustained(threads, threads * 15_000_000, || ours.next_id().unwrap().into());
        interleave(SUSTAINED_ROUNDS, on(2), on(1))
    });
    table.row("8 workers, never ahead of the clock", "the format's 32.768 M/s", || {
        let ours = Generator::builder().workers(0..8).build().unwrap();
        let mut run = sustained(1, 8_000_000, || ours.next_id().unwrap().into());
        let checked = |_| {
            let nanos = run();
            let stamp = ours.layout().decode(ours.next_id().unwrap()).unix_millis();
            assert!(u128::from(stamp) <= wall().as_millis(), "a timestamp is ahead of the clock");
            nanos
        };
        (median((0..SUSTAINED_ROUNDS).map(checked).collect()), 1e6 / (8.0 * 4096.0))
    });
}
