//! From a `redis://` URL to the server that holds a key: alone, behind Sentinel, or in a cluster.
//!
//! The `redis` crate's clients for those two make their own connections, which [`node`] rules out.
//! They would also hide which node took a write, and `WAIT` must follow on that same connection.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use redis::{Cmd, FromRedisValue, cmd};

use super::node::{self, Credentials, Facts, Node};
use crate::error::{Error, Fault, Quoted, Result};
use crate::store::backends::network::UNKNOWN_SERVER;
use crate::store::backends::network::address::{Address, Host, decode, malformed};
use crate::store::backends::network::tls::Tls;

use crate::sys::fork::with_lock;

const PORT: u16 = 6379;
const SENTINEL_PORT: u16 = 26379;
const MAX_REDIRECTS: usize = 5;

/// What the URL says.
pub(super) struct Login {
    hosts: Vec<Host>,
    credentials: Credentials,
    database: u64,
    tls: Option<Tls>,
    allow_volatile: bool,
    /// How many replicas must acknowledge each write.
    wait_replicas: u64,
    /// The primary's name, and the Sentinels' own login.
    sentinel: Option<(String, Credentials)>,
    /// A cluster's members as last seen, for when the URL's own are gone.
    members: Mutex<Vec<Host>>,
}

impl Login {
    pub(super) fn parse(scheme: &str, address: &mut Address<'_>) -> Result<Self> {
        let tls = Tls::take(address)?;
        if tls.is_asked_for() && !scheme.starts_with("rediss") {
            return Err(malformed("rediss:// with ssl_ca_certs and the other TLS options"));
        }
        let allow_volatile = address.take(&["allow_volatile"]).is_some_and(|value| value == "true");
        let wait_replicas = address.take(&["wait_replicas"]).map_or(Ok(0), |count| count.parse());
        let mut path = address.path.trim_matches('/');
        let mut sentinel = None;
        if scheme.ends_with("sentinel") {
            let name;
            (name, path) = path.split_once('/').unwrap_or((path, ""));
            if name.is_empty() {
                return Err(malformed("redis+sentinel://:password@host:port,host:port/name/db"));
            }
            let user = address.take(&["sentinel_username"]).unwrap_or_default();
            sentinel = Some((decode(name), (user, address.take_exact(&["sentinel_password"]))));
        }
        address.check_options()?;
        let database = if path.is_empty() { Ok(0) } else { path.parse() };
        Ok(Self {
            hosts: address.hosts.clone(),
            credentials: address.user_and_password(),
            database: database.map_err(|_| malformed("a database's number after the host"))?,
            tls: scheme.starts_with("rediss").then_some(tls),
            allow_volatile,
            wait_replicas: wait_replicas.map_err(|_| malformed("a number as wait_replicas"))?,
            sentinel,
            members: Mutex::default(),
        })
    }

    /// Connects to `host` and logs in. It refuses a server that could forget a write, unless the URL allows that.
    fn open(&self, host: &Host, timeout: Duration) -> Result<Link> {
        let mut node = Node::connect(host, PORT, self.tls.as_ref(), timeout)?;
        node.log_in(&self.credentials)?;
        if self.database != 0 {
            node.run::<()>(cmd("SELECT").arg(self.database))?;
        }
        let info = node.run(&cmd("INFO"))?;
        let facts = node.read_facts(&info, None)?;
        if !facts.is_cluster
            && !facts.is_primary
            && (self.hosts.len() > 1 || self.sentinel.is_some())
        {
            return Err(Error::store("the server is a replica"));
        }
        let risk = match (facts.persists, facts.evicts) {
            (false, _) if !self.allow_volatile => "does not persist (set appendonly yes)",
            (_, true) if !self.allow_volatile => "evicts keys (set maxmemory-policy noeviction)",
            _ => return Ok(Link { host: host.clone(), node, facts }),
        };
        Err(Error::config(format!(
            "this Redis {risk}, so it could forget a write and repeat IDs; add ?allow_volatile=true \
             to the URL to take that risk"
        )))
    }

