use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use flakegen::ErrorKind::{Closed, Exhausted, InvalidConfig, LayoutEnded};
use flakegen::{Clock, Error, Generator, Id, Layout, ManualClock, Shard, ShardedGenerator};

use crate::support::{START, assert_fails, assert_rising, manual, millis, own_layout, race, take};

#[test]
fn handles_and_errors_cross_threads_and_a_result_fits_two_registers() {
    fn shareable<T: Send + Sync + UnwindSafe + RefUnwindSafe + 'static>() {}
    shareable::<(Generator, ShardedGenerator, Shard, Error)>();
    assert_eq!(size_of::<Result<Id, Error>>(), 16);
}

#[test]
fn build_refuses_workers_that_are_missing_or_do_not_fit() {
    assert_fails(Generator::new(1024), InvalidConfig, &["1024", "0..=1023"]);
    assert_fails(Generator::new(u64::MAX), InvalidConfig, &["0..=1023"]);
    assert_fails(
        Generator::builder().workers(1000..1025).build(),
        InvalidConfig,
        &["1024", "0..=1023"],
    );
    assert_fails(Generator::builder().workers(3..3).build(), InvalidConfig, &["empty"]);
    assert_fails(Generator::builder().build(), InvalidConfig, &["no worker id"]);
    assert_eq!(manual().1.workers(1000..1024).build().unwrap().status().workers(), 1000..1024);
}

#[test]
fn build_refuses_an_epoch_tomorrow_and_a_layout_that_has_ended() {
    let from =
        |epoch| manual().1.layout(Layout::builder().epoch_millis(epoch).build().unwrap()).build();
    assert_fails(from(START + 86_400_000), InvalidConfig, &["2027-01-16", "2027-01-15"]);
    assert!(from(START).unwrap().next_id().is_ok());
    assert_fails(manual().1.layout(Layout::BAIDU).build(), LayoutEnded, &["2024-11-20T13:24:16"]);
}

#[test]
fn the_last_tick_gives_positive_ids_and_the_next_an_error_on_every_path() {
    for (_, layout) in Layout::presets() {
        let time = ManualClock::at_millis(layout.end_millis() - 1);
        let top = (1 << layout.worker_bits()) - 1;
        let builder = Generator::builder().layout(layout).clock(Clock::manual(&time));
        let ids = builder.clone().worker(top).quiet_start(false).build().unwrap();
        let mut tick = vec![Id::MIN; 1 << layout.sequence_bits()];
        ids.fill(&mut tick).unwrap();
        assert!(i64::from(tick[0]) > 0 && layout.fits(tick[tick.len() - 1]));

        assert_fails(ids.fill(&mut tick), LayoutEnded, &[]);
        assert_eq!(time.now_millis(), layout.end_millis());
        assert_fails(ids.try_fill(&mut tick), LayoutEnded, &[]);
        assert_fails(ids.next_id(), LayoutEnded, &[]);
        assert_eq!(assert_fails(ids.try_next_id(), LayoutEnded, &[]).retry_after(), None);
        assert_fails(builder.worker(top).build(), LayoutEnded, &[]);
    }
}

#[test]
fn a_used_up_tick_says_how_long_to_wait_and_next_id_waits_exactly_that() {
    let (time, builder) = manual();
    let ids = builder.quiet_start(false).build().unwrap();
    time.advance(Duration::from_micros(300));
    let tick = take(4096, || ids.try_next_id());
    assert_eq!(tick[4095], Layout::DEFAULT.compose(START, 1, 4095).unwrap());

    let error = assert_fails(ids.try_next_id(), Exhausted, &["700 µs"]);
    assert_eq!(error.retry_after(), Some(Duration::from_micros(700)));
    assert_eq!(ids.next_id().unwrap(), Layout::DEFAULT.compose(START + 1, 1, 0).unwrap());
    assert_eq!(time.now_millis(), START + 1);
}

#[test]
fn try_fill_takes_what_the_tick_has_left_and_borrows_nothing() {
    let ids = manual().1.quiet_start(false).build().unwrap();
    let batch = &mut [Id::MIN; 3_000];
    assert_eq!([ids.try_fill(batch).unwrap(), ids.try_fill(batch).unwrap()], [3_000, 1_096]);
    assert_fails(ids.try_fill(batch), Exhausted, &[]);
    assert_eq!(ids.try_fill(&mut []).unwrap(), 0);
}

#[test]
fn no_call_waits_longer_than_max_wait() {
    let (time, builder) = manual();
    let ids = builder.quiet_start(false).max_wait(millis(2)).build().unwrap();
    ids.fill(&mut vec![Id::MIN; 3 * 4096]).unwrap();
    assert_fails(ids.fill(&mut vec![Id::MIN; 2 * 4096 + 1]), Exhausted, &[]);
    assert_eq!(time.now_millis(), START + 4);
}

#[test]
fn max_wait_also_bounds_a_call_on_a_real_clock() {
    let builder = Generator::builder().layout(own_layout()).worker(1);
    let ids = builder.max_wait(millis(3)).build().unwrap();
    assert_fails(ids.fill(&mut vec![Id::MIN; 4_096_000]), Exhausted, &[]);
}

