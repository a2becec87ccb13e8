//! A namespace in a store: how it is created, and how its records are read and written.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::records::{Record, Records};
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::layout::Layout;
use crate::store::backend::Backend;
use crate::store::header::{HISTORY_SLOT, Header, IDENTITY_SLOT, LAYOUT_SLOT, QUARANTINE_SLOT};
use crate::store::record::{self, number};

/// Every worker id that a namespace can have.
pub(super) const ALL_WORKERS: Range<u64> = 0..i64::MAX as u64;
/// The most records that one swap writes, since ZooKeeper limits a request to 1 MB.
pub(super) const MAX_BLOCK: u64 = 1024;

/// Takes the place of a retired namespace's layout. Every client refuses a layout that is not its
/// own, and no generator can have this one, whose epoch is in the year 9000.
pub(super) const RETIRED: Layout = Layout::builder()
    .worker_parts(&[("retired", 10)])
    .epoch_millis(221_845_392_000_000)
    .build_const()
    .unwrap();

/// The name of one series of IDs. The record of a worker id is in the slot of that number, and the
/// negative slots hold the [`Header`]. A namespace exists once it has a layout.
#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    pub name: String,
}

impl Namespace {
    pub(crate) fn new(name: &str) -> Result<Self> {
        crate::store::check_name("namespace", name)?;
        Ok(Self { name: name.to_owned() })
    }

    /// Whether the key `name` is a namespace's, and not only a counter's. One that cannot be read
    /// counts, so that an operator gets to see it.
    pub(super) fn is_one(store: &mut dyn Backend, name: &str) -> bool {
        !store.read(name, LAYOUT_SLOT..i64::MAX).is_ok_and(|records| records.is_empty())
    }

    /// Reads the records of the worker ids `ids`. Those have at most 61 bits, so each is also its slot.
    pub(crate) fn read_records(&self, store: &mut dyn Backend, ids: Range<u64>) -> Result<Records> {
        let mut workers = Records::default();
        for (slot, bytes) in store.read(&self.name, ids.start as i64..ids.end as i64)? {
            match Record::decode(&bytes) {
                Ok(record) => _ = workers.sound.insert(slot as u64, record),
                Err(error) => {
                    let error = error.within(format_args!("the record of worker {slot} in {self}"));
                    if record::check_format(&bytes).is_err() {
                        workers.newer_format = Some(error.clone());
                    }
                    workers.unreadable.insert(slot as u64, error);
                }
            }
        }
        Ok(workers)
    }

    /// Writes `new` to each worker that has the record `expected`. True if that was all of them.
    pub(super) fn swap(
        &self,
        store: &mut dyn Backend,
        expected: &[(u64, Option<&Record>)],
        new: &Record,
    ) -> Result<bool> {
        for part in expected.chunks(MAX_BLOCK as usize) {
            let raw = part.iter().map(|(worker, old)| (*worker as i64, old.map(Record::encode)));
            if !store.compare_and_swap(&self.name, &raw.collect::<Vec<_>>(), &new.encode())? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Replaces records of `found`, with one swap for all workers that get the same. False if a swap is lost.
    pub(super) fn swap_each(
        &self,
        store: &mut dyn Backend,
        found: &Records,
        changes: Vec<(u64, Record)>,
    ) -> Result<bool> {
        let mut swaps = BTreeMap::<_, Vec<_>>::new();
        for (worker, new) in changes {
            swaps.entry(new).or_default().push((worker, found.sound.get(&worker)));
        }
        for (new, expected) in &swaps {
            if !self.swap(store, expected, new)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    pub(super) fn header(&self, store: &mut dyn Backend) -> Result<Header> {
        Header::read(store, &self.name)
    }

    /// The layout that the namespace was made with, or `None` if it does not exist.
    pub(super) fn layout(&self, header: &Header) -> Result<Option<Layout>> {
        let decode = |bytes| {
            let layout = record::open(bytes, ["layout"]).and_then(|[text]| number(text));
            layout.map_err(|error| error.within(format_args!("the layout record of {self}")))
        };
        header.get(LAYOUT_SLOT).map(decode).transpose()
    }

    pub(super) fn is_retired(&self, header: &Header) -> bool {
        matches!(self.layout(header), Ok(Some(layout)) if layout == RETIRED)
    }

    /// Fails if the namespace is retired or has another layout. IDs of two layouts can be equal whatever their
    /// worker ids.
    pub(super) fn check_layout(&self, stored: Option<Layout>, layout: &Layout) -> Result<()> {
        match stored.filter(|stored| stored != layout) {
            None => Ok(()),
            Some(stored) if stored == RETIRED => Err(self.retired()),
            Some(stored) => {
                let message = format!("{self} has the layout {stored}, not {layout}");
                Err(Error::new(ErrorKind::StoreData, message))
            }
        }
    }

    /// Makes the namespace unless it exists, and returns whether it did.
    pub(super) fn create(&self, store: &mut dyn Backend, layout: &Layout) -> Result<bool> {
        let mut header = self.header(store)?;
        let stored = self.layout(&header)?;
        self.check_layout(stored, layout)?;
        if stored.is_none() && !set_layout(store, &mut header, layout)? {
            return Err(self.keeps_changing());
        }
        // With the store's identity on record, a loss shows even if it takes the very first lease.
        // Once a holder has recorded one, only a quarantine may replace it.
        if [IDENTITY_SLOT, QUARANTINE_SLOT, HISTORY_SLOT].iter().all(|&s| header.get(s).is_none())
            && let Some(server) = store.server(&self.name)?
        {
            header.set(store, IDENTITY_SLOT, server.identity.encode())?;
        }
        Ok(stored.is_none())
    }

    /// The error for a namespace that does not exist. It names those that do.
    pub(super) fn missing(&self, store: &mut dyn Backend) -> Error {
        const MOST_NAMES: usize = 20;
        let keys = store.list().unwrap_or_default();
        // Each key takes a request, and a store can have thousands for its counters.
        let started = Instant::now();
        let names: Vec<_> = keys
            .iter()
            .take_while(|_| started.elapsed() < Duration::from_secs(2))
            .filter(|key| **key != self.name && Self::is_one(store, key))
            .map(|key| Quoted(key).to_string())
            .take(MOST_NAMES)
            .collect();
        let others = match names.is_empty() {
            true => "none was found in this store".to_owned(),
            false => format!("this store has {}", names.join(", ")),
        };
        Error::config(format!(
            "{self} does not exist; {others}. Check the name and the store's URL, or start a new \
             series of IDs with `flakegen init --namespace {}` or by turning `create` on",
            Quoted(&self.name)
        ))
    }

    pub(super) fn retired(&self) -> Error {
        Error::new(
            ErrorKind::StoreData,
            format!("{self} was retired in this store; use the store that replaced it"),
        )
    }

    /// The error after a lost race, which `backoff::retry` tries again.
    pub(super) fn keeps_changing(&self) -> Error {
        Error::store(format!("the records of {self} keep changing"))
    }
}

/// Writes the layout's record. False if someone else has changed it since `header` was read.
pub(super) fn set_layout(
    store: &mut dyn Backend,
    header: &mut Header,
    layout: &Layout,
) -> Result<bool> {
    header.set(store, LAYOUT_SLOT, record::seal(&[("layout", layout)]))
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {}", Quoted(&self.name))
    }
}
