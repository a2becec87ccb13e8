use std::sync::Arc;

use loom::sync::atomic::{AtomicBool, Ordering};

use super::{LAYOUT, START, TICK, both, check, manual};
use crate::clock::ticker::Ticker;
use crate::fork::Origin;
use crate::{Clock, ManualClock, beat};

#[test]
fn a_clock_change_is_never_hidden_by_a_racing_check() {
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
        let clock = Clock::manual(&time).start(Origin::here().unwrap()).unwrap();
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

/// If a request were lost, the wait for the beat would never end and loom would say so.
#[test]
fn a_parking_ticker_never_misses_a_caller() {
    check(|| {
        let ticker = Arc::new(Ticker::new());
        let done = Arc::new(AtomicBool::new(false));
        let (own, is_done) = (Arc::clone(&ticker), Arc::clone(&done));
        let thread = loom::thread::spawn(move || {
            while !is_done.load(Ordering::Relaxed) {
                own.beat_once(|| ());
            }
        });
        ticker.served_by(thread.thread());
        ticker.request_beat();

        let noted = beat::current();
        ticker.request_beat();
        while beat::current() == noted {
            loom::thread::yield_now();
        }

        done.store(true, Ordering::Relaxed);
        ticker.request_beat();
        thread.join().unwrap();
    });
}
