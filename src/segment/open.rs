//! A client's first use of a counter: finding it, or creating it.
//!
//! A *period* is a counter such as `invoice@2026`, which is created as needed while its *parent* `invoice` exists.
//! So a loss can take a period away altogether, with nothing left to show that it was ever used. The parent's header
//! says when the store last lost writes and how far was skipped then, and a missing period starts above that.
//!
//! For this, a period's client makes a client of the parent and calls the same methods on it. A name gets shorter
//! with each such level, and there is seldom more than one.

use super::client::{CounterClient, END};
use super::header::Resumed;
use super::options::Plan;
use super::stride::Stride;
use crate::clock::WRONG_CLOCK_MILLIS;
use crate::error::{Error, ErrorKind, Result};
use crate::store::connection::Connection;
use crate::store::counter::StoredCounter;
use crate::store::server::Identity;

impl CounterClient {
    /// Finds or creates the counter, checks that it may be used, and says how to draw from it.
    pub(super) fn open(&mut self, store: &mut dyn Connection) -> Result<Plan> {
        let parent_error = self.open_parent(store)?;
        let (next, step) = self.find_or_create(store)?;
        let start = self.options.start.unwrap_or(0);
        // Only a start above `next` resumes. A set-up script that is run again repeats the first start, which `next`
        // can equal after a restore.
        if self.options.resume && start > next {
            self.resume_at(store, start)?;
        } else if self.options.parent_name().is_some() && self.stored_identity()?.is_none() {
            // A period that was created in format 1.2 or lower has no identity, so it stops with its parent.
            parent_error.map_or(Ok(()), Err)?;
            self.follow_parent(store)?;
        }
        self.ensure_intact(store)?;
        if next < start {
            self.raise_to(store, start)?;
        }
        (self.floor, self.retired_at) = (start, self.stored_retired_at()?);
        let skip = self.fetch_skip(store)?;
        Ok(self.options.plan(self.stride, step, skip))
    }

    /// Returns the counter's next number and its step. It also reads the header, and settles the stride.
    fn find_or_create(&mut self, store: &mut dyn Connection) -> Result<(u64, Option<u64>)> {
        let may_create = self.options.create || self.options.period.is_some();
        let (next, step) = match self.inspect(store) {
            Err(error) if may_create && error.kind() == ErrorKind::UnknownCounter => {
                self.create(store)?;
                self.inspect(store)?
            }
            found => found?,
        };
        if next >= END {
            return Err(self.ended());
        }
        self.read_header(store)?;
        if self.options.fixes_stride
            && self.options.stride.is_some()
            && self.stored_stride()?.is_none()
        {
            self.write_stride(store)?;
            self.read_header(store)?;
        }
        self.stride = self.options.stride.or(self.stored_stride()?).unwrap_or(Stride::EVERY_NUMBER);
        self.check_stride().map(|()| (next, step))
    }

    /// Creates the counter. Its header is written first, so that no client finds the counter without one.
    fn create(&mut self, store: &mut dyn Connection) -> Result<()> {
        let server = store.counter_server(&self.options.key)?;
        let skipped = match self.options.resume {
            true => 0,
            false => self.numbers_lost_by_period(store, "it is missing")?,
        };
        self.read_header(store)?;
        if self.stride != Stride::EVERY_NUMBER && self.stored_stride()?.is_none() {
            self.write_stride(store)?;
        }
        if let Some(skip) = self.options.skip.filter(|_| self.options.period.is_none()) {
            self.write_skip(store, skip)?;
        }
        // An identity that is stored already belongs to an earlier counter of this name, which the store has lost.
        let starts_above_all = skipped > 0 || self.stored_identity()?.is_none();
        if let Some(server) = server.as_ref().filter(|_| starts_above_all) {
            self.accept(store, server)?;
        }
        let next = self.options.start.unwrap_or(1).saturating_add(skipped).min(END);
        let step = Some(self.options.least_step(None) as i64);
        store.create_counter(&self.options.key, StoredCounter { next: next.into(), step })?;
        // In a folder or in ZooKeeper, a counter may have an identity only once it exists.
        if starts_above_all
            && server.is_none()
            && let Some(server) = store.counter_server(&self.options.key)?
        {
            self.accept(store, &server)?;
        }
        Ok(())
    }

    /// For a period, finds or creates its parent and takes its stride. Returns why the parent has stopped, if it has.
    fn open_parent(&mut self, store: &mut dyn Connection) -> Result<Option<Error>> {
        let Some(mut parent) = self.parent() else { return Ok(None) };
        parent.find_or_create(store)?;
        (self.options.stride, self.stride) = (Some(parent.stride), parent.stride);
        parent.recover_or_say_why(store)
    }

    /// Has the parent of a period record a loss now, or the next period would seem to have begun before that loss.
    pub(super) fn let_parent_recover(&self, store: &mut dyn Connection) -> Result<()> {
        let Some(mut parent) = self.parent() else { return Ok(()) };
        parent.read_header(store)?;
        // The parent stays stopped if it has no skip of its own.
        parent.recover_or_say_why(store).map(drop)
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
    fn follow_parent(&mut self, store: &mut dyn Connection) -> Result<()> {
        let server = store.counter_server(&self.options.key)?;
        // Without an identity to store, it would skip each time that it is opened.
        let Some(server) = server.filter(|server| server.identity != Identity::default()) else {
            return Ok(());
        };
        let skipped = self.numbers_lost_by_period(store, "it has no note of its server")?;
        if skipped > 0 {
            self.skip_ahead(store, skipped)?;
            self.accept(store, &server)?;
        }
        Ok(())
    }

    /// How many numbers a period may have lost, going by its parent's header. It is 0 for any other counter.
    /// `why` says for a message why the period cannot tell that itself.
    fn numbers_lost_by_period(&self, store: &mut dyn Connection, why: &str) -> Result<u64> {
        let Some(name) = self.options.parent_name() else { return Ok(0) };
        let mut parent = Self::new(self.options.for_parent(name));
        // A period can be opened by its full name too, but a name with an @ need not be a period's.
        if self.options.period.is_none() && store.counter(&parent.options.key)?.is_none() {
            return Ok(0);
        }
        parent.inspect(store)?;
        parent.read_header(store)?;
        parent.ensure_intact(store)?;
        let Some(Resumed { unix_millis, skipped }) = parent.stored_resumed()? else { return Ok(0) };
        // A client whose clock was ahead may have used a period before it began.
        let latest = unix_millis.saturating_add(WRONG_CLOCK_MILLIS);
        let began_millis = self.options.period.as_ref().and_then(|period| period.began_millis);
        if began_millis.is_some_and(|began| began > latest) {
            return Ok(0);
        }
        skipped.ok_or_else(|| self.stopped_because(&format!("{why}, and the store has had a loss")))
    }

    fn parent(&self) -> Option<Self> {
        Some(Self::new(self.options.for_parent(&self.options.period.as_ref()?.parent)))
    }

    /// As [`ensure_intact`](Self::ensure_intact), but a stop is returned as a value, since a parent's periods need not
    /// stop with it.
    fn recover_or_say_why(&mut self, store: &mut dyn Connection) -> Result<Option<Error>> {
        match self.ensure_intact(store) {
            Err(error) if error.kind() != ErrorKind::Store => Ok(Some(error)),
            checked => checked.map(|_| None),
        }
    }
}
