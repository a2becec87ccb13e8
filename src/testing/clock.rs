//! The precise clock against a faulty counter, which the public manual clock cannot stage.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::clock::id_time::IdTime;
use crate::{Clock, Generator, Id, ManualClock};

const START: u64 = 1_800_000_000_000;

/// A machine whose counter, nominally in nanoseconds, is moved apart from its wall clock.
struct Machine {
    time: ManualClock,
    ids: Generator,
    last: Id,
}

impl Machine {
    fn new(settings: fn(Clock) -> Clock) -> Self {
        Self::with(|clock| Generator::builder().worker(1).clock(settings(clock)).build().unwrap())
    }

    fn with(build: impl FnOnce(Clock) -> Generator) -> Self {
        let time = ManualClock::new(START, false);
        let ids = build(Clock::manual(&time));
        let machine = Self { time, ids, last: Id::MIN };
        machine.run(100_000_000, 100_000_000_000);
        machine
    }

    fn run(&self, micros: u64, counts: i64) {
        self.time.advance(Duration::from_micros(micros));
        self.time.0.count.fetch_add(counts.cast_unsigned(), Relaxed);
    }

    /// Takes an ID, checks that it rises, and returns how far it is behind the wall clock.
    #[track_caller]
    fn lag_millis(&mut self) -> i64 {
        let id = self.ids.try_next_id().unwrap();
        assert!(id > std::mem::replace(&mut self.last, id));
        self.time.now_millis() as i64 - self.ids.layout().decode(id).unix_millis() as i64
    }

    /// Takes an ID, and runs on a true counter until its anchor has ended. Returns how long that took.
    fn micros_of_anchor(&mut self) -> u64 {
        self.lag_millis();
        let steps = (0..).take_while(|_| {
            self.run(10, 10_000);
            self.base().is_some()
        });
        steps.count() as u64 * 10
    }

    fn base(&self) -> Option<u64> {
        self.ids.base_by_anchor()
    }

    /// Runs on a true counter until IDs show the wall clock, and returns how long that took.
    fn micros_to_catch_up(&mut self) -> u64 {
        let steps = (0..10_000).take_while(|_| {
            self.run(100, 100_000);
            self.lag_millis() > 1
        });
        steps.count() as u64 * 100
    }
}

#[test]
fn a_counter_2000_ppm_off_is_never_ahead_and_at_most_2_ms_behind_at_any_rate() {
    for counts_per_micro in [998, 1_000, 1_002] {
        for period in [7, 130, 1_100, 29_000, 89_000, 120_000, 3_000_000] {
            let mut machine = Machine::new(|clock| clock);
            for _ in 0..(400_000 / period).max(200) {
                machine.run(period, period as i64 * counts_per_micro);
                assert!((0..=2).contains(&machine.lag_millis()), "{counts_per_micro} {period}");
            }
        }
    }
}

#[test]
fn inside_a_window_the_counter_alone_names_the_tick() {
    let mut machine = Machine::new(|clock| clock);
    machine.lag_millis();
    machine.run(0, 50_500_000);
    assert_eq!(machine.lag_millis(), -50);
}

#[test]
fn a_step_forward_or_a_suspend_is_followed_within_100_ms_or_with_the_setting_within_one() {
    let every_tick: fn(Clock) -> Clock = |clock| clock.check_every_tick(true);
    for (settings, micros) in
        [(std::convert::identity as _, 80_000..100_000), (every_tick, 0..1_001)]
    {
        let mut machine = Machine::new(settings);
        machine.lag_millis();
        machine.time.set_millis(START + 8 * 3_600_000);
        assert!(micros.contains(&machine.micros_to_catch_up()));
    }
}

#[test]
fn cores_that_disagree_repeat_nothing_and_the_wall_clock_takes_over() {
    for apart in [50_000_000, 1_600_000_000] {
        let (mut machine, mut random) = (Machine::new(|clock| clock), fastrand::Rng::with_seed(16));
        for call in 0..20_000 {
            let offset = if random.bool() { apart } else { 0 };
            machine.run(250, 250_000 + offset);
            let lag = machine.lag_millis();
            assert!(call < 1_000 || (0..=1).contains(&lag), "call {call} lags by {lag}");
            machine.run(0, -offset);
        }
    }
}

#[test]
fn a_counter_that_stands_still_is_not_used() {
    let mut machine = Machine::new(|clock| clock);
    machine.time.0.count.store(0, Relaxed);
    for _ in 0..2_000 {
        machine.run(700, 0);
        assert_eq!(machine.lag_millis(), 0);
    }
}

