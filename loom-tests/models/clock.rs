use std::sync::Arc;

use loom::sync::atomic::AtomicBool;
use loom::sync::atomic::Ordering::Relaxed;

use super::{LAYOUT, START, TICK, both, check, manual};
use crate::clock::Timer;
use crate::clock::anchor::Window;
use crate::clock::ticker::Ticker;
use crate::generator::line::Line;
use crate::sys::fork::Process;
use crate::{Clock, ErrorKind, ManualClock};

#[test]
fn a_clock_change_is_never_hidden_by_a_racing_anchor() {
    check(|| {
        let (time, builder) = manual();
        let ids = builder.build().unwrap();
        both(move || time.advance(TICK), || ids.try_next_id().unwrap());
        assert_eq!(LAYOUT.decode(ids.try_next_id().unwrap()).unix_millis(), START + 1);
    });
}

#[test]
fn id_time_never_goes_back_across_a_step() {
    check(|| {
        let time = ManualClock::at_millis(START);
        let clock = Clock::manual(&time).start(Process::current().unwrap(), false).unwrap();
        let other = clock.clone();
        let (a, b) = both(
            move || other.now().millis(),
            || {
                time.set_millis(START + 9);
                let reading = clock.now().millis();
                time.set_millis(START - 9);
                reading
            },
        );
        assert!(clock.now().millis() >= a.max(b));
    });
}

/// The counter is in nanoseconds, and a window is 90 ms. A mix of the two windows' fields would name
/// a tick 200 ms off.
#[test]
fn an_anchor_is_never_read_half_written() {
    check(|| {
        let time = ManualClock::new(START, false);
        let run = |millis: u32| {
            time.advance(TICK * millis);
            time.0.count.fetch_add(u64::from(millis) * 1_000_000, Relaxed);
        };
        let ids = manual().1.clock(Clock::manual(&time)).build().unwrap();
        ids.try_next_id().unwrap();
        run(200);
        let other = ids.clone();
        let (base, id) = both(move || other.base_on_any_counter(), || ids.try_next_id().unwrap());
        assert!(base.is_none_or(|base| LAYOUT.tick_of(base) == LAYOUT.tick_of(id.bits())));
    });
}

/// A coarse clock on manual time, whose ticker the model runs by hand.
fn coarse() -> (&'static Ticker, crate::clock::RunningClock, Arc<Line>) {
    let ticker = &*Box::leak(Box::new(Ticker::default()));
    let clock = Clock::manual(&ManualClock::at_millis(START));
    let mut clock = clock.start(Process::current().unwrap(), false).unwrap();
    clock.timer = Timer::Ticker(ticker);
    let line = Line::new(&LAYOUT, &(0..1), &clock);
    ticker.serve(Arc::<Line>::downgrade(&line));
    (ticker, clock, line)
}

fn set(line: &Line, clock: &crate::clock::RunningClock) {
    let (version, now) = (line.anchor.version(), clock.now());
    let window = Window { version, count: 0, now, base: 64, micros_left: 1000, permitted: 9 };
    line.anchor.set(clock, &line.calibration, window);
}

fn base(line: &Line) -> Option<u64> {
    line.anchor.base(&line.calibration.scale)
}

#[test]
fn a_racing_anchor_never_undoes_a_close() {
    check(|| {
        let (_, clock, line) = coarse();
        let other = Arc::clone(&line);
        both(move || set(&other, &clock), || line.anchor.close());
        assert!(line.anchor.is_closed() && base(&line).is_none());
    });
    check(|| {
        let ids = manual().1.build().unwrap();
        let other = ids.clone();
        both(move || other.try_next_id().ok(), || ids.close().unwrap());
        assert_eq!(ids.try_next_id().unwrap_err().kind(), ErrorKind::Closed);
    });
}

/// A caller publishes a tick as the ticker runs down. If the wake-up were lost, that tick would
/// stand for ever, and loom would say that the wait below never ends.
#[test]
fn a_parking_ticker_never_leaves_a_tick_standing() {
    check(|| {
        let (ticker, clock, line) = coarse();
        let done = Arc::new(AtomicBool::new(false));
        let is_done = Arc::clone(&done);
        let thread = loom::thread::spawn(move || {
            while !is_done.load(Relaxed) {
                // Inside the anchor's window, so that only the last round can end the tick.
                ticker.round(|| START * 1000);
            }
        });
        ticker.thread.get_or_init(|| thread.thread().clone());
        ticker.keep_running();

        set(&line, &clock);
        while base(&line).is_some() {
            loom::thread::yield_now();
        }

        done.store(true, Relaxed);
        ticker.keep_running();
        thread.join().unwrap();
    });
}
