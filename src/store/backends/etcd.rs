//! `etcd://`, written on the public trait alone. A record is the key `PREFIX/flakegen/KEY/SLOT`.
//!
//! etcd's leases and watches are not used: a record must outlive its holder.

use std::ops::Range;
use std::time::Duration;

use etcdrs::client::{Put, TransactionCheck, TransactionCheckOp};
use etcdrs::{Client, OperationError};
use futures_util::TryStreamExt;
use tonic::Code;
use tonic::transport::{ClientTlsConfig, Endpoint, Identity};

use super::network::address::{Address, decode, malformed};
use super::network::reactor::Reactor;
use super::network::tls::{self, Tls};
use crate::error::{Error, Fault, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::Target;
use crate::store::plain::Plain;

/// Half of the default `--max-txn-ops`.
const SLOTS_PER_TRANSACTION: usize = 64;

/// What the URL says.
struct Login {
    hosts: Vec<String>,
    root: String,
    credentials: Option<(String, String)>,
    tls: Option<Tls>,
}

pub(crate) fn target(rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let tls = Some(Tls::take(&mut address)?).filter(Tls::is_asked_for);
    address.check_options()?;
    let credentials = match address.user_and_password() {
        (user, Some(password)) => Some((user, password)),
        (user, None) if user.is_empty() => None,
        _ => return Err(malformed("etcd://user:password@host:port,host:port/prefix")),
    };
    let login = Login {
        hosts: address.hosts.iter().map(|host| host.with_port(2379)).collect(),
        root: format!("{}/flakegen/", decode(address.path.trim_end_matches('/'))),
        credentials,
        tls,
    };
    let connect = move |host, timeout| Etcd::connect(&login, host, timeout).map(Plain);
    address.apply_to_ensemble(Target::new("etcd", connect))
}

struct Etcd {
    client: Client,
    reactor: Reactor,
    has_login: bool,
    root: String,
}

impl Etcd {
    fn connect(login: &Login, host: usize, timeout: Duration) -> Result<Self> {
        let scheme = if login.tls.is_some() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!("{scheme}://{}", login.hosts[host]));
        let mut endpoint = endpoint.map_err(|_| malformed("a host name or an IP address"))?;
        if let Some(tls) = &login.tls {
            let mut config = ClientTlsConfig::new();
            if let Some((cert, key)) = tls.read_identity()? {
                config = config.identity(Identity::from_pem(cert, key));
            }
            let secured = endpoint.tls_config_with_verifier(config, tls.verifier(true)?);
            endpoint = secured.map_err(|error| Error::config(Error::store(error).to_string()))?;
        }
        let mut builder = Client::builder().add_endpoint(endpoint).retry_never();
        if let Some((user, password)) = &login.credentials {
            builder = builder.credentials(user, password);
        }
        let reactor = Reactor::new(timeout)?;
        let client = reactor.run(async { builder.build() })?.map_err(Error::store)?;
        let mut etcd = Self {
            client,
            reactor,
            has_login: login.credentials.is_some(),
            root: login.root.clone(),
        };
        // Only a member that is in touch with a leader answers a read.
        etcd.run(etcd.client.get(etcd.root.as_str()).into_future())?;
        etcd.reactor.keep_sockets_from_children();
        Ok(etcd)
    }

    fn run<T, E: OperationError + Send + Sync + 'static>(
        &self,
        request: impl Future<Output = std::result::Result<T, E>>,
    ) -> Result<T> {
        self.reactor.run(request)?.map_err(|error| {
            let lacks_token = error.grpc_status().is_some_and(|status| {
                status.code() == Code::Unauthenticated
                    || status.message().contains("user name is empty")
            });
            if !(lacks_token && self.has_login) {
                return explain(error);
            }
            // The driver logs in when it is refused, and keeps to itself why that failed.
            match self.reactor.run(self.client.authenticate().into_future()) {
                Ok(Ok(_)) => Error::store("the login failed for a moment"),
                Ok(Err(cause)) => explain(cause),
                Err(late) => late,
            }
        })
    }
}