#[test]
fn a_thread_preempted_for_50_ms_between_its_clock_reads_sees_no_rollback() {
    let time = ManualClock::at_millis(START);
    let clock = Clock::manual(&time).max_skew(Duration::ZERO);
    let clock = clock.start(false).unwrap();
    clock.now();

    let wall = time.wall_micros();
    time.advance(Duration::from_millis(50));
    clock.now(); // another thread, meanwhile
    let reading = time.0.id_time.read(wall, time.elapsed_micros());

    assert_eq!(reading.millis(), START + 50);
    assert_eq!(clock.lead_millis(reading), 0);
}

#[test]
fn a_wait_allows_for_the_stretch_at_half_speed() {
    let id_time = IdTime::new(true);
    assert_eq!(id_time.read(10_000, 0).micros_until(11), 1_000);
    assert_eq!(id_time.read(9_700, 0).micros_until(11), 1_300);
    assert_eq!(id_time.read(2_000, 0).micros_until(11), 2_000);
    assert_eq!(id_time.read(2_000, 0).micros_until(9), 0);
}

#[test]
fn a_counter_that_drifts_or_jumps_is_distrusted_for_a_minute_but_not_one_that_jitters() {
    // What the counter gains in a second.
    for (gain_micros, is_trusted) in
        [(5_150, true), (5_300, false), (-5_100, true), (-5_400, false), (9_000_000, false)]
    {
        let mut machine = Machine::new(|clock| clock);
        machine.lag_millis();
        machine.run(1_000_000, 1_000_000_000 + gain_micros * 1_000);
        assert_eq!(machine.micros_of_anchor() > 80_000, is_trusted, "{gain_micros}");
        machine.run(59_000_000, 59_000_000_000);
        assert_eq!(machine.micros_of_anchor() > 80_000, is_trusted, "{gain_micros}");
        machine.run(1_000_000, 1_000_000_000);
        assert!(machine.micros_of_anchor() > 80_000);
    }
}

#[test]
fn with_the_check_on_every_tick_an_anchor_serves_the_rest_of_its_millisecond() {
    let mut machine = Machine::new(|clock| clock.check_every_tick(true));
    machine.run(300, 300_000);
    assert!((680..700).contains(&machine.micros_of_anchor()));
}

#[test]
fn a_reading_that_was_interrupted_sets_no_anchor() {
    let machine = Machine::new(|clock| clock);
    let (anchor, clock) = (&machine.ids.anchor, &machine.ids.anchor.clock);
    anchor.set(clock.count() - 300_000, clock.now());
    assert_eq!(machine.base(), None);
    anchor.set(clock.count() - 100_000, clock.now());
    assert_eq!(
        machine.base(),
        Some(machine.ids.layout().compose(START + 100_000, 0, 0).unwrap().bits())
    );
}

#[test]
fn ticks_that_the_counter_names_keep_to_their_slice_and_start_at_0_after_a_busy_one() {
    let sharded = |clock| Generator::builder().workers(8..10).clock(clock).build_sharded(1);
    let machine = Machine::with(|clock| sharded(clock).unwrap().overflow);
    let (ids, mut batch) = (&machine.ids, [Id::MIN; 1_000]);
    machine.run(500, 500_000);
    for _ in 0..20 {
        ids.try_fill(&mut batch).unwrap();
        machine.run(1_000, 1_000_000);
        let parts = ids.layout().decode(ids.try_next_id().unwrap());
        assert_eq!((parts.worker(), parts.sequence()), (9, 0));
    }
}

#[test]
fn a_tick_that_an_anchor_reached_before_a_step_back_is_not_waited_for_again() {
    let mut machine = Machine::new(|clock| clock);
    machine.lag_millis();
    machine.time.set_millis(START);
    machine.run(50_000, 50_000_000);
    let error = std::iter::repeat_with(|| machine.ids.try_next_id()).find_map(Result::err).unwrap();
    assert!(error.retry_after().unwrap() <= Duration::from_millis(2), "{error}");
}

#[test]
fn time_is_steady_between_two_readings_unless_the_wall_clock_has_stepped() {
    let id_time = IdTime::new(true);
    let earlier = id_time.read(9_000_000, 1_000_000);
    let since =
        |wall| id_time.read(wall, 4_000_000).steady_since(earlier).map(|time| time.as_secs());
    assert_eq!(
        [11_000_000, 11_000_001, 12_999_999, 13_000_000].map(since),
        [None, Some(3), Some(3), None]
    );

    let clock = Clock::precise().start(false).unwrap();
    let (earlier, started) = (clock.now(), std::time::Instant::now());
    while started.elapsed().as_micros() < 20 {}
    assert!(clock.now().steady_since(earlier).unwrap().as_micros() >= 19);
}
