//! Worker ids that are leased from a store, so that no two processes issue IDs on one worker id at one time.
//!
//! The store has a *record* for each worker id, with a *ceiling*: a time before which all of its IDs lie. Whoever has
//! leased the worker id is its *holder*, and keeps the ceiling a *ttl* ahead of the present. A lease is for a *block*
//! of adjacent worker ids, which is often just one.
//!
//! One renewal goes through these files in turn:
//!
//! 1. `renewer`: the lease's thread wakes at least once a second, and renews when a quarter of the ttl is gone.
//! 2. `protocol`: the holder raises the ceiling of its `records`, with one compare-and-swap through `namespace`.
//! 3. `renewer` raises the generator's *permit* to that ceiling, and only then can calls use the new time.
//! 4. `protocol` checks that the store has lost no writes. If it has, a `quarantine` keeps newcomers waiting.
//!
//! If the store does not answer, the renewal is tried again after a pause. If the swap does not match, the holder reads
//! the records and writes its own back, or stops at once if someone else has started below its ceiling. If it has lost
//! its block or the lease is nearly over, `choice` picks a block anew, and a quarantine holds it up like a newcomer.
//!
//! `handle` is the generator's side of all this. `time` has the fixed lengths of time, and those that are a share of
//! the ttl stand where they are used.

mod admin;
pub(crate) mod choice;

mod handle;
mod java;
pub(crate) mod mailbox;
mod named;
pub(crate) mod namespace;
pub(crate) mod protocol;
mod quarantine;
pub(crate) mod records;
pub(crate) mod renewer;
mod reservations;
mod reserve;
pub(crate) mod time;

use std::net::SocketAddrV4;
use std::ops::Range;
use std::time::Duration;

pub use admin::WorkerRecord;
pub(crate) use handle::LeaseHandle;
use java::LeafNode;
use mailbox::Mailbox;
use namespace::{MAX_BLOCK, Namespace};
use renewer::Renewer;
use time::MAX_TTL;

use crate::clock::RunningClock;
use crate::error::{Error, Result};
use crate::generator::word::Words;
use crate::layout::{self, Layout};
use crate::store::{Lane, QueuedStore, Store};
use crate::sys::backoff;

/// How a generator gets its worker ids from a [`Store`]. Pass it to
/// [`GeneratorBuilder::lease`](crate::GeneratorBuilder::lease).
///
/// Generators that lease from one namespace never repeat an ID, whatever happens to their clocks,
/// processes or network, as long as the store keeps what it has acknowledged. A
/// [quarantine](Self::quarantine) covers a store that does not. A background thread renews the
/// lease, and dropping or closing the generator releases it.
///
/// ```
/// use flakegen::{Generator, Lease, Store};
///
/// let store = Store::open("memory:")?;
/// let lease = Lease::new(&store, "orders").pool(0..512);
/// let a = Generator::builder().lease(lease.clone()).build()?;
/// let b = Generator::builder().lease(lease).build()?;
/// assert_ne!(a.status().workers(), b.status().workers());
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Lease {
    store: Store,
    namespace: String,
    strategy: Strategy,
    pub(crate) worker_count: Option<u64>,
    ttl: Duration,
    max_wait: Option<Duration>,
    create: bool,
    quarantine: bool,
    scatter: bool,
}

/// Where a lease's worker id comes from.
#[derive(Clone, Debug)]
enum Strategy {
    /// Any free one of these, or for `None` of all that the layout has.
    Pool(Option<Range<u64>>),
    /// A new row of Baidu's table.
    Baidu { host: String, port: u16 },
    /// A node of Leaf's tree.
    Leaf(LeafNode),
}