    /// As `open`, but turns to the cluster's other members if `host` fails.
    fn open_any_member(&self, host: &Host, timeout: Duration) -> Result<Link> {
        let open = |host: &Host| self.open(host, timeout);
        open(host).or_else(|error| {
            let members = with_lock(&self.members, |members| members.clone());
            members
                .iter()
                .filter(|&other| other != host)
                .find_map(|other| open(other).ok())
                .ok_or(error)
        })
    }
}

/// A connection to one server, and what that server last said about itself.
pub(super) struct Link {
    host: Host,
    pub node: Node,
    pub facts: Facts,
}

/// Sends each command to the server that has its key.
pub(super) struct Router {
    login: Arc<Login>,
    timeout: Duration,
    /// The first is the one that the URL led to.
    links: Vec<Link>,
    /// In a cluster, the index of the node that each key was last found on.
    node_of_key: HashMap<String, usize>,
    sentinel: Option<Node>,
}

impl Router {
    pub(super) fn connect(login: &Arc<Login>, host: usize, timeout: Duration) -> Result<Self> {
        let (mut host, mut sentinel) = (login.hosts[host].clone(), None);
        if let Some((name, credentials)) = &login.sentinel {
            let node =
                sentinel.insert(Node::connect(&host, SENTINEL_PORT, login.tls.as_ref(), timeout)?);
            node.log_in(credentials)?;
            host = primary(node, name)?;
        }
        let first = login.open_any_member(&host, timeout)?;
        let is_cluster = first.facts.is_cluster;
        let (login, node_of_key) = (Arc::clone(login), HashMap::new());
        let mut router = Self { login, timeout, links: vec![first], node_of_key, sentinel };
        if is_cluster && let Ok(members) = router.members() {
            let hosts = members.into_iter().map(|member| member.0).collect();
            with_lock(&router.login.members, |members| *members = hosts);
        }
        Ok(router)
    }

    pub(super) fn set_timeout(&mut self, timeout: Duration) {
        if std::mem::replace(&mut self.timeout, timeout) != timeout {
            let nodes = self.links.iter().map(|link| &link.node);
            nodes.chain(&self.sentinel).for_each(|node| node.set_timeout(timeout));
        }
    }

    pub(super) fn first(&mut self) -> &mut Link {
        &mut self.links[0]
    }

    /// Runs a command on `key`, and returns the index of the node that served it.
    fn route<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<(T, usize)> {
        let mut index = self.node_of_key.get(key).copied().unwrap_or(0);
        for _ in 0..MAX_REDIRECTS {
            let reply = self.links[index].node.send(command);
            let Some((error, (place, _))) =
                reply.as_ref().err().and_then(|e| Some((e, e.redirect_node()?)))
            else {
                return Ok((node::decode(reply)?, index));
            };
            index = self.index_of(&Host::parse(place)?)?;
            if error.code() == Some("ASK") {
                // The key's slot is on its way there.
                self.links[index].node.run::<()>(&cmd("ASKING"))?;
            } else {
                self.node_of_key.insert(key.to_owned(), index);
            }
        }
        Err(Error::store("the cluster's nodes disagree on which of them has a key"))
    }

    /// Runs a command on `key`, without waiting for replicas.
    pub(super) fn run<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T> {
        Ok(self.route(key, command)?.0)
    }

    /// As `run`, for a write. It returns once as many replicas have it as the URL asks for.
    pub(super) fn write<T: FromRedisValue>(&mut self, key: &str, command: &Cmd) -> Result<T> {
        // A primary that has been replaced goes on taking writes for some seconds.
        if let (Some(sentinel), Some((name, _))) = (&mut self.sentinel, &self.login.sentinel)
            && primary(sentinel, name)? != self.links[0].host
        {
            return Err(Error::store("Sentinel has chosen another primary"));
        }
        let (reply, index) = self.route(key, command)?;
        if let wanted @ 1.. = self.login.wait_replicas {
            let millis = (self.timeout / 2).as_millis() as u64;
            let count: u64 = self.links[index].node.run(cmd("WAIT").arg(wanted).arg(millis))?;
            if count < wanted {
                let message = format!(
                    "only {count} replicas acknowledged a write, and wait_replicas is {wanted}"
                );
                return Err(Error::store(message).with_fault(Fault::Busy));
            }
        }
        Ok(reply)
    }

