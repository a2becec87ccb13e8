use std::time::{SystemTime, UNIX_EPOCH};

use flakegen::ErrorKind::{InvalidConfig, InvalidId};
use flakegen::{Backfill, Layout};

use crate::support::{assert_distinct, assert_fails, assert_rising, millis, take};

fn at(unix_millis: u64) -> SystemTime {
    UNIX_EPOCH + millis(unix_millis)
}

#[test]
fn rows_in_any_order_get_distinct_ids_with_their_own_times_and_the_same_ones_each_run() {
    let times = [1_600_000_000_000, 1_500_000_000_000, 1_600_000_000_000];
    let mut old = Backfill::new(Layout::DEFAULT, 1000..1002).unwrap();
    let expected = [(times[0], 0), (times[1], 0), (times[2], 1)];
    let expected =
        expected.map(|(time, sequence)| Layout::DEFAULT.compose(time, 1000, sequence).unwrap());
    assert_eq!(times.map(|time| old.id_at(at(time)).unwrap()), expected);
}

#[test]
fn each_row_gets_the_first_tick_with_room_on_any_layout() {
    let mut random = fastrand::Rng::with_seed(3);
    for round in 0..20 {
        let layout = Layout::builder()
            .sequence_bits(1)
            .sequence_above_worker(round % 2 == 0)
            .build()
            .unwrap();
        let (mut old, mut used) = (Backfill::new(layout, 5..8).unwrap(), [0; 400]);
        let ids = take(1_000, || {
            let offset = random.usize(..4) * random.usize(..40);
            let tick = (offset..).find(|&tick| used[tick] < 6).unwrap();
            used[tick] += 1;
            let id = old.id_at(at(1_500_000_000_000 + offset as u64))?;
            assert_eq!(layout.decode(id).unix_millis(), 1_500_000_000_000 + tick as u64);
            assert!((5..8).contains(&layout.decode(id).worker()));
            Ok(id)
        });
        assert_distinct(ids);
    }
}

/// A search that walked over the full ticks each time would take hours here.
#[test]
fn a_crowd_on_one_date_fills_the_ticks_after_it() {
    let layout = Layout::builder().sequence_bits(1).build().unwrap();
    let mut old = Backfill::new(layout, 0..1).unwrap();
    let ids = take(200_000, || old.id_at(at(1_500_000_000_000)));
    assert_rising(&ids);
    assert_eq!(layout.decode(ids[199_999]).unix_millis(), 1_500_000_099_999);
}

#[test]
fn a_time_or_a_worker_that_cannot_be_used_is_refused() {
    assert_fails(Backfill::new(Layout::DEFAULT, 4..4), InvalidConfig, &["empty"]);
    assert_fails(Backfill::new(Layout::DEFAULT, 1023..1025), InvalidConfig, &["0..=1023"]);
    let mut old = Backfill::new(Layout::BAIDU, 0..1).unwrap();
    assert_fails(old.id_at(at(1_000)), InvalidId, &["before the epoch"]);
    assert_fails(old.id_at(UNIX_EPOCH - millis(1)), InvalidId, &["before the epoch"]);
    assert_fails(old.id_at(SystemTime::now() + millis(60_000)), InvalidId, &["future"]);
    let last = at(Layout::BAIDU.end_millis() - 1);
    take(8_192, || old.id_at(last));
    assert_fails(old.id_at(last), InvalidId, &["full", "layout's end"]);

    let hourly =
        Layout::builder().time_bits(30).sequence_bits(1).tick(millis(3_600_000)).build().unwrap();
    let (mut old, now) = (Backfill::new(hourly, 0..1).unwrap(), SystemTime::now());
    assert_fails((0..5).try_for_each(|_| old.id_at(now).map(drop)), InvalidId, &["full", "future"]);
}
