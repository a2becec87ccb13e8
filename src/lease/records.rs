//! What a store keeps for a namespace: a record for each worker id, its layout, and its server.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::layout::Layout;
use crate::store::backend::Backend;
use crate::store::record::{self, HISTORY_SLOT, LAYOUT_SLOT, SERVER_SLOT, number};

const NOBODY: &str = "-";
/// A reservation is a holder with no ttl, no pid and a note for a host, which never expires.
const RESERVED: &str = "reserved+0/0/";
/// The start of the year 9999, which every release can show as a date.
pub(super) const NEVER: u64 = 253_370_764_800_000;

/// Takes the place of a retired namespace's layout. Every release refuses a layout that is not its own, and
/// no generator can have this one, whose epoch is in the year 9000.
pub(super) const RETIRED: Layout = Layout::builder()
    .worker_parts(&[("retired", 10)])
    .epoch_millis(221_845_392_000_000)
    .build_const()
    .unwrap();

/// One worker id. Times are Unix milliseconds on tick boundaries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    /// Rises with each write, so that a swap on the whole record cannot match an older state.
    pub version: u64,
    /// The ceiling that the holder found. Its own IDs are at or after this.
    pub floor: u64,
    /// No ID of this worker, from any holder, is at or after this.
    pub ceiling: u64,
    /// `TOKEN+TTL/PID/HOST`
    pub holder: Option<String>,
    /// Earlier releases cannot read such a record, which is what stops the first one's holders.
    pub is_retired: bool,
}

impl Record {
    pub(crate) fn free(version: u64, ceiling: u64) -> Self {
        Self { version, floor: ceiling, ceiling, holder: None, is_retired: false }
    }

    pub(super) fn reserved(version: u64, floor: u64, note: &str) -> Self {
        let note = note.replace('%', "%25").replace(' ', "%20");
        Self { floor, holder: Some(format!("{RESERVED}{note}")), ..Self::free(version, NEVER) }
    }

    /// The note, if this is a reservation.
    pub(super) fn reservation(&self) -> Option<String> {
        Some(self.holder.as_ref()?.strip_prefix(RESERVED)?.replace("%20", " ").replace("%25", "%"))
    }

    /// It may come from a write whose reply was lost. Its floor still marks where the holder's
    /// range began, since nobody else has written since.
    pub(super) fn is_held_by(&self, holder: &str) -> bool {
        self.holder.as_deref() == Some(holder)
    }

    /// Earlier releases do not say theirs.
    pub(super) fn holder_ttl(&self) -> Option<u64> {
        self.holder.as_ref()?.split('/').next()?.split_once('+')?.1.parse().ok()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let holder = self.holder.as_deref().unwrap_or(NOBODY);
        record::seal(&[
            ("version", &self.version),
            ("floor", &self.floor),
            ("ceiling", &self.ceiling),
            (if self.is_retired { "retired" } else { "holder" }, &holder),
        ])
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let open = |last| record::open(bytes, ["version", "floor", "ceiling", last]);
        let live = open("holder");
        let is_retired = live.is_err();
        let [version, floor, ceiling, holder] = live.or_else(|_| open("retired"))?;
        let holder = (holder != NOBODY).then(|| holder.to_owned());
        let decoded = Self {
            version: number(version)?,
            floor: number(floor)?,
            ceiling: number(ceiling)?,
            holder,
            is_retired,
        };
        // A swap compares the encoded form, so there must be only one.
        if decoded.encode() == bytes { Ok(decoded) } else { Err(record::damaged()) }
    }
}

/// The server that a namespace lives on, and its latest quarantine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ServerRecord {
    pub id: Option<String>,
    /// The longest in use, in milliseconds.
    pub ttl: u64,
    /// The Unix millisecond at which writes were last found to be lost, or 0.
    pub quarantine: u64,
}

impl ServerRecord {
    pub(super) fn encode(&self) -> Vec<u8> {
        let id = self.id.as_deref().unwrap_or(NOBODY);
        record::seal(&[("server", &id), ("ttl", &self.ttl), ("quarantine", &self.quarantine)])
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let [id, ttl, quarantine] = record::open(bytes, ["server", "ttl", "quarantine"])?;
        let id = (id != NOBODY).then(|| id.to_owned());
        Ok(Self { id, ttl: number(ttl)?, quarantine: number(quarantine)? })
    }
}

