//! A store of the user's own, which can be made to fail, hang or cheat.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use flakegen::backend::{Backend, Server};
use flakegen::{Error, Store};

use crate::support::millis;

#[derive(Default)]
#[expect(clippy::type_complexity)]
pub struct State {
    pub records: BTreeMap<(String, i64), Vec<u8>>,
    pub is_down: bool,
    /// The timeout of each write that was refused.
    pub refusals: Vec<Duration>,
    pub timeout: Duration,
    pub server_requests: u64,
    /// Writes to keys that contain this hang.
    stuck_on: Option<&'static str>,
    pub stuck_requests: u64,
    pub writes: Vec<String>,
    /// The next write to a key that contains this is made, and then reported as failed.
    pub lose_reply_to: Option<&'static str>,
    cache: BTreeMap<(String, i64, i64), Vec<(i64, Vec<u8>)>>,
    pub flaw: Option<&'static str>,
    pub uptime: Option<Duration>,
    pub server: Option<&'static str>,
    /// Runs once, before the next write.
    pub before_write: Option<Box<dyn FnOnce() + Send>>,
    /// Runs once, when the server is next asked for.
    pub before_server: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Default)]
pub struct Own(Arc<(Mutex<State>, Condvar)>);

impl Own {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.0.lock().unwrap()
    }

    pub fn open(&self) -> Store {
        let own = self.clone();
        Store::with_backend("own", move || Ok(own.clone())).unwrap()
    }

    pub fn stick_on(&self, key: Option<&'static str>) {
        self.state().stuck_on = key;
        self.0.1.notify_all();
    }
}

impl Backend for Own {
    fn server(&mut self, _: &str) -> Result<Option<Server>, Error> {
        let interruption = self.state().before_server.take();
        interruption.into_iter().for_each(|interruption| interruption());
        let mut state = self.state();
        state.server_requests += 1;
        let server = state.server.map(Server::new);
        Ok(server.map(|server| state.uptime.into_iter().fold(server, Server::restarted)))
    }

    fn warnings(&self) -> Vec<String> {
        self.state().flaw.into_iter().map(|flaw| format!("it {flaw}")).collect()
    }

    fn set_timeout(&mut self, timeout: Duration) {
        self.state().timeout = timeout;
    }

    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>, Error> {
        let flaw = self.state().flaw;
        assert_ne!(flaw, Some("panics"));
        if flaw == Some("refuses reads of headers") && slots.start < 0 {
            return Err(Error::store_refused("the disk is full"));
        }
        let end = slots.end.saturating_add((flaw == Some("reads too far")).into());
        let state = &mut *self.state();
        let is_wanted = |(other, slot): &(String, i64)| {
            (other == key || (flaw == Some("reads by prefix") && other.starts_with(key)))
                && (slots.start..end).contains(slot)
        };
        let from =
            (key.to_owned(), if flaw == Some("reads by prefix") { i64::MIN } else { slots.start });
        let near = state.records.range(from..).take_while(|found| {
            found.0.0.starts_with(key) && (flaw == Some("reads by prefix") || is_wanted(found.0))
        });
        let found = near
            .filter(|found| is_wanted(found.0))
            .map(|(place, record)| (place.1, record.clone()));
        if flaw == Some("caches reads") {
            return Ok(state
                .cache
                .entry((key.to_owned(), slots.start, end))
                .or_insert(found.collect())
                .clone());
        }
        Ok(found.collect())
    }

    fn compare_and_swap(
        &mut self,
        key: &str,
        expected: &[(i64, Option<Vec<u8>>)],
        new: &[u8],
    ) -> Result<bool, Error> {
        let interruption = self.state().before_write.take();
        interruption.into_iter().for_each(|interruption| interruption());
        let is_stuck = |state: &mut State| state.stuck_on.is_some_and(|part| key.contains(part));
        let mut state = self.state();
        state.stuck_requests += u64::from(is_stuck(&mut state));
        state = self.0.1.wait_while(state, is_stuck).unwrap();
        if state.is_down {
            let timeout = state.timeout;
            state.refusals.push(timeout);
            if state.flaw == Some("has a wrong password") {
                return Err(Error::store_refused("wrong password"));
            }
            return Err(Error::store(std::io::Error::other("the cable is out")));
        }
        let matches =
            state.flaw != Some("loses each race for a counter") || !key.starts_with("counters/");
        let matches = matches
            && expected
                .iter()
                .all(|(slot, old)| state.records.get(&(key.to_owned(), *slot)) == old.as_ref());
        if state.flaw == Some("answers for the last slot") {
            let swap = |(slot, old): &(i64, Option<Vec<u8>>)| {
                let place = (key.to_owned(), *slot);
                let matches = state.records.get(&place) == old.as_ref();
                state.records.extend(matches.then(|| (place, new.to_vec())));
                matches
            };
            return Ok(expected.iter().map(swap).fold(true, |_, matches| matches));
        }
        if state.flaw == Some("lets go of its lock") {
            drop(state);
            state = self.state();
        }
        if state.flaw == Some("is not atomic") {
            drop(state);
            std::thread::sleep(millis(2));
            state = self.state();
        }
        if matches || state.flaw == Some("does not compare") {
            state
                .records
                .extend(expected.iter().map(|(slot, _)| ((key.to_owned(), *slot), new.to_vec())));
            state.writes.push(key.to_owned());
        }
        if state.lose_reply_to.take_if(|part| key.contains(*part)).is_some() {
            return Err(Error::store("the reply was lost"));
        }
        Ok(matches)
    }

    fn list(&mut self) -> Result<Vec<String>, Error> {
        let state = self.state();
        let keys = state.records.keys().map(|place| place.0.clone());
        Ok(keys.filter(|key| key.is_ascii() || state.flaw != Some("lists too little")).collect())
    }
}
