//! From settings to a store, a generator or a counter. What is not given keeps its builder's default.

use std::ops::Range;
use std::time::Duration;

use super::{Settings, Topic, table};
use crate::error::{Error, Result};
use crate::human::{date, pasted};
use crate::layout::{self, Layout};
use crate::{Generator, GeneratorBuilder, Id, Lease, Parts, Segments, SegmentsBuilder, Store};

impl Settings {
    /// Builds a generator: on the fixed `worker` or `workers` if there are any, or else on a lease from `store`.
    ///
    /// # Errors
    ///
    /// As for [`generator_builder`](Self::generator_builder), [`Store::open`] and [`GeneratorBuilder::build`].
    pub fn generator(&self) -> Result<Generator> {
        let store = self.text("store").map(|_| self.store()).transpose()?;
        self.generator_builder(store.as_ref())?.build()
    }

    /// The builder behind [`generator`](Self::generator), for a store that is open already, or to set what
    /// only Rust has. It does I/O only for fixed worker ids beside a store, which it [checks](Lease::fixed_workers) there.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there is neither a fixed worker id nor a store,
    /// or if arguments contradict each other.
    pub fn generator_builder(&self, store: Option<&Store>) -> Result<GeneratorBuilder> {
        let (layout, builder) = (self.layout(), Generator::builder().layout(self.layout()));
        let builder = match (self.fixed_workers()?, store) {
            (Some(workers), Some(store)) => self.lease(store).fixed_workers(layout, workers)?,
            (Some(workers), None) => builder.workers(workers),
            (None, Some(store)) => builder.lease(self.lease(store)),
            (None, None) => {
                return Err(Error::config(
                    "no worker id: give a store or a worker, or set FLAKEGEN_STORE or FLAKEGEN_WORKER",
                ));
            }
        };
        let builder = builder.private(self.switch("private").unwrap_or(false));
        Ok(self.time("max_wait").into_iter().fold(builder, GeneratorBuilder::max_wait))
    }

    /// The worker ids that `worker` or `workers` fixes, or `None` if they are to be leased.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if both are given, they do not fit the layout, or
    /// an argument is about a lease.
    pub fn fixed_workers(&self) -> Result<Option<Range<u64>>> {
        let workers = match (self.number("worker"), self.workers("workers")) {
            (None, None) => return Ok(None),
            (Some(worker), None) => layout::only(worker),
            (None, Some(workers)) => workers,
            (Some(_), Some(_)) => return Err(Error::config("worker cannot be used with workers")),
        };
        let topics = [Topic::General, Topic::Generator, Topic::Counter, Topic::Form];
        if self.text("store").is_none() {
            self.allow_only(&topics, "a fixed worker id, which has no lease")?;
        } else if self.is_argument("pool") {
            return Err(Error::config("pool cannot be used with a fixed worker id"));
        }
        self.layout().count_workers(&workers)?;
        Ok(Some(workers))
    }

    /// The lease that these settings ask of `store`.
    pub fn lease(&self, store: &Store) -> Lease {
        let mut lease = Lease::new(store, self.namespace());
        if let Some(create) = self.switch("create") {
            lease = lease.create(create);
        }
        if let Some(ttl) = self.time("ttl") {
            lease = lease.ttl(ttl);
        }
        if let Some(pool) = self.workers("pool") {
            lease = lease.pool(pool);
        }
        if let Some(scatter) = self.switch("scatter") {
            lease = lease.scatter(scatter);
        }
        if let Some(limit) = self.time("lease_wait") {
            lease = lease.max_wait(limit);
        }
        if let Some(quarantine) = self.switch("quarantine") {
            lease = lease.quarantine(quarantine);
        }
        lease
    }

    /// Starts a handle on the counter `name` in `store`, with the settings of counters.
    pub fn segments(&self, store: &Store, name: &str) -> SegmentsBuilder {
        self.configure(Segments::builder(store, name)).create(self.creates())
    }

    /// The counters that exist in `store`, each with the settings of counters. It creates none, since its
    /// names may come from a program's clients.
    pub fn counters(&self, store: &Store) -> crate::Counters {
        let settings = self.clone();
        crate::Counters::with(store, move |builder| settings.configure(builder))
    }

