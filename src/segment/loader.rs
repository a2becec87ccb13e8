//! The threads that refill all the counters on a store: one, and a second for counters that fail,
//! so that a stuck one does not hold up the others.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::agenda::Agenda;
use super::flags::Flags;
use super::refill::Refill;
use crate::error::Result;
use crate::store::{Lane, Store};
use crate::sys::backoff::Backoff;
use crate::sys::fork::Process;
use crate::sys::sync::{lock, thread};

/// The threads end when the last counter drops this.
pub(super) struct Loader {
    store: Store,
    threads: AssertUnwindSafe<Arc<Threads>>,
}

/// How one counter calls its loader.
pub(super) struct Bell {
    loader: Arc<Loader>,
    flags: Arc<[Flags; 2]>,
    index: usize,
}

/// Each pair is for the thread of the healthy counters and that of the failing ones.
#[derive(Default)]
struct Threads {
    counters: Mutex<Counters>,
    handles: [OnceLock<thread::Thread>; 2],
    /// Relaxed: `unpark` orders it.
    stop: AtomicBool,
}

const HEALTHY: usize = 0;
const FAILING: usize = 1;
const QUEUES: [Lane; 2] = [Lane::Waiting, Lane::Retry];

#[derive(Default)]
struct Counters {
    all: Vec<Weak<Refill>>,
    flags: Vec<Arc<[Flags; 2]>>,
    /// The places of counters that are gone, and how many more may come before they are sought anew.
    free: Vec<usize>,
    until_sweep: usize,
}

impl Counters {
    fn add(&mut self, counter: &Arc<Refill>) -> usize {
        if self.until_sweep == 0 {
            self.free = (0..self.all.len()).filter(|&n| self.all[n].strong_count() == 0).collect();
            self.until_sweep = self.free.len().max(self.all.len() / 2).max(1);
        }
        self.until_sweep -= 1;
        let index = self.free.pop().unwrap_or(self.all.len());
        self.all.resize(self.all.len().max(index + 1), Weak::new());
        self.flags.resize_with(self.all.len().div_ceil(Flags::LEN), Arc::default);
        self.all[index] = Arc::downgrade(counter);
        index
    }
}

impl Loader {
    /// Adds `counter` to the loader of `store`, starting one if there is none.
    pub(super) fn serving(
        counter: &Arc<Refill>,
        store: &Store,
        process: Process,
    ) -> Result<Arc<Bell>> {
        static LOADERS: Mutex<Vec<Weak<Loader>>> = Mutex::new(Vec::new());
        let _no_fork = process.hold_off_forks();
        let mut loaders = lock(&LOADERS);
        loaders.retain(|loader| loader.strong_count() > 0);
        let loader =
            match loaders.iter().filter_map(Weak::upgrade).find(|loader| loader.store.is(store)) {
                Some(loader) => loader,
                None => {
                    let threads = AssertUnwindSafe(Arc::<Threads>::default());
                    threads.start(HEALTHY)?;
                    let loader = Arc::new(Self { store: store.clone(), threads });
                    loaders.push(Arc::downgrade(&loader));
                    loader
                }
            };
        let mut counters = lock(&loader.threads.counters);
        let index = counters.add(counter);
        let flags = Arc::clone(&counters.flags[index / Flags::LEN]);
        drop(counters);
        Ok(Arc::new(Bell { loader, flags, index }))
    }
}

impl Bell {
    /// Never blocks. A wake-up before a thread parks is kept, so none is lost.
    pub(super) fn wake(&self) {
        self.flags.iter().for_each(|flags| flags.raise(self.index));
        self.loader.threads.unpark();
    }
}

impl Threads {
    fn start(self: &Arc<Self>, side: usize) -> Result<()> {
        let own = Arc::clone(self);
        let thread = crate::sys::threads::spawn("flakegen-loader", move || own.serve(side))?;
        // It may have missed a wake-up before it could be found here.
        self.handles[side].get_or_init(|| thread.thread().clone()).unpark();
        Ok(())
    }

    fn unpark(&self) {
        self.handles.iter().filter_map(OnceLock::get).for_each(thread::Thread::unpark);
    }

    /// A round costs what its own counters do, however many others there are.
    fn serve(self: &Arc<Self>, side: usize) {
        let (queue, mut agenda, mut lacks_thread) = (QUEUES[side], Agenda::default(), false);
        let counter_at = |index: usize| lock(&self.counters).all[index].upgrade();
        while !self.stop.load(Relaxed) {
            for index in self.take_flags(side) {
                agenda.set(index, counter_at(index).and_then(|counter| counter.due(queue)));
            }
            let due = agenda.take_due();
            for &index in &due {
                let Some(counter) = counter_at(index).filter(|c| c.due(queue).is_some()) else {
                    continue;
                };
                let next_side = if counter.attempt(queue).is_ok() { HEALTHY } else { FAILING };
                lock(&self.counters).flags[index / Flags::LEN][next_side].raise(index);
                if next_side != side {
                    lacks_thread = self.handles[next_side].get().is_none();
                    self.unpark();
                }
            }
            // If the system has no thread to spare, each further round asks again.
            lacks_thread = lacks_thread && self.start(FAILING).is_err();
            match agenda.time_to_next().or(lacks_thread.then_some(Backoff::LONGEST)) {
                _ if !due.is_empty() => {}
                None => std::thread::park(),
                Some(delay) => std::thread::park_timeout(delay),
            }
        }
    }

    fn take_flags(&self, side: usize) -> Vec<usize> {
        let counters = lock(&self.counters);
        let groups = counters.flags.iter().enumerate();
        groups
            .flat_map(|(n, flags)| flags[side].take().map(move |bit| n * Flags::LEN + bit))
            .collect()
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.threads.stop.store(true, Relaxed);
        self.threads.unpark();
    }
}
