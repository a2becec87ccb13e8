//! The coarse clock's thread. While a generator is busy, it reads the clock for it each millisecond,
//! which spares every call a read of the counter.

use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use crossbeam_utils::CachePadded;

use super::anchor::Anchor;
use crate::clock::wall_micros;
use crate::error::Result;
use crate::sys::fork::{Process, with_lock};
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
    pub(crate) fn running() -> Result<&'static Self> {
        static LATEST: Mutex<Option<(Process, &Ticker)>> = Mutex::new(None);
        let process = Process::current();
        let ticker = with_lock(&LATEST, |latest| {
            latest.take_if(|latest| latest.0 != process);
            latest.get_or_insert_with(|| (process, Box::leak(Box::default()))).1
        });
        let _one_starter = lock(&ticker.anchors);
        if ticker.thread.get().is_none() {
            let handle = crate::sys::threads::spawn("flakegen-ticker", || ticker.run())?;
            ticker.thread.set(handle.thread().clone()).ok();
        }
        Ok(ticker)
    }

    /// The life of its thread.
    fn run(&self) {
        loop {
            if self.round() {
                std::thread::sleep(Duration::from_micros(1000 - wall_micros() % 1000));
            } else {
                thread::park();
            }
        }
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
