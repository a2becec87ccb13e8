//! The coarse clock's thread. While a generator is busy, it reads the clock for it each millisecond,
//! which spares every call a read of the counter.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::anchor::Anchor;
use crate::clock::wall_micros;
use crate::error::Result;
use crate::sys::fork::Process;
use crate::sys::sync::{lock, thread};

/// A wake-up that comes before the thread parks makes `park` return at once, so none is lost.
/// Model: `a_busy_tick_wakes_a_ticker_that_is_about_to_park`.
#[derive(Default)]
pub(crate) struct Ticker {
    anchors: Mutex<Vec<Weak<CachePadded<Anchor>>>>,
    pub thread: OnceLock<thread::Thread>,
}

impl Ticker {
    /// This process's ticker. A forked child has no thread behind its parent's, and starts its own.
    pub(crate) fn running(process: Process) -> Result<&'static Self> {
        static RUNNING: Mutex<Option<(Process, &Ticker)>> = Mutex::new(None);
        let _no_fork = process.hold_off_forks();
        let mut running = lock(&RUNNING);
        if let Some((_, ticker)) = running.filter(|running| running.0 == process) {
            return Ok(ticker);
        }
        let ticker = &*Box::leak(Box::new(Self::default()));
        let handle = crate::sys::threads::spawn("flakegen-ticker", move || {
            loop {
                if ticker.round() {
                    std::thread::sleep(Duration::from_micros(1000 - wall_micros() % 1000));
                } else {
                    thread::park();
                }
            }
        })?;
        ticker.thread.get_or_init(|| handle.thread().clone());
        Ok(running.insert((process, ticker)).1)
    }

    pub(crate) fn serve(&self, anchor: &Arc<CachePadded<Anchor>>) {
        let mut anchors = lock(&self.anchors);
        anchors.retain(|anchor| anchor.strong_count() > 0);
        anchors.push(Arc::downgrade(anchor));
    }

    pub(super) fn wake(&self) {
        self.thread.get().map(thread::Thread::unpark);
    }

    /// Serves each anchor that is owed a round. False if none was.
    pub(crate) fn round(&self) -> bool {
        let anchors = lock(&self.anchors);
        anchors.iter().filter_map(Weak::upgrade).filter(|anchor| anchor.publish()).count() > 0
    }
}
