//! `zk://`. A record is a persistent node, changed by its version. Sessions carry no meaning.

use std::net::SocketAddrV4;
use std::ops::Range;
use std::time::Duration;

use zookeeper_client::{
    Acls, Client, CreateMode, CreateOptions, MultiReadResult, Stat, TlsOptions,
};

use super::address::{Address, decode, malformed, prepare_tls, read_ca};
use super::backend::{Backend, Expected, Slot, failure};
use super::counter::{Advance, Counter, CounterKey};
use super::reactor::Reactor;
use super::url::Target;
use super::{path_segment, record};
use crate::error::{Error, Result};

type ZkError = zookeeper_client::Error;
/// Data and version.
type Node = (Vec<u8>, i32);

const OPEN: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());
/// Each race that is lost is one that a rival won, so this is reached only in a huge crowd.
const MAX_RACES: usize = 200;
/// Keeps a request under the server's limit of 1 MB.
const READS_PER_REQUEST: usize = 2048;

#[derive(Clone)]
struct Settings {
    hosts: String,
    root: String,
    /// `user:password`, for the digest scheme.
    login: Option<String>,
    ca: Option<String>,
    timeout: Duration,
}

pub(super) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let ca = address.take(&["tls_ca"]).as_deref().map(read_ca).transpose()?;
    let (login, place) = address.location.rsplit_once('@').unwrap_or(("", address.location));
    let (hosts, root) = place.split_at(place.find('/').unwrap_or(place.len()));
    if hosts.is_empty() || !address.options.is_empty() || !(login.is_empty() || login.contains(':'))
    {
        return Err(malformed(
            "zk://user:password@host:port,host:port/path, with only the options timeout and tls_ca",
        ));
    }
    let settings = Settings {
        hosts: hosts.to_owned(),
        root: decode(root.trim_end_matches('/')),
        login: (!login.is_empty()).then(|| decode(login)),
        ca,
        timeout: address.timeout,
    };
    Ok(Target::new("zookeeper", address.timeout, move || ZooKeeper::connect(&settings)))
}

struct ZooKeeper {
    client: Client,
    reactor: Reactor,
    root: String,
    /// With a login, only that login may touch our nodes.
    own: CreateOptions<'static>,
}

impl ZooKeeper {
    fn connect(settings: &Settings) -> Result<Self> {
        // A thread of its own answers the server's heartbeats between requests.
        let reactor = Reactor::new(
            tokio::runtime::Builder::new_multi_thread().worker_threads(1),
            settings.timeout,
        )?;
        let connector =
            Client::connector().with_fail_eagerly().with_connection_timeout(settings.timeout);
        let client = match &settings.ca {
            Some(pem) => {
                prepare_tls();
                let tls = TlsOptions::new().with_pem_ca(pem).map_err(explain)?;
                reactor.run(connector.with_tls(tls).secure_connect(&settings.hosts))
            }
            None => reactor.run(connector.connect(&settings.hosts)),
        };
        let client = client?.map_err(explain)?;
        let mut own = OPEN;
        if let Some(login) = &settings.login {
            // Not sent along with the connection request: a Netty server can answer it first,
            // which breaks the handshake.
            reactor.run(client.auth("digest", login.as_bytes()))?.map_err(explain)?;
            own = CreateMode::Persistent.with_acls(Acls::creator_all());
        }
        Ok(Self { client, reactor, root: settings.root.clone(), own })
    }

    fn path(&self, folder: &str, name: &str) -> Result<String> {
        Ok(format!("{}/flakegen/{folder}/{}", self.root, path_segment(name)?))
    }

    /// `None` if the node is missing, exists already or has changed, whichever was not expected.
    fn run<T>(
        &self,
        request: impl Future<Output = std::result::Result<T, ZkError>>,
    ) -> Result<Option<T>> {
        match self.reactor.run(request)? {
            Err(ZkError::NoNode | ZkError::NodeExists | ZkError::BadVersion) => Ok(None),
            outcome => outcome.map(Some).map_err(explain),
        }
    }

