//! The precise clock against a faulty counter, which the public manual clock cannot stage.

use std::sync::Arc;
use std::time::Duration;

use super::id_time::IdTime;
use super::{Clock, Counter, ManualClock};
use crate::fork::Origin;
use crate::{Generator, Id};

const START: u64 = 1_800_000_000_000;

/// A machine whose counter, nominally in nanoseconds, is moved apart from its wall clock.
struct Machine {
    time: ManualClock,
    counter: Arc<quanta::Mock>,
    ids: Generator,
    last: Id,
}

impl Machine {
    fn new() -> Self {
        let (source, counter) = quanta::Clock::mock();
        counter.increment(Duration::from_secs(100));
        let time =
            ManualClock::with_counter(START, Some(Box::leak(Box::new(Counter::new(source)))));
        let ids = Generator::builder().worker(1).clock(Clock::manual(&time)).build().unwrap();
        Self { time, counter, ids, last: Id::MIN }
    }

    fn run(&self, micros: u64, counts: u64) {
        self.time.advance(Duration::from_micros(micros));
        self.counter.increment(counts);
    }

    /// Takes an ID, checks that it rises, and returns how far it is behind the wall clock.
    fn lag_millis(&mut self) -> u64 {
        let id = self.ids.try_next_id().unwrap();
        assert!(id > std::mem::replace(&mut self.last, id));
        let stamp = self.ids.layout().decode(id).unix_millis();
        self.time.now_millis().checked_sub(stamp).expect("the ID is ahead of the wall clock")
    }
}

#[test]
fn a_true_counter_stamps_every_id_with_the_current_millisecond() {
    let mut machine = Machine::new();
    for _ in 0..2_000 {
        machine.run(130, 130_000);
        assert_eq!(machine.lag_millis(), 0);
    }
}

#[test]
fn id_time_follows_the_wall_clock_when_the_counter_is_2000_ppm_off() {
    for counts in [100_200, 99_800] {
        let mut machine = Machine::new();
        for _ in 0..50_000 {
            machine.run(100, counts);
            assert!(machine.lag_millis() <= 1);
        }
    }
}

#[test]
fn id_time_catches_up_within_a_millisecond_of_an_8_hour_suspend() {
    let mut machine = Machine::new();
    machine.lag_millis();
    machine.time.set_millis(START + 8 * 3_600_000);
    machine.lag_millis();
    machine.run(1_000, 1_000_000);
    assert_eq!(machine.lag_millis(), 0);
}

#[test]
fn id_time_follows_the_wall_clock_on_cores_that_are_1_6_seconds_apart() {
    let mut machine = Machine::new();
    let mut random = fastrand::Rng::with_seed(16);
    for _ in 0..20_000 {
        machine.run(250, 250_000);
        let offset = if random.bool() { 1_600_000_000 } else { 0 };
        machine.counter.decrement(offset);
        assert_eq!(machine.lag_millis(), 0);
        machine.counter.increment(offset);
    }
}

#[test]
fn a_reading_stays_fresh_until_exactly_the_end_of_its_millisecond() {
    let (source, mock) = quanta::Clock::mock();
    let counter = Counter::new(source);
    mock.increment(5_000_000);
    let deadline =
        counter.deadline(counter.read(), IdTime::new().read(7_250, 0).micros_left_in_milli());
    mock.increment(749_999);
    assert!(counter.is_before(deadline));
    mock.increment(1);
    assert!(!counter.is_before(deadline));
    mock.decrement(1_000_000);
    assert!(counter.is_before(deadline));
    mock.decrement(1);
    assert!(!counter.is_before(deadline), "a deadline over 1 ms away is another core's");
}

#[test]
fn a_thread_preempted_for_50_ms_between_its_clock_reads_sees_no_rollback() {
    let time = ManualClock::at_millis(START);
    let clock =
        Clock::manual(&time).max_skew(Duration::ZERO).start(Origin::here().unwrap()).unwrap();
    clock.now();

    let wall = time.wall_micros();
    time.advance(Duration::from_millis(50));
    clock.now(); // another thread, meanwhile
    let reading = time.id_time().read(wall, time.elapsed_micros());

    assert_eq!(reading.millis(), START + 50);
    assert_eq!(clock.lead_millis(reading), 0);
}

#[test]
fn a_wait_allows_for_the_stretch_at_half_speed() {
    let id_time = IdTime::new();
    assert_eq!(id_time.read(10_000, 0).micros_until(11), 1_000);
    assert_eq!(id_time.read(9_700, 0).micros_until(11), 1_300);
    assert_eq!(id_time.read(2_000, 0).micros_until(11), 2_000);
    assert_eq!(id_time.read(2_000, 0).micros_until(9), 0);
}

#[test]
fn the_wall_clock_is_not_read_again_before_the_deadline() {
    let mut machine = Machine::new();
    // Another test's beat can force a reading, but not every time.
    assert!((0..100).any(|_| {
        machine.run(1_000, 1_000_000);
        machine.lag_millis();
        machine.run(5_000, 0);
        machine.lag_millis() == 5
    }));
}

#[test]
fn the_real_counter_reads_in_the_unit_that_quanta_calibrated() {
    let (source, counter) = (quanta::Clock::new(), Counter::calibrated());
    // A move to another core may spoil one try.
    assert!((0..10).any(|_| [source.raw(), counter.read(), source.raw()].is_sorted()));
}
