//! The counters that requests name. Each is opened at its first use, and none is ever created.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use flakegen::{Error, Id, Segments, Store};
use hyper::StatusCode;
use tokio::sync::{Mutex, OnceCell};

use super::routes::Refusal;

const MAX_NAME: usize = 128;
const MAX_OPEN: usize = 10_000;
/// For a request that has to wait for the store.
const MAX_WAIT: Duration = Duration::from_secs(3);
/// Unknown names cause a look at the store this often, after a burst of a second's worth.
const LOOK_INTERVAL: Duration = Duration::from_millis(200);

pub struct Counters {
    store: Store,
    url: String,
    /// For counters that failed to open, so that their further tries hold up no other.
    spare_store: OnceCell<Store>,
    skip_after_failover: Option<u64>,
    open: RwLock<HashMap<String, Arc<Counter>>>,
    listing: Arc<Mutex<Listing>>,
}

#[derive(Default)]
struct Counter {
    segments: OnceCell<Segments>,
    /// Relaxed: `segments` lets one task try at a time.
    was_tried: AtomicBool,
}

struct Listing {
    names: Result<Vec<String>, Error>,
    started: Instant,
    /// When the looks so far will have been paid for.
    paid_until: Instant,
}

impl Counters {
    pub fn new(store: Store, url: String, skip_after_failover: Option<u64>) -> Self {
        let now = Instant::now();
        let listing =
            Arc::new(Mutex::new(Listing { names: Ok(Vec::new()), started: now, paid_until: now }));
        Self {
            store,
            url,
            spare_store: OnceCell::new(),
            skip_after_failover,
            open: RwLock::default(),
            listing,
        }
    }

    pub async fn fill(&self, name: &str, numbers: &mut [Id]) -> Result<(), Refusal> {
        let counter = self.open.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned();
        if let Some(segments) = counter.as_ref().and_then(|counter| counter.segments.get()) {
            return Ok(segments.fill_async(numbers).await?);
        }
        let late = |_| {
            Refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                format!("the store has not opened the counter within {MAX_WAIT:?}"),
            )
        };
        // Boxed, so that the usual request does not carry its state around.
        let segments =
            Box::pin(tokio::time::timeout(MAX_WAIT, self.open(name))).await.map_err(late)??;
        Ok(segments.fill_async(numbers).await?)
    }

    async fn open(&self, name: &str) -> Result<Segments, Refusal> {
        if !(1..=MAX_NAME).contains(&name.len()) {
            return Err(Refusal(
                StatusCode::BAD_REQUEST,
                format!("a counter's name has 1 to {MAX_NAME} bytes"),
            ));
        }
        if !self.exists(name).await? {
            let message =
                format!("there is no counter {name:?}; `flakegen segment create` makes one");
            return Err(Refusal(StatusCode::NOT_FOUND, message));
        }
        let counter = {
            let mut open = self.open.write().unwrap_or_else(PoisonError::into_inner);
            if open.len() >= MAX_OPEN && !open.contains_key(name) {
                let message = format!("this server has its limit of {MAX_OPEN} counters open");
                return Err(Refusal(StatusCode::INSUFFICIENT_STORAGE, message));
            }
            Arc::clone(open.entry(name.to_owned()).or_default())
        };
        let build = async || {
            let store = match counter.was_tried.swap(true, Relaxed) {
                false => &self.store,
                true => self.spare_store.get_or_try_init(|| Store::open_async(&self.url)).await?,
            };
            let builder = Segments::builder(store, name).max_wait(MAX_WAIT);
            let skip = self.skip_after_failover.into_iter();
            skip.fold(builder, |builder, skip| builder.skip_after_failover(skip))
                .build_async()
                .await
        };
        Ok(counter.segments.get_or_try_init(build).await?.clone())
    }

    /// Asks a list of the names, so that unknown ones take no memory and cannot flood the store.
    async fn exists(&self, name: &str) -> Result<bool, Refusal> {
        let asked = Instant::now();
        let has = |listing: &Listing| {
            let names = listing.names.as_ref().map_err(Error::clone)?;
            Ok(names.binary_search_by(|other| other.as_str().cmp(name)).is_ok())
        };
        let mut listing = Arc::clone(&self.listing).lock_owned().await;
        let may_look = listing.paid_until < Instant::now() + Duration::from_secs(1);
        if listing.started > asked || !may_look || matches!(has(&listing), Ok(true)) {
            return has(&listing);
        }
        // The look holds the lock itself, so it is kept even if this request is given up.
        let store = self.store.clone();
        let look = tokio::task::spawn_blocking(move || {
            listing.started = Instant::now();
            listing.paid_until = listing.paid_until.max(listing.started) + LOOK_INTERVAL;
            listing.names = store.counter_names();
            listing
        });
        let listing = look.await;
        has(&*listing
            .map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?)
    }

    /// Those that are open, by name.
    pub fn all(&self) -> Vec<(String, Segments)> {
        let open = self.open.read().unwrap_or_else(PoisonError::into_inner);
        let ready = open
            .iter()
            .filter_map(|(name, counter)| Some((name.clone(), counter.segments.get()?.clone())));
        let mut all: Vec<_> = ready.collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }
}
