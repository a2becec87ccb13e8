//! `zk://`. A record is a persistent node, changed by its version. Sessions carry no meaning.

use std::net::SocketAddrV4;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use zookeeper_client::{
    Acls, Client, CreateMode, CreateOptions, MultiReadResult, MultiWriter, Stat, TlsOptions,
};

use super::network::address::{Address, decode, malformed};
use super::network::reactor::Reactor;
use super::network::tls::{self, Tls};
use super::paths;
use crate::error::{Error, ErrorKind, Fault, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::{Connection, Target};
use crate::store::counter::{Advance, CounterKey, StoredCounter, SwapsCounters, advance_by_swap};
use crate::store::record;
use crate::sys::fork::Process;

type ZkError = zookeeper_client::Error;
/// A node's data and version.
type Znode = (Vec<u8>, i32);

const OPEN: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());
/// As a version, this matches any.
const ANY_VERSION: i32 = -1;
/// Keeps a request under the server's limit of 1 MB.
const READS_PER_REQUEST: usize = 2048;

/// What the URL says.
struct Login {
    hosts: Vec<String>,
    root: String,
    /// `user:password`, for the digest scheme.
    credentials: Option<String>,
    tls: Tls,
}

pub(crate) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let tls = Tls::take(&mut address)?;
    address.check_options()?;
    if !(address.login.is_empty() || address.login.contains(':')) {
        return Err(malformed("zk://user:password@host:port,host:port/path"));
    }
    if tls.is_asked_for() && tls.ca_file().is_none() {
        return Err(malformed("tls_ca=FILE, which ZooKeeper needs for TLS"));
    }
    let login = Login {
        hosts: address.hosts.iter().map(|host| host.with_port(2181)).collect(),
        root: decode(address.path.trim_end_matches('/')),
        credentials: (!address.login.is_empty()).then(|| decode(address.login)),
        tls,
    };
    let connect = move |host, timeout| ZooKeeper::connect(&login, host, timeout);
    address.apply_to_ensemble(Target::new("zookeeper", connect))
}

struct ZooKeeper {
    client: Client,
    reactor: Reactor,
    root: String,
    /// How our nodes are created. With a login, only that login may touch them.
    own: CreateOptions<'static>,
}

impl ZooKeeper {
    fn connect(login: &Login, host: usize, timeout: Duration) -> Result<Self> {
        // The driver has one I/O thread for the whole process, and never starts another.
        static FIRST_USER: AtomicU64 = AtomicU64::new(u64::MAX);
        let generation = Process::generation();
        if FIRST_USER.fetch_min(generation, Relaxed) < generation {
            return Err(Error::store_refused(
                "a forked child cannot reach ZooKeeper once its parent has; keep the parent and its \
                 generator running, open the store only after fork, or use another store",
            ));
        }
        let mut reactor = Reactor::new(timeout)?;
        // The driver's limit lasts as long as the session, so a renewal's short one must not be it.
        let silence = timeout.max(crate::store::connection::DEFAULT_TIMEOUT);
        let connector = Client::connector().with_fail_eagerly().with_connection_timeout(silence);
        // The driver ignores that limit unless the session's is well above it.
        let connector = connector.with_session_timeout(2 * silence);
        let host = &login.hosts[host];
        let client = match login.tls.read_ca()? {
            Some(ca) => {
                let tls = tls_options(&login.tls, &ca)?;
                reactor.run(connector.with_tls(tls).secure_connect(host))
            }
            None => reactor.run(connector.connect(host)),
        };
        let client = client?.map_err(explain)?;
        // The session has to answer the server's heartbeats between requests.
        reactor.keep_running()?;
        let mut own = OPEN;
        if let Some(credentials) = &login.credentials {
            // Not sent along with the connection request: a Netty server can answer it first,
            // which breaks the handshake.
            reactor.run(client.auth("digest", credentials.as_bytes()))?.map_err(explain)?;
            own = CreateMode::Persistent.with_acls(Acls::creator_all());
        }
        Ok(Self { client, reactor, root: login.root.clone(), own })
    }

