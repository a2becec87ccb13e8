//! A counter's *notes*: the records that the store keeps beside its value, under its name and among those of leases.
//! They hold what all its clients must agree on.

use std::collections::BTreeMap;

use super::stride::Stride;
use crate::error::{Quoted, Result};
use crate::store::connection::Connection;
use crate::store::record::{
    self, COUNTER_HISTORY_SLOT, COUNTER_IDENTITY_SLOT, COUNTER_SERVER_SLOT, RESUMED_SLOT,
    RETIRED_SLOT, SKIP_SLOT, STRIDE_SLOT, number,
};
use crate::store::server::{Identity, UNKNOWN};

/// The notes of one counter, as they were when read.
#[derive(Default)]
pub(super) struct Notes {
    name: String,
    records: BTreeMap<i64, Vec<u8>>,
}

/// One note, to be written.
pub(super) enum Note<'a> {
    Stride(Stride),
    /// How far the counter advances by itself after a loss.
    Skip(u64),
    /// The store on which the counter is known to have lost nothing.
    Identity(&'a Identity),
    Resumed(Resumed),
    /// The first number that was not given out.
    Retired(u64),
}

/// When a counter last went on after a loss. Its periods need this: one that the store lacks may have been lost
/// with all its numbers, and must then start above them.
#[derive(Clone, Copy)]
pub(super) struct Resumed {
    pub unix_millis: u64,
    /// The sum of all its skips. `None` if it was told where to start, which says nothing about its periods.
    pub skipped: Option<u64>,
}

impl Notes {
    pub(super) fn read(store: &mut dyn Connection, name: &str) -> Result<Self> {
        let records = store.read(name, RESUMED_SLOT..COUNTER_SERVER_SLOT + 1)?;
        Ok(Self { name: name.to_owned(), records: records.into_iter().collect() })
    }

    /// Writes `note` by compare-and-swap. Returns false if someone else has changed it since it was read.
    pub(super) fn write(&mut self, store: &mut dyn Connection, note: &Note<'_>) -> Result<bool> {
        let (slot, new) = match *note {
            Note::Stride(Stride { size, offset }) => {
                let fields =
                    [("stride", &size as _), ("offset", &offset as _), ("fixed", &true as _)];
                (STRIDE_SLOT, record::seal(&fields))
            }
            Note::Skip(skip) => (SKIP_SLOT, record::seal(&[("skip", &skip)])),
            Note::Identity(identity) => (COUNTER_IDENTITY_SLOT, identity.encode()),
            Note::Resumed(Resumed { unix_millis, skipped }) => {
                let skipped = skipped.map_or(UNKNOWN.to_owned(), |count| count.to_string());
                (RESUMED_SLOT, record::seal(&[("resumed", &unix_millis), ("skipped", &skipped)]))
            }
            Note::Retired(next) => (RETIRED_SLOT, record::seal(&[("retired", &next)])),
        };
        let old = self.records.get(&slot).cloned();
        old.as_deref().map(record::check_format).transpose()?;
        let is_written = old.as_ref() == Some(&new)
            || store.compare_and_swap(&self.name, &[(slot, old)], &new)?;
        if is_written {
            self.records.insert(slot, new);
        }
        Ok(is_written)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// A stored stride binds every client. Its field `fixed` matters only to clients of format 1.2.
    pub(super) fn stride(&self) -> Result<Option<Stride>> {
        self.decode(STRIDE_SLOT, "stride", |bytes| {
            let [size, offset, _] = record::open(bytes, ["stride", "offset", "fixed"])?;
            let stride = Stride { size: number(size)?, offset: number(offset)? };
            (stride.offset < stride.size).then_some(stride).ok_or_else(record::damaged)
        })
    }

    pub(super) fn skip(&self) -> Result<Option<u64>> {
        self.decode(SKIP_SLOT, "skip", |bytes| number(record::open(bytes, ["skip"])?[0]))
    }

    pub(super) fn identity(&self) -> Result<Option<Identity>> {
        self.decode(COUNTER_IDENTITY_SLOT, "server", Identity::decode)
    }

    /// The identity in formats 1.1 and 1.2, which only clients with a skip keep up to date.
    pub(super) fn identity_of_skipping_clients(&self) -> Result<Identity> {
        let id = self.decode(COUNTER_SERVER_SLOT, "server", |bytes| {
            Ok(record::open(bytes, ["server", "skips"])?[0].to_owned())
        })?;
        let history = self.decode(COUNTER_HISTORY_SLOT, "server", |bytes| {
            Ok(record::open(bytes, ["history"])?[0].to_owned())
        })?;
        Ok(Identity { id: id.filter(|id| id != UNKNOWN), history, ..Identity::default() })
    }

    pub(super) fn resumed(&self) -> Result<Option<Resumed>> {
        self.decode(RESUMED_SLOT, "last loss", |bytes| {
            let [time, skipped] = record::open(bytes, ["resumed", "skipped"])?;
            let skipped = (skipped != UNKNOWN).then(|| number(skipped)).transpose()?;
            Ok(Resumed { unix_millis: number(time)?, skipped })
        })
    }

    pub(super) fn retired(&self) -> Result<Option<u64>> {
        self.decode(RETIRED_SLOT, "end", |bytes| number(record::open(bytes, ["retired"])?[0]))
    }

    fn decode<T>(
        &self,
        slot: i64,
        what: &str,
        decode: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<Option<T>> {
        let decoded = self.records.get(&slot).map(|bytes| decode(bytes)).transpose();
        let place = format_args!("the {what} of counter {}", Quoted(&self.name));
        decoded.map_err(|error| error.within(place))
    }
}
