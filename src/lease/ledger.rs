//! The records of one namespace, as the protocol sees them.

use std::collections::BTreeMap;
use std::ops::Range;

use super::record::Record;
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::layout::Layout;
use crate::store::backend::{Expected, LAYOUT_SLOT, Slot};
use crate::store::{self, Store, record};

pub(crate) type Records = BTreeMap<u64, Record>;

/// A [`Namespace`], or a stand-in that the simulation and the loom models control.
pub(crate) trait Ledger {
    fn clock_millis(&self) -> Result<Option<u64>>;

    fn read(&self, workers: Range<u64>) -> Result<Records>;

    /// True if every worker had the record expected, and now durably has `new`. Otherwise any of
    /// those that did may have it; after an error that may even happen later.
    fn swap(&self, expected: &[(u64, Option<&Record>)], new: &Record) -> Result<bool>;
}

#[derive(Clone, Debug)]
pub(super) struct Namespace {
    pub store: Store,
    pub name: String,
}

impl Namespace {
    pub(super) fn new(store: &Store, name: &str) -> Result<Self> {
        store::check_name("namespace", name)?;
        Ok(Self { store: store.clone(), name: name.to_owned() })
    }

    pub(super) fn read_raw(&self, slots: Range<Slot>) -> Result<Vec<(Slot, Vec<u8>)>> {
        let name = self.name.clone();
        self.store.call(move |backend| backend.read(&name, slots.clone()))
    }

    pub(super) fn swap_raw(&self, expected: Vec<Expected>, new: Vec<u8>) -> Result<bool> {
        let name = self.name.clone();
        self.store.call(move |backend| backend.swap(&name, &expected, &new))
    }

    /// The layout that the namespace was first used with.
    pub(super) fn layout(&self) -> Result<Option<Layout>> {
        let decode = |(_, bytes): (_, Vec<u8>)| {
            let layout = record::open(&bytes, ["layout"]).and_then(|[text]| record::number(text));
            layout.map_err(|error| error.within(format_args!("the layout record of {self}")))
        };
        self.read_raw(LAYOUT_SLOT..0)?.pop().map(decode).transpose()
    }

    /// Records `layout` on first use, and refuses any other afterwards: IDs of two layouts can be
    /// equal whatever their worker ids.
    pub(super) fn bind(&self, layout: &Layout) -> Result<()> {
        // A second look follows a lost race, and a third a follower that lags.
        for _ in 0..3 {
            match self.layout()? {
                Some(stored) if stored == *layout => return Ok(()),
                Some(stored) => {
                    let message = format!("{self} has the layout {stored}, not {layout}");
                    return Err(Error::new(ErrorKind::StoreData, message));
                }
                None if self
                    .swap_raw(vec![(LAYOUT_SLOT, None)], record::seal(&[("layout", layout)]))? =>
                {
                    return Ok(());
                }
                None => {}
            }
        }
        Err(Error::new(ErrorKind::Store, format!("cannot record the layout of {self}")))
    }

    pub(super) fn decode(&self, slot: Slot, bytes: &[u8]) -> Result<Record> {
        Record::decode(bytes)
            .map_err(|error| error.within(format_args!("the record of worker {slot} in {self}")))
    }
}

impl std::fmt::Display for Namespace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "namespace {}", Quoted(&self.name))
    }
}

// Worker ids have at most 61 bits, so they convert to and from slots without loss.
impl Ledger for Namespace {
    fn clock_millis(&self) -> Result<Option<u64>> {
        self.store.call(|backend| backend.clock_millis())
    }

    fn read(&self, workers: Range<u64>) -> Result<Records> {
        let raw = self.read_raw(workers.start as Slot..workers.end as Slot)?;
        raw.into_iter().map(|(slot, bytes)| Ok((slot as u64, self.decode(slot, &bytes)?))).collect()
    }

    fn swap(&self, expected: &[(u64, Option<&Record>)], new: &Record) -> Result<bool> {
        let raw = expected.iter().map(|(worker, old)| (*worker as Slot, old.map(Record::encode)));
        self.swap_raw(raw.collect(), new.encode())
    }
}