    fn path(&self, folder: &str, name: &str) -> Result<String> {
        Ok(format!("{}/flakegen/{folder}/{}", self.root, paths::segment(name)?))
    }

    fn leaf_folder(&self, service: &str) -> Result<String> {
        Ok(format!("{}/snowflake/{}/forever", self.root, paths::segment(service)?))
    }

    /// Waits for `request`. `None` if the node is missing, exists already or has changed, whichever was not
    /// expected.
    fn run<T>(
        &self,
        request: impl Future<Output = std::result::Result<T, ZkError>>,
    ) -> Result<Option<T>> {
        match self.reactor.run(request)? {
            Err(ZkError::NoNode | ZkError::NodeExists | ZkError::BadVersion) => Ok(None),
            outcome => outcome.map(Some).map_err(explain),
        }
    }

    fn exists(&self, path: &str) -> Result<bool> {
        Ok(path.is_empty() || self.run(self.client.check_stat(path))?.flatten().is_some())
    }

    /// The identity of the store: when the node `folder` was made. An election keeps that, and a copy of the tree
    /// does not.
    fn identify(&self, folder: &str) -> Result<Option<Server>> {
        let path = format!("{}/flakegen/{folder}", self.root);
        let stat = self.run(self.client.check_stat(&path))?.flatten();
        Ok(stat.map(|stat| Server::new(&format!("{}/{}", stat.czxid, stat.ctime))))
    }

    /// Creates the nodes of `path` that are missing, and only those, since a parent may be read-only.
    fn make_path(&self, path: &str, options: &CreateOptions<'_>) -> Result<()> {
        if self.exists(path)? {
            return Ok(());
        }
        self.make_path(path.rsplit_once('/').unwrap_or_default().0, options)?;
        // The URL's path may be shared with Leaf and others, so it stays open.
        let options = if path.len() > self.root.len() { options } else { &OPEN };
        let created = self.run(self.client.create(path, b"", options));
        created.map(drop).map_err(|error| error.within(format_args!("cannot create {path}")))
    }

    /// Waits for `read`, once the member has caught up with the leader. One that lags would show
    /// a store that seems to have gone back.
    fn fresh<T, F: Future<Output = std::result::Result<T, ZkError>>>(
        &self,
        read: impl FnOnce() -> F,
    ) -> Result<Option<T>> {
        self.run(async {
            self.client.sync("/").await?;
            read().await
        })
    }

    /// Replaces the data of a node that still has `version`.
    fn add_replace(
        &self,
        writer: &mut MultiWriter<'_>,
        path: &str,
        data: &[u8],
        version: i32,
    ) -> Result<()> {
        match replacement(version) {
            Replacement::Set => writer.add_set_data(path, data, Some(version)),
            Replacement::Recreate => writer
                .add_delete(path, Some(version))
                .and_then(|()| writer.add_create(path, data, &self.own)),
            Replacement::Unsafe => {
                let message = format!(
                    "the version of {path} has wrapped to -1, which cannot be compared; stop its \
                     users and set its data once more"
                );
                return Err(Error::new(ErrorKind::StoreData, message));
            }
        }
        .map_err(explain)
    }

    fn commit(&self, mut writer: MultiWriter<'_>) -> Result<bool> {
        Ok(self.run(async { Ok(writer.commit().await?) })?.is_some())
    }

    fn children(&self, path: &str) -> Result<Vec<String>> {
        Ok(self.fresh(|| self.client.list_children(path))?.unwrap_or_default())
    }

    /// Each slot's node, if it exists.
    fn nodes(&self, folder: &str, slots: &[i64]) -> Result<Vec<Option<Znode>>> {
        let mut replies = Vec::new();
        for chunk in slots.chunks(READS_PER_REQUEST) {
            let mut reader = self.client.new_multi_reader();
            chunk
                .iter()
                .try_for_each(|slot| reader.add_get_data(&format!("{folder}/{slot}")))
                .map_err(explain)?;
            // Sent now and awaited below, so that all chunks share one round trip.
            replies.push(reader.commit());
        }
        let mut nodes = Vec::new();
        for reply in replies {
            for result in self.reactor.run(reply)?.map_err(explain)? {
                nodes.push(match result {
                    MultiReadResult::Data { data, stat } => Some((data, stat.version)),
                    MultiReadResult::Error { err } if err != ZkError::NoNode => {
                        return Err(explain(err));
                    }
                    _ => None,
                });
            }
        }
        Ok(nodes)
    }
}