impl Lease {
    /// A lease in `namespace`, which names one series of IDs and keeps its layout. It must
    /// [exist](Store::create_namespace), unless [`create`](Self::create) is on or the store is `memory:`.
    ///
    /// IDs of different namespaces can be equal. A name has 1 to 128 bytes.
    pub fn new(store: &Store, namespace: impl Into<String>) -> Self {
        Self {
            store: store.clone(),
            namespace: namespace.into(),
            strategy: Strategy::Pool(None),
            worker_count: None,
            ttl: time::DEFAULT_TTL,
            max_wait: None,
            create: false,
            quarantine: true,
            scatter: !store.target().is_in_memory,
        }
    }

    /// The worker ids to choose from. The default is all that the layout has.
    ///
    /// Those that a fixed generator of this process is using are taken only if no other is free.
    pub fn pool(mut self, workers: Range<u64>) -> Self {
        self.strategy = Strategy::Pool(Some(workers));
        self
    }

    /// Instead of a pool, one worker id that your own strategy chose. The store still fences it:
    /// a second holder, or a restart with the clock set back, waits or fails.
    pub fn worker(self, worker: u64) -> Self {
        self.pool(layout::only(worker))
    }

    /// Instead of a pool, the id of a new `WORKER_NODE` row, as Baidu's uid-generator takes it.
    /// Needs a SQL store. Every start uses up a worker id.
    pub fn baidu_worker_node(mut self, host: impl Into<String>, port: u16) -> Self {
        self.strategy = Strategy::Baidu { host: host.into(), port };
        self
    }

    /// Instead of a pool, the number of the ZooKeeper node that Meituan Leaf keeps for `address`
    /// under the `leaf.name` of `service`. Needs a ZooKeeper store.
    ///
    /// The node is `/snowflake/SERVICE/forever/IP:PORT-NUMBER`, with the data that Java Leaf expects and a
    /// timestamp that each renewal refreshes. Leaf never reuses a number, so the 1,025th address fails.
    ///
    /// Taking a node over from Java Leaf waits up to 3 s, on top of [`max_wait`](Self::max_wait), since
    /// Leaf's last ID can be that much later than the timestamp.
    pub fn leaf_node(mut self, service: impl Into<String>, address: SocketAddrV4) -> Self {
        self.strategy = Strategy::Leaf(LeafNode { service: service.into(), address });
        self
    }

    /// How many adjacent worker ids to hold, up to 1,024. The default is one, or for a sharded
    /// generator one more than its shards.
    pub fn worker_count(mut self, count: u64) -> Self {
        self.worker_count = Some(count);
        self
    }

