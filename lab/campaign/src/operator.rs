//! What a person does to a store: makes its series once, and lets a counter go on after a loss.

use std::time::{Duration, Instant};

use flakegen::{Error, ErrorKind, Layout, Segments, Store};

use crate::generating::MAX_STEP;

/// Ranges that clients have loaded and not begun lie above the highest number in use.
const IN_HAND: u64 = 100 * MAX_STEP;

pub fn init(url: &str, name: &str) {
    until_answered(url, |store| store.create_namespace(name, Layout::DEFAULT)).unwrap();
    until_answered(url, |store| Segments::builder(store, name).create(true).build()).unwrap();
}

/// Whether a new client of the counter is refused.
pub fn has_stopped(url: &str, name: &str) -> bool {
    match until_answered(url, |store| Segments::builder(store, name).build()) {
        Err(error) if error.kind() == ErrorKind::CounterStopped => true,
        outcome => outcome.map(|_| false).unwrap(),
    }
}

/// As `flakegen segment create NAME --start N` does.
pub fn resume(url: &str, name: &str, highest_in_use: u64) {
    let start = highest_in_use + IN_HAND;
    until_answered(url, |store| Segments::builder(store, name).start(start).resume(true).build())
        .unwrap();
}

/// The store may still be coming up, and the proxy may drop a reply.
fn until_answered<T>(url: &str, request: impl Fn(&Store) -> Result<T, Error>) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        match Store::open(url).and_then(|store| request(&store)) {
            Err(error) if error.kind() == ErrorKind::Store && started.elapsed().as_secs() < 90 => {
                std::thread::sleep(Duration::from_millis(100));
            }
            outcome => return outcome,
        }
    }
}
