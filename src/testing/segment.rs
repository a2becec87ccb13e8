use std::time::Duration;

use crate::segment::buffer::Buffer;
use crate::segment::supply::next_step;

#[test]
fn only_the_first_number_and_the_one_at_a_tenth_take_the_slow_path() {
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
fn the_step_follows_demand() {
    let after =
        |used, seconds, ran_dry| next_step(1_000, used, Duration::from_secs(seconds), ran_dry);
    assert_eq!(after(3_000, 20, false), 1_500, "ten seconds' worth");
    assert_eq!(after(1_000, 0, false), 4_000, "four times at most");
    assert_eq!(after(1_000, 0, true), 16_000, "sixteen times once callers have waited");
    assert_eq!(after(1, 3_600, false), 500, "half at least");
}
