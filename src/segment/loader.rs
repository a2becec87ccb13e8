//! The threads that refill all the counters on a store: one, and a second for counters that fail,
//! so that a stuck one does not hold up the others.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::refill::Refill;
use crate::error::Result;
use crate::fork::Process;
use crate::store::{Queue, Store};
use crate::sync::{lock, thread};

/// The threads end when the last counter drops this.
pub(super) struct Loader {
    store: Store,
    shared: AssertUnwindSafe<Arc<Shared>>,
}

// Relaxed: `unpark` orders the flags, and one that is seen late costs only another pass.
#[derive(Default)]
struct Shared {
    counters: Mutex<Vec<Weak<Refill>>>,
    /// For healthy counters, and for failing ones.
    threads: [OnceLock<thread::Thread>; 2],
    has_news: [AtomicBool; 2],
    stop: AtomicBool,
}

const QUEUES: [Queue; 2] = [Queue::General, Queue::FailingCounters];

impl Loader {
    /// Adds `counter` to the loader of `store`, starting one if there is none.
    pub(super) fn serving(
        counter: &Arc<Refill>,
        store: &Store,
        process: Process,
    ) -> Result<Arc<Self>> {
        static LOADERS: Mutex<Vec<Weak<Loader>>> = Mutex::new(Vec::new());
        let _no_fork = process.hold_off_forks();
        let mut loaders = lock(&LOADERS);
        loaders.retain(|loader| loader.strong_count() > 0);
        let loader =
            match loaders.iter().filter_map(Weak::upgrade).find(|loader| loader.store.is(store)) {
                Some(loader) => loader,
                None => {
                    let shared = AssertUnwindSafe(Arc::<Shared>::default());
                    shared.start(0)?;
                    let loader = Arc::new(Self { store: store.clone(), shared });
                    loaders.push(Arc::downgrade(&loader));
                    loader
                }
            };
        let mut counters = lock(&loader.shared.counters);
        counters.retain(|counter| counter.strong_count() > 0);
        counters.push(Arc::downgrade(counter));
        drop(counters);
        Ok(loader)
    }

    /// Never blocks. A wake-up before a thread parks is kept, so none is lost.
    pub(super) fn wake(&self) {
        self.shared.wake();
    }
}

impl Shared {
    fn start(self: &Arc<Self>, index: usize) -> Result<()> {
        let own = Arc::clone(self);
        let thread = crate::threads::spawn("flakegen-loader", move || own.work(index))?;
        // It may have missed a wake-up before it could be found here.
        self.threads[index].get_or_init(|| thread.thread().clone()).unpark();
        Ok(())
    }

    fn wake(&self) {
        self.has_news.iter().for_each(|has_news| has_news.store(true, Relaxed));
        self.threads.iter().filter_map(OnceLock::get).for_each(thread::Thread::unpark);
    }

    fn work(self: &Arc<Self>, index: usize) {
        while !self.stop.load(Relaxed) {
            self.has_news[index].store(false, Relaxed);
            // If the second thread could not be started, the first does its work too.
            let is_alone = index == 0 && self.threads[1].get().is_none();
            let queues = if is_alone { &QUEUES[..] } else { &QUEUES[index..=index] };
            let counters = lock(&self.counters).clone();
            let due_in = |counter: Weak<Refill>| {
                let (refill, mut queues) = (counter.upgrade()?, queues.iter());
                queues.find_map(|&queue| Some((refill.due(queue)?, queue, counter.clone())))
            };
            let mut due: Vec<_> = counters.into_iter().filter_map(due_in).collect();
            due.sort_by_key(|(due, ..)| (due.delay, !due.is_urgent));
            match due.first().map(|first| first.0.delay) {
                None => std::thread::park(),
                Some(delay) if !delay.is_zero() => std::thread::park_timeout(delay),
                Some(_) => {}
            }
            for (due, queue, counter) in due.into_iter().take_while(|due| due.0.delay.is_zero()) {
                let has_failed =
                    counter.upgrade().is_some_and(|counter| counter.attempt(queue).is_err());
                if has_failed != (queue == Queue::FailingCounters) {
                    // It has moved to the other thread's queue.
                    if has_failed && self.threads[1].get().is_none() && self.start(1).is_ok() {
                        break;
                    }
                    self.wake();
                }
                // A counter may have run empty meanwhile. The others still advance by one a pass.
                if !due.is_urgent && self.has_news[index].load(Relaxed) {
                    break;
                }
            }
        }
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.shared.stop.store(true, Relaxed);
        self.wake();
    }
}
