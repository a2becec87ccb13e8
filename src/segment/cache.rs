//! The counters that a program has open, by name.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

#[cfg(feature = "dated")]
use super::dated::{DatedSegments, Period};
use super::wait::{Wait, block};
use super::{Segments, SegmentsBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::status::SegmentsStatus;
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
    handles: PerProcess<Mutex<Handles>>,
}

/// A counter's name and, for a dated one, its period and zone.
type CacheKey = (String, String);

#[derive(Default)]
struct Handles {
    /// The counters that have opened.
    open: HashMap<CacheKey, Arc<Handle>>,
    /// Those that have not. Each lasts only while a caller waits for it.
    opening: HashMap<CacheKey, Weak<Handle>>,
}

enum Handle {
    Plain(Segments),
    #[cfg(feature = "dated")]
    Dated(DatedSegments),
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
        let handles = PerProcess::new(Arc::default());
        Self { store: store.clone(), configure: Arc::new(configure), handles }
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
        let open: Vec<_> =
            self.handles().open.values().filter_map(|handle| handle.latest()).collect();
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
        match &*self.open(wait, (name.to_owned(), format!("{period} {zone}")), make).await? {
            Handle::Dated(numbers) => Ok(numbers.clone()),
            Handle::Plain(_) => unreachable!("the key of a plain counter has no period"),
        }
    }

    /// Finds the handle for `key` or has `make` give one, and waits until its counter is open.
    async fn open(
        &self,
        wait: Wait,
        key: CacheKey,
        make: impl FnOnce(SegmentsBuilder) -> Result<Handle>,
    ) -> Result<Arc<Handle>> {
        if let Some(handle) = self.handles().open.get(&key) {
            return Ok(Arc::clone(handle));
        }
        let new = Arc::new(make((self.configure)(Segments::builder(&self.store, &key.0)))?);
        let handle = self.handles().share(&key, &new)?;
        let numbers = handle.present()?;
        let supply = numbers.supply()?;
        supply.open(wait, supply.options.max_wait).await?;

        let mut handles = self.handles();
        handles.opening.remove(&key);
        Ok(Arc::clone(handles.open.entry(key).or_insert(handle)))
    }

    fn handles(&self) -> MutexGuard<'_, Handles> {
        lock(self.handles.get_or_default())
    }
}

impl Handles {
    /// The handle that other callers have for `key`, or else `new`, which they can then find.
    fn share(&mut self, key: &CacheKey, new: &Arc<Handle>) -> Result<Arc<Handle>> {
        let known = self.open.get(key).cloned().or_else(|| self.opening.get(key)?.upgrade());
        if let Some(handle) = known {
            return Ok(handle);
        }
        if self.is_full() {
            self.opening.retain(|_, handle| handle.strong_count() > 0);
        }
        if self.is_full() {
            let message = format!("the limit of {MAX_OPEN} open counters has been reached");
            return Err(Error::new(ErrorKind::Exhausted, message));
        }
        self.opening.insert(key.clone(), Arc::downgrade(new));
        Ok(Arc::clone(new))
    }

    fn is_full(&self) -> bool {
        self.open.len() + self.opening.len() >= MAX_OPEN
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

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("store", &self.store).finish_non_exhaustive()
    }
}