/// The records of some worker ids.
#[derive(Default)]
pub(crate) struct Workers {
    pub sound: BTreeMap<u64, Record>,
    /// Why each of the others is unreadable. They count as taken, and are never overwritten.
    pub unreadable: BTreeMap<u64, Error>,
    /// Set if a later release wrote one of those.
    pub newer_format: Option<Error>,
}

impl Workers {
    /// What a swap on `block` has to expect.
    pub(super) fn of(&self, block: Range<u64>) -> Vec<(u64, Option<&Record>)> {
        block.map(|worker| (worker, self.sound.get(&worker))).collect()
    }
}

/// The records that are not about one worker id, as they are stored.
pub(super) struct Header {
    pub layout: Option<Vec<u8>>,
    pub server: Option<Vec<u8>>,
    pub history: Option<Vec<u8>>,
}

impl Header {
    pub(super) fn ttl(&self) -> u64 {
        self.server.as_ref().and_then(|bytes| ServerRecord::decode(bytes).ok()).map_or(0, |r| r.ttl)
    }
}

/// Worker ids have at most 61 bits, so they convert to and from slots without loss.
#[derive(Clone, Debug)]
pub(crate) struct Namespace {
    pub name: String,
}

impl Namespace {
    pub(crate) fn new(name: &str) -> Result<Self> {
        crate::store::check_name("namespace", name)?;
        Ok(Self { name: name.to_owned() })
    }

    pub(crate) fn workers(&self, store: &mut dyn Backend, ids: Range<u64>) -> Result<Workers> {
        let mut workers = Workers::default();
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

    /// True if every worker had the record expected, and now durably has `new`.
    pub(super) fn swap(
        &self,
        store: &mut dyn Backend,
        expected: &[(u64, Option<&Record>)],
        new: &Record,
    ) -> Result<bool> {
        let raw = expected.iter().map(|(worker, old)| (*worker as i64, old.map(Record::encode)));
        store.compare_and_swap(&self.name, &raw.collect::<Vec<_>>(), &new.encode())
    }

    pub(super) fn header(&self, store: &mut dyn Backend) -> Result<Header> {
        let mut records: BTreeMap<_, _> =
            store.read(&self.name, HISTORY_SLOT..0)?.into_iter().collect();
        let [layout, server, history] =
            [LAYOUT_SLOT, SERVER_SLOT, HISTORY_SLOT].map(|slot| records.remove(&slot));
        Ok(Header { layout, server, history })
    }

    /// The layout that the namespace was first used with.
    pub(super) fn layout(&self, header: &Header) -> Result<Option<Layout>> {
        let decode = |bytes: &Vec<u8>| {
            let layout = record::open(bytes, ["layout"]).and_then(|[text]| number(text));
            layout.map_err(|error| error.within(format_args!("the layout record of {self}")))
        };
        header.layout.as_ref().map(decode).transpose()
    }

    /// IDs of two layouts can be equal whatever their worker ids.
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

    pub(super) fn retired(&self) -> Error {
        Error::new(
            ErrorKind::StoreData,
            format!("{self} was retired in this store; use the store that replaced it"),
        )
    }

    /// False if someone else has changed that record since `header` was read.
    pub(super) fn set_server(
        &self,
        store: &mut dyn Backend,
        header: &Header,
        new: &ServerRecord,
    ) -> Result<bool> {
        let (expected, new) = ([(SERVER_SLOT, header.server.clone())], new.encode());
        Ok(header.server.as_ref() == Some(&new)
            || store.compare_and_swap(&self.name, &expected, &new)?)
    }

    /// False unless its record was `old`.
    pub(super) fn set_layout(
        &self,
        store: &mut dyn Backend,
        old: Option<Vec<u8>>,
        layout: &Layout,
    ) -> Result<bool> {
        store.compare_and_swap(
            &self.name,
            &[(LAYOUT_SLOT, old)],
            &record::seal(&[("layout", layout)]),
        )
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "namespace {}", Quoted(&self.name))
    }
}

/// A name that no other holder has: a 128-bit token, its ttl, and the pid and host for people.
pub(super) fn new_holder_name(ttl_millis: u64) -> String {
    let [high, low] = [(); 2].map(|()| crate::sys::backoff::random());
    let host: String = host_name().chars().filter(char::is_ascii_graphic).take(64).collect();
    format!("{high:016x}{low:016x}+{ttl_millis}/{}/{host}", std::process::id())
}

#[cfg(unix)]
fn host_name() -> String {
    let mut name = [0_u8; 256];
    // SAFETY: the call writes at most the given length into the buffer. On failure it stays empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    String::from_utf8_lossy(&name).into_owned()
}

#[cfg(not(unix))]
fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}
