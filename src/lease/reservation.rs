//! Worker ids that no lease takes until they are freed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::MAX_BLOCK;
use super::admin::now_millis;
use super::records::{Namespace, Record, Workers};
use crate::error::{Error, ErrorKind, Result};
use crate::human::date::Date;
use crate::layout::Layout;
use crate::store::backend::Backend;
use crate::store::{Client, Queue, Store};

const MAX_RUN: u64 = 65_536;
const MAX_NOTE: usize = 200;
/// How far the clock of whoever used a reserved id may be ahead of the clock that frees it.
const MARGIN_MILLIS: u64 = 1_000;
/// Each try after the first follows a write by someone else.
const TRIES: usize = 10;

impl Store {
    /// Keeps every lease in `namespace`, of any release, off `workers` until they are
    /// [freed](Self::unreserve_workers): for a backfill, fixed worker ids, SQL or an old fleet.
    ///
    /// Returns the Unix millisecond before which leases or earlier reservations may have used them, or
    /// 0. That time has passed on this host. Reserving them again with the same `note` changes nothing.
    ///
    /// ```
    /// let store = flakegen::Store::open("memory:")?;
    /// store.reserve_workers("orders", 1000..1024, "backfill")?;
    /// assert_eq!(store.workers("orders")?[0].reservation().as_deref(), Some("backfill"));
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::WorkerInUse`]: one is held or has another note, or the namespace is in quarantine.
    ///   None is newly reserved then.
    /// - [`ErrorKind::InvalidConfig`]: they do not fit the namespace's layout or are over 65,536, or
    ///   the note has a control character or over 200 bytes.
    /// - [`ErrorKind::Store`] and [`ErrorKind::StoreData`].
    pub fn reserve_workers(&self, namespace: &str, workers: Range<u64>, note: &str) -> Result<u64> {
        if note.len() > MAX_NOTE || note.contains(char::is_control) {
            let message = format!("a note has at most {MAX_NOTE} bytes, and no control character");
            return Err(Error::config(message));
        }
        let mut run = Run::new(self, namespace, workers)?;
        let before = run.read()?;
        let is_new =
            |worker| before.sound.get(&worker).is_none_or(|old| old.reservation().is_none());
        let check_quarantine = || match self.quarantine_end_millis(namespace)? {
            None => Ok(()),
            Some(end) => Err(in_use(format!(
                "the namespace is in quarantine until {}, so any worker id may have a holder",
                Date(end)
            ))),
        };
        check_quarantine()?;
        let tick = run.layout.map_or(1, |layout| layout.tick_millis());
        let reserved = run.rewrite(|worker, old| {
            let (version, ceiling) = old.map_or((0, 0), |old| (old.version, old.ceiling));
            // A release leaves its ceiling at the end of the current tick.
            let grace =
                if old.is_some_and(|old| old.holder.is_none()) { tick + MARGIN_MILLIS } else { 0 };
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
            let is_ours = |old: &&Record| old.reservation().as_deref() == Some(note);
            let undo = |worker, old: Option<&Record>| {
                let old = old.filter(is_ours).filter(|_| is_new(worker));
                Ok(old.map(|old| Record::free(old.version.wrapping_add(1), old.floor)))
            };
            run.rewrite(undo).ok();
            return Err(error);
        }
        let used_until = run.read()?.sound.values().map(|record| record.floor).max().unwrap_or(0);
        std::thread::sleep(Duration::from_millis(used_until.saturating_sub(now_millis())));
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
        let mut run = Run::new(self, namespace, workers)?;
        let is_meant = |old: &&Record| {
            old.reservation().is_some_and(|own| note.is_none_or(|note| note == own))
        };
        let count = run.read()?.sound.values().filter(is_meant).count();
        let now = now_millis().max(run.store.clock_millis()?.unwrap_or(0));
        // A lease starts at the first tick from this on.
        let ceiling = now.saturating_add(MARGIN_MILLIS);
        run.rewrite(|_, old| {
            let old = old.filter(is_meant);
            Ok(old.map(|old| Record::free(old.version.wrapping_add(1), old.floor.max(ceiling))))
        })?;
        Ok(count as u64)
    }
}

/// Some worker ids of a namespace.
struct Run {
    store: Client,
    namespace: Namespace,
    layout: Option<Layout>,
    workers: Range<u64>,
}

impl Run {
    fn new(store: &Store, namespace: &str, workers: Range<u64>) -> Result<Self> {
        let layout = store.layout(namespace)?;
        layout.map(|layout| layout.count_workers(&workers)).transpose()?;
        if workers.is_empty() || workers.end - workers.start > MAX_RUN || workers.end > 1 << 61 {
            let message = format!(
                "{workers:?} is not a run of 1 to {MAX_RUN} worker ids; the end is exclusive"
            );
            return Err(Error::config(message));
        }
        let (store, namespace) = (store.client(Queue::General), Namespace::new(namespace)?);
        Ok(Self { store, namespace, layout, workers })
    }

    fn read(&mut self) -> Result<Workers> {
        let workers = self.namespace.workers(&mut self.store, self.workers.clone())?;
        workers.unreadable.values().next().cloned().map_or(Ok(workers), Err)
    }

    /// Gives each worker the record that `change` returns, if any. Nothing is written while it fails for one.
    fn rewrite(
        &mut self,
        change: impl Fn(u64, Option<&Record>) -> Result<Option<Record>>,
    ) -> Result<()> {
        for _ in 0..TRIES {
            let (workers, mut swaps) = (self.read()?, BTreeMap::<_, Vec<_>>::new());
            for (worker, old) in workers.of(self.workers.clone()) {
                if let Some(new) = change(worker, old)? {
                    swaps.entry(new).or_default().push((worker, old));
                }
            }
            let mut is_whole = true;
            for (new, expected) in &swaps {
                for expected in expected.chunks(MAX_BLOCK as usize) {
                    is_whole = is_whole && self.namespace.swap(&mut self.store, expected, new)?;
                }
            }
            if is_whole {
                return Ok(());
            }
        }
        Err(in_use(format!("the records of the workers {:?} keep changing", self.workers)))
    }
}

fn in_use(message: String) -> Error {
    Error::new(ErrorKind::WorkerInUse, message)
}
