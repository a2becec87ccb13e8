//! The *header* of a namespace or a counter: the records in the negative slots under its name.
//!
//! A namespace and a counter can have the same name, so no slot has a meaning for both.

use std::collections::BTreeMap;

use super::backend::Backend;
use super::record;
use crate::error::Result;

// The slots of a namespace. Those from 0 up are its worker ids.
/// Its layout.
pub(crate) const LAYOUT_SLOT: i64 = -1;
/// Its latest quarantine, the longest ttl in use, and the id of its server.
pub(crate) const QUARANTINE_SLOT: i64 = -2;
/// The history of its server, for clients of format 1.2.
pub(crate) const HISTORY_SLOT: i64 = -4;
/// The identity of the store that it was last written to.
pub(crate) const IDENTITY_SLOT: i64 = -8;
/// A summary of its reservations.
pub(crate) const RESERVATIONS_SLOT: i64 = -9;

const NAMESPACE_SLOTS: [i64; 5] =
    [LAYOUT_SLOT, QUARANTINE_SLOT, HISTORY_SLOT, IDENTITY_SLOT, RESERVATIONS_SLOT];

// The slots of a counter.
/// The server on which a client of format 1.1 or 1.2 last skipped.
pub(crate) const COUNTER_SERVER_SLOT: i64 = -3;
/// That server's history.
pub(crate) const COUNTER_HISTORY_SLOT: i64 = -5;
/// Its stride and offset.
pub(crate) const STRIDE_SLOT: i64 = -6;
/// Where it was retired.
pub(crate) const RETIRED_SLOT: i64 = -7;
/// The identity of the store on which it is known to have lost no numbers.
pub(crate) const COUNTER_IDENTITY_SLOT: i64 = -10;
/// How far it advances by itself after a loss.
pub(crate) const SKIP_SLOT: i64 = -11;
/// When it last went on after a loss, and how far it has skipped.
pub(crate) const RESUMED_SLOT: i64 = -12;

const LOWEST_SLOT: i64 = RESUMED_SLOT;

/// A header as one request found it, with the changes that were made through this since.
#[derive(Clone, Default)]
pub(crate) struct Header {
    pub name: String,
    records: BTreeMap<i64, Vec<u8>>,
}

impl Header {
    pub(crate) fn read(store: &mut dyn Backend, name: &str) -> Result<Self> {
        let records = store.read(name, LOWEST_SLOT..0)?.into_iter().collect();
        Ok(Self { name: name.to_owned(), records })
    }

    /// Whether it has no record of a counter's.
    pub(crate) fn lacks_counter(&self) -> bool {
        self.records.keys().all(|slot| NAMESPACE_SLOTS.contains(slot))
    }

    pub(crate) fn get(&self, slot: i64) -> Option<&[u8]> {
        self.records.get(&slot).map(Vec::as_slice)
    }

    /// Puts `new` into `slot` by compare-and-swap, unless it is there. Returns false if someone else has changed
    /// that slot since it was read. A record in a newer format is never overwritten.
    pub(crate) fn set(&mut self, store: &mut dyn Backend, slot: i64, new: Vec<u8>) -> Result<bool> {
        let old = self.records.get(&slot).cloned();
        old.as_deref().map(record::check_format).transpose()?;
        let is_set = old.as_ref() == Some(&new)
            || store.compare_and_swap(&self.name, &[(slot, old)], &new)?;
        if is_set {
            self.records.insert(slot, new);
        }
        Ok(is_set)
    }
}
