use std::time::Duration;

use crate::segment::buffer::Buffer;
use crate::segment::refill::Step;
use crate::sys::sync::lock;
use crate::{Segments, Store};

#[test]
fn the_fast_path_serves_all_but_the_first_number_and_the_mark_which_wakes_the_loader_once() {
    let buffer = Buffer::new();
    buffer.offer(100..130);
    let (mut slow, mut wakes) = (Vec::new(), Vec::new());
    for number in 100..130 {
        let taken = buffer.take_one().unwrap_or_else(|| {
            slow.push(number);
            buffer.take(1, || wakes.push(number)).unwrap().start
        });
        assert_eq!((taken, buffer.len()), (number, 129 - number));
    }
    assert_eq!((slow, wakes), (vec![100, 103], vec![103]));
}

#[test]
fn the_step_follows_demand_within_its_bounds() {
    let mut step = Step::new(1_000, 500_000);
    let mut step_after = |used, seconds, ran_dry| {
        step.adapt(used, Duration::from_secs(seconds), ran_dry);
        step.size
    };
    assert_eq!(step_after(3_000, 20, false), 1_500, "ten seconds' worth");
    assert_eq!(step_after(1_500, 0, false), 6_000, "four times at most");
    assert_eq!(step_after(6_000, 0, true), 96_000, "sixteen times once callers have waited");
    assert_eq!(step_after(96_000, 0, true), 500_000, "the upper bound");
    assert_eq!(step_after(1, 3_600, false), 250_000, "half at least");
    assert_eq!((0..20).map(|_| step_after(1, 3_600, false)).last(), Some(1_000), "the lower bound");
}

#[test]
fn demand_is_what_left_the_buffer_since_the_last_load() {
    let builder =
        Segments::builder(&Store::open("memory:").unwrap(), "n").create(true).prefetch(false);
    let refill = builder.start(1_000_000).step(100).max_step(10_000).build().unwrap().refill;
    let loading = &mut lock(&refill.loading);
    refill.load(loading).unwrap();
    refill.buffer.take(95, || ());
    loading.last_load.as_mut().unwrap().0 -= Duration::from_secs(5);
    refill.load(loading).unwrap();
    assert!((150..=190).contains(&loading.step.size), "95 in 5 s is 190 in 10 s");
    assert_eq!(loading.last_load.unwrap().1, 5 + loading.step.size);
}
