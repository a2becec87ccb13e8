//! How an operator reserves worker ids, so that no lease takes them, and frees them again.

use std::ops::Range;
use std::time::Duration;

use super::namespace::{ALL_WORKERS, Namespace};
use super::records::{Record, Records};
use super::reservations::Reservations;
use super::time::CLOCK_MARGIN_MILLIS;
use crate::clock::now_millis;
use crate::error::{Error, ErrorKind, Result};
use crate::event::WaitNotice;
use crate::human::date::Date;
use crate::store::backend::Backend;

use crate::store::{Lane, Store};
use crate::sys::backoff;

const MAX_WORKERS: u64 = 65_536;
const MAX_NOTE: usize = 200;

impl Store {
    /// Keeps every lease in `namespace` off `workers` until they are [freed](Self::unreserve_workers):
    /// for a backfill, fixed worker ids, SQL or an old fleet. Running holders learn of it at their
    /// next renewal, and write it back if the store ever loses it.
    ///
    /// Returns the Unix millisecond before which leases or earlier reservations may have used them, or
    /// 0. That time has passed on this host. Reserving them again with the same `note` changes nothing.
    ///
    /// ```
    /// let store = flakegen::Store::open("memory:")?;
    /// store.create_namespace("orders", flakegen::Layout::DEFAULT)?;
    /// store.reserve_workers("orders", 1000..1024, "backfill")?;
    /// assert_eq!(store.workers("orders")?[0].reservation().as_deref(), Some("backfill"));
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::WorkerInUse`]: one is held or has another note, or the namespace is in quarantine.
    ///   None is newly reserved then.
    /// - [`ErrorKind::InvalidConfig`]: the namespace does not exist, they do not fit its layout or are
    ///   over 65,536, or the note has a control character or over 200 bytes.
    /// - [`ErrorKind::Store`] and [`ErrorKind::StoreData`].
    pub fn reserve_workers(&self, namespace: &str, workers: Range<u64>, note: &str) -> Result<u64> {
        if note.len() > MAX_NOTE || note.contains(char::is_control) {
            let message = format!("a note has at most {MAX_NOTE} bytes, and no control character");
            return Err(Error::config(message));
        }
        let (namespace, tick) = self.check_reservable(namespace, &workers)?;
        let before = self.read_sound_records(&namespace, &workers)?;
        // A quarantine that this is the first to find is recorded, unchanged, so that it ends.
        let check_quarantine = || match self.record_quarantine(&namespace, |_| {})? {
            None => Ok(()),
            Some(end) => Err(in_use(format!(
                "{namespace} is in quarantine until {}, so any worker id may have a holder",
                Date(end)
            ))),
        };
        check_quarantine()?;
        let reserved = self.rewrite_workers(&namespace, &workers, |worker, old| {
            let (version, ceiling) = old.map_or((0, 0), |old| (old.version, old.ceiling));
            // A release leaves its ceiling at the end of the current tick.
            let is_released = old.is_some_and(|old| old.holder.is_none());
            let grace = if is_released { tick + CLOCK_MARGIN_MILLIS } else { 0 };
            match old.and_then(Record::reservation) {
                Some(other) if other == note => Ok(None),
                Some(other) => {
                    Err(in_use(format!("worker {worker} is reserved already, for {other:?}")))
                }
                None if ceiling > now_millis() + grace => {
                    Err(in_use(format!("worker {worker} is held until {}", Date(ceiling))))
                }
                None => Ok(Some(Record::reserved(version.wrapping_add(1), ceiling, note))),
            }
        });
        // A fail-over meanwhile may have hidden a holder.
        if let Err(error) = reserved.and_then(|()| check_quarantine()) {
            // The reservations that this call has made are freed again.
            let was_reserved =
                |worker| before.sound.get(&worker).is_some_and(|old| old.reservation().is_some());
            let undo = |worker, old: Option<&Record>| {
                let old = old.filter(|old| old.reservation().as_deref() == Some(note));
                let old = old.filter(|_| !was_reserved(worker));
                Ok(old.map(|old| Record::free(old.version.wrapping_add(1), old.floor)))
            };
            self.rewrite_workers(&namespace, &workers, undo).ok();
            return Err(error);
        }
        let records = self.read_sound_records(&namespace, &workers)?.sound;
        let used_until = records.values().map(|record| record.floor).max().unwrap_or(0);
        let wait = Duration::from_millis(used_until.saturating_sub(now_millis()));
        WaitNotice::new().waiting(&"these worker ids may have been used until then", wait);
        std::thread::sleep(wait);
        Ok(used_until)
    }

    /// Frees those of `workers` that are [reserved](Self::reserve_workers), with `note` if one is given, and
    /// returns how many that is.
    ///
    /// **Stop whatever uses them first.** A lease on one starts a second after the present time on this
    /// host or the store, whichever is later, and so above its last use.
    ///
    /// # Errors
    ///
    /// As for `reserve_workers`.
    pub fn unreserve_workers(
        &self,
        namespace: &str,
        workers: Range<u64>,
        note: Option<&str>,
    ) -> Result<u64> {
        let (namespace, _) = self.check_reservable(namespace, &workers)?;
        let is_meant = |old: &&Record| {
            old.reservation().is_some_and(|own| note.is_none_or(|note| note == own))
        };
        let count =
            self.read_sound_records(&namespace, &workers)?.sound.values().filter(is_meant).count();
        let now = now_millis().max(self.in_lane(Lane::Waiting).clock_millis()?.unwrap_or(0));
        // A lease starts at the first tick from this on.
        let ceiling = now.saturating_add(CLOCK_MARGIN_MILLIS);
        self.rewrite_workers(&namespace, &workers, |_, old| {
            let old = old.filter(is_meant);
            Ok(old.map(|old| Record::free(old.version.wrapping_add(1), old.floor.max(ceiling))))
        })?;
        Ok(count as u64)
    }

    /// Gives the namespace and the length of its ticks, if it exists and has such `workers`.
    fn check_reservable(&self, name: &str, workers: &Range<u64>) -> Result<(Namespace, u64)> {
        if workers.is_empty() || workers.end - workers.start > MAX_WORKERS {
            let message = format!(
                "{workers:?} is not a run of 1 to {MAX_WORKERS} worker ids; the end is exclusive"
            );
            return Err(Error::config(message));
        }
        let layout = self.existing_layout(name)?;
        layout.count_workers(workers)?;
        Ok((Namespace::new(name)?, layout.tick_millis()))
    }

    /// Reads the records of `ids`, and fails if one is unreadable.
    pub(super) fn read_sound_records(
        &self,
        namespace: &Namespace,
        ids: &Range<u64>,
    ) -> Result<Records> {
        let workers = namespace.read_records(&mut self.in_lane(Lane::Waiting), ids.clone())?;
        workers.unreadable.values().next().cloned().map_or(Ok(workers), Err)
    }

    /// Gives each worker the record that `change` returns, if any, and then tells the holders.
    /// Nothing is written while `change` fails for one.
    fn rewrite_workers(
        &self,
        namespace: &Namespace,
        ids: &Range<u64>,
        change: impl Fn(u64, Option<&Record>) -> Result<Option<Record>>,
    ) -> Result<()> {
        let store = &mut self.in_lane(Lane::Waiting);
        backoff::retry(self.target().timeout, || {
            let (workers, mut changes) = (self.read_sound_records(namespace, ids)?, Vec::new());
            for (worker, old) in workers.of(ids.clone()) {
                changes.extend(change(worker, old)?.map(|new| (worker, new)));
            }
            // The summary is made anew from all records, so that holders notice. An empty `Reservations` writes none back.
            let is_done = namespace.swap_each(store, &workers, changes)? && {
                let header = &mut namespace.header(store)?;
                Reservations::default().sync(namespace, store, header, ALL_WORKERS)?
            };
            is_done.then_some(()).ok_or_else(|| namespace.keeps_changing())
        })
    }
}

fn in_use(message: String) -> Error {
    Error::new(ErrorKind::WorkerInUse, message)
}