/// How a node's data is replaced. Its version is a 32-bit count that wraps, and -1 would match any.
#[derive(Debug, PartialEq, Eq)]
enum Replacement {
    Set,
    /// Starts the node's versions again, long before they can reach -1.
    Recreate,
    Unsafe,
}

fn replacement(version: i32) -> Replacement {
    match version {
        ANY_VERSION => Replacement::Unsafe,
        i32::MAX | ..ANY_VERSION => Replacement::Recreate,
        0.. => Replacement::Set,
    }
}

fn tls_options(tls: &Tls, ca: &str) -> Result<TlsOptions> {
    tls::provider();
    let mut options = TlsOptions::new().with_pem_ca(ca);
    if let Some((cert, key)) = tls.read_identity()? {
        options = options.and_then(|options| options.with_pem_identity(&cert, &key));
    }
    let options = options.map_err(|_| Error::config("tls_ca, tls_cert and tls_key must be PEM"))?;
    if tls.checks_name() {
        return Ok(options);
    }
    // SAFETY: no memory is at stake. The driver marks this so that it is never done unasked.
    Ok(unsafe { options.with_no_hostname_verification() })
}

fn explain(error: ZkError) -> Error {
    match error {
        ZkError::BadArguments(why) => Error::config(*why),
        ZkError::NoHosts => Error::store(
            "the server took no connection, has no leader, or failed TLS (see tls_ca, tls_cert and \
             tls_check_name)",
        ),
        ZkError::NoAuth => Error::store(error).with_fault(Fault::Denied),
        ZkError::AuthFailed | ZkError::InvalidAcl => Error::store_refused(error),
        _ => Error::store(error),
    }
}

impl Backend for ZooKeeper {
    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        self.identify("workers")
    }

    /// ZooKeeper shows its clock only as the time of a write.
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        let path = format!("{}/flakegen", self.root);
        let touch = || self.run(self.client.set_data(&path, b"", None));
        let stat = match touch()? {
            None => self.make_path(&path, &self.own).and_then(|()| touch())?,
            stat => stat,
        };
        Ok(stat.map(|stat| stat.mtime.unsigned_abs()))
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.children(&format!("{}/flakegen/workers", self.root))
    }

    fn read(&mut self, namespace: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let folder = self.path("workers", namespace)?;
        let present: Vec<i64> = if slots.end.saturating_sub(slots.start) <= 64 {
            // This only catches up with the leader. The reads follow.
            self.fresh(|| std::future::ready(Ok(())))?;
            slots.collect()
        } else {
            let all = self.children(&folder)?.into_iter().filter_map(|name| name.parse().ok());
            all.filter(|slot| slots.contains(slot)).collect()
        };
        let nodes = self.nodes(&folder, &present)?;
        Ok(present
            .into_iter()
            .zip(nodes)
            .filter_map(|(slot, node)| Some((slot, node?.0)))
            .collect())
    }

    fn compare_and_swap(
        &mut self,
        namespace: &str,
        expected: &[Expected],
        new: &[u8],
    ) -> Result<bool> {
        let folder = self.path("workers", namespace)?;
        if expected.iter().any(|(_, old)| old.is_none()) {
            self.make_path(&folder, &self.own)?;
        }
        let slots: Vec<_> = expected.iter().map(|(slot, _)| *slot).collect();
        let mut writer = self.client.new_multi_writer();
        for ((slot, old), node) in expected.iter().zip(self.nodes(&folder, &slots)?) {
            let path = format!("{folder}/{slot}");
            match (old, node) {
                (None, None) => writer.add_create(&path, new, &self.own).map_err(explain),
                (Some(old), Some((data, version))) if *old == data => {
                    self.add_replace(&mut writer, &path, new, version)
                }
                _ => return Ok(false),
            }?;
        }
        self.commit(writer)
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.reactor.timeout = timeout;
    }
}

