//! The counters that a program has open, by name.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

#[cfg(feature = "dated")]
use super::dated::{DatedSegments, Period};
use super::wait::{Wait, block};
use super::{Segments, SegmentsBuilder, SegmentsStatus};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Store;
use crate::sys::per_process::PerProcess;
use crate::sys::sync::lock;

const MAX_OPEN: usize = 10_000;

/// Opens a store's counters as they are asked for, and keeps up to 10,000 of them open. It is for a program that
/// learns their names at run time, such as one counter for each customer.
///
/// All who ask for one name share one handle, and one attempt to open it. A name that fails to open is not kept.
/// No call waits longer than [`max_wait`](SegmentsBuilder::max_wait).
///
/// ```
/// let store = flakegen::Store::open("memory:")?;
/// let counters = flakegen::Counters::with(&store, |counter| counter.create(true));
/// assert_eq!(counters.get("acme")?.next_id()?.get(), 1);
/// assert_eq!(counters.get("acme")?.next_id()?.get(), 2);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct Counters {
    store: Store,
    configure: Arc<dyn Fn(SegmentsBuilder) -> SegmentsBuilder + Send + Sync>,
    /// This is an error only if the system has refused the fork hook.
    entries: Result<PerProcess<Entries>>,
}

/// The counters that are open or opening, by name and, for a dated one, its period and zone.
type Entries = Mutex<HashMap<(String, String), Arc<Entry>>>;

struct Entry {
    handle: Handle,
    /// Whether the counter has opened once. Relaxed: it is read under the lock, or only to skip a wait that would
    /// end at once.
    was_opened: AtomicBool,
}

#[derive(Clone)]
enum Handle {
    Plain(Segments),
    #[cfg(feature = "dated")]
    Dated(DatedSegments),
}

/// One caller's interest in an entry. The last to give up on one that never opened removes it.
struct Interest<'a> {
    entries: &'a Entries,
    key: (String, String),
    entry: Option<Arc<Entry>>,
}

impl Counters {
    /// For counters that exist, with their stored settings.
    pub fn new(store: &Store) -> Self {
        Self::with(store, |counter| counter)
    }

    /// `configure` gives each counter its settings.
    pub fn with(
        store: &Store,
        configure: impl Fn(SegmentsBuilder) -> SegmentsBuilder + Send + Sync + 'static,
    ) -> Self {
        let entries = PerProcess::new(Arc::default());
        Self { store: store.clone(), configure: Arc::new(configure), entries }
    }

    /// The counter `name`.
    ///
    /// # Errors
    ///
    /// As for [`SegmentsBuilder::build`], and [`ErrorKind::Exhausted`] if 10,000 others are open.
    pub fn get(&self, name: &str) -> Result<Segments> {
        block(self.open_plain(Wait::Blocking, name))
    }

    /// The counter `name`, starting again in each `period` of the time zone `zone`. Needs the `dated` feature.
    ///
    /// # Errors
    ///
    /// As for [`get`](Self::get), and [`ErrorKind::InvalidConfig`] for an unknown zone.
    #[cfg(feature = "dated")]
    pub fn dated(&self, name: &str, period: Period, zone: &str) -> Result<DatedSegments> {
        block(self.open_dated(Wait::Blocking, name, period, zone))
    }

    /// The status of each open counter, in the order of their names. A dated one is named as its latest period is.
    pub fn statuses(&self) -> Vec<(String, SegmentsStatus)> {
        let Some(entries) = self.entries.as_ref().ok().and_then(PerProcess::get) else {
            return Vec::new();
        };
        let latest =
            |entry: &Arc<Entry>| entry.handle.latest().filter(|_| entry.was_opened.load(Relaxed));
        let open: Vec<_> = lock(entries).values().filter_map(latest).collect();
        let mut all: Vec<_> =
            open.iter().map(|numbers| (numbers.name().to_owned(), numbers.status())).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all.dedup_by(|a, b| a.0 == b.0);
        all
    }

    pub(crate) async fn open_plain(&self, wait: Wait, name: &str) -> Result<Segments> {
        let make = |builder: SegmentsBuilder| builder.unopened().map(Handle::Plain);
        self.open(wait, (name.to_owned(), String::new()), make).await?.present()
    }

    #[cfg(feature = "dated")]
    pub(crate) async fn open_dated(
        &self,
        wait: Wait,
        name: &str,
        period: Period,
        zone: &str,
    ) -> Result<DatedSegments> {
        let make =
            |builder: SegmentsBuilder| builder.per(period).zone(zone).unopened().map(Handle::Dated);
        match self.open(wait, (name.to_owned(), format!("{period} {zone}")), make).await? {
            Handle::Dated(numbers) => Ok(numbers),
            Handle::Plain(_) => unreachable!("the key of a plain counter has no period"),
        }
    }

    /// Finds the entry for `key` or has `make` give one, and waits until its counter is open.
    async fn open(
        &self,
        wait: Wait,
        key: (String, String),
        make: impl FnOnce(SegmentsBuilder) -> Result<Handle>,
    ) -> Result<Handle> {
        let entries =
            self.entries.as_ref().map_err(Error::clone)?.get_or_make(|| Ok(Arc::default()))?;
        let mut interest = Interest { entries, key, entry: None };
        interest.entry = lock(entries).get(&interest.key).cloned();
        let entry = match &mut interest.entry {
            Some(entry) => entry,
            none => {
                let handle =
                    make((self.configure)(Segments::builder(&self.store, &interest.key.0)))?;
                let mut entries = lock(entries);
                if entries.len() >= MAX_OPEN && !entries.contains_key(&interest.key) {
                    let message = format!("the limit of {MAX_OPEN} open counters has been reached");
                    return Err(Error::new(ErrorKind::Exhausted, message));
                }
                let new = Arc::new(Entry { handle, was_opened: AtomicBool::new(false) });
                none.insert(Arc::clone(entries.entry(interest.key.clone()).or_insert(new)))
            }
        };
        if !entry.was_opened.load(Relaxed) {
            let numbers = entry.handle.present()?;
            let supply = numbers.supply()?;
            supply.open(wait, supply.builder.options.max_wait).await?;
            entry.was_opened.store(true, Relaxed);
        }
        Ok(entry.handle.clone())
    }
}

impl Handle {
    /// The counter that the last number came from.
    fn latest(&self) -> Option<Segments> {
        match self {
            Self::Plain(numbers) => Some(numbers.clone()),
            #[cfg(feature = "dated")]
            Self::Dated(numbers) => numbers.latest(),
        }
    }

    /// The counter that the next number comes from.
    fn present(&self) -> Result<Segments> {
        match self {
            Self::Plain(numbers) => Ok(numbers.clone()),
            #[cfg(feature = "dated")]
            Self::Dated(numbers) => Ok(numbers.present()?.1),
        }
    }
}

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        let Some(entry) = self.entry.take().filter(|entry| !entry.was_opened.load(Relaxed)) else {
            return;
        };
        // The count is exact, since references to an entry that is not open come and go only under the lock.
        let mut entries = lock(self.entries);
        if Arc::strong_count(&entry) == 2 && !entry.was_opened.load(Relaxed) {
            entries.remove(&self.key);
        }
        drop(entry);
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("store", &self.store).finish_non_exhaustive()
    }
}
