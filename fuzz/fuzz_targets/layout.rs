//! A layout that parses round-trips, and generates up to its last tick.

#![no_main]

use flakegen::{Clock, Generator, Id, Layout, ManualClock};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(layout) = text.parse::<Layout>() else { return };
    assert_eq!(layout.to_string().parse::<Layout>().unwrap(), layout);
    layout.decode(Id::MAX).system_time();

    let workers = 0..1 << layout.worker_bits();
    for millis in [layout.epoch_millis(), layout.end_millis() - 1] {
        let clock = Clock::manual(&ManualClock::at_millis(millis));
        let builder = Generator::builder().layout(layout).clock(clock).workers(workers.clone());
        // A manual clock cannot reach every epoch's end, but never reads before it.
        let ids = builder.build().unwrap();
        for id in (0..3).flat_map(|_| ids.next_id()) {
            let parts = layout.decode(id);
            assert_eq!(
                layout.compose(parts.unix_millis(), parts.worker(), parts.sequence()).unwrap(),
                id
            );
        }
    }
});
