//! The record that a store keeps for each worker id.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::store::record::{self, number};

const NOBODY: &str = "-";
/// A reservation is a holder with no ttl, no pid and a note for a host, which never expires.
const RESERVED: &str = "reserved+0/0/";
/// The start of the year 9999, the last that every client can show as a date.
pub(super) const NEVER: u64 = 253_370_764_800_000;

/// What the store holds for one worker id. Times are Unix milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Record {
    /// Rises with each write, so that a swap on the whole record cannot match an older state.
    pub version: u64,
    /// With a holder, the ceiling that this holder found, which none of its IDs lies before. Without one it equals
    /// `ceiling`, or else it is no time but a *pass*: the checksum of a quarantine during which this worker id may
    /// be taken.
    pub floor: u64,
    /// No ID of this worker, from any holder, is at or after this.
    pub ceiling: u64,
    /// `TOKEN+TTL/PID/HOST`
    pub holder: Option<String>,
    /// Whether the namespace is closed for good. The last field then has another name, which stops even a client of
    /// format 1 or 1.1, since it cannot read that.
    pub is_retired: bool,
}

impl Record {
    pub(crate) fn free(version: u64, ceiling: u64) -> Self {
        Self { version, floor: ceiling, ceiling, holder: None, is_retired: false }
    }

    /// A free record that can be taken during the quarantine which has this
    /// [pass](super::quarantine::Quarantine::pass).
    pub(super) fn free_with_pass(version: u64, ceiling: u64, pass: u64) -> Self {
        Self { floor: pass, ..Self::free(version, ceiling) }
    }

    pub(super) fn has_pass(&self, pass: u64) -> bool {
        self.holder.is_none() && self.floor == pass && self.floor != self.ceiling
    }

    pub(super) fn reserved(version: u64, floor: u64, note: &str) -> Self {
        let note = note.replace('%', "%25").replace(' ', "%20");
        Self { floor, holder: Some(format!("{RESERVED}{note}")), ..Self::free(version, NEVER) }
    }

    /// The note, if this is a reservation.
    pub(super) fn reservation(&self) -> Option<String> {
        Some(self.holder.as_ref()?.strip_prefix(RESERVED)?.replace("%20", " ").replace("%25", "%"))
    }

    /// Whether `holder` wrote this record, perhaps by a swap whose reply it never got. `floor` is then still where
    /// that holder's IDs begin.
    pub(super) fn is_held_by(&self, holder: &str) -> bool {
        self.holder.as_deref() == Some(holder)
    }

    /// The ttl in the holder's name, which formats 1 and 1.1 leave out.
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

/// The records of some worker ids.
#[derive(Default)]
pub(crate) struct Records {
    /// Those that could be read, by worker id.
    pub sound: BTreeMap<u64, Record>,
    /// Why each of the others is unreadable. They count as taken, and are never overwritten.
    pub unreadable: BTreeMap<u64, Error>,
    /// Set if one of those has a newer format.
    pub newer_format: Option<Error>,
}

impl Records {
    /// What a swap on `block` has to expect.
    pub(super) fn of(&self, block: Range<u64>) -> Vec<(u64, Option<&Record>)> {
        block.map(|worker| (worker, self.sound.get(&worker))).collect()
    }

    pub(super) fn are_all_reserved(&self, ids: &Range<u64>) -> bool {
        ids.clone().all(|id| self.sound.get(&id).is_some_and(|found| found.reservation().is_some()))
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
