use std::time::Duration;

use super::rig::generator_on;
use crate::error::Reason;
use crate::generator::Shared;
use crate::generator::anchor::Anchor;
use crate::generator::fixed::Fixed;
use crate::generator::grid::Grid;
use crate::generator::permit::Permit;
use crate::generator::source::WorkerSource;
use crate::generator::wait::Filling;
use crate::generator::word::Words;
use crate::{
    Clock, ErrorKind, Generator, GeneratorBuilder, Id, Layout, ManualClock, ShardedGenerator,
};

const START: u64 = 1_800_000_000_000;

/// A generator on one worker id that has no permit yet, and the tick of `START`.
fn unpermitted(layout: Layout) -> (ManualClock, Generator, Permit, u64) {
    let (time, words) = (ManualClock::at_millis(START), Words::anonymous(layout, 1, 0).unwrap());
    let ids = generator_on(&words, &time);
    (time, ids, Permit::new(words), layout.tick_at(START))
}

#[test]
fn no_id_is_issued_below_the_floor() {
    let (_, ids, mut permit, tick) = unpermitted(Layout::DEFAULT);
    permit.grant(0, tick + 1..tick + 2);
    assert_eq!(ids.try_next_id().unwrap_err().retry_after(), Some(Duration::from_millis(1)));
    assert_eq!(Layout::DEFAULT.decode(ids.next_id().unwrap()).unix_millis(), START + 1);
}

#[test]
fn a_floor_past_the_layout_allows_nothing() {
    let (_, ids, mut permit, tick) = unpermitted(Layout::DEFAULT);
    permit.grant(7, std::ops::Range { start: 1 << 60, end: tick + 9 });
    assert!(ids.try_next_id().is_err());
}

#[test]
fn after_a_change_of_worker_id_within_a_tick_no_id_has_the_old_one() {
    for (layout, old, new) in [Layout::DEFAULT, Layout::SONYFLAKE]
        .into_iter()
        .flat_map(|layout| [(layout, 5, 3), (layout, 5, 6), (layout, 5, 9)])
    {
        let (_, ids, mut permit, tick) = unpermitted(layout);
        permit.grant(old, 0..tick + 9);
        let before = [ids.next_id().unwrap(), ids.next_id().unwrap()];
        permit.revoke();
        permit.grant(new, 0..tick + 9);
        for id in (0..300).map(|_| ids.next_id().unwrap()) {
            assert!(id > before[1] && layout.decode(id).worker() == new, "{layout} {new}");
        }
    }
}

#[test]
fn a_revocation_of_a_full_tick_borrows_no_time() {
    let (time, ids, mut permit, tick) = unpermitted(Layout::DEFAULT);
    permit.grant(1023, 0..tick + 9);
    ids.fill(&mut [Id::MIN; 4096]).unwrap();
    assert_eq!(permit.revoke(), tick + 1);
    permit.grant(1023, 0..tick + 9);
    assert_eq!(ids.try_next_id().unwrap_err().kind(), ErrorKind::Exhausted);
    assert_eq!((time.now_millis(), ids.status().clock_lead()), (START, Duration::ZERO));
}

#[test]
fn a_running_generator_does_not_follow_a_twin_whose_clock_is_over_a_minute_ahead() {
    for (lead_millis, is_followed) in [(60_000, true), (60_002, false)] {
        let (_, ids, mut permit, tick) = unpermitted(Layout::DEFAULT);
        permit.grant(1, 0..tick + 100_000);
        let twin = generator_on(&ids.shared.words, &ManualClock::at_millis(START + lead_millis));
        let ahead = twin.next_id().unwrap();
        let expected = if is_followed { Ok(true) } else { Err(ErrorKind::ClockSkew) };
        assert_eq!(ids.next_id().map(|id| id > ahead).map_err(|error| error.kind()), expected);
    }
}