    /// Runs `probe` on `key`, and reads the facts of its node anew, since a proxy can change the
    /// server under an open connection.
    pub(super) fn fresh_facts<T: FromRedisValue>(
        &mut self,
        key: &str,
        probe: &Cmd,
    ) -> Result<(&Facts, Result<T>)> {
        let index = if self.first().facts.is_cluster {
            self.route::<redis::Value>(key, probe)?.1
        } else {
            0
        };
        let Link { node, facts, .. } = &mut self.links[index];
        let reply = node.refresh_and_run(facts, probe)?;
        Ok((facts, node::decode(reply)))
    }

    /// The keys that start with `prefix`, on every primary.
    pub(super) fn scan(&mut self, prefix: &str) -> Result<Vec<String>> {
        let members = match self.first().facts.is_cluster {
            true => self.members()?,
            false => vec![(self.links[0].host.clone(), true)],
        };
        let mut keys = Vec::new();
        for (host, _) in members.iter().filter(|(_, serves_keys)| *serves_keys) {
            let (index, mut cursor) = (self.index_of(host)?, Some(0));
            while let Some(from) = cursor {
                let mut scan = cmd("SCAN");
                scan.arg(from).arg("MATCH").arg(format!("{prefix}*")).arg("COUNT").arg(1000);
                let (next, found): (u64, Vec<String>) = self.links[index].node.run(&scan)?;
                keys.extend(found);
                cursor = Some(next).filter(|&next| next != 0);
            }
        }
        Ok(keys)
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let facts = &self.links[0].facts;
        let risks = [
            (!facts.persists, "appendonly is off, so a restart loses writes"),
            (facts.run_id.is_empty(), UNKNOWN_SERVER),
            (facts.evicts, "maxmemory-policy can evict records"),
            (
                facts.persists && facts.syncs == Some(false),
                "appendfsync is not always, or no-appendfsync-on-rewrite is on, so a power cut can lose writes",
            ),
            (
                facts.has_replicas && self.login.wait_replicas == 0,
                "the server has replicas and the URL no wait_replicas, so a fail-over can lose writes; \
                 new leases then wait, and counters stop until they are resumed",
            ),
        ];
        risks.into_iter().filter(|risk| risk.0).map(|risk| risk.1.to_owned()).collect()
    }

    /// A cluster's nodes, and whether each serves keys.
    fn members(&mut self) -> Result<Vec<(Host, bool)>> {
        let lines: String = self.first().node.run(cmd("CLUSTER").arg("NODES"))?;
        let member = |line: &str| {
            // The id, IP:PORT@BUS[,NAME], six more fields, and then the slots.
            let fields: Vec<_> = line.split(' ').collect();
            let (place, rest) = fields.get(1)?.split_once('@')?;
            let mut host = Host::parse(place).ok()?;
            if let Some(name) = rest.split(',').nth(1).filter(|name| !name.is_empty()) {
                name.clone_into(&mut host.name);
            }
            Some((host, fields.len() > 8))
        };
        Ok(lines.lines().filter_map(member).collect())
    }

    /// The index in `links` of the connection to `host`, which is opened if there is none.
    fn index_of(&mut self, host: &Host) -> Result<usize> {
        // A node that does not know its own address leaves it out.
        let name = if host.name.is_empty() { &self.links[0].host.name } else { &host.name };
        let host = Host { name: name.clone(), port: host.port };
        if let Some(index) = self.links.iter().position(|link| link.host == host) {
            return Ok(index);
        }
        let opened = self.login.open(&host, self.timeout)?;
        self.links.push(opened);
        Ok(self.links.len() - 1)
    }
}

/// Asks a Sentinel where the primary called `name` is.
fn primary(sentinel: &mut Node, name: &str) -> Result<Host> {
    let found = sentinel
        .run::<Option<(String, u16)>>(cmd("SENTINEL").arg("get-master-addr-by-name").arg(name));
    let found = found.map_err(|error| match error.to_string().contains("NOAUTH") {
        true => error.within("Sentinel wants a login; add sentinel_password to the URL"),
        false => error,
    })?;
    let (name, port) = found
        .ok_or_else(|| Error::config(format!("Sentinel knows no primary {}", Quoted(name))))?;
    Ok(Host { name, port: Some(port) })
}
