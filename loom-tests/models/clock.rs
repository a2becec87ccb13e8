use std::sync::Arc;

use crossbeam_utils::CachePadded;
use loom::sync::atomic::Ordering::Relaxed;

use super::{LAYOUT, START, TICK, both, check, manual};
use crate::generator::anchor::Anchor;
use crate::generator::ticker::Ticker;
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
        let clock = Clock::manual(&time).start(false).unwrap();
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

/// The counter is in nanoseconds, and a window is 90 ms. It stands still while 200 ms pass, so the
/// old offset names a tick that is long gone.
#[test]
fn a_half_written_anchor_names_no_tick_outside_a_window() {
    check(|| {
        let time = ManualClock::new(START, false);
        let ids = manual().1.clock(Clock::manual(&time)).build().unwrap();
        ids.try_next_id().unwrap();
        time.advance(TICK * 300);
        time.0.count.fetch_add(100_000_000, Relaxed);
        let other = ids.clone();
        let (base, id) = both(move || other.base_by_anchor(), || ids.try_next_id().unwrap());
        assert!(base.is_none_or(|base| LAYOUT.tick_of(base) == LAYOUT.tick_of(id.bits())));
    });
}

/// A coarse clock's anchor on manual time, whose ticker the model runs by hand.
fn coarse() -> (&'static Ticker, Arc<CachePadded<Anchor>>) {
    let ticker = &*Box::leak(Box::new(Ticker::default()));
    let clock = Clock::manual(&ManualClock::at_millis(START)).start(false).unwrap();
    let anchor = Anchor::new(LAYOUT, clock, Some(ticker));
    let anchor = Arc::new(CachePadded::new(anchor));
    ticker.serve(&anchor);
    (ticker, anchor)
}

fn set(anchor: &Anchor) {
    anchor.set(anchor.clock.count(), anchor.clock.now());
}

#[test]
fn a_racing_anchor_never_undoes_a_close() {
    for is_ticker in [false, true] {
        check(move || {
            let (_, anchor) = coarse();
            anchor.wake_ticker();
            anchor.publish();
            let other = Arc::clone(&anchor);
            both(
                move || if is_ticker { _ = other.publish() } else { set(&other) },
                || anchor.close(),
            );
            assert_eq!(anchor.check(anchor.clock.now()).unwrap_err().kind(), ErrorKind::Closed);
        });
    }
}

/// A caller replaces the published tick while the ticker runs its last round.
#[test]
fn a_parking_ticker_never_leaves_a_tick_standing() {
    check(|| {
        let (ticker, anchor) = coarse();
        anchor.wake_ticker();
        ticker.round();
        assert!(anchor.is_published());
        let other = Arc::clone(&anchor);
        both(move || set(&other), || while ticker.round() {});
        assert!(!anchor.is_published());
    });
}

/// If the wake-up were lost, loom would say that the ticker never ends.
#[test]
fn a_busy_tick_wakes_a_ticker_that_is_about_to_park() {
    check(|| {
        let (ticker, anchor) = coarse();
        let thread = loom::thread::spawn(move || {
            while !ticker.round() {
                loom::thread::park();
            }
        });
        ticker.thread.get_or_init(|| thread.thread().clone());
        anchor.wake_ticker();
        thread.join().unwrap();
        assert!(anchor.is_published());
    });
}