#[test]
fn an_idle_generator_follows_a_busy_twin_through_a_long_step_back() {
    let (time, idle, mut permit, tick) = unpermitted(Layout::DEFAULT);
    permit.grant(1, 0..tick + 1_000_000);
    time.advance(Duration::from_secs(600));
    let busy = generator_on(&idle.shared.words, &ManualClock::at_millis(time.now_millis()));
    let last = busy.next_id().unwrap();
    time.set_millis(START);
    assert!(idle.next_id().unwrap() > last);
}

/// How long a call waits for a renewal that never comes, after two seconds for a tick.
fn wait_for_renewal(builder: GeneratorBuilder) -> Duration {
    let time = ManualClock::at_millis(1_800_000_000_000);
    let ids = builder.worker(1).clock(Clock::manual(&time)).build().unwrap();
    let mut filling = Filling::new(&ids, &mut [], |_| Ok(0));
    filling.time_to_wait(Reason::TickUsedUp { wait_micros: 2_000_000 }.error()).unwrap();

    let overdue = || Reason::LeaseExpired { renewal_is_near: true }.error();
    let mut waited = Duration::ZERO;
    while let Ok(Some(time)) = filling.time_to_wait(overdue()) {
        filling.spent += time;
        waited += time;
        assert!(waited.as_secs() < 10, "the call never gives up");
    }
    waited
}

#[test]
fn a_renewal_has_five_seconds_of_its_own_unless_max_wait_covers_the_whole_call() {
    assert_eq!(wait_for_renewal(Generator::builder()), Duration::from_secs(5));
    let bounded = Generator::builder().max_wait(Duration::from_secs(5));
    assert_eq!(wait_for_renewal(bounded), Duration::from_secs(3));
}

#[test]
fn a_call_on_a_real_clock_leaves_an_anchor_that_serves_the_next() {
    for (worker, clock) in [(1, Clock::precise()), (2, Clock::coarse())] {
        let ids = Generator::builder().worker(worker).private(true).clock(clock).build().unwrap();
        // The thread may lose its core for a whole window, but not every time.
        let is_served = |_| ids.next_id().is_ok() && ids.base_by_anchor().is_some();
        assert!((0..100).map(is_served).filter(|&served| served).count() > 90);
    }
}

#[test]
fn each_id_of_a_grid_leads_to_the_next_and_the_last_to_none() {
    for layout in [Layout::DEFAULT, Layout::SONYFLAKE] {
        for grid in [Grid::new(&layout, 1), Grid::new(&layout, 3)] {
            let first = 5 << layout.time_shift();
            for index in 0..grid.capacity {
                let id = grid.id_at(first, index);
                let next = (index + 1 < grid.capacity).then(|| grid.id_at(first, index + 1));
                assert_eq!((grid.index_of(first, id), grid.after(first, id)), (index, next));
            }
        }
    }
}

#[test]
fn the_ticker_serves_a_generator_only_while_its_ticks_are_busy() {
    for is_shard in [false, true] {
        let ticker = &*Box::leak(Box::default());
        let clock = Clock::manual(&ManualClock::at_millis(START)).start(false).unwrap();
        let anchor = Anchor::new(Layout::DEFAULT, clock, Some(ticker));
        let (fixed, words) = Fixed::claim(&anchor, 0..2, 1, true).unwrap();
        let shared =
            Shared { words, source: WorkerSource::Fixed(fixed), max_wait: None, waits: 0.into() };
        let ids = Generator::join(anchor, shared, true);
        let mut shard = ShardedGenerator::new(ids.clone(), 1).take_shard().unwrap();
        let mut draw = |count| {
            (0..count).for_each(|_| _ = if is_shard { shard.next_id() } else { ids.next_id() });
        };
        draw(500);
        assert!(!ticker.round());
        draw(1_500);
        assert!(ticker.round() && ids.anchor.is_published());
        assert_eq!((0..100).filter(|_| ticker.round()).count(), 20);
        assert!(!ids.anchor.is_published());
    }
}
