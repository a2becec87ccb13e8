//! One connection to one Redis process.
//!
//! The `redis` crate packs commands and parses replies. The socket is ours, since the crate's own
//! connections take no verifier of certificates. They would refuse a self-signed one that calls
//! itself a CA, as `openssl req -x509` makes them, which the other stores and the fault tests accept.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use redis::{Cmd, FromRedisValue, InfoDict, Parser, RedisError, RedisResult, Value, cmd};

use crate::error::{Error, Fault, Result};
use crate::store::backends::network::address::{Host, malformed};
use crate::store::backends::network::if_allowed;
use crate::store::backends::network::tls::{self, Tls};
use crate::store::record;
use crate::store::server::Server;
use crate::sys::fork::ParentOnly;

/// The user, which may be empty, and the password.
pub(super) type Credentials = (String, Option<String>);

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

/// A connection to one Redis process, or to a Sentinel.
pub(super) struct Node {
    /// A second descriptor of the stream's socket, for setting its timeouts.
    socket: TcpStream,
    /// The socket itself, or TLS over it.
    stream: Box<dyn Stream>,
    parser: Parser,
    _parent_only: [ParentOnly; 2],
}

impl Node {
    pub(super) fn connect(
        host: &Host,
        port: u16,
        tls: Option<&Tls>,
        timeout: Duration,
    ) -> Result<Self> {
        let tls = tls.map(|tls| tls.config(true)).transpose()?;
        let addresses = (host.name.as_str(), host.port.unwrap_or(port)).to_socket_addrs();
        let mut socket = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in addresses.map_err(Error::store)? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, timeout));
        }
        let (first, socket) = ParentOnly::open(|| socket).map_err(Error::store)?;
        socket.set_nodelay(true).map_err(Error::store)?;
        let (second, stream) = ParentOnly::open(|| socket.try_clone()).map_err(Error::store)?;
        let mut stream: Box<dyn Stream> = Box::new(stream);
        if let Some(tls) = tls {
            let name = host.name.clone().try_into().map_err(|_| malformed("a valid host name"))?;
            let session =
                rustls::ClientConnection::new(Arc::new(tls), name).map_err(Error::store)?;
            stream = Box::new(rustls::StreamOwned::new(session, stream));
        }
        let node = Self { socket, stream, parser: Parser::new(), _parent_only: [first, second] };
        node.set_timeout(timeout);
        Ok(node)
    }

    pub(super) fn log_in(&mut self, (user, password): &Credentials) -> Result<()> {
        let Some(password) = password.as_ref().filter(|password| !password.is_empty()) else {
            // A user with `nopass` takes any password. Any other name leaves the default user.
            let is_named = !user.is_empty() && user != "default";
            return if is_named {
                if_allowed(self.run(cmd("AUTH").arg(user).arg("")))
            } else {
                Ok(())
            };
        };
        match self.run(cmd("AUTH").arg(Some(user).filter(|user| !user.is_empty())).arg(password)) {
            // Redis 5 has no users, and URLs for it often name one all the same.
            Err(error) if error.to_string().contains("wrong number of arguments") => {
                self.run(cmd("AUTH").arg(password))
            }
            outcome => outcome,
        }
    }

    pub(super) fn set_timeout(&self, timeout: Duration) {
        self.socket.set_read_timeout(Some(timeout)).ok();
        self.socket.set_write_timeout(Some(timeout)).ok();
    }

    pub(super) fn send(&mut self, command: &Cmd) -> RedisResult<Value> {
        self.write(&command.get_packed_command())?;
        self.reply()
    }

    fn write(&mut self, packed: &[u8]) -> io::Result<()> {
        self.stream.write_all(packed)?;
        self.stream.flush()
    }

    fn reply(&mut self) -> RedisResult<Value> {
        self.parser.parse_value(&mut self.stream)?.extract_error()
    }

    pub(super) fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        decode(self.send(command))
    }

    /// Reads the server's facts anew, and runs `command` in the same round trip.
    pub(super) fn refresh_and_run(
        &mut self,
        facts: &mut Facts,
        command: &Cmd,
    ) -> Result<RedisResult<Value>> {
        let both = [&cmd("INFO"), command].map(Cmd::get_packed_command).concat();
        self.write(&both).map_err(Error::store)?;
        let (info, reply) = (decode(self.reply())?, self.reply());
        *facts = self.read_facts(&info, Some(facts))?;
        Ok(reply)
    }

    /// Only a new process is asked for its settings, which are otherwise taken from `earlier`.
    pub(super) fn read_facts(&mut self, info: &InfoDict, earlier: Option<&Facts>) -> Result<Facts> {
        let text = |name: &str| info.get::<String>(name).unwrap_or_default();
        let (own_address, syncs) = match earlier.filter(|earlier| earlier.run_id == text("run_id"))
        {
            Some(earlier) => (earlier.own_address.clone(), earlier.syncs),
            None => (self.own_address()?, self.syncs()?),
        };
        let was_promoted = text("master_replid2").contains(|digit| digit != '0');
        Ok(Facts {
            run_id: text("run_id"),
            own_address,
            is_cluster: text("cluster_enabled") == "1",
            is_primary: text("role") != "slave",
            promotion: if was_promoted { text("master_replid") } else { String::new() },
            has_replicas: info.get::<u64>("connected_slaves").is_some_and(|count| count > 0),
            persists: text("aof_enabled") == "1",
            evicts: text("maxmemory") != "0" && text("maxmemory_policy").starts_with("allkeys"),
            syncs,
            // Redis subtracts two whole seconds, which can be one too many.
            uptime: Duration::from_secs(
                info.get("uptime_in_seconds").unwrap_or(0_u64).saturating_sub(1),
            ),
        })
    }

    fn own_address(&mut self) -> Result<Option<String>> {
        let client: Option<String> = if_allowed(self.run(cmd("CLIENT").arg("INFO")))?;
        Ok(client
            .and_then(|text| Some(text.split_once(" laddr=")?.1.split(' ').next()?.to_owned())))
    }

    fn syncs(&mut self) -> Result<Option<bool>> {
        let mut setting = |name: &str| -> Result<Option<String>> {
            Ok(if_allowed(self.run::<Vec<String>>(cmd("CONFIG").arg("GET").arg(name)))?.pop())
        };
        let (fsync, pauses) = (setting("appendfsync")?, setting("no-appendfsync-on-rewrite")?);
        Ok(fsync.map(|fsync| fsync == "always" && pauses.as_deref() != Some("yes")))
    }
}

