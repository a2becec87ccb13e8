//! Gets ranges from a store's counter, and refuses any that cannot be trusted.

use std::ops::{Range, RangeInclusive};
use std::time::{Duration, Instant};

use super::series::Series;
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::store::Client;
use crate::store::backend::{Backend, Server};
use crate::store::connection::Connection;
use crate::store::counter::{Advance, Counter, Key};
use crate::store::record::{self, COUNTER_HISTORY_SLOT, COUNTER_SERVER_SLOT};
use crate::store::server::{History, Identity};

pub(super) struct Source {
    pub store: Client,
    key: Key,
    pub series: Series,
    /// No range may start below this: the end of the last one, or the user's start.
    floor: u64,
    skip_after_failover: Option<u64>,
    /// An older name that records the server too, for a counter that may be lost with its own record.
    pub witness: Option<String>,
    server: Option<Identity>,
    pub is_server_unknown: bool,
    /// The record of the latest skip, as last seen.
    skip_record: Option<Vec<u8>>,
    /// When the server was last asked for, and how many connections the store had made by then.
    server_checked: Option<(Instant, u64)>,
    pub server_changes: u64,
}

/// The store's counter holds a signed 64-bit value.
pub(super) const END: u64 = i64::MAX as u64;
/// A further round takes what is left near the end, or follows a lost race.
const ROUNDS: usize = 20;
/// Where a change of server is only reported, it is not worth a round trip with each range.
const SERVER_CHECK: Duration = Duration::from_secs(1);

impl Source {
    pub(super) fn new(
        store: Client,
        key: Key,
        series: Series,
        skip_after_failover: Option<u64>,
    ) -> Self {
        let (floor, server, skip_record, server_checked, server_changes) = Default::default();
        Self {
            store,
            key,
            series,
            floor,
            skip_after_failover,
            server,
            skip_record,
            server_checked,
            server_changes,
            witness: None,
            is_server_unknown: false,
        }
    }

    pub(super) fn create(&self, start: u64, step: u64) -> Result<()> {
        let new = Counter { next: start.into(), step: Some(step as i64) };
        self.call(move |connection, key| connection.create_counter(key, new))
    }

    /// The counter's next number and its step, if it is fit for use.
    pub(super) fn inspect(&self) -> Result<(u64, Option<u64>)> {
        let Some(Counter { next, step }) = self.call(|connection, key| connection.counter(key))?
        else {
            return Err(self.error(ErrorKind::UnknownCounter, "does not exist; create it first"));
        };
        if let Some(step @ ..=0) = step {
            return Err(self.error(
                ErrorKind::StoreData,
                format!("has the step {step}, which must be 1 or more"),
            ));
        }
        let next = u64::try_from(next)
            .map_err(|_| self.error(ErrorKind::StoreData, format!("is negative: {next}")))?;
        Ok((next, step.map(i64::unsigned_abs)))
    }

    #[cfg(feature = "dated")]
    pub(super) fn check_not_ended(&self) -> Result<()> {
        if self.inspect()?.0 < END { Ok(()) } else { Err(self.ended()) }
    }

    /// Makes sure that no number below `start` is handed out, given that the counter was at `next`.
    pub(super) fn skip_to(&mut self, start: u64, mut next: u64) -> Result<()> {
        for _ in 0..ROUNDS {
            // Only from where it was seen, so that clients who do this together do not add up.
            if next >= start || self.advance(start - next, next..=next)?.is_some() {
                self.floor = start;
                return Ok(());
            }
            next = self.inspect()?.0;
        }
        Err(self.stuck())
    }

    /// Takes `count` positions, or fewer at the counter's end.
    pub(super) fn load(&mut self, count: u64) -> Result<Range<u64>> {
        let mut amount = count.saturating_mul(self.series.stride).min(END);
        for _ in 0..ROUNDS {
            // A counter below the floor is left as it is. Advancing it past our own numbers would
            // hide the fault, and lead on to those of other clients.
            let start = self.advance(amount, self.floor..=END - amount)?;
            // Only afterwards does this tell which server the range came from.
            if self.follow_server(start.is_none())? {
                continue;
            }
            if let Some(start) = start {
                self.floor = start + amount;
                let positions = self.series.position(start)..self.series.position(self.floor);
                return if positions.is_empty() { Err(self.ended()) } else { Ok(positions) };
            }
            amount = amount.min(END.saturating_sub(self.next_above_floor()?));
            if amount == 0 {
                return Err(self.ended());
            }
        }
        Err(self.stuck())
    }

    /// Finds out whether a load would work, with a write that takes no number.
    pub(super) fn probe(&mut self) -> Result<()> {
        self.follow_server(true)?;
        match self.advance(0, self.floor..=END)? {
            Some(_) => Ok(()),
            None => self.next_above_floor().map(drop),
        }
    }