impl Connection for ZooKeeper {
    fn counter_server(&mut self, _: &CounterKey) -> Result<Option<Server>> {
        self.identify("counters")
    }

    fn has_leaf_service(&mut self, service: &str) -> Result<bool> {
        self.exists(&self.leaf_folder(service)?)
    }

    /// Java Leaf fails on any other child of `forever`, and on any other field in the data.
    fn touch_leaf_node(
        &mut self,
        service: &str,
        address: SocketAddrV4,
        now_millis: u64,
    ) -> Result<(u64, Option<u64>)> {
        let folder = self.leaf_folder(service)?;
        let (ip, port, prefix) = (address.ip(), address.port(), format!("{address}-"));
        let data = format!(r#"{{"ip":"{ip}","port":"{port}","timestamp":{now_millis}}}"#);

        let suffix = |name: String| name.strip_prefix(&prefix)?.parse::<u64>().ok();
        let Some(worker) = self.children(&folder)?.into_iter().filter_map(suffix).min() else {
            self.make_path(&folder, &OPEN)?;
            let sequential = CreateMode::PersistentSequential.with_acls(Acls::anyone_all());
            let created = self.reactor.run(self.client.create(
                &format!("{folder}/{prefix}"),
                data.as_bytes(),
                &sequential,
            ));
            return Ok((created?.map_err(explain)?.1.into_i64().unsigned_abs(), None));
        };
        let path = format!("{folder}/{prefix}{worker:010}");
        let (old, stat) = self.reactor.run(self.client.get_data(&path))?.map_err(explain)?;
        let old = serde_json::from_slice::<serde_json::Value>(&old)
            .ok()
            .and_then(|old| old["timestamp"].as_u64());
        let timestamp = old.ok_or_else(|| record::damaged().within(&path))?;
        if timestamp < now_millis && stat.version != ANY_VERSION {
            self.run(self.client.set_data(&path, data.as_bytes(), Some(stat.version)))?;
        }
        Ok((worker, Some(timestamp)))
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.children(&format!("{}/flakegen/counters", self.root))
    }

    fn counter(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<StoredCounter>> {
        Ok(self.read_counter(name)?.map(|node| node.0))
    }

    fn create_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        new: StoredCounter,
    ) -> Result<()> {
        self.swap_counter(name, None, new).map(drop)
    }

    fn advance_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        by: Advance,
    ) -> Result<Option<u64>> {
        advance_by_swap(self, name, by)
    }
}

impl SwapsCounters for ZooKeeper {
    type Version = i32;

    fn read_counter(&mut self, name: &str) -> Result<Option<(StoredCounter, i32)>> {
        let path = &self.path("counters", name)?;
        let decode = |(data, stat): (Vec<u8>, Stat)| {
            Ok((StoredCounter::decode(&data).map_err(|error| error.within(path))?, stat.version))
        };
        self.fresh(|| self.client.get_data(path))?.map(decode).transpose()
    }

    fn swap_counter(&mut self, name: &str, old: Option<i32>, new: StoredCounter) -> Result<bool> {
        let (path, mut writer) = (self.path("counters", name)?, self.client.new_multi_writer());
        let Some(version) = old else {
            self.make_path(&format!("{}/flakegen/counters", self.root), &self.own)?;
            return Ok(self.run(self.client.create(&path, &new.encode(), &self.own))?.is_some());
        };
        self.add_replace(&mut writer, &path, &new.encode(), version)?;
        self.commit(writer)
    }
}

#[test]
fn a_version_is_started_again_before_it_wraps_and_minus_one_is_never_sent() {
    use Replacement::{Recreate, Set, Unsafe};
    let versions = [0, i32::MAX - 1, i32::MAX, i32::MIN, -2, -1];
    assert_eq!(versions.map(replacement), [Set, Set, Recreate, Recreate, Recreate, Unsafe]);
}