    /// How far ahead each renewal reserves, from three ticks to a day. The default is 30 s.
    ///
    /// Generation outlasts a store outage of about three quarters of this, and a crashed holder's
    /// worker ids are out of use for up to this long.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long `build` may wait for a worker id to expire, a quarantine to end, or a store that is
    /// away. The default is one and a half ttls, which outlasts a crashed holder. It also covers a
    /// quarantine that another holder's longer ttl has made up to five minutes long.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = Some(limit);
        self
    }

    /// Whether the namespace is created on its first use. It is off by default, so that a misspelt
    /// name or a wrong database fails, instead of starting a second series of the same IDs.
    ///
    /// With [`baidu_worker_node`](Self::baidu_worker_node) or [`leaf_node`](Self::leaf_node), it is
    /// the Java fleet's table or tree that must exist instead.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Whether to wait after the store has failed over, was restored or has lost writes, which is the default.
    ///
    /// The store may then have forgotten live holders, so no worker id is taken anew for the longest
    /// ttl in use, plus a second for clocks that disagree, or a quarter of that ttl if it is less.
    /// Holders that renew in time keep their ids, and one that they release serves a newcomer at once.
    /// Turn it off only if every fail-over is to a synchronous replica.
    pub fn quarantine(mut self, wait: bool) -> Self {
        self.quarantine = wait;
        self
    }

    /// Whether to take a free worker id at random, instead of the lowest. It is on by default, but
    /// for a `memory:` store, so that tests get the same IDs each time.
    ///
    /// If the store loses a holder in a way that nobody can see, the lowest free id is that holder's,
    /// and IDs are sure to repeat. A random choice hits that id once in as many as are free, up to about 1,024. A
    /// crowd also starts sooner. Give a [`pool`](Self::pool) that leaves out any ids that are fixed elsewhere.
    pub fn scatter(mut self, scatter: bool) -> Self {
        self.scatter = scatter;
        self
    }

    /// Acquires worker ids for `words`, and starts renewing them. Only an async caller can cancel.
    pub(crate) fn start(
        self,
        clock: RunningClock,
        words: Words,
        is_cancelled: Option<&dyn Fn() -> bool>,
    ) -> Result<LeaseHandle> {
        let mut store = self.store.in_lane(Lane::Renewal);
        let find_pool = || self.find_pool(&mut store, &words.layout, &clock);
        let pool = backoff::retry(self.longest_wait(), find_pool)?;
        let mut renewer = Renewer::new(self, pool, clock, words, &Mailbox::new()?)?;
        if let Err(error) =
            renewer.wait_for_first_block(&mut store, is_cancelled.unwrap_or(&|| false))
        {
            renewer.release(&mut store).ok();
            return Err(error);
        }
        LeaseHandle::start(renewer, is_cancelled.is_none())
    }

    fn longest_wait(&self) -> Duration {
        self.max_wait.unwrap_or(self.ttl.min(MAX_TTL) * 3 / 2)
    }

    /// Nothing else can see a store in memory, so it cannot be the wrong one.
    fn may_create(&self) -> bool {
        self.create || self.store.target().is_in_memory
    }

    /// Whether a Java fleet's table or tree gives the worker id.
    fn is_java(&self) -> bool {
        matches!(self.strategy, Strategy::Baidu { .. } | Strategy::Leaf(_))
    }

    /// The worker ids to choose from. In a Java fleet that is the one which its table or tree gives.
    fn find_pool(
        &self,
        store: &mut QueuedStore,
        layout: &Layout,
        clock: &RunningClock,
    ) -> Result<Range<u64>> {
        let (namespace, max_wait) = (&Namespace::new(&self.namespace)?, self.longest_wait());
        // Java's worker ids are never reused, so none is to be spent on a start that cannot work.
        if self.is_java() {
            namespace.check_layout(namespace.layout(&namespace.header(store)?)?, layout)?;
        }
        let worker = match &self.strategy {
            Strategy::Pool(pool) => return Ok(pool.clone().unwrap_or(layout.workers())),
            Strategy::Baidu { host, port } => java::baidu_worker(store, host, *port, self.create)?,
            Strategy::Leaf(node) => node.worker(namespace, store, clock, max_wait, self.create)?,
        };
        layout.count_workers(&layout::only(worker)).map(|_| layout::only(worker))
    }

    /// All that can be checked before the store is written to.
    pub(crate) fn check(&self, layout: &Layout, count: u64, clock: &RunningClock) -> Result<()> {
        if clock.manual().is_some() && !self.store.target().is_in_memory {
            return Err(Error::config(
                "a manual clock is for tests, and takes only a memory: store",
            ));
        }
        let (ttl, shortest) = (self.ttl, 3 * layout.tick());
        if !(shortest..=MAX_TTL).contains(&ttl) {
            return Err(Error::config(format!(
                "ttl {ttl:?} is not between three ticks ({shortest:?}) and a day"
            )));
        }
        let available = match &self.strategy {
            Strategy::Pool(pool) => {
                layout.count_workers(&pool.clone().unwrap_or(layout.workers()))?
            }
            Strategy::Baidu { .. } | Strategy::Leaf(_) => 1,
        };
        if !(1..=available.min(MAX_BLOCK)).contains(&count) {
            return Err(Error::config(format!(
                "cannot lease {count} worker ids from a pool of {available}: a lease holds 1 to {MAX_BLOCK}"
            )));
        }
        Ok(())
    }
}