    /// Notes a change of server. True if what was taken from the counter so far must not be used.
    pub(super) fn follow_server(&mut self, is_suspect: bool) -> Result<bool> {
        let connections = self.store.store.connections();
        let is_recent =
            |(time, then): (Instant, u64)| time.elapsed() < SERVER_CHECK && then == connections;
        if self.skip_after_failover.is_none()
            && !is_suspect
            && self.server_checked.is_some_and(is_recent)
        {
            return Ok(false);
        }
        let found = match self.call(|connection, key| connection.counter_server(key)) {
            Err(_) if self.skip_after_failover.is_none() => return Ok(false),
            found => found?,
        };
        self.server_checked = Some((Instant::now(), connections));
        self.is_server_unknown = found.as_ref().is_some_and(Server::is_unknown);
        let Some(server) = found.filter(|_| !self.is_server_unknown) else { return Ok(false) };
        let has_skipped = match self.skip_after_failover {
            Some(skip) => {
                let (has_skipped, record) =
                    self.skip_lost_numbers(self.key.name.clone(), &server, skip)?;
                let has_skipped = has_skipped || record != self.skip_record;
                if let Some(witness) = self.witness.clone().filter(|_| has_skipped) {
                    self.skip_lost_numbers(witness, &server, skip)?;
                }
                self.skip_record = record;
                has_skipped
            }
            None => false,
        };
        if self
            .server
            .replace(server.identity.clone())
            .is_some_and(|old| server.identity.has_replaced(&old))
        {
            self.server_changes += 1;
            #[cfg(feature = "tracing")]
            match (self.skip_after_failover, &self.key.name) {
                (Some(skip), counter) => {
                    tracing::warn!(counter, skip, "the counter is on another server now")
                }
                (None, counter) => tracing::warn!(
                    counter,
                    "the counter is on another server now; if that lost writes, numbers repeat"
                ),
            }
        }
        Ok(has_skipped)
    }

    /// Skips, unless a client has done so on this server. Returns whether it did, and the record under `name`.
    ///
    /// The record is written afterwards, so whoever reads it takes numbers above the gap. It counts the
    /// skips, so that a client which missed a fail-over and the way back still notices them. Clients
    /// that race each skip, which is harmless.
    fn skip_lost_numbers(
        &mut self,
        name: String,
        server: &Server,
        skip: u64,
    ) -> Result<(bool, Option<Vec<u8>>)> {
        let records = self.store.read(&name, COUNTER_HISTORY_SLOT..COUNTER_SERVER_SLOT + 1)?;
        let at = |slot| records.iter().find(|found| found.0 == slot).map(|found| found.1.clone());
        let history =
            History::compare(COUNTER_HISTORY_SLOT, at(COUNTER_HISTORY_SLOT), Some(server))?;
        let old = at(COUNTER_SERVER_SLOT);
        old.as_deref().map(record::check_format).transpose()?;
        let fields = old.as_deref().and_then(|old| record::open(old, ["server", "skips"]).ok());
        let recorded = fields.map(|[recorded, _]| recorded);
        let id = server.identity.id.as_deref().or(recorded).unwrap_or("-");
        if recorded == Some(id) && !history.has_changed {
            history.write(&mut self.store, &name)?;
            return Ok((false, old));
        }
        let mut skips = fields.and_then(|[_, skips]| skips.parse().ok()).unwrap_or(0_u64);
        if old.is_some() || self.server.is_some() || history.has_changed {
            let amount = skip.saturating_add(self.floor.saturating_sub(self.inspect()?.0)).min(END);
            self.advance(amount, 0..=END - amount)?.ok_or_else(|| self.ended())?;
            skips = skips.wrapping_add(1);
        }
        let new = record::seal(&[("server", &id), ("skips", &skips)]);
        self.store.compare_and_swap(&name, &[(COUNTER_SERVER_SLOT, old)], &new)?;
        history.write(&mut self.store, &name)?;
        Ok((true, Some(new)))
    }

    fn advance(&self, amount: u64, from: RangeInclusive<u64>) -> Result<Option<u64>> {
        let by = Advance {
            amount: amount as i64,
            lowest: *from.start() as i64,
            highest: *from.end() as i64,
        };
        self.call(move |connection, key| connection.advance_counter(key, by))
    }

    fn call<T: Send + 'static>(
        &self,
        request: impl Fn(&mut dyn Connection, &Key) -> Result<T> + Send + Sync + 'static,
    ) -> Result<T> {
        let key = self.key.clone();
        self.store.call(move |connection| request(connection, &key))
    }

    fn next_above_floor(&self) -> Result<u64> {
        let next = self.inspect()?.0;
        if next >= self.floor {
            return Ok(next);
        }
        let problem = format!(
            "has moved back to {next}, though numbers below {} were given out; was the store restored? \
             Raise it above every number in use",
            self.floor
        );
        Err(self.error(ErrorKind::CounterMovedBack, problem))
    }

    fn stuck(&self) -> Error {
        self.error(
            ErrorKind::Store,
            format!("changed under each of {ROUNDS} attempts to advance it"),
        )
    }

    fn ended(&self) -> Error {
        self.error(ErrorKind::CounterEnded, "was retired, or has no numbers left below 2^63")
    }

    fn error(&self, kind: ErrorKind, problem: impl std::fmt::Display) -> Error {
        Error::new(
            kind,
            format!(
                "counter {} {problem}",
                Quoted(self.key.foreign.as_ref().unwrap_or(&self.key.name))
            ),
        )
    }
}
