//! `redis://` and `rediss://`. A namespace is a hash, changed by a script. Each command has one key.

mod node;
mod routing;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use node::Facts;
use redis::cmd;
use routing::{Login, Router};

use super::network::address::Address;
use super::network::if_allowed;
use crate::error::{Error, ErrorKind, Fault, Quoted, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::{Connection, Target};
use crate::store::counter::{Advance, CounterKey, StoredCounter};

const WORKERS: &str = "flakegen:workers:";
const COUNTER: &str = "flakegen:counter:";
/// A hash from each of our counters' names to its step.
const STEPS: &str = "flakegen:steps";
/// A hash with the id that `IDENTIFY` gave this server.
const SERVER: &str = "flakegen:server";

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

/// ARGV holds the slots. The documented permissions have no `HMGET`.
const READ: &str = "
    local records = {}
    for i, slot in ipairs(ARGV) do records[i] = redis.call('HGET', KEYS[1], slot) end
    return records";

/// Redis has no id that outlasts a restart, so this keeps one. ARGV holds the run id, the server's
/// own address, whether it was never promoted, and whether it is durable. It returns the id, and `1` if the
/// previous run was this same server's.
const IDENTIFY: &str = "
    local function get(field) return redis.call('HGET', KEYS[1], field) end
    if get('run') ~= ARGV[1] then
        local restarted = ARGV[2] ~= '' and get('home') == ARGV[2] and ARGV[3] == '1'
        local id = restarted and ARGV[4] == '1' and get('id') or ARGV[1]
        redis.call('HSET', KEYS[1], 'id', id, 'run', ARGV[1], 'home', ARGV[2], 'restarted', restarted and 1 or 0)
    end
    return {get('id'), get('restarted')}";

pub(crate) fn target(scheme: &str, rest: &str) -> Result<Target> {
    let mut address = Address::parse(rest)?;
    let login = Arc::new(Login::parse(scheme, &mut address)?);
    let connect = move |host, timeout| Router::connect(&login, host, timeout).map(Redis);
    // A listing scans every key of the database, in steps that each have the usual timeout.
    let time_to_list = Duration::from_secs(3600);
    address.apply_to(Target {
        has_foreign_counters: true,
        time_to_list,
        ..Target::new("redis", connect)
    })
}

struct Redis(Router);

impl Redis {
    /// The server that has `key`, which `probe` reads.
    fn server_of(&mut self, key: &str, probe: &redis::Cmd) -> Result<Option<Server>> {
        if self.0.first().facts.is_cluster {
            // A node cannot keep a key of its own, so in a cluster a restart counts as a change.
            let (facts, _) = self.0.fresh_facts::<redis::Value>(key, probe)?;
            return Ok(Some(facts.server(Some(&facts.run_id), false)));
        }
        let (facts, kept) =
            self.0.fresh_facts::<HashMap<String, String>>(SERVER, cmd("HGETALL").arg(SERVER))?;
        let facts = facts.clone();
        match kept.and_then(|kept| self.lasting_id(&facts, &kept)) {
            Ok((id, is_restart)) => Ok(Some(facts.server(Some(&id), is_restart))),
            // A user with rights to its own keys only.
            Err(error) if error.fault() == Some(Fault::Denied) => {
                Ok(Some(facts.server(None, false)))
            }
            Err(error) => Err(error),
        }
    }

    /// The server's id, and whether it has only restarted. `kept` is the hash that `IDENTIFY` writes, which has to
    /// run again for each new process.
    fn lasting_id(
        &mut self,
        facts: &Facts,
        kept: &HashMap<String, String>,
    ) -> Result<(String, bool)> {
        if let Some(id) = kept.get("id").filter(|_| kept.get("run") == Some(&facts.run_id)) {
            return Ok((id.clone(), kept.get("restarted").is_some_and(|flag| flag == "1")));
        }
        let mut identify = cmd("EVAL");
        identify.arg(IDENTIFY).arg(1).arg(SERVER).arg(&facts.run_id);
        identify.arg(facts.own_address.as_deref().unwrap_or("")).arg(facts.promotion.is_empty());
        self.0.run(SERVER, identify.arg(facts.persists && facts.syncs == Some(true)))
    }
}

impl Backend for Redis {
    fn read(&mut self, namespace: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        let key = format!("{WORKERS}{namespace}");
        if slots.end.saturating_sub(slots.start) <= 64 {
            let mut command = cmd("EVAL");
            command.arg(READ).arg(1).arg(&key).arg(slots.clone().collect::<Vec<_>>());
            // A user who only lists may lack the right to scripts.
            let found: Vec<Option<Vec<u8>>> = if_allowed(self.0.run(&key, &command))?;
            if !found.is_empty() {
                return Ok(slots
                    .zip(found)
                    .filter_map(|(slot, found)| Some((slot, found?)))
                    .collect());
            }
        }
        let all: Vec<(String, Vec<u8>)> = self.0.run(&key, cmd("HGETALL").arg(&key))?;
        let all = all.into_iter().filter_map(|(slot, record)| Some((slot.parse().ok()?, record)));
        Ok(all.filter(|(slot, _)| slots.contains(slot)).collect())
    }

    fn compare_and_swap(
        &mut self,
        namespace: &str,
        expected: &[Expected],
        new: &[u8],
    ) -> Result<bool> {
        let (key, mut command) = (format!("{WORKERS}{namespace}"), cmd("EVAL"));
        command.arg(SWAP).arg(1).arg(&key).arg(new);
        for (slot, old) in expected {
            command.arg(slot).arg(old.as_deref().map_or(b"-".to_vec(), |old| [b"=", old].concat()));
        }
        self.0.write(&key, &command)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        Ok(self.0.scan(WORKERS)?.iter().map(|key| key.replacen(WORKERS, "", 1)).collect())
    }

    fn clock_millis(&mut self) -> Result<Option<u64>> {
        let (seconds, _micros): (u64, u64) = self.0.first().node.run(&cmd("TIME"))?;
        Ok(Some(seconds.saturating_mul(1000)))
    }

    fn server(&mut self, namespace: &str) -> Result<Option<Server>> {
        let key = format!("{WORKERS}{namespace}");
        self.server_of(&key, cmd("HGET").arg(&key).arg(0))
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.0.set_timeout(timeout);
    }
}

/// The Redis key of a counter. By Redis's convention, it holds the last number given out. Ours are under a prefix,
/// with their steps beside them.
fn redis_key(CounterKey { name, foreign }: &CounterKey) -> String {
    foreign.clone().unwrap_or_else(|| format!("{COUNTER}{name}"))
}

impl Connection for Redis {
    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.0.run(STEPS, cmd("HKEYS").arg(STEPS))
    }

    fn counter(&mut self, key: &CounterKey) -> Result<Option<StoredCounter>> {
        let stored_at = redis_key(key);
        let last: Option<Vec<u8>> = self.0.run(&stored_at, cmd("GET").arg(&stored_at))?;
        let Some(last) = last else { return Ok(None) };
        let step: Option<Vec<u8>> = match key.foreign {
            None => self.0.run(STEPS, cmd("HGET").arg(STEPS).arg(&key.name))?,
            Some(_) => None,
        };
        let step = step.map(|step| integer(STEPS, &step)).transpose()?;
        Ok(Some(StoredCounter { next: i128::from(integer(&stored_at, &last)?) + 1, step }))
    }

    fn create_counter(&mut self, key: &CounterKey, new: StoredCounter) -> Result<()> {
        if key.foreign.is_none() {
            self.0.write::<()>(STEPS, cmd("HSETNX").arg(STEPS).arg(&key.name).arg(new.step))?;
        }
        self.0.write(&redis_key(key), cmd("SETNX").arg(redis_key(key)).arg((new.next - 1) as i64))
    }

    fn advance_counter(&mut self, key: &CounterKey, by: Advance) -> Result<Option<u64>> {
        let (stored_at, bounds) = (redis_key(key), [by.amount, by.lowest - 1, by.highest - 1]);
        let last: Option<i64> = self
            .0
            .write(&stored_at, cmd("EVAL").arg(ADVANCE).arg(1).arg(&stored_at).arg(&bounds))?;
        Ok(last.and_then(|last| 1_u64.checked_add_signed(last)))
    }

    fn grant(&mut self) -> Result<Option<String>> {
        Ok(Some(format!("ACL SETUSER USER ~{WORKERS}* +eval +hget +hgetall +hset")))
    }

    fn counter_server(&mut self, key: &CounterKey) -> Result<Option<Server>> {
        self.server_of(&redis_key(key), cmd("GET").arg(redis_key(key)))
    }
}

/// Reads `value` as strictly as `INCR` does. `key` is for the message.
fn integer(key: &str, value: &[u8]) -> Result<i64> {
    let text = String::from_utf8_lossy(value);
    text.parse().ok().filter(|number: &i64| number.to_string() == text).ok_or_else(|| {
        // The key may be the wrong one, and hold something that is not to be shown.
        let is_numeric = text.trim().parse::<f64>().is_ok();
        let value = if is_numeric { Quoted(&text).to_string() } else { "a value".to_owned() };
        let message = format!(
            "{} holds {value}, which is not an integer to Redis: it allows no leading zero, plus sign or space",
            Quoted(key)
        );
        Error::new(ErrorKind::StoreData, message)
    })
}