#[test]
fn every_mix_of_calls_walks_a_run_of_workers_in_order_and_without_gaps() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..300 {
        let builder = Layout::builder().worker_bits(3).sequence_bits(random.u32(1..=4));
        let layout = builder.sequence_above_worker(random.bool()).build().unwrap();
        let first = random.u64(..8);
        let workers = first..random.u64(first + 1..=8);
        let mut expected = Vec::new();
        for (tick, worker) in (START..START + 4).flat_map(|t| workers.clone().map(move |w| (t, w)))
        {
            let sequences = 0..1 << layout.sequence_bits();
            expected
                .extend(sequences.map(|sequence| layout.compose(tick, worker, sequence).unwrap()));
        }
        expected.sort();

        let ids = manual().1.layout(layout).workers(workers).quiet_start(false).build().unwrap();
        let handles = [ids.clone(), ids];
        let mut issued = Vec::new();
        while issued.len() < expected.len() {
            let mut batch = vec![Id::MIN; random.usize(..20)];
            let ids = &handles[random.usize(..2)];
            match random.u8(..6) {
                0 => ids.fill(&mut batch).unwrap(),
                1 => {
                    let filled = ids.try_fill(&mut batch).unwrap_or(0);
                    batch.truncate(filled);
                }
                _ => batch = vec![ids.next_id().unwrap()],
            }
            issued.extend(batch);
        }
        assert_eq!(issued[..expected.len()], expected, "{layout}");
    }
}

#[test]
fn sparse_ids_spread_evenly_over_tables() {
    // (IDs at a time, tables that take turns)
    for (burst, tables) in [(1, 1), (1, 2), (2, 2), (3, 3)] {
        let (time, builder) = manual();
        let ids = builder.build().unwrap();
        let mut issued = Vec::new();
        while issued.len() < 800 * tables {
            time.advance(millis(3));
            issued.extend(take(burst, || ids.next_id()));
        }
        assert!(issued.iter().all(|&id| ids.layout().decode(id).sequence() < 256 + 2));
        for (table, modulus) in (0..tables).flat_map(|table| [(table, 2), (table, 16)]) {
            let mut counts = vec![0_u64; modulus as usize];
            for &id in issued.iter().skip(table).step_by(tables) {
                counts[(u64::from(id) % modulus) as usize] += 1;
            }
            let even = 800 / modulus;
            assert!(counts.iter().all(|count| count.abs_diff(even) * 5 <= even), "{counts:?}");
        }
    }
}

#[test]
fn only_a_tick_after_a_quiet_one_starts_above_zero() {
    let (time, builder) = manual();
    let ids = builder.build().unwrap();
    let sequence = || ids.layout().decode(ids.next_id().unwrap()).sequence();
    let start_after = |used: u64| {
        while sequence() + 1 < used {}
        time.advance(millis(1));
        sequence()
    };
    assert!((0..8).all(|_| start_after(513) == 0));
    assert!((0..8).any(|_| start_after(512) > 0));

    for layout in [Layout::SONYFLAKE, Layout::builder().sequence_bits(3).build().unwrap()] {
        let ids = manual().1.layout(layout).build().unwrap();
        assert_eq!(layout.decode(ids.next_id().unwrap()).sequence(), 0);
    }
}

#[test]
fn threads_on_real_clocks_get_distinct_rising_ids_that_are_never_ahead() {
    for clock in [Clock::precise(), Clock::coarse()] {
        let clock = clock.max_skew(Duration::ZERO);
        let ids =
            Generator::builder().layout(own_layout()).workers(0..2).clock(clock).build().unwrap();
        let before = wall_millis();
        let all = race(4, |thread| {
            let mut batch = take(20_000, || ids.next_id());
            ids.fill(&mut batch[10_000 * (1 + thread % 2)..]).unwrap();
            batch
        });
        let during = before..=wall_millis();
        assert!(all.iter().all(|&id| during.contains(&ids.layout().decode(id).unix_millis())));
    }
}

#[test]
fn real_clocks_move_on_without_the_sequence_running_out() {
    for clock in [Clock::precise(), Clock::coarse()] {
        let layout =
            Layout::builder().time_bits(41).worker_bits(0).sequence_bits(22).build().unwrap();
        let ids = Generator::builder().layout(layout).worker(0).clock(clock).build().unwrap();
        let stamp = || layout.decode(ids.next_id().unwrap()).unix_millis();
        for _ in 0..3 {
            let first = stamp();
            let moved_on = (0..1 << 21).any(|_| {
                std::thread::yield_now();
                stamp() > first
            });
            assert!(moved_on);
        }
    }
}

fn wall_millis() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[test]
fn close_stops_every_clone_in_mid_tick() {
    let ids = manual().1.build().unwrap();
    let clone = ids.clone();
    assert_rising(&take(3, || clone.next_id()));
    let status = ids.status();
    assert!(
        status.is_ready()
            && status.lease_remaining().is_none()
            && status.last_store_error().is_none()
    );

    ids.close().unwrap();
    assert_fails(clone.next_id(), Closed, &["closed"]);
    assert!(!clone.status().is_ready());
    assert!(format!("{clone:?}").contains("is_ready: false"));
    clone.close().unwrap();
}
