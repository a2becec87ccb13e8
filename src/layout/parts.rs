//! The fields of one ID, and the named parts of the worker field.

use std::fmt;

use super::{Layout, low_bits};
use crate::id::Id;

/// An ID taken apart by [`Layout::decode`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Parts {
    layout: Layout,
    id: Id,
}

impl Parts {
    #[inline]
    pub(super) const fn new(layout: Layout, id: Id) -> Self {
        Self { layout, id }
    }

    /// The start of the ID's tick, in Unix milliseconds.
    #[inline]
    pub const fn unix_millis(&self) -> u64 {
        self.layout.tick_start(self.layout.tick_of(self.id.bits()))
    }

    /// The whole worker field.
    #[inline]
    pub const fn worker(&self) -> u64 {
        (self.id.bits() >> self.layout.worker_shift()) & low_bits(self.layout.worker_bits)
    }

    /// The sequence number within the tick.
    #[inline]
    pub const fn sequence(&self) -> u64 {
        (self.id.bits() >> self.layout.sequence_shift()) & low_bits(self.layout.sequence_bits)
    }

    /// One named part of the worker field, if the layout has it.
    pub fn part(&self, name: &str) -> Option<u64> {
        self.worker_parts().find(|part| part.0 == name).map(|part| part.1)
    }

    /// The name and value of each part of the worker field, highest first.
    pub fn worker_parts(&self) -> impl Iterator<Item = (&str, u64)> {
        let mut shift = self.layout.worker_bits;
        self.layout.worker_parts.iter().map(move |(name, bits)| {
            shift -= bits;
            (name, (self.worker() >> shift) & low_bits(bits))
        })
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parts")
            .field("unix_millis", &self.unix_millis())
            .field("worker", &self.worker())
            .field("sequence", &self.sequence())
            .finish()
    }
}

pub(super) const MAX_PARTS: usize = 4;
pub(super) const MAX_NAME: usize = 16;
/// Keys of the text form and of `decode --json`, which a part's name would collide with.
pub(super) const RESERVED: [&str; 6] = ["time", "sequence", "epoch", "tick", "id", "unix_ms"];

/// Names and widths, stored inline so that a layout stays `Copy` and `const`.
#[derive(Clone, Copy, Debug)]
pub(super) struct WorkerParts {
    /// Padded with zeros.
    names: [[u8; MAX_NAME]; MAX_PARTS],
    bits: [u32; MAX_PARTS],
    count: usize,
}

impl WorkerParts {
    /// `None` if there are too many parts or a name cannot be used. A part of no bits is left out.
    pub(super) const fn new(parts: &[(&str, u32)]) -> Option<Self> {
        if parts.len() > MAX_PARTS {
            return None;
        }
        let mut new = Self { names: [[0; MAX_NAME]; MAX_PARTS], bits: [0; MAX_PARTS], count: 0 };
        let mut rest = parts;
        while let [(name, bits), later @ ..] = rest {
            if !is_usable(name, later) {
                return None;
            }
            if *bits > 0 {
                new.names[new.count].split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
                new.bits[new.count] = *bits;
                new.count += 1;
            }
            rest = later;
        }
        Some(new)
    }

    pub(super) const fn total_bits(&self) -> u64 {
        let [a, b, c, d] = self.bits;
        a as u64 + b as u64 + c as u64 + d as u64
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&str, u32)> {
        let names = self.names.iter().map(|name| str::from_utf8(name).unwrap_or_default());
        names.map(|name| name.trim_end_matches('\0')).zip(self.bits).take(self.count)
    }
}

const fn is_usable(name: &str, mut others: &[(&str, u32)]) -> bool {
    let mut letters = name.as_bytes();
    while let [b'a'..=b'z' | b'0'..=b'9' | b'_', rest @ ..] = letters {
        letters = rest;
    }
    let mut reserved = RESERVED.as_slice();
    while let [word, rest @ ..] = reserved
        && !word.eq_ignore_ascii_case(name)
    {
        reserved = rest;
    }
    while let [(other, _), rest @ ..] = others
        && !other.eq_ignore_ascii_case(name)
    {
        others = rest;
    }
    matches!(name.len(), 1..=MAX_NAME)
        && letters.is_empty()
        && reserved.is_empty()
        && others.is_empty()
}
