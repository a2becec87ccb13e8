//! What operators can see and mend.

use super::quarantine::Look;
use super::records::{Namespace, Record};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::store::backend::Backend;
use crate::store::record::{self, COUNTER_SERVER_SLOT};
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
            // A counter can have a record under its name, which makes it no namespace.
            match store.read(&name, COUNTER_SERVER_SLOT..0).as_deref() {
                Ok([(COUNTER_SERVER_SLOT, _)]) => {}
                _ => names.push(name),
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
    /// [`ErrorKind::Store`] if the store fails, and [`ErrorKind::StoreData`] if that record is damaged.
    pub fn layout(&self, namespace: &str) -> Result<Option<Layout>> {
        let namespace = Namespace::new(namespace)?;
        namespace.layout(&namespace.header(&mut self.client(Queue::General))?)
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
