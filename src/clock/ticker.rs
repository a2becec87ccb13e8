//! The coarse clock's thread, which bumps the beat each millisecond while anyone generates.

use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use super::id_time::Source;
use crate::beat;
use crate::error::Result;
use crate::fork::Origin;
use crate::sync::atomic::AtomicU32;
use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sync::{self, lock, thread};

/// How many beats follow a request. Waking the thread costs its caller a system call, so the
/// thread bridges short lulls.
const BEATS_PER_REQUEST: u32 = if cfg!(flakegen_loom) { 1 } else { 20 };

/// A caller that has noted a beat and then called `request_beat` will see that beat pass.
///
/// Its swap leaves `beats_owed` above zero, so a `fetch_sub` comes later and acquires from it; the
/// bump after that one therefore follows the caller's look at the beat. The thread parks only at
/// zero, and whoever swaps out a zero unparks it. Model: `a_parking_ticker_never_misses_a_caller`.
pub(crate) struct Ticker {
    beats_owed: AtomicU32,
    thread: OnceLock<thread::Thread>,
}

impl Ticker {
    pub(crate) fn new() -> Self {
        Self { beats_owed: AtomicU32::new(0), thread: OnceLock::new() }
    }

    /// This process's ticker. A forked child has no thread behind its parent's, and starts its own.
    pub(super) fn running(origin: Origin) -> Result<Arc<Self>> {
        static RUNNING: Mutex<Option<(Origin, Arc<Ticker>)>> = Mutex::new(None);
        let mut running = lock(&RUNNING);
        if let Some((_, ticker)) = running.as_ref().filter(|running| running.0 == origin) {
            return Ok(Arc::clone(ticker));
        }
        let ticker = Arc::new(Self::new());
        let (own, source) = (Arc::clone(&ticker), Source::system());
        let sleep = move || Duration::from_micros(source.now().micros_left_in_milli());
        let handle = sync::spawn("flakegen-ticker", move || {
            loop {
                own.beat_once(|| std::thread::sleep(sleep()));
            }
        })?;
        ticker.served_by(handle.thread());
        *running = Some((origin, Arc::clone(&ticker)));
        Ok(ticker)
    }

    pub(crate) fn served_by(&self, thread: &thread::Thread) {
        self.thread.get_or_init(|| thread.clone());
    }

    pub(crate) fn request_beat(&self) {
        if self.beats_owed.swap(BEATS_PER_REQUEST, Release) == 0
            && let Some(thread) = self.thread.get()
        {
            thread.unpark();
        }
    }

    pub(crate) fn beat_once(&self, sleep_to_next_milli: impl Fn()) {
        while self.beats_owed.load(Relaxed) == 0 {
            thread::park();
        }
        sleep_to_next_milli();
        self.beats_owed.fetch_sub(1, Acquire);
        beat::bump();
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;

    #[test]
    fn the_coarse_clocks_thread_runs_down_and_is_woken_again() {
        let ticker = crate::Clock::coarse().start(Origin::here().unwrap()).unwrap().ticker.unwrap();
        let started = std::time::Instant::now();
        for _ in 0..3 {
            ticker.request_beat();
            while ticker.beats_owed.load(Relaxed) > 0 {
                assert!(started.elapsed().as_secs() < 5, "the thread stayed parked");
                std::thread::yield_now();
            }
            // Lets it reach `park`.
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}
