//! Worker ids that the caller names, beside a store. They are checked there, so that no lease and no
//! other such caller has them too.

use std::ops::Range;

use super::Lease;
use super::namespace::Namespace;
use super::records::Records;
use crate::error::{Error, ErrorKind, Result};
use crate::human::date::Date;
use crate::layout::Layout;
use crate::sys::backoff;
use crate::{Backfill, Generator, GeneratorBuilder};

impl Lease {
    /// Starts a generator on exactly these `workers`. If all are [reserved](crate::Store::reserve_workers)
    /// in this lease's namespace, they are used as fixed worker ids. Otherwise `build` leases them, or fails.
    ///
    /// # Errors
    ///
    /// As for [`Store::check_namespace`](crate::Store::check_namespace), unless [`create`](Self::create) is
    /// on, and [`ErrorKind::InvalidConfig`] if `workers` do not fit the layout.
    pub fn fixed_workers(self, layout: Layout, workers: Range<u64>) -> Result<GeneratorBuilder> {
        let found = self.records_of(layout, &workers)?;
        let builder = Generator::builder().layout(layout);
        Ok(match found.are_all_reserved(&workers) {
            true => builder.workers(workers),
            false => builder.lease(self.worker_count(workers.end - workers.start).pool(workers)),
        })
    }

    /// A [`Backfill`] on `workers`, which are reserved in this lease's namespace now, unless all are already.
    ///
    /// # Errors
    ///
    /// As for [`fixed_workers`](Self::fixed_workers) and [`Store::reserve_workers`](crate::Store::reserve_workers),
    /// and [`ErrorKind::WorkerInUse`] if a lease has ever issued IDs on one, since an old row could get the same.
    pub fn backfill(&self, layout: Layout, workers: Range<u64>) -> Result<Backfill> {
        let found = self.records_of(layout, &workers)?;
        let check = |used_until: u64, worker: &dyn std::fmt::Display| {
            if used_until <= layout.tick_start(1) {
                return Ok(());
            }
            let message = format!(
                "worker {worker} may have IDs from before {}, which a backfill could repeat; take \
                 worker ids that `flakegen workers` does not list",
                Date(used_until)
            );
            Err(Error::new(ErrorKind::WorkerInUse, message))
        };
        for (worker, record) in &found.sound {
            check(
                if record.reservation().is_some() { record.floor } else { record.ceiling },
                worker,
            )?;
        }
        if !found.are_all_reserved(&workers) {
            let used_until =
                self.store.reserve_workers(&self.namespace, workers.clone(), "backfill")?;
            check(used_until, &format_args!("{workers:?}"))?;
        }
        Backfill::new(layout, workers)
    }

    fn records_of(&self, layout: Layout, workers: &Range<u64>) -> Result<Records> {
        layout.count_workers(workers)?;
        backoff::retry(self.longest_wait(), || {
            match self.may_create() {
                true => _ = self.store.create_namespace(&self.namespace, layout)?,
                false => self.store.check_namespace(&self.namespace, layout)?,
            }
            self.store.read_sound_records(&Namespace::new(&self.namespace)?, workers)
        })
    }
}