    fn configure(&self, mut builder: SegmentsBuilder) -> SegmentsBuilder {
        for (name, set) in [
            ("start", SegmentsBuilder::start as fn(_, _) -> _),
            ("step", SegmentsBuilder::step),
            ("max_step", SegmentsBuilder::max_step),
            ("stride", SegmentsBuilder::stride),
            ("offset", SegmentsBuilder::offset),
            ("skip_after_failover", SegmentsBuilder::skip_after_failover),
        ] {
            if let Some(number) = self.number(name) {
                builder = set(builder, number);
            }
        }
        if let Some(period) = self.text("period") {
            builder = builder.period(period);
        }
        builder.max_wait(self.max_wait())
    }

    /// The same for numbers that start again in each `per`, or `None` if that is not set.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if `per` is not a period, or `tz` is an argument without it.
    #[cfg(feature = "dated")]
    pub fn dated(&self, store: &Store, name: &str) -> Result<Option<crate::DatedSegmentsBuilder>> {
        let zone = self.text("tz").unwrap_or("UTC");
        match self.text("per") {
            Some(per) => Ok(Some(self.segments(store, name).per(per.parse()?).zone(zone))),
            None if self.is_argument("tz") => {
                Err(Error::config("tz needs per: day, month or year"))
            }
            None => Ok(None),
        }
    }

    /// What `flakegen segment create` does: makes the counter `name` unless it exists, and stores its stride and skip.
    /// A `start` that is an argument also lets a counter that has stopped go on, so this is for an operator's tool.
    ///
    /// # Errors
    ///
    /// As for [`SegmentsBuilder::build`].
    pub fn create_counter(&self, store: &Store, name: &str, redis_key: Option<&str>) -> Result<()> {
        let mut builder = self.segments(store, name).create(true).fix_stride(true).prefetch(false);
        if let Some(key) = redis_key {
            builder = builder.redis_key(key);
        }
        builder.resume(self.is_argument("start")).build()?;
        let skip = self.number("skip_after_failover");
        skip.map_or(Ok(()), |skip| store.set_skip_after_failover(name, skip))
    }

    /// Connects to `store`. A folder that is missing is made only with `create`.
    ///
    /// # Errors
    ///
    /// As for [`Store::open`], and `InvalidConfig` if none is given.
    pub fn store(&self) -> Result<Store> {
        if self.creates() { Store::open(self.url()?) } else { Store::open_existing(self.url()?) }
    }

    /// Makes `namespace` in `store`, with `layout`, and tells whether it is new.
    ///
    /// # Errors
    ///
    /// As for [`store`](Self::store) and [`Store::create_namespace`].
    pub fn init(&self) -> Result<bool> {
        Store::open(self.url()?)?.create_namespace(self.namespace(), self.layout())
    }

    /// Takes `id` apart on `layout`.
    ///
    /// # Errors
    ///
    /// [`InvalidId`](crate::ErrorKind::InvalidId) if it has more bits than that layout.
    pub fn decode(&self, id: Id) -> Result<Parts> {
        let layout = self.layout();
        if !layout.fits(id) {
            return Err(Error::invalid_id(format!("{id} has more bits than the layout {layout}")));
        }
        Ok(layout.decode(id))
    }

    /// The URL that `store` was given. It may hold a password.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there is none.
    pub fn url(&self) -> Result<&str> {
        self.text("store")
            .ok_or_else(|| Error::config("no store: give its URL, or set FLAKEGEN_STORE"))
    }

    /// The setting `layout`, or its default.
    pub fn layout(&self) -> Layout {
        self.text("layout").and_then(|text| text.parse().ok()).unwrap_or(Layout::DEFAULT)
    }

    /// The setting `namespace`, or its default.
    pub fn namespace(&self) -> &str {
        self.text("namespace").unwrap_or("default")
    }

    /// The setting `create`, or its default.
    pub fn creates(&self) -> bool {
        self.switch("create").unwrap_or(false)
    }

    /// The setting `max_wait`, or its default.
    pub fn max_wait(&self) -> Duration {
        self.time("max_wait").unwrap_or(Duration::from_secs(5))
    }

    fn switch(&self, name: &str) -> Option<bool> {
        table::switch(self.text(name)?)
    }

    fn number(&self, name: &str) -> Option<u64> {
        self.text(name)?.parse().ok()
    }

    fn workers(&self, name: &str) -> Option<Range<u64>> {
        pasted::parse_run(self.text(name)?)
    }

    fn time(&self, name: &str) -> Option<Duration> {
        date::parse_duration(self.text(name)?)
    }
}