/// What a server says about itself: which one it is, and whether it can lose writes.
#[derive(Clone)]
pub(super) struct Facts {
    /// The id of the process, which is new at each start.
    pub run_id: String,
    /// The address that the server listens on, which outlasts a restart and differs on a replica.
    pub own_address: Option<String>,
    pub is_cluster: bool,
    pub is_primary: bool,
    /// `master_replid` if the server recalls a promotion, which `master_replid2` shows, and otherwise empty. Redis also
    /// changes that id with no fail-over, but then it clears `master_replid2`.
    pub promotion: String,
    pub has_replicas: bool,
    pub persists: bool,
    pub evicts: bool,
    /// Whether each write is on disk before its reply. `None` if the server does not say.
    pub syncs: Option<bool>,
    uptime: Duration,
}

impl Facts {
    pub(super) fn server(&self, id: Option<&str>, is_restart: bool) -> Server {
        let server = if self.run_id.is_empty() {
            Server::unknown()
        } else {
            Server::with_history(id, Some(&self.promotion))
        };
        let (restarted, started_empty) =
            (is_restart.then_some(self.uptime), (!self.persists).then_some(self.uptime));
        Server { restarted, started_empty, ..server }
    }
}

pub(super) fn decode<T: FromRedisValue>(reply: RedisResult<Value>) -> Result<T> {
    let unexpected = |_| Error::store_refused("an unexpected reply; is this a Redis?");
    redis::from_redis_value(reply.map_err(explain)?).map_err(unexpected)
}

fn explain(error: RedisError) -> Error {
    let is_passing = [
        "LOADING",
        "READONLY",
        "MASTERDOWN",
        "CLUSTERDOWN",
        "TRYAGAIN",
        "BUSY",
        "NOREPLICAS",
        "MOVED",
        "ASK",
    ];
    let text = error.to_string();
    match error.code() {
        _ if error.is_timeout() => Error::store(io::Error::from(io::ErrorKind::TimedOut)),
        _ if text.contains("WRONGTYPE") => record::damaged().within("a key has another type"),
        // Inside a script, the code comes in the middle of the text.
        _ if text.to_ascii_uppercase().contains("NOPERM") => {
            Error::store(text).with_fault(Fault::Denied)
        }
        // The server repeats a command that it does not know, with its arguments.
        Some(_) if text.contains("unknown command") => {
            Error::store_refused("the server does not know a command; is it a Sentinel or a proxy?")
        }
        Some(code)
            if !is_passing.contains(&code)
                && !text.contains("READONLY")
                && !text.contains("max number") =>
        {
            Error::store_refused(text)
        }
        _ => tls::explain(Error::store(error), "ssl_ca_certs"),
    }
}
