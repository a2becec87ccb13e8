//! What a counter keeps in its [header](crate::store::header): its stride, its skip, the identity of its store, its
//! last loss and its end.
//!
//! A `stored_` method decodes the header as it was last read. A `write_` method leaves a record alone that someone
//! else has changed since then.

use super::client::CounterClient;
use super::stride::Stride;
use crate::error::{Fault, Quoted, Result};
use crate::event::event;
use crate::store::connection::Connection;
use crate::store::header::{
    COUNTER_HISTORY_SLOT, COUNTER_IDENTITY_SLOT, COUNTER_SERVER_SLOT, Header, RESUMED_SLOT,
    RETIRED_SLOT, SKIP_SLOT, STRIDE_SLOT,
};
use crate::store::record::{self, number};
use crate::store::server::{Identity, UNKNOWN};

/// When a counter last went on after a loss. Its periods need this: one that the store lacks may have been lost
/// with all its numbers, and must then start above them.
#[derive(Clone, Copy)]
pub(super) struct Resumed {
    pub unix_millis: u64,
    /// The sum of all its skips. `None` if it has no skip and was told where to start, which says nothing about its
    /// periods.
    pub skipped: Option<u64>,
}

impl CounterClient {
    pub(super) fn read_header(&mut self, store: &mut dyn Connection) -> Result<()> {
        self.header =
            self.with_rights(store, |store, this| Header::read(store, &this.options.key.name))?;
        Ok(())
    }

    /// A stored stride binds every client. Its field `fixed` matters only to clients of format 1.2.
    pub(super) fn stored_stride(&self) -> Result<Option<Stride>> {
        decode(&self.header, STRIDE_SLOT, "stride", |bytes| {
            let [size, offset, _] = record::open(bytes, ["stride", "offset", "fixed"])?;
            let stride = Stride { size: number(size)?, offset: number(offset)? };
            (stride.offset < stride.size).then_some(stride).ok_or_else(record::damaged)
        })
    }

    pub(super) fn write_stride(&mut self, store: &mut dyn Connection) -> Result<bool> {
        let Stride { size, offset } = self.stride;
        self.write(
            store,
            STRIDE_SLOT,
            record::seal(&[("stride", &size), ("offset", &offset), ("fixed", &true)]),
        )
    }

    /// How far the counter advances by itself after a loss: the larger of this client's own skip and the stored one.
    /// For a period, that takes a request for its parent's.
    pub(super) fn fetch_skip(&mut self, store: &mut dyn Connection) -> Result<Option<u64>> {
        let parent_header =
            self.with_rights(store, |store, this| match this.options.parent_name() {
                Some(parent) => Header::read(store, parent),
                None => Ok(Header::default()),
            })?;
        let skip_in = |header| {
            decode(header, SKIP_SLOT, "skip", |bytes| number(record::open(bytes, ["skip"])?[0]))
        };
        Ok(skip_in(&self.header)?.max(skip_in(&parent_header)?).max(self.options.skip))
    }

    pub(super) fn write_skip(&mut self, store: &mut dyn Connection, skip: u64) -> Result<bool> {
        self.write(store, SKIP_SLOT, record::seal(&[("skip", &skip)]))
    }

    /// The store on which the counter is known to have lost nothing.
    pub(super) fn stored_identity(&self) -> Result<Option<Identity>> {
        decode(&self.header, COUNTER_IDENTITY_SLOT, "server", Identity::decode)
    }

    /// The same in formats 1.1 and 1.2, where only clients with a skip keep it up to date.
    pub(super) fn stored_identity_of_old_formats(&self) -> Result<Identity> {
        let id = decode(&self.header, COUNTER_SERVER_SLOT, "server", |bytes| {
            Ok(record::open(bytes, ["server", "skips"])?[0].to_owned())
        })?;
        let history = decode(&self.header, COUNTER_HISTORY_SLOT, "server", |bytes| {
            Ok(record::open(bytes, ["history"])?[0].to_owned())
        })?;
        Ok(Identity { id: id.filter(|id| id != UNKNOWN), history, ..Identity::default() })
    }

    pub(super) fn write_identity(
        &mut self,
        store: &mut dyn Connection,
        identity: &Identity,
    ) -> Result<bool> {
        self.write(store, COUNTER_IDENTITY_SLOT, identity.encode())
    }

    pub(super) fn stored_resumed(&self) -> Result<Option<Resumed>> {
        decode(&self.header, RESUMED_SLOT, "last loss", |bytes| {
            let [time, skipped] = record::open(bytes, ["resumed", "skipped"])?;
            let skipped = (skipped != UNKNOWN).then(|| number(skipped)).transpose()?;
            Ok(Resumed { unix_millis: number(time)?, skipped })
        })
    }

    /// Records that the counter goes on now, by `skip` or, for `None`, from a start that an operator gave.
    pub(super) fn write_resumed(
        &mut self,
        store: &mut dyn Connection,
        skip: Option<u64>,
    ) -> Result<bool> {
        let earlier = self.stored_resumed()?.and_then(|resumed| resumed.skipped).unwrap_or(0);
        let skipped =
            skip.map_or(UNKNOWN.to_owned(), |skip| skip.saturating_add(earlier).to_string());
        let now = self.options.now_millis();
        self.write(store, RESUMED_SLOT, record::seal(&[("resumed", &now), ("skipped", &skipped)]))
    }

    /// The first number that a retired counter did not give out.
    pub(super) fn stored_retired_at(&self) -> Result<Option<u64>> {
        decode(&self.header, RETIRED_SLOT, "end", |bytes| {
            number(record::open(bytes, ["retired"])?[0])
        })
    }

    pub(super) fn write_retired_at(
        &mut self,
        store: &mut dyn Connection,
        next: u64,
    ) -> Result<bool> {
        self.write(store, RETIRED_SLOT, record::seal(&[("retired", &next)]))
    }

    fn write(&mut self, store: &mut dyn Connection, slot: i64, new: Vec<u8>) -> Result<bool> {
        self.with_rights(store, |store, this| this.header.set(store, slot, new))
    }

    /// Runs a request for a header. A user may have rights on the counters alone, as beside Leaf. If the store
    /// denies the request, only a client that has its own stride and skip goes on, and to that one every header looks empty.
    fn with_rights<T: Default>(
        &mut self,
        store: &mut dyn Connection,
        request: impl FnOnce(&mut dyn Connection, &mut Self) -> Result<T>,
    ) -> Result<T> {
        if self.lacks_rights {
            return Ok(T::default());
        }
        let refusal = match request(store, self) {
            Err(error) if error.fault() == Some(Fault::Denied) => error,
            outcome => return outcome,
        };
        if self.options.stride.is_some() && self.options.skip.is_some() {
            let counter = &self.options.key.name;
            event!(WARN, "going by this client's own stride and skip alone: {refusal}", counter);
            self.lacks_rights = true;
            return Ok(T::default());
        }
        let Some(grant) = store.grant()? else { return Err(refusal) };
        Err(refusal.reworded(&format!(
            "counter {} keeps its stride and its server beside the leases: {refusal}. Run `{grant}`, or give \
             this client its own stride and skip_after_failover",
            Quoted(&self.options.key.name)
        )))
    }
}

/// The record in `slot`, if there is one. `what` names it in an error.
fn decode<T>(
    header: &Header,
    slot: i64,
    what: &str,
    decode: fn(&[u8]) -> Result<T>,
) -> Result<Option<T>> {
    let place = format_args!("the {what} of counter {}", Quoted(&header.name));
    header.get(slot).map(decode).transpose().map_err(|error| error.within(place))
}
