//! How holders keep reservations alive.
//!
//! Nobody renews a reservation. So every holder remembers them all, and writes back those that the store loses. A
//! summary in the namespace's header tells it when to read them again.

use std::collections::BTreeMap;
use std::ops::Range;

use super::namespace::{ALL_WORKERS, Namespace};
use super::records::Record;
use crate::error::Result;
use crate::store::backend::Backend;
use crate::store::header::{Header, RESERVATIONS_SLOT};
use crate::store::record;

/// The reserved worker ids of a namespace with their records, as a holder last saw them.
#[derive(Default)]
pub(super) struct Reservations(BTreeMap<u64, Record>);

impl Reservations {
    /// As [`sync`](Self::sync), but it makes no request while the summary in `header` is as this holder remembers it.
    pub(super) fn sync_if_changed(
        &mut self,
        namespace: &Namespace,
        store: &mut dyn Backend,
        header: &mut Header,
    ) -> Result<bool> {
        let summary = header.get(RESERVATIONS_SLOT);
        if summary == Some(&self.summary()) {
            return Ok(true);
        }
        summary.map(record::check_format).transpose()?;
        let stored_span = summary.and_then(|bytes| {
            let [start, end, _] = record::open(bytes, ["from", "to", "reserved"]).ok()?;
            Some(start.parse().ok()?..end.parse::<i64>().ok()?.try_into().ok()?)
        });
        // A holder that knows of no reservation reads only the span in the summary. Any other reads all, to find lost ones.
        let ids = stored_span.filter(|span| self.0.is_empty() && !span.is_empty());
        self.sync(namespace, store, header, ids.unwrap_or(ALL_WORKERS))
    }

    /// Learns of new reservations, writes back lost ones, and updates the summary. Every reservation must be among
    /// `ids`. False if a swap is lost.
    pub(super) fn sync(
        &mut self,
        namespace: &Namespace,
        store: &mut dyn Backend,
        header: &mut Header,
        ids: Range<u64>,
    ) -> Result<bool> {
        let found = namespace.read_records(store, ids)?;
        // A record never goes, and to free a reservation raises its version.
        let is_lost = |(worker, known): &(u64, Record)| match found.sound.get(worker) {
            None => !found.unreadable.contains_key(worker),
            Some(record) => record.reservation().is_none() && record.version <= known.version,
        };
        let lost: Vec<_> = self.0.clone().into_iter().filter(is_lost).collect();
        if !namespace.swap_each(store, &found, lost.clone())? {
            return Ok(false);
        }
        let reserved = found.sound.into_iter().filter(|(_, record)| record.reservation().is_some());
        self.0 = reserved.chain(lost).collect();
        header.set(store, RESERVATIONS_SLOT, self.summary())
    }

    /// The span of the reserved ids, and a checksum that changes with any of them.
    fn summary(&self) -> Vec<u8> {
        let start = self.0.keys().next().map_or(0, |first| *first);
        let end = self.0.keys().next_back().map_or(0, |last| last + 1);
        let versions: Vec<_> =
            self.0.iter().map(|(worker, record)| format!("{worker}:{}", record.version)).collect();
        let checksum = record::checksum(&versions.join(","));
        record::seal(&[("from", &start), ("to", &end), ("reserved", &checksum)])
    }
}
