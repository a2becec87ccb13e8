//! Where the IDs of one tick lie, for a run of worker ids.

use std::ops::Range;

use crate::id::Id;
use crate::layout::Layout;
use crate::series;

/// Numbers a tick's IDs in rising order, from its *origin*: the lowest ID of the first worker.
///
/// A *row* is a stretch of IDs that are a constant `step` apart, which is what a fast path can
/// walk. A tick is a single row, unless several workers lie below the sequence field: then each
/// sequence number is a row of workers.
#[derive(Clone, Copy)]
pub(crate) struct Grid {
    pub capacity: u64,
    pub step: u64,
    row_len: u64,
    row_stride: u64,
}

impl Grid {
    pub(super) fn new(layout: &Layout, worker_count: u64) -> Self {
        let capacity = worker_count << layout.sequence_bits();
        let sequence_unit = 1 << layout.sequence_shift();
        if worker_count > 1 && sequence_unit > 1 {
            Self { capacity, step: 1, row_len: worker_count, row_stride: sequence_unit }
        } else {
            Self {
                capacity,
                step: sequence_unit,
                row_len: capacity,
                row_stride: 1 << layout.time_shift(),
            }
        }
    }

    pub(super) fn id_at(&self, origin: u64, index: u64) -> u64 {
        let (row, column) = self.split(index);
        origin + row * self.row_stride + column * self.step
    }

    /// How many of the tick's IDs are at or below `last`.
    pub(super) fn used(&self, origin: u64, last: u64) -> u64 {
        let Some(offset) = last.checked_sub(origin) else { return 0 };
        let in_row = (offset % self.row_stride / self.step + 1).min(self.row_len);
        (offset / self.row_stride * self.row_len + in_row).min(self.capacity)
    }

    /// The index just past the row that holds `index`.
    pub(super) fn row_end(&self, index: u64) -> u64 {
        (self.split(index).0 + 1) * self.row_len
    }

    /// Most ticks are one row, which needs no division.
    fn split(&self, index: u64) -> (u64, u64) {
        if self.row_len == self.capacity {
            (0, index)
        } else {
            (index / self.row_len, index % self.row_len)
        }
    }

    /// Writes the IDs at `indices` to the front of `out`.
    pub(super) fn write(&self, origin: u64, mut indices: Range<u64>, mut out: &mut [Id]) {
        while !indices.is_empty() {
            let end = self.row_end(indices.start).min(indices.end);
            let (row, rest) = out.split_at_mut((end - indices.start) as usize);
            series::write(row, self.id_at(origin, indices.start), self.step);
            (indices.start, out) = (end, rest);
        }
    }
}
