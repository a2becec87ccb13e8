//! How a period depends on its parent.
//!
//! A *period* is a counter such as `invoice@2026`, which is created as needed while its *parent* `invoice` exists.
//! So a loss can take a period away altogether, with nothing left to show that it was ever used. The parent's header
//! says when the store last lost writes and how far was skipped then, and a missing period starts above that.

use super::client::CounterClient;
use super::header::Resumed;
use crate::clock::CLOCK_TOLERANCE_MILLIS;
use crate::error::{Error, ErrorKind, Result};
use crate::store::connection::Connection;
use crate::store::server::Identity;

impl CounterClient {
    /// For a period, finds or creates its parent and takes its stride. Returns why the parent has stopped, if it has.
    pub(super) fn open_parent(&mut self, store: &mut dyn Connection) -> Result<Option<Error>> {
        let Some(mut parent) = self.parent() else { return Ok(None) };
        parent.find_or_create(store)?;
        (self.options.stride, self.stride) = (Some(parent.stride), parent.stride);
        parent.why_stopped(store)
    }

    /// Has the parent of a period record a loss now, or the next period would seem to have begun before that loss.
    pub(super) fn let_parent_recover(&self, store: &mut dyn Connection) -> Result<()> {
        let Some(mut parent) = self.parent() else { return Ok(()) };
        parent.read_header(store)?;
        // The parent stays stopped if it has no skip of its own.
        parent.why_stopped(store).map(drop)
    }

    /// Creates this counter again if it is a period that the store lacks. Returns whether it did.
    pub(super) fn recreate_lost_period(&mut self, store: &mut dyn Connection) -> Result<bool> {
        if self.options.period.is_none() || store.counter(&self.options.key)?.is_some() {
            return Ok(false);
        }
        self.create(store)?;
        self.read_header(store).map(|()| true)
    }

    /// Makes a period that has no identity stored, as in format 1.2 and lower, skip what its parent has skipped.
    pub(super) fn follow_parent(&mut self, store: &mut dyn Connection) -> Result<()> {
        let server = store.counter_server(&self.options.key)?;
        // Without an identity to store, it would skip each time that it is opened.
        let Some(server) = server.filter(|server| server.identity != Identity::default()) else {
            return Ok(());
        };
        let lost = self.numbers_lost_by_period(store, "it has no note of its server")?;
        if lost > 0 {
            self.skip_ahead(store, lost)?;
            self.accept(store, &server)?;
        }
        Ok(())
    }

    /// How many numbers a period may have lost, going by its parent's header. It is 0 for any other counter.
    /// `why` says for a message why the period cannot tell that itself.
    pub(super) fn numbers_lost_by_period(
        &self,
        store: &mut dyn Connection,
        why: &str,
    ) -> Result<u64> {
        let Some(name) = self.options.parent_name() else { return Ok(0) };
        let mut parent = Self::new(self.options.for_parent(name));
        // A period can be opened by its full name too, but a name with an @ need not be a period's.
        if self.options.period.is_none() && store.counter(&parent.options.key)?.is_none() {
            return Ok(0);
        }
        parent.inspect(store)?;
        parent.read_header(store)?;
        parent.check_store(store)?;
        let Some(Resumed { unix_millis, skipped }) = parent.stored_resumed()? else { return Ok(0) };
        // A client whose clock was ahead may have used a period before it began.
        let latest = unix_millis.saturating_add(CLOCK_TOLERANCE_MILLIS);
        let began_millis = self.options.period.as_ref().and_then(|period| period.began_millis);
        if began_millis.is_some_and(|began| began > latest) {
            return Ok(0);
        }
        skipped.ok_or_else(|| self.stopped_because(&format!("{why}, and the store has had a loss")))
    }

    fn parent(&self) -> Option<Self> {
        Some(Self::new(self.options.for_parent(&self.options.period.as_ref()?.parent)))
    }

    /// As [`check_store`](Self::check_store), but a stop is returned as a value, since a parent's periods need not
    /// stop with it.
    fn why_stopped(&mut self, store: &mut dyn Connection) -> Result<Option<Error>> {
        match self.check_store(store) {
            Err(error) if error.kind() != ErrorKind::Store => Ok(Some(error)),
            checked => checked.map(|_| None),
        }
    }
}
