//! The one thread that loads ranges for all the counters on a store.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use super::stock::Stock;
use crate::error::Result;
use crate::fork::Process;
use crate::store::Store;
use crate::sync::{lock, thread};

/// The thread ends when the last counter drops this.
pub(super) struct Loader {
    store: Store,
    rota: Arc<Rota>,
    thread: std::panic::AssertUnwindSafe<thread::Thread>,
}

#[derive(Default)]
struct Rota {
    stocks: Mutex<Vec<Weak<Stock>>>,
    /// Relaxed: `unpark` orders it.
    stop: AtomicBool,
}

impl Loader {
    /// Adds `stock` to the loader of `store`, starting one if there is none.
    pub(super) fn serving(
        stock: &Arc<Stock>,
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
                    let rota = Arc::<Rota>::default();
                    let own = Arc::clone(&rota);
                    let thread = crate::threads::spawn("flakegen-loader", move || own.work())?
                        .thread()
                        .clone();
                    let loader = Arc::new(Self {
                        store: store.clone(),
                        rota,
                        thread: std::panic::AssertUnwindSafe(thread),
                    });
                    loaders.push(Arc::downgrade(&loader));
                    loader
                }
            };
        let mut stocks = lock(&loader.rota.stocks);
        stocks.retain(|stock| stock.strong_count() > 0);
        stocks.push(Arc::downgrade(stock));
        drop(stocks);
        Ok(loader)
    }

    /// Never blocks. A wake-up before the thread parks is kept, so none is lost.
    pub(super) fn wake(&self) {
        self.thread.unpark();
    }
}

impl Rota {
    fn work(&self) {
        while !self.stop.load(Relaxed) {
            let stocks = lock(&self.stocks).clone();
            match stocks.iter().filter_map(|stock| stock.upgrade()?.serve()).min() {
                None => std::thread::park(),
                Some(Duration::ZERO) => {}
                Some(delay) => std::thread::park_timeout(delay),
            }
        }
    }
}

impl Drop for Loader {
    fn drop(&mut self) {
        self.rota.stop.store(true, Relaxed);
        self.wake();
    }
}
