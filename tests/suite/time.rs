use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flakegen::{Id, Layout};

use crate::support::{START, millis};

fn at(unix_millis: u64) -> SystemTime {
    UNIX_EPOCH + millis(unix_millis)
}

#[test]
fn an_id_is_in_a_range_exactly_when_its_time_is() {
    let mut random = fastrand::Rng::with_seed(7);
    for (_, layout) in Layout::presets() {
        let (base, spread) = (layout.epoch_millis(), 5 * layout.tick().as_millis() as u64);
        for _ in 0..2_000 {
            let mut time =
                || at(base) - millis(2) + Duration::from_micros(500 * random.u64(..2 * spread));
            let times = time()..time();
            let (worker, sequence) =
                (random.u64(..1 << layout.worker_bits()), random.u64(..2) * 63);
            let id = layout.compose(base + random.u64(..spread), worker, sequence).unwrap();
            assert_eq!(
                layout.id_range(times.clone()).contains(&id),
                times.contains(&layout.decode(id).system_time())
            );
        }
    }
}

#[test]
fn a_range_is_clamped_to_the_layout_and_empty_outside_it() {
    let layout = Layout::DEFAULT;
    let (epoch, end, middle) =
        (layout.epoch_millis(), layout.end_millis(), layout.compose(START, 0, 0).unwrap());
    assert_eq!(layout.decode(middle).system_time(), at(START));
    assert_eq!(layout.id_range(UNIX_EPOCH - millis(5)..at(START)), Id::MIN..middle);
    assert_eq!(layout.id_range(at(START)..at(2 * end)), middle..Id::MAX);
    assert!(layout.id_range(at(0)..at(epoch)).is_empty());
    assert!(layout.id_range(at(end)..at(end + 9)).is_empty());
    assert_eq!(layout.id_range(at(START)..at(epoch)), middle..middle);
    assert_eq!(u64::from(Layout::JS_SAFE.id_range(at(0)..at(2 * end)).end), 1 << 53);
}
