//! The threads that refill all the counters on a store: one, and a second for counters that fail,
//! so that a stuck one does not hold up the others.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use super::refill::Refill;
use crate::error::Result;
use crate::store::{Queue, Store};
use crate::sys::backoff::Backoff;
use crate::sys::fork::Process;
use crate::sys::sync::{lock, thread};

/// The threads end when the last counter drops this.
pub(super) struct Loader {
    store: Store,
    threads: AssertUnwindSafe<Arc<Threads>>,
}

// Relaxed: `unpark` orders the flags, and one that is seen late costs only another pass.
#[derive(Default)]
struct Threads {
    counters: Mutex<Vec<Weak<Refill>>>,
    for_healthy: Waker,
    for_failing: Waker,
    stop: AtomicBool,
}

#[derive(Default)]
struct Waker {
    thread: OnceLock<thread::Thread>,
    has_news: AtomicBool,
}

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
                    let threads = AssertUnwindSafe(Arc::<Threads>::default());
                    threads.start(Queue::General)?;
                    let loader = Arc::new(Self { store: store.clone(), threads });
                    loaders.push(Arc::downgrade(&loader));
                    loader
                }
            };
        let mut counters = lock(&loader.threads.counters);
        counters.retain(|counter| counter.strong_count() > 0);
        counters.push(Arc::downgrade(counter));
        drop(counters);
        Ok(loader)
    }

    /// Never blocks. A wake-up before a thread parks is kept, so none is lost.
    pub(super) fn wake(&self) {
        self.threads.wake();
    }
}

impl Threads {
    fn waker(&self, queue: Queue) -> &Waker {
        if queue == Queue::FailingCounters { &self.for_failing } else { &self.for_healthy }
    }

    fn start(self: &Arc<Self>, queue: Queue) -> Result<()> {
        let own = Arc::clone(self);
        let thread = crate::sys::threads::spawn("flakegen-loader", move || own.serve(queue))?;
        // It may have missed a wake-up before it could be found here.
        self.waker(queue).thread.get_or_init(|| thread.thread().clone()).unpark();
        Ok(())
    }

    fn wake(&self) {
        for Waker { thread, has_news } in [&self.for_healthy, &self.for_failing] {
            has_news.store(true, Relaxed);
            if let Some(thread) = thread.get() {
                thread.unpark();
            }
        }
    }

    fn serve(self: &Arc<Self>, queue: Queue) {
        while !self.stop.load(Relaxed) {
            match self.pass(queue) {
                None => std::thread::park(),
                Some(delay) => std::thread::park_timeout(delay),
            }
        }
    }

    /// Makes an attempt for each counter that is due. Returns the time until the next pass, if any.
    fn pass(self: &Arc<Self>, queue: Queue) -> Option<Duration> {
        let has_news = &self.waker(queue).has_news;
        has_news.store(false, Relaxed);
        let counters = lock(&self.counters).clone();
        let due_in = |queue, counter: &Weak<Refill>| counter.upgrade()?.due(queue);
        let is_failing = |counter| due_in(Queue::FailingCounters, counter).is_some();
        // If the system has no thread to spare, each further pass asks again.
        let lacks_thread = self.for_failing.thread.get().is_none()
            && queue == Queue::General
            && counters.iter().any(is_failing)
            && self.start(Queue::FailingCounters).is_err();

        let mut due: Vec<_> = counters
            .iter()
            .filter_map(|counter| Some((due_in(queue, counter)?, counter)))
            .collect();
        due.sort_by_key(|(due, _)| (due.delay, !due.is_urgent));
        let delay = due.first().map(|first| first.0.delay);
        for (due, counter) in due.into_iter().take_while(|due| due.0.delay.is_zero()) {
            let has_failed =
                counter.upgrade().is_some_and(|counter| counter.attempt(queue).is_err());
            if has_failed != (queue == Queue::FailingCounters) {
                // It has moved to the other thread's queue.
                self.wake();
            }
            // A counter may have run empty meanwhile. The others still advance by one a pass.
            if !due.is_urgent && has_news.load(Relaxed) {
                break;
            }
        }
        delay.or(lacks_thread.then_some(Backoff::LONGEST))
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.threads.stop.store(true, Relaxed);
        self.wake();
    }
}
