use std::ops::Range;
use std::time::Duration;

use super::rig::Rig;
use crate::error::Reason;
use crate::generator::grid::Grid;
use crate::generator::permit::Permit;
use crate::generator::wait::Filling;
use crate::{Clock, Generator, GeneratorBuilder, Layout, ManualClock};

#[test]
fn a_new_permit_starts_above_the_old_ceiling_and_never_wraps() {
    let permit = Permit::new(&Layout::DEFAULT, 3..4, 50);
    permit.replace(1023, 40..60);
    assert_eq!(permit.get(), (1023, 50..60));
    permit.replace(7, Range { start: 1 << 60, end: 70 });
    assert!(permit.get().0 == 7 && permit.get().1.is_empty());
}

/// How long a call waits for a renewal that never comes, after two seconds for a tick.
fn wait_for_renewal(builder: GeneratorBuilder) -> Duration {
    let time = ManualClock::at_millis(1_800_000_000_000);
    let ids = builder.worker(1).clock(Clock::manual(&time)).build().unwrap();
    let mut filling = Filling::new(&ids.shared, &mut [], |_| Ok(0));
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
fn a_renewal_has_a_second_of_its_own_unless_max_wait_covers_the_whole_call() {
    assert_eq!(wait_for_renewal(Generator::builder()), Duration::from_secs(1));
    let bounded = Generator::builder().max_wait(Duration::from_secs(5));
    assert_eq!(wait_for_renewal(bounded), Duration::from_secs(3));
}

#[test]
fn a_call_on_a_real_clock_leaves_an_anchor_that_serves_the_next() {
    for (worker, clock) in [(1, Clock::precise()), (2, Clock::coarse())] {
        let ids = Generator::builder().worker(worker).clock(clock).build().unwrap();
        // The thread may lose its core for a whole window, but not every time.
        let is_served = |_| ids.next_id().is_ok() && ids.base_on_any_counter().is_some();
        assert!((0..100).map(is_served).filter(|&served| served).count() > 90);
    }
}

#[test]
fn the_fast_path_serves_all_but_the_first_id_of_each_row() {
    for (layout, row_len) in [(Layout::DEFAULT, 3 * 4096), (Layout::SONYFLAKE, 3)] {
        let (grid, first) = (Grid::new(&layout, 3), 5 << layout.time_shift());
        for index in 1..=grid.capacity {
            let expected = (index % row_len != 0).then(|| grid.id_at(first, index));
            assert_eq!(grid.step_on(first, grid.id_at(first, index - 1)), expected);
        }
    }
}

#[test]
fn no_id_is_issued_below_the_floor() {
    const START: u64 = 1_800_000_000_000;
    let time = ManualClock::at_millis(START);
    let Rig { holder, ids, .. } = Rig::new("a", Layout::DEFAULT, 0..1, 1, 100, &time);
    let floor = Layout::DEFAULT.tick_at(START + 5);
    holder.permit.replace(0, floor..floor + 1);
    assert_eq!(ids.try_next_id().unwrap_err().retry_after(), Some(Duration::from_millis(5)));
    time.advance(Duration::from_millis(5));
    assert_eq!(std::iter::from_fn(|| ids.try_next_id().ok()).count(), 4096);
}

#[test]
fn a_plain_generator_has_its_word_and_anchor_in_one_line_unless_the_word_is_shared() {
    let build = || Generator::new(3).unwrap();
    let is_one_line = |ids: &Generator| std::sync::Arc::ptr_eq(&ids.word_line, &ids.anchor_line);
    let (first, second) = (build(), build());
    assert!(is_one_line(&first) && !is_one_line(&second));
    drop((first, second));
    assert!(is_one_line(&build()));
    assert_eq!(size_of::<Generator>(), 64);
}
