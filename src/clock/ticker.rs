//! The coarse clock's thread, which tells each generator the time every millisecond.

use std::sync::{Mutex, OnceLock, Weak};
use std::time::Duration;

use super::WINDOW_MICROS;
use crate::error::Result;
use crate::sys::fork::Process;
use crate::sys::sync::atomic::AtomicU64;
use crate::sys::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::sys::sync::{lock, thread};

/// How many milliseconds the thread runs on after an anchor. Waking it costs a caller a system
/// call, so it outlasts the window and bridges a short lull too.
const ROUNDS: u64 = if cfg!(flakegen_loom) { 1 } else { WINDOW_MICROS / 1000 + 20 };

pub(crate) trait Listener: Send + Sync {
    /// Takes the wall clock's microseconds, or `None` if the ticker is about to park.
    fn publish(&self, micros: Option<u64>);
}

/// A tick that a caller has published is always replaced, and the last round leaves none.
///
/// The caller's swap leaves `rounds_owed` above zero, so a `fetch_sub` comes later and acquires
/// from it, and that round sees the tick. The thread parks only at zero, and whoever swaps out a
/// zero unparks it. Model: `a_parking_ticker_never_leaves_a_tick_standing`.
#[derive(Default)]
pub(crate) struct Ticker {
    rounds_owed: AtomicU64,
    listeners: Mutex<Vec<Weak<dyn Listener>>>,
    pub thread: OnceLock<thread::Thread>,
}

impl Ticker {
    /// This process's ticker. A forked child has no thread behind its parent's, and starts its own.
    pub(super) fn running(process: Process) -> Result<&'static Self> {
        static RUNNING: Mutex<Option<(Process, &Ticker)>> = Mutex::new(None);
        let mut running = lock(&RUNNING);
        if let Some((_, ticker)) = running.filter(|running| running.0 == process) {
            return Ok(ticker);
        }
        let ticker = &*Box::leak(Box::new(Self::default()));
        let next_milli = || {
            std::thread::sleep(Duration::from_micros(1000 - super::wall_micros() % 1000));
            super::wall_micros()
        };
        let handle = crate::sys::threads::spawn("flakegen-ticker", move || {
            loop {
                ticker.round(next_milli);
            }
        })?;
        ticker.thread.get_or_init(|| handle.thread().clone());
        Ok(running.insert((process, ticker)).1)
    }

    pub(crate) fn serve(&self, listener: Weak<dyn Listener>) {
        let mut listeners = lock(&self.listeners);
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    #[cold]
    pub(crate) fn keep_running(&self) {
        if self.rounds_owed.swap(ROUNDS, Release) == 0 {
            self.thread.get().map(thread::Thread::unpark);
        }
    }

    pub(crate) fn round(&self, next_milli: impl Fn() -> u64) {
        while self.rounds_owed.load(Relaxed) == 0 {
            thread::park();
        }
        let now = Some(next_milli()).filter(|_| self.rounds_owed.fetch_sub(1, Acquire) > 1);
        lock(&self.listeners).iter().filter_map(Weak::upgrade).for_each(|each| each.publish(now));
    }
}
