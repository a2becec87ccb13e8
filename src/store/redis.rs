//! `redis://` and `rediss://`. A namespace is a hash, changed by a script.

use std::ops::Range;
use std::time::Duration;

use redis::{Client, Cmd, Connection, FromRedisValue, InfoDict, TlsCertificates, cmd};

use super::address::{Address, malformed, prepare_tls, read_ca};
use super::backend::{Backend, Expected, Slot, failure};
use super::counter::{Advance, Counter, CounterKey};
use super::record;
use super::url::Target;
use crate::error::{Error, Result};

const WORKERS: &str = "flakegen:workers:";
const COUNTER: &str = "flakegen:counter:";
/// A hash from each of our counters' names to its step.
const STEPS: &str = "flakegen:steps";

/// ARGV holds the amount, and the lowest and highest value that the key may have. It never creates
/// the key, which would start the series again. Values stay text, since Lua rounds above 2^53.
const ADVANCE: &str = "
    local function at_most(a, b) return a == '-1' or (b ~= '-1' and (#a < #b or (#a == #b and a <= b))) end
    local last = redis.call('GET', KEYS[1])
    if not last or not (last == '-1' or last == '0' or last:find('^[1-9]%d*$')) then return false end
    if not (at_most(ARGV[2], last) and at_most(last, ARGV[3])) then return false end
    redis.call('INCRBY', KEYS[1], ARGV[1])
    return last";

/// ARGV holds the new record, and then each slot with its old record after a `=`, or `-` for none.
const SWAP: &str = "
    for i = 2, #ARGV, 2 do
        local old = redis.call('HGET', KEYS[1], ARGV[i])
        if (old and '=' .. old or '-') ~= ARGV[i + 1] then return 0 end
    end
    for i = 2, #ARGV, 2 do redis.call('HSET', KEYS[1], ARGV[i], ARGV[1]) end
    return 1";

pub(super) fn target(scheme: &str, rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let ca = address.take(&["ssl_ca_certs"]).as_deref().map(read_ca).transpose()?;
    let allow_volatile = address.take(&["allow_volatile"]).is_some_and(|value| value == "true");
    let form = "redis://user:password@host:port/db or rediss://, with only the options timeout, \
                allow_volatile and, for rediss://, ssl_ca_certs";
    if !address.options.is_empty() {
        return Err(malformed(form));
    }
    if scheme == "rediss" {
        prepare_tls();
    }
    let url = address.for_driver(scheme);
    let client = match ca {
        Some(pem) => Client::build_with_tls(
            url,
            TlsCertificates { client_tls: None, root_cert: Some(pem.into()) },
        ),
        None => Client::open(url),
    };
    let (client, timeout) = (client.map_err(|_| malformed(form))?, address.timeout);
    Ok(Target::new("redis", timeout, move || Redis::connect(&client, timeout, allow_volatile)))
}

struct Redis(Connection);

impl Redis {
    fn connect(client: &Client, timeout: Duration, allow_volatile: bool) -> Result<Self> {
        let connection = client.get_connection_with_timeout(timeout).map_err(explain)?;
        connection.set_read_timeout(Some(timeout)).map_err(explain)?;
        connection.set_write_timeout(Some(timeout)).map_err(explain)?;
        let mut redis = Self(connection);
        let info: InfoDict = redis.run(&cmd("INFO"))?;
        let evicts = info.get("maxmemory") != Some(0_u64)
            && info
                .get::<String>("maxmemory_policy")
                .is_some_and(|policy| policy.starts_with("allkeys"));
        let flaw = match (info.get("aof_enabled") == Some(1), evicts) {
            _ if allow_volatile => return Ok(redis),
            (true, false) => return Ok(redis),
            (false, _) => "does not persist (set appendonly yes)",
            (true, true) => "evicts keys (set maxmemory-policy noeviction)",
        };
        Err(Error::config(format!(
            "this Redis {flaw}, so it could forget a write and repeat IDs; add ?allow_volatile=true \
             to the URL to take that risk"
        )))
    }

    fn run<T: FromRedisValue>(&mut self, command: &Cmd) -> Result<T> {
        command.query(&mut self.0).map_err(explain)
    }
}

fn value_key(key: &CounterKey) -> String {
    key.redis_key.clone().unwrap_or_else(|| format!("{COUNTER}{}", key.name))
}

fn explain(error: redis::RedisError) -> Error {
    match error.code() {
        _ if error.is_timeout() => failure(std::io::Error::from(std::io::ErrorKind::TimedOut)),
        Some("WRONGTYPE") => record::damaged().within("a key has another type"),
        _ => failure(error),
    }
}

impl Backend for Redis {
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        let (seconds, _micros): (u64, u64) = self.run(&cmd("TIME"))?;
        Ok(Some(seconds.saturating_mul(1000)))
    }

    fn namespaces(&mut self) -> Result<Vec<String>> {
        let mut scan = cmd("SCAN");
        scan.cursor_arg(0).arg("MATCH").arg(format!("{WORKERS}*")).arg("COUNT").arg(1000);
        let keys = scan.iter::<String>(&mut self.0).map_err(explain)?;
        keys.map(|key| Ok(key.map_err(explain)?.replacen(WORKERS, "", 1))).collect()
    }

    fn read(&mut self, namespace: &str, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        let all: Vec<(String, Vec<u8>)> =
            self.run(cmd("HGETALL").arg(format!("{WORKERS}{namespace}")))?;
        let all = all.into_iter().filter_map(|(slot, record)| Some((slot.parse().ok()?, record)));
        Ok(all.filter(|(slot, _)| slots.contains(slot)).collect())
    }

    fn swap(&mut self, namespace: &str, expected: &[Expected], new: &[u8]) -> Result<bool> {
        let mut command = cmd("EVAL");
        command.arg(SWAP).arg(1).arg(format!("{WORKERS}{namespace}")).arg(new);
        for (slot, old) in expected {
            command.arg(slot).arg(old.as_deref().map_or(b"-".to_vec(), |old| [b"=", old].concat()));
        }
        self.run(&command)
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.run(cmd("HKEYS").arg(STEPS))
    }

    /// Redis's convention: the key holds the last number given out.
    fn counter(&mut self, key: &CounterKey) -> Result<Option<Counter>> {
        let Some(last) = self.run::<Option<Vec<u8>>>(cmd("GET").arg(value_key(key)))? else {
            return Ok(None);
        };
        let step: Option<Vec<u8>> = match key.redis_key {
            None => self.run(cmd("HGET").arg(STEPS).arg(&key.name))?,
            Some(_) => None,
        };
        let integer = |text: Vec<u8>| {
            record::number::<i64>(&String::from_utf8_lossy(&text))
                .map_err(|error| error.within("a counter is not an integer"))
        };
        Ok(Some(Counter {
            next: i128::from(integer(last)?) + 1,
            step: step.map(integer).transpose()?,
        }))
    }

    fn create_counter(&mut self, key: &CounterKey, new: Counter) -> Result<()> {
        if key.redis_key.is_none() {
            self.run::<()>(cmd("HSETNX").arg(STEPS).arg(&key.name).arg(new.step))?;
        }
        self.run(cmd("SETNX").arg(value_key(key)).arg((new.next - 1) as i64))
    }

    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        let last: Option<i64> =
            self.run(cmd("EVAL").arg(ADVANCE).arg(1).arg(value_key(key)).arg(&[
                by.amount,
                by.lowest - 1,
                by.highest - 1,
            ]))?;
        Ok(last.and_then(|last| 1_u64.checked_add_signed(last)))
    }
}
