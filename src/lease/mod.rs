//! Which process owns which cells: worker ids leased from a store.

mod admin;
pub(crate) mod choice;
pub(crate) mod holder;
mod java;
mod keeper;
pub(crate) mod ledger;
pub(crate) mod record;
mod tenancy;

use std::net::SocketAddrV4;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

pub use admin::WorkerRecord;
use choice::Blocks;
use holder::Holder;
use java::LeafNode;
use keeper::Keeper;
use ledger::Namespace;
use tenancy::Tenancy;

use crate::clock::RunningClock;
use crate::error::{Error, Result};
use crate::fork::Process;
use crate::generator::permit::Permit;
use crate::generator::word::Word;
use crate::layout::Layout;
use crate::store::Store;

const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
/// A block is renewed in one request, which ZooKeeper limits to 1 MB.
const MAX_BLOCK: u64 = 1024;

/// How a generator gets its worker ids from a [`Store`]. Pass it to
/// [`GeneratorBuilder::lease`](crate::GeneratorBuilder::lease).
///
/// Generators that lease from one namespace never repeat an ID, whatever happens to their clocks,
/// processes or network, as long as the store keeps what it has acknowledged. A background thread
/// renews the lease, and dropping or closing the generator releases it.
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
    source: Source,
    pub(crate) worker_count: Option<u64>,
    ttl: Duration,
    max_wait: Option<Duration>,
}

#[derive(Clone, Debug)]
enum Source {
    WholeLayout,
    Pool(Range<u64>),
    Worker(u64),
    Baidu { host: String, port: u16 },
    Leaf(LeafNode),
}

impl Lease {
    /// A lease in `namespace`, which names one series of IDs and keeps the layout first used in it.
    ///
    /// IDs of different namespaces can be equal. A name has 1 to 128 bytes.
    pub fn new(store: &Store, namespace: impl Into<String>) -> Self {
        Self {
            store: store.clone(),
            namespace: namespace.into(),
            source: Source::WholeLayout,
            worker_count: None,
            ttl: Duration::from_secs(10),
            max_wait: None,
        }
    }

    /// The worker ids to choose from. The default is all that the layout has.
    pub fn pool(mut self, workers: Range<u64>) -> Self {
        self.source = Source::Pool(workers);
        self
    }

    /// Instead of a pool, one worker id that your own strategy chose. The store still fences it:
    /// a second holder, or a restart with the clock set back, waits or fails.
    pub fn worker(mut self, worker: u64) -> Self {
        self.source = Source::Worker(worker);
        self
    }

    /// Instead of a pool, the id of a new `WORKER_NODE` row, as Baidu's uid-generator takes it.
    /// Needs a SQL store. Every start uses up a worker id.
    pub fn baidu_worker_node(mut self, host: impl Into<String>, port: u16) -> Self {
        self.source = Source::Baidu { host: host.into(), port };
        self
    }

    /// Instead of a pool, the number of the ZooKeeper node that Meituan Leaf keeps for `address`
    /// under the `leaf.name` of `service`. Needs a ZooKeeper store.
    ///
    /// Taking a node over from Java Leaf waits up to 3 s, on top of [`max_wait`](Self::max_wait).
    pub fn leaf_node(mut self, service: impl Into<String>, address: SocketAddrV4) -> Self {
        self.source = Source::Leaf(LeafNode { service: service.into(), address });
        self
    }

    /// How many adjacent worker ids to hold, up to 1,024. The default is one, or for a sharded
    /// generator one more than its shards.
    pub fn worker_count(mut self, count: u64) -> Self {
        self.worker_count = Some(count);
        self
    }

    /// How far ahead each renewal reserves, from three ticks to a day. The default is 10 s.
    ///
    /// Generation outlasts a store outage of about three quarters of this, and a crashed holder's
    /// worker ids are out of use for up to this long.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = ttl;
        self
    }

    /// How long `build` may wait for a worker id to expire. The default is one and a half ttls,
    /// which outlasts a crashed holder.
    pub fn max_wait(mut self, limit: Duration) -> Self {
        self.max_wait = Some(limit);
        self
    }

    /// Acquires a block for `words`, and starts renewing it.
    pub(crate) fn start(
        self,
        layout: &Layout,
        count: u64,
        words: &Arc<[Word]>,
        clock: &RunningClock,
        process: Process,
    ) -> Result<(Keeper, Arc<Permit>)> {
        let max_wait = self.max_wait.unwrap_or(self.ttl * 3 / 2);
        let namespace = Namespace::new(&self.store, &self.namespace)?;
        namespace.bind(layout)?;
        let only = |worker: u64| layout.check_worker(worker).map(|()| worker..worker + 1);
        let pool = match &self.source {
            Source::WholeLayout => 0..1 << layout.worker_bits(),
            Source::Pool(pool) => pool.clone(),
            Source::Worker(worker) => only(*worker)?,
            Source::Baidu { host, port } => only(java::baidu_worker(&self.store, host, *port)?)?,
            Source::Leaf(node) => only(node.worker(&namespace, clock, max_wait)?)?,
        };
        let holder = Holder::new(
            record::new_holder_name(),
            *layout,
            Blocks { pool, count },
            self.ttl.as_millis() as u64,
        );
        let leaf_node = if let Source::Leaf(node) = self.source { Some(node) } else { None };
        let mut tenancy = Tenancy {
            holder,
            namespace,
            layout: *layout,
            clock: clock.clone(),
            ttl: self.ttl,
            leaf_node,
        };
        if let Err(error) = tenancy.acquire(max_wait) {
            tenancy.release(words).ok();
            return Err(error);
        }
        #[cfg(feature = "tracing")]
        tracing::info!(
            namespace = self.namespace,
            first_worker = tenancy.holder.permit.get().0,
            count,
            "acquired a lease"
        );
        let permit = Arc::clone(&tenancy.holder.permit);
        Ok((Keeper::start(tenancy, Arc::clone(words), process)?, permit))
    }

    /// All that can be checked before the store is written to.
    pub(crate) fn check(&self, layout: &Layout, count: u64, clock: &RunningClock) -> Result<()> {
        if clock.manual().is_some() && self.store.kind() != "memory" {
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
        let available = match &self.source {
            Source::WholeLayout => 1 << layout.worker_bits(),
            Source::Pool(pool) => {
                layout.check_worker(pool.end.saturating_sub(1))?;
                pool.end.saturating_sub(pool.start)
            }
            Source::Worker(worker) => layout.check_worker(*worker).map(|()| 1)?,
            Source::Baidu { .. } | Source::Leaf(_) => 1,
        };
        if !(1..=available.min(MAX_BLOCK)).contains(&count) {
            return Err(Error::config(format!(
                "cannot lease {count} worker ids from a pool of {available}: a lease holds 1 to {MAX_BLOCK}"
            )));
        }
        Ok(())
    }
}