fn explain(error: impl OperationError + Send + Sync + 'static) -> Error {
    let Some(status) = error.grpc_status() else { return Error::store(error) };
    match fault(status.code(), status.message()) {
        Fault::Unreachable => tls::explain(Error::store(error), "tls_ca"),
        fault => Error::store(status.message()).with_fault(fault),
    }
}

fn fault(code: Code, message: &str) -> Fault {
    match code {
        // It shares its code with a database that is full.
        Code::ResourceExhausted if message.contains("too many requests") => Fault::Busy,
        Code::InvalidArgument if message.contains("revision of auth store is old") => Fault::Busy,
        Code::PermissionDenied => Fault::Denied,
        Code::InvalidArgument | Code::Unauthenticated | Code::ResourceExhausted => Fault::Refused,
        _ => Fault::Unreachable,
    }
}

impl Backend for Etcd {
    /// An election loses nothing, but a snapshot is restored into a new cluster.
    fn server(&mut self, _: &str) -> Result<Option<Server>> {
        let reply = self.run(self.client.get(self.root.as_str()).into_future())?;
        Ok(Some(Server::new(&reply.header().cluster_id().get().to_string())))
    }

    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let folder = format!("{}{key}/", self.root);
        // Slots sort as text, so this asks for keys that cover them. `!` sorts before every digit, `.` just after `-`,
        // and `:` just after `9`.
        let [low, high] = [slots.start, slots.end.saturating_sub(1)].map(|slot| slot.to_string());
        let [low, high] = match slots.start {
            _ if low == high || (slots.start >= 0 && low.len() == high.len()) => [low, high + "!"],
            _ if slots.end <= 0 => ["-", "."].map(str::to_owned),
            _ => ["-", ":"].map(str::to_owned),
        };
        let keys = format!("{folder}{low}")..format!("{folder}{high}");
        let records: Vec<_> =
            self.run(async { self.client.list(keys).await?.into_stream().try_collect().await })?;
        let entry = |record: &etcdrs::Record| {
            let slot = str::from_utf8(record.key().get(folder.len()..)?).ok()?.parse().ok()?;
            slots.contains(&slot).then(|| (slot, record.value().to_vec()))
        };
        Ok(records.iter().filter_map(entry).collect())
    }

    fn compare_and_swap(&mut self, key: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let path = |slot: &i64| format!("{}{key}/{slot}", self.root);
        for chunk in expected.chunks(SLOTS_PER_TRANSACTION) {
            let checks = chunk.iter().map(|(slot, old)| match old {
                Some(old) => {
                    TransactionCheck::value(path(slot), TransactionCheckOp::Equal, &old[..])
                }
                None => TransactionCheck::not_present(path(slot)),
            });
            let puts = chunk.iter().map(|(slot, _)| Put::new(path(slot)).value(new).into());
            let transaction = self.client.transaction().when(checks).and_then(puts);
            if !self.run(async { transaction.commit().await })?.succeeded() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        let paths: Vec<_> = self.run(async {
            let all = self.client.list_prefix(self.root.as_str()).keys_only();
            all.await?.into_stream().try_collect().await
        })?;
        let key = |path: &etcdrs::KeyWithMetadata| {
            let path = str::from_utf8(path.key().get(self.root.len()..)?).ok()?;
            Some(path.rsplit_once('/')?.0.to_owned())
        };
        let keys: std::collections::BTreeSet<_> = paths.iter().filter_map(key).collect();
        Ok(keys.into_iter().collect())
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.reactor.timeout = timeout;
    }
}

#[test]
fn a_busy_etcd_is_tried_again_and_a_full_one_is_not() {
    let messages = ["etcdserver: too many requests", "etcdserver: mvcc: database space exceeded"];
    assert_eq!(
        messages.map(|text| fault(Code::ResourceExhausted, text)),
        [Fault::Busy, Fault::Refused]
    );
}
