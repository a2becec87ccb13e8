//! What a store keeps for one worker id.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::error::Result;
use crate::store::record::{self, number};

const NOBODY: &str = "-";

/// Times are Unix milliseconds on tick boundaries.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    /// Rises with each write, so that a swap on the whole record cannot match an older state.
    pub version: u64,
    /// The ceiling that the holder found. Its own IDs are at or after this.
    pub floor: u64,
    /// No ID of this worker, from any holder, is at or after this.
    pub ceiling: u64,
    /// `TOKEN/PID/HOST`
    pub holder: Option<String>,
}

impl Record {
    pub(crate) fn free(version: u64, ceiling: u64) -> Self {
        Self { version, floor: ceiling, ceiling, holder: None }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let holder = self.holder.as_deref().unwrap_or(NOBODY);
        record::seal(&[
            ("version", &self.version),
            ("floor", &self.floor),
            ("ceiling", &self.ceiling),
            ("holder", &holder),
        ])
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        let [version, floor, ceiling, holder] =
            record::open(bytes, ["version", "floor", "ceiling", "holder"])?;
        let holder = (holder != NOBODY).then(|| holder.to_owned());
        let decoded = Self {
            version: number(version)?,
            floor: number(floor)?,
            ceiling: number(ceiling)?,
            holder,
        };
        // A swap compares the encoded form, so there must be only one.
        if decoded.encode() == bytes { Ok(decoded) } else { Err(record::damaged()) }
    }
}

/// A name that no other holder has: a 128-bit token, and the pid and host for people.
pub(super) fn new_holder_name() -> String {
    // `RandomState` is keyed by the OS, but a forked child inherits the keys: hence pid and time.
    let pid = std::process::id();
    let [high, low] = [(); 2].map(|()| RandomState::new().hash_one((pid, SystemTime::now())));
    let host: String = host_name().chars().filter(char::is_ascii_graphic).take(64).collect();
    format!("{high:016x}{low:016x}/{pid}/{host}")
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
