//! Where the IDs of one tick lie, for a slice of worker ids.

use std::ops::Range;

use crate::id::Id;
use crate::id::fill;
use crate::layout::Layout;

/// No service takes as many single IDs, unless in a tight loop.
const CROWD_PER_MILLI: u64 = 4096;

/// Numbers a tick's IDs in rising order, from `first`: the lowest ID of the first worker.
///
/// A *row* is a stretch of IDs that are one `spacing` apart. A tick is a single row, unless several
/// workers lie below the sequence field: then each sequence number is a row of workers.
#[derive(Clone)]
#[repr(C)]
pub(crate) struct Grid {
    pub spacing: u64,
    /// From the first ID of a row to its last.
    span: u64,
    /// Clears the bits that tell one row of a tick from another.
    row_mask: u64,
    /// Only callers that run flat out get this far into a tick.
    pub crowded: u64,
    pub capacity: u64,
    row_len: u64,
    row_distance: u64,
}

impl Grid {
    pub(crate) fn new(layout: &Layout, worker_count: u64) -> Self {
        let capacity = worker_count << layout.sequence_bits();
        let (unit, tick_size) = (1 << layout.sequence_shift(), 1 << layout.time_shift());
        let (spacing, row_len, row_distance) = match worker_count > 1 && unit > 1 {
            true => (1, worker_count, unit),
            false => (unit, capacity, tick_size),
        };
        let (span, row_mask) = ((row_len - 1) * spacing, !(tick_size - row_distance));
        let crowd = layout.tick_millis().saturating_mul(CROWD_PER_MILLI).min(capacity);
        let crowded = crowd / row_len * row_distance + crowd % row_len * spacing;
        Self { spacing, span, row_mask, crowded, capacity, row_len, row_distance }
    }

    /// The lowest ID above `last` in the tick at `first`, if there is one. `last` is at least
    /// `first`, and need not be in the grid: it can have a worker id that a lease has left.
    #[inline(always)]
    pub(crate) fn after(&self, first: u64, last: u64) -> Option<u64> {
        let offset = (last & self.row_mask).wrapping_sub(first);
        if offset < self.span && offset & (self.spacing - 1) == 0 {
            return Some(last + self.spacing);
        }
        self.after_row(first, last)
    }

    #[cold]
    #[inline(never)]
    fn after_row(&self, first: u64, last: u64) -> Option<u64> {
        let index = self.used(first, last);
        (index < self.capacity).then(|| self.id_at(first, index))
    }

    /// The inverse of `id_at`.
    #[inline]
    pub(crate) fn index_of(&self, first: u64, id: u64) -> u64 {
        self.used(first, id) - 1
    }

    #[inline]
    pub(crate) fn id_at(&self, first: u64, index: u64) -> u64 {
        let (row, column) = self.split(index);
        first + row * self.row_distance + column * self.spacing
    }

    /// How many of the tick's IDs are at or below `last`.
    #[inline]
    fn used(&self, first: u64, last: u64) -> u64 {
        let Some(offset) = last.checked_sub(first) else { return 0 };
        // Both distances are powers of two.
        let (row, into_row) =
            (offset >> self.row_distance.ilog2(), offset & (self.row_distance - 1));
        let in_row = ((into_row >> self.spacing.ilog2()) + 1).min(self.row_len);
        (row.saturating_mul(self.row_len) + in_row).min(self.capacity)
    }

    /// The index just past the row that holds `index`.
    pub(crate) fn row_end(&self, index: u64) -> u64 {
        (self.split(index).0 + 1) * self.row_len
    }

    /// Most ticks are one row, which needs no division.
    #[inline]
    fn split(&self, index: u64) -> (u64, u64) {
        match self.row_len == self.capacity {
            true => (0, index),
            false => (index / self.row_len, index % self.row_len),
        }
    }

    /// Writes the IDs at `indices` to the front of `out`.
    pub(super) fn write(&self, first: u64, mut indices: Range<u64>, mut out: &mut [Id]) {
        while !indices.is_empty() {
            let end = self.row_end(indices.start).min(indices.end);
            let (row, rest) = out.split_at_mut((end - indices.start) as usize);
            fill::write(row, self.id_at(first, indices.start), self.spacing);
            (indices.start, out) = (end, rest);
        }
    }
}
