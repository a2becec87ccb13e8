//! Which numbers a counter hands out when several stores share the work.

use std::ops::Range;

use crate::id::Id;

/// The numbers that are `offset` more than a multiple of `size`.
///
/// The store counts plain numbers. The buffer counts *positions*: position 0 is the first of these numbers,
/// position 1 the second, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stride {
    pub size: u64,
    pub offset: u64,
}

impl Stride {
    pub(super) const EVERY_NUMBER: Self = Self { size: 1, offset: 0 };

    #[inline(always)]
    pub(super) fn id(self, position: u64) -> Id {
        Id::from_bits(position * self.size + self.offset)
    }

    /// Writes the numbers at `positions` to the front of `ids`, and returns how many those are.
    pub(super) fn write(self, positions: Range<u64>, ids: &mut [Id]) -> usize {
        let count = (positions.end - positions.start) as usize;
        crate::id::fill::write(&mut ids[..count], self.id(positions.start).bits(), self.size);
        count
    }

    /// The first position at or after `number`.
    pub(super) fn position(self, number: u64) -> u64 {
        number.saturating_sub(self.offset).div_ceil(self.size)
    }
}
