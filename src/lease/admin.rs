//! What operators can see and mend.

use super::namespace::{ALL_WORKERS, Namespace, RETIRED, set_layout};
use super::quarantine::Quarantine;
use super::records::Record;
use super::time::DEFAULT_TTL;
use crate::clock::now_millis;
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::store::backend::{Backend, Server};
use crate::store::header::{Header, LAYOUT_SLOT};
use crate::store::record;
use crate::store::{Lane, Store};
use crate::sys::backoff;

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
    /// Makes `namespace`, a new series of IDs with this `layout`, as `flakegen init` does. Returns
    /// false, and changes nothing, if it exists already.
    ///
    /// ```
    /// use flakegen::{Generator, Layout, Lease, Store};
    ///
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let url = &format!("file:{}", folder.path().display());
    /// let store = Store::open(url)?;
    /// store.create_namespace("orders", Layout::DEFAULT)?;
    /// assert!(Generator::builder().lease(Lease::new(&store, "orders")).build().is_ok());
    /// assert!(Generator::builder().lease(Lease::new(&store, "order")).build().is_err());
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::StoreData`] if it exists with another layout or was retired, and
    /// [`ErrorKind::Store`] if the store fails.
    pub fn create_namespace(&self, namespace: &str, layout: Layout) -> Result<bool> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.in_lane(Lane::Waiting));
        backoff::retry(self.target().timeout, || namespace.create(&mut store, &layout))
    }

    /// Makes sure that `namespace` exists and has this `layout`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`], with the names of those that do, if it does not exist. Otherwise
    /// as for [`create_namespace`](Self::create_namespace).
    pub fn check_namespace(&self, namespace: &str, layout: Layout) -> Result<()> {
        Namespace::new(namespace)?.check_layout(Some(self.existing_layout(namespace)?), &layout)
    }

    pub(super) fn existing_layout(&self, name: &str) -> Result<Layout> {
        match self.layout(name)? {
            Some(layout) => Ok(layout),
            None => Err(Namespace::new(name)?.missing(&mut self.in_lane(Lane::Waiting))),
        }
    }

    /// The namespaces that exist, in order.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn namespaces(&self) -> Result<Vec<String>> {
        let mut store = self.in_lane(Lane::Waiting);
        let mut names = store.list()?;

        names.retain(|name| Namespace::is_one(&mut store, name));
        Ok(names)
    }

    /// The layout of `namespace`, if that exists.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails, and [`ErrorKind::StoreData`] if that record is damaged or
    /// the namespace is retired.
    pub fn layout(&self, namespace: &str) -> Result<Option<Layout>> {
        let namespace = Namespace::new(namespace)?;
        let layout = namespace.layout(&namespace.header(&mut self.in_lane(Lane::Waiting))?)?;
        if layout == Some(RETIRED) { Err(namespace.retired()) } else { Ok(layout) }
    }

    /// The record of each worker id that was ever leased or reserved in `namespace`, in order.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails. A damaged record is listed, not an error.
    pub fn workers(&self, namespace: &str) -> Result<Vec<WorkerRecord>> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.in_lane(Lane::Waiting));
        let found = namespace.read_records(&mut store, ALL_WORKERS)?;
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
        let (namespace, mut store) = (Namespace::new(namespace)?, self.in_lane(Lane::Waiting));
        // A standby does not say, and shows what was recorded.
        let server = store.server(&namespace.name).ok().flatten();
        let (_, quarantine) = find_quarantine(&namespace, &mut store, server.as_ref())?;
        Ok(Some(quarantine.end()).filter(|&end| end > now_millis()))
    }

    /// Returns when the quarantine that a newcomer would meet ends, if there is one. It is written to
    /// the store with `change` made, since one that nobody has recorded would never end.
    pub(super) fn record_quarantine(
        &self,
        namespace: &Namespace,
        change: fn(&mut Quarantine),
    ) -> Result<Option<u64>> {
        let mut store = self.in_lane(Lane::Waiting);
        backoff::retry(self.target().timeout, || {
            let server = store.server(&namespace.name)?;
            let (mut header, mut quarantine) =
                find_quarantine(namespace, &mut store, server.as_ref())?;
            let end = Some(quarantine.end()).filter(|&end| end > now_millis());
            change(&mut quarantine);
            if end.is_some() && !quarantine.write(&mut store, &mut header)? {
                return Err(namespace.keeps_changing());
            }
            Ok(end)
        })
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
        let end = self.record_quarantine(&Namespace::new(namespace)?, |found| found.start = 0)?;
        Ok(end.is_some())
    }

    /// Closes `namespace` in this store for good, after a move to another. Returns the records of the
    /// holders that are left.
    ///
    /// No replica gets or renews a lease after this. One that still runs goes on until its
    /// [ceiling](WorkerRecord::ceiling_millis), and then fails. Calling this again is safe.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`] if there is no such namespace, and [`ErrorKind::Store`] if the store fails.
    pub fn retire_namespace(&self, namespace: &str) -> Result<Vec<WorkerRecord>> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.in_lane(Lane::Waiting));
        backoff::retry(10 * self.target().timeout, || {
            let mut header = namespace.header(&mut store)?;
            if header.get(LAYOUT_SLOT).is_none() {
                return Err(Error::config(format!("{namespace} does not exist")));
            }
            if !set_layout(&mut store, &mut header, &RETIRED)? {
                return Err(namespace.keeps_changing());
            }
            // A renewal's swap succeeds whatever the layout says, so each record has to change too. This is repeated
            // until none is left, since a holder may move to another worker id meanwhile.
            let mut is_done = true;
            for (worker, old) in namespace.read_records(&mut store, ALL_WORKERS)?.sound {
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
            is_done.then_some(()).ok_or_else(|| namespace.keeps_changing())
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
    /// changed meanwhile, and [`ErrorKind::StoreData`] if it has a newer format.
    pub fn reset_worker(&self, namespace: &str, worker: u64) -> Result<()> {
        let (namespace, mut store) = (Namespace::new(namespace)?, self.in_lane(Lane::Waiting));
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

/// The quarantine that a newcomer would meet now, and the header that it follows from.
fn find_quarantine(
    namespace: &Namespace,
    store: &mut dyn Backend,
    server: Option<&Server>,
) -> Result<(Header, Quarantine)> {
    let header = namespace.header(store)?;
    let mut quarantine =
        Quarantine::find(&header, server, now_millis()).map_err(|error| error.within(namespace))?;
    // No holder is on record, but the store may have forgotten the first.
    if quarantine.ttl == 0 {
        quarantine.ttl = DEFAULT_TTL.as_millis() as u64;
    }
    Ok((header, quarantine))
}
