//! What operators can see and mend.

use super::quarantine::Look;
use super::records::{Namespace, RETIRED, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::store::backend::Backend;
use crate::store::record::{self, COUNTER_HISTORY_SLOT, COUNTER_SERVER_SLOT, RETIRED_SLOT};
use crate::store::{Queue, Store};

/// What a store holds for one worker id, from [`Store::workers`].
#[derive(Clone, Debug)]
pub struct WorkerRecord {
    worker: u64,
    record: Result<Record>,
    never_issued: bool,
}

impl WorkerRecord {
    /// The worker id.
    pub fn worker(&self) -> u64 {
        self.worker
    }

    /// The Unix millisecond before which all IDs of this worker lie. `None` if the record is
    /// unreadable.
    pub fn ceiling_millis(&self) -> Option<u64> {
        self.record.as_ref().ok().map(|record| record.ceiling)
    }

    /// Whether it was leased and released without an ID ever being issued. Its ceiling then only
    /// marks the start of the layout.
    pub fn never_issued(&self) -> bool {
        self.never_issued
    }

    /// The host name of the last holder, unless it released the worker id.
    pub fn holder_host(&self) -> Option<&str> {
        self.holder_field(2)
    }

    /// The process id of the last holder, unless it released the worker id.
    pub fn holder_pid(&self) -> Option<u32> {
        self.holder_field(1)?.parse().ok()
    }

    /// The note of its [reservation](Store::reserve_workers), if it has one. Its ceiling is then in
    /// the year 9999, and it has no holder.
    pub fn reservation(&self) -> Option<String> {
        self.record.as_ref().ok()?.reservation()
    }

    /// Whether its namespace was [retired](Store::retire_namespace).
    pub fn is_retired(&self) -> bool {
        self.record.as_ref().is_ok_and(|record| record.is_retired)
    }

    fn holder_field(&self, index: usize) -> Option<&str> {
        let record = self.record.as_ref().ok().filter(|record| record.reservation().is_none())?;
        record.holder.as_deref()?.splitn(3, '/').nth(index)
    }

    /// Why the record is unreadable, if it is.
    pub fn error(&self) -> Option<&Error> {
        self.record.as_ref().err()
    }
}

impl Store {
    /// The namespaces that leases have used, in order.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn namespaces(&self) -> Result<Vec<String>> {
        let mut store = self.client(Queue::General);
        let mut names = Vec::new();
        for name in store.list()? {
            // A counter can have records under its name, which make it no namespace.
            let is_of_counter = |slot| slot == COUNTER_SERVER_SLOT || slot <= COUNTER_HISTORY_SLOT;
            let records = store.read(&name, RETIRED_SLOT..0).unwrap_or_default();
            let is_counter =
                !records.is_empty() && records.iter().all(|record| is_of_counter(record.0));
            if !is_counter || !store.read(&name, 0..i64::MAX)?.is_empty() {
                names.push(name);
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The layout with which `namespace` was first leased, if it has been.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails, and [`ErrorKind::StoreData`] if that record is damaged or
    /// the namespace is retired.
    pub fn layout(&self, namespace: &str) -> Result<Option<Layout>> {
        let namespace = Namespace::new(namespace)?;
        let layout = namespace.layout(&namespace.header(&mut self.client(Queue::General))?)?;
        if layout == Some(RETIRED) { Err(namespace.retired()) } else { Ok(layout) }
    }

    /// The record of each worker id that was ever leased or reserved in `namespace`, in order.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails. A damaged record is listed, not an error.
    pub fn workers(&self, namespace: &str) -> Result<Vec<WorkerRecord>> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.client(Queue::General));
        let found = namespace.workers(&mut store, 0..i64::MAX as u64)?;
        let layout = namespace.layout(&namespace.header(&mut store)?).ok().flatten();
        let layout = layout.filter(|layout| *layout != RETIRED);
        let listed = |(worker, record): (u64, Result<Record>)| {
            let is_unused = |record: &Record| {
                record.holder.is_none()
                    && layout.is_some_and(|layout| record.ceiling <= layout.tick_start(1))
            };
            WorkerRecord { worker, never_issued: record.as_ref().is_ok_and(is_unused), record }
        };
        let sound = found.sound.into_iter().map(|(worker, record)| (worker, Ok(record)));
        let unreadable = found.unreadable.into_iter().map(|(worker, error)| (worker, Err(error)));
        let mut all: Vec<_> = sound.chain(unreadable).map(listed).collect();
        all.sort_by_key(WorkerRecord::worker);
        Ok(all)
    }

    /// The Unix millisecond at which the [quarantine](crate::Lease::quarantine) of `namespace` ends, if
    /// a newcomer would meet one now.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn quarantine_end_millis(&self, namespace: &str) -> Result<Option<u64>> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.client(Queue::General));
        // A standby does not say, and shows what was recorded.
        let server = store.server(&namespace.name).ok().flatten();
        let look = Look::take(&namespace, &mut store, server.as_ref(), &now_millis)?;
        Ok(Some(look.record.end()).filter(|&end| end > now_millis()))
    }

    /// Ends the quarantine of `namespace` at once, and returns whether it had one.
    ///
    /// **IDs repeat if the store has forgotten a holder** that is still running, or that stopped too
    /// recently for the clocks to have passed its last ID. So first make sure that
    /// [`workers`](Self::workers) lists each running holder, with a ceiling that is still ahead.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn end_quarantine(&self, namespace: &str) -> Result<bool> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.client(Queue::General));
        crate::sys::backoff::retry(self.target().timeout, || {
            let server = store.server(&namespace.name)?;
            let mut look = Look::take(&namespace, &mut store, server.as_ref(), &now_millis)?;
            if look.record.end() <= now_millis() {
                return Ok(false);
            }
            look.record.quarantine = 0;
            let changed = || Error::store(format!("the record of {namespace} keeps changing"));
            look.write(&namespace, &mut store)?.then_some(true).ok_or_else(changed)
        })
    }

    /// Closes `namespace` in this store for good, after a move to another. Returns the records of the
    /// holders that are left.
    ///
    /// No replica, of any release, gets or renews a lease after this. One that still runs goes on until its
    /// [ceiling](WorkerRecord::ceiling_millis), and then fails. Calling this again is safe.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if there is no such namespace, and [`ErrorKind::Store`] if the store fails.
    pub fn retire_namespace(&self, namespace: &str) -> Result<Vec<WorkerRecord>> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.client(Queue::General));
        let changed = || Error::store(format!("the records of {namespace} keep changing"));
        crate::sys::backoff::retry(10 * self.target().timeout, || {
            let missing = || Error::config(format!("{namespace} does not exist"));
            let header = namespace.header(&mut store)?;
            let is_marked =
                matches!(namespace.layout(&header), Ok(Some(layout)) if layout == RETIRED);
            let old = header.layout.ok_or_else(missing)?;
            if !is_marked && !namespace.set_layout(&mut store, Some(old), &RETIRED)? {
                return Err(changed());
            }
            // A renewal does not read the layout, so each record has to change too. Only a look that finds
            // nothing to do shows that no holder has moved to another meanwhile.
            let mut is_done = true;
            for (worker, old) in namespace.workers(&mut store, 0..i64::MAX as u64)?.sound {
                if !old.is_retired {
                    let new = Record {
                        version: old.version.wrapping_add(1),
                        is_retired: true,
                        ..old.clone()
                    };
                    namespace.swap(&mut store, &[(worker, Some(&old))], &new)?;
                    is_done = false;
                }
            }
            is_done.then_some(()).ok_or_else(changed)
        })?;
        let mut left = self.workers(&namespace.name)?;
        left.retain(|record| {
            record.holder_pid().is_some() && record.ceiling_millis() > Some(now_millis())
        });
        Ok(left)
    }

    /// Frees a worker id whose record is damaged, or whose ceiling a wrong clock left far ahead.
    /// The ceiling becomes the present time on this host.
    ///
    /// **This gives up the record's protection.** IDs repeat if its holder is still running, and
    /// can repeat when the clock reaches IDs that were issued with a future time.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if there is no such record, [`ErrorKind::WorkerInUse`] if it
    /// changed meanwhile, and [`ErrorKind::StoreData`] if a later release wrote it.
    pub fn reset_worker(&self, namespace: &str, worker: u64) -> Result<()> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.client(Queue::General));
        let missing = || Error::config(format!("{namespace} has no record of worker {worker}"));
        let layout = self.layout(&namespace.name)?.ok_or_else(missing)?;
        layout.count_workers(&crate::layout::only(worker))?;
        let (slot, old) = store
            .read(&namespace.name, worker as i64..worker as i64 + 1)?
            .pop()
            .ok_or_else(missing)?;
        record::check_format(&old)
            .map_err(|error| error.within(format_args!("the record of worker {worker}")))?;

        let now_millis = now_millis();
        // A damaged record's version is unknown, but it counts writes and so is below the time.
        let version = Record::decode(&old).map_or(now_millis, |old| old.version.wrapping_add(1));
        let new = Record::free(version, layout.tick_start(layout.tick_at(now_millis) + 1));
        if store.compare_and_swap(&namespace.name, &[(slot, Some(old))], &new.encode())? {
            return Ok(());
        }
        let message =
            format!("the record of worker {worker} changed meanwhile, so it has a live holder");
        Err(Error::new(ErrorKind::WorkerInUse, message))
    }
}

pub(super) fn now_millis() -> u64 {
    crate::clock::wall_micros() / 1000
}
