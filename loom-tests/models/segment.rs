use std::sync::Arc;

use super::{both, check};
use crate::segment::buffer::Buffer;

fn take_one(buffer: &Buffer) -> Option<u64> {
    buffer.take_one().or_else(|| Some(buffer.take(1, || ())?.start))
}

fn load(buffer: &Buffer, ranges: &mut Vec<std::ops::Range<u64>>) {
    if buffer.has_room() && !ranges.is_empty() {
        buffer.offer(ranges.remove(0));
    }
}

/// Races `caller` with a second caller and the store's queue, then drains what is left, and checks that
/// exactly the granted numbers came out.
fn race(caller: fn(&Buffer) -> Vec<u64>) {
    check(move || {
        let buffer = Arc::new(Buffer::new());
        buffer.offer(1..3);
        let mut all = Vec::from_iter(take_one(&buffer));

        let (first, second) = (Arc::clone(&buffer), Arc::clone(&buffer));
        let other = loom::thread::spawn(move || take_one(&second));
        let mut ranges = vec![10..12, 20..21];
        let (taken, ()) =
            both(move || caller(&first), || (0..2).for_each(|_| load(&buffer, &mut ranges)));
        assert!(taken.is_sorted());

        all.extend(taken.into_iter().chain(other.join().unwrap()));
        load(&buffer, &mut ranges);
        while let Some(number) = take_one(&buffer) {
            all.push(number);
            load(&buffer, &mut ranges);
        }
        all.sort_unstable();
        assert_eq!(all, [1, 2, 10, 11, 20]);
    });
}

#[test]
fn a_switch_of_range_repeats_and_loses_nothing() {
    race(|buffer| (0..2).filter_map(|_| take_one(buffer)).collect());
}

#[test]
fn a_fill_across_a_switch_takes_only_granted_numbers() {
    race(|buffer| (0..2).filter_map(|_| buffer.take(3, || ())).flatten().collect());
}
