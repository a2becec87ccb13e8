//! What the callers of one counter share with the loader.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::SyncSender;
use std::sync::{Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use super::buffer::Buffer;
use super::pace::Pace;
use super::supply::Supply;
use crate::error::{Error, Result};
use crate::store::session::Backoff;
use crate::sync::lock;

// The atomics here are Relaxed: they are statistics, or are followed by an `unpark`.
pub(super) struct Stock {
    pub buffer: Buffer,
    prefetch: bool,
    /// A caller found the buffer empty.
    ran_dry: AtomicBool,
    pub waits: AtomicU64,
    pub step: AtomicU64,
    /// Never held during I/O.
    pub desk: Mutex<Desk>,
    /// Notified after each attempt to load.
    pub attempted: Condvar,
    /// The loader's alone.
    restock: Mutex<Restock>,
}

#[derive(Default)]
pub(super) struct Desk {
    pub last_error: Option<Error>,
    pub orders: Vec<Order>,
}

/// A request for numbers that are fetched after it was made, and for it alone.
pub(super) struct Order {
    pub count: u64,
    /// Dead once the call has failed or was cancelled.
    pub caller: Weak<()>,
    pub reply: SyncSender<Range<u64>>,
}

struct Restock {
    supply: Supply,
    pace: Pace,
    backoff: Backoff,
    /// When the last range was loaded, and how many numbers were in hand with it.
    last_load: Option<(Instant, u64)>,
}

impl Stock {
    pub(super) fn new(supply: Supply, pace: Pace, prefetch: bool) -> Self {
        Self {
            buffer: Buffer::new(),
            prefetch,
            ran_dry: AtomicBool::new(false),
            waits: AtomicU64::new(0),
            step: AtomicU64::new(pace.step),
            desk: Mutex::default(),
            attempted: Condvar::new(),
            restock: Mutex::new(Restock {
                supply,
                pace,
                backoff: Backoff::new(Backoff::LONGEST),
                last_load: None,
            }),
        }
    }

    pub(super) fn note_dry(&self) {
        self.ran_dry.store(true, Relaxed);
    }

    /// Makes one attempt if one is due. Returns how soon to come back, or `None` if only a caller
    /// can make that necessary.
    pub(super) fn serve(&self) -> Option<Duration> {
        let is_dry = self.ran_dry.load(Relaxed) && self.buffer.len() == 0;
        let wants_range = (self.prefetch || is_dry) && self.buffer.has_room();
        let has_orders = {
            let mut desk = lock(&self.desk);
            desk.orders.retain(|order| order.caller.strong_count() > 0);
            !desk.orders.is_empty()
        };
        if !wants_range && !has_orders {
            return None;
        }
        let mut restock = lock(&self.restock);
        if !restock.backoff.left().is_zero() {
            return Some(restock.backoff.left());
        }
        let outcome =
            if has_orders { self.fill_order(&mut restock) } else { self.load(&mut restock) };
        // This attempt answers those who asked meanwhile. Whoever still lacks a number asks again.
        self.ran_dry.store(false, Relaxed);
        restock.backoff.record(&outcome);
        #[cfg(feature = "tracing")]
        if let Err(error) = &outcome {
            tracing::warn!(%error, "cannot load a range");
        }
        lock(&self.desk).last_error = outcome.err();
        self.attempted.notify_all();
        Some(restock.backoff.left())
    }

    /// For `build`, before the loader knows of this counter.
    pub(super) fn load_first(&self) -> Result<()> {
        self.load(&mut lock(&self.restock))
    }

    fn load(&self, restock: &mut Restock) -> Result<()> {
        if let Some((time, in_hand)) = restock.last_load.take() {
            let used = in_hand.saturating_sub(self.buffer.len());
            restock.pace.adapt(used, time.elapsed(), self.ran_dry.load(Relaxed));
            self.step.store(restock.pace.step, Relaxed);
        }
        let range = restock.supply.load(restock.pace.step)?;
        #[cfg(feature = "tracing")]
        tracing::debug!(count = range.end - range.start, "loaded a range");
        restock.last_load = Some((Instant::now(), self.buffer.len() + (range.end - range.start)));
        self.buffer.offer(range);
        Ok(())
    }

    fn fill_order(&self, restock: &mut Restock) -> Result<()> {
        // Only the loader removes orders, so the first stays where it is meanwhile.
        let count = lock(&self.desk).orders[0].count;
        let range = restock.supply.load(count)?;
        // A number that a `try_` call asked for and left would now be out of order.
        self.buffer.take(u64::MAX, || ());
        lock(&self.desk).orders.remove(0).reply.try_send(range).ok();
        Ok(())
    }
}

#[cfg(test)]
#[cfg(not(flakegen_loom))]
mod tests {
    use super::*;
    use crate::{Segments, Store};

    #[test]
    fn demand_is_what_left_the_buffer_since_the_last_load() {
        let builder =
            Segments::builder(&Store::open("memory:").unwrap(), "n").create(true).prefetch(false);
        let stock = builder.start(1_000_000).step(100).max_step(10_000).build().unwrap().stock;
        let restock = &mut lock(&stock.restock);
        stock.load(restock).unwrap();
        stock.buffer.take(95, || ());
        restock.last_load.as_mut().unwrap().0 -= Duration::from_secs(5);
        stock.load(restock).unwrap();
        assert!((150..=190).contains(&restock.pace.step), "95 in 5 s is 190 in 10 s");
        assert_eq!(restock.last_load.unwrap().1, 5 + restock.pace.step);
    }
}