    fn make_path(&self, path: &str, options: &CreateOptions<'_>) -> Result<()> {
        // The URL's path may be shared with Leaf and others, so it stays open.
        if !self.root.is_empty() {
            self.run(self.client.mkdir(&self.root, &OPEN))?;
        }
        self.run(self.client.mkdir(path, options)).map(drop)
    }

    fn children(&self, path: &str) -> Result<Vec<String>> {
        Ok(self.run(self.client.list_children(path))?.unwrap_or_default())
    }

    fn counter_node(&self, path: &str) -> Result<Option<(Counter, i32)>> {
        let decode = |(data, stat): (Vec<u8>, Stat)| {
            Ok((Counter::decode(&data).map_err(|error| error.within(path))?, stat.version))
        };
        self.run(self.client.get_data(path))?.map(decode).transpose()
    }

    /// Each slot's node, if it exists.
    fn nodes(&self, folder: &str, slots: &[Slot]) -> Result<Vec<Option<Node>>> {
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

fn explain(error: ZkError) -> Error {
    match error {
        ZkError::BadArguments(why) => Error::config(*why),
        ZkError::NoHosts => failure(error).within("no server took the connection or passed TLS"),
        _ => failure(error),
    }
}

impl Backend for ZooKeeper {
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

    fn namespaces(&mut self) -> Result<Vec<String>> {
        self.children(&format!("{}/flakegen/workers", self.root))
    }

    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        let folder = self.path("workers", namespace)?;
        let present = self.children(&folder)?.into_iter().filter_map(|name| name.parse().ok());
        let present: Vec<Slot> = present.filter(|slot| slots.contains(slot)).collect();
        let nodes = self.nodes(&folder, &present)?;
        Ok(present
            .into_iter()
            .zip(nodes)
            .filter_map(|(slot, node)| Some((slot, node?.0)))
            .collect())
    }

    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let folder = self.path("workers", namespace)?;
        if expected.iter().any(|(_, old)| old.is_none())
            && self.run(self.client.check_stat(&folder))?.flatten().is_none()
        {
            self.make_path(&folder, &self.own)?;
        }
        let slots: Vec<_> = expected.iter().map(|(slot, _)| *slot).collect();
        let mut writer = self.client.new_multi_writer();
        for ((slot, old), node) in expected.iter().zip(self.nodes(&folder, &slots)?) {
            let path = format!("{folder}/{slot}");
            match (old, node) {
                (None, None) => writer.add_create(&path, new, &self.own),
                (Some(old), Some((data, version))) if *old == data => {
                    writer.add_set_data(&path, new, Some(version))
                }
                _ => return Ok(false),
            }
            .map_err(explain)?;
        }
        Ok(self.run(async { Ok(writer.commit().await?) })?.is_some())
    }

    /// Java Leaf fails on any other child of `forever`, and on any other field in the data.
    fn touch_leaf_node(
        &mut self,
        service: &str,
        address: SocketAddrV4,
        now_millis: u64,
    ) -> Result<(u64, Option<u64>)> {
        let folder = format!("{}/snowflake/{}/forever", self.root, path_segment(service)?);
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
        if timestamp < now_millis {
            self.run(self.client.set_data(&path, data.as_bytes(), Some(stat.version)))?;
        }
        Ok((worker, Some(timestamp)))
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.children(&format!("{}/flakegen/counters", self.root))
    }

    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>> {
        // A follower that lags could otherwise show a counter that seems to have moved back.
        self.run(self.client.sync("/"))?;
        Ok(self.counter_node(&self.path("counters", &key.name)?)?.map(|node| node.0))
    }

    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()> {
        let path = self.path("counters", &key.name)?;
        self.make_path(&format!("{}/flakegen/counters", self.root), &self.own)?;
        self.run(self.client.create(&path, &new.encode(), &self.own)).map(drop)
    }

    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        let path = self.path("counters", &key.name)?;
        for _ in 0..MAX_RACES {
            let Some((mut counter, version)) = self.counter_node(&path)? else { break };
            let Some(first) = counter.advance(by) else { break };
            if self.run(self.client.set_data(&path, &counter.encode(), Some(version)))?.is_some() {
                return Ok(Some(first));
            }
        }
        Ok(None)
    }
}
