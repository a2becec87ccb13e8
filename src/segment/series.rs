//! A stride and an offset, and the record that keeps them with a counter.

use std::ops::Range;

use crate::error::{Error, Fault, Quoted, Result};
use crate::id::Id;
use crate::store::Client;
use crate::store::backend::Backend;
use crate::store::record::{self, STRIDE_SLOT, number};

/// The numbers that are `offset` more than a multiple of `stride`. The buffer counts positions in
/// this series, while the store counts plain numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Series {
    pub stride: u64,
    pub offset: u64,
}

impl Series {
    pub(super) const ALL: Self = Self { stride: 1, offset: 0 };

    #[inline(always)]
    pub(super) fn id(self, position: u64) -> Id {
        Id::from_bits(position * self.stride + self.offset)
    }

    pub(super) fn write(self, positions: Range<u64>, ids: &mut [Id]) -> usize {
        let count = (positions.end - positions.start) as usize;
        crate::id::fill::write(&mut ids[..count], self.id(positions.start).bits(), self.stride);
        count
    }

    /// The first position at or after `number`.
    pub(super) fn position(self, number: u64) -> u64 {
        number.saturating_sub(self.offset).div_ceil(self.stride)
    }

    /// Records this for the counter `name`, unless it has a series. With `is_fixed`, others are refused
    /// from now on.
    pub(super) fn keep(self, store: &mut Client, name: &str, is_fixed: bool) -> Result<()> {
        let new = record::seal(&[
            ("stride", &self.stride),
            ("offset", &self.offset),
            ("fixed", &is_fixed),
        ]);
        let old = match Self::stored(store, name)? {
            Some((series, ..)) if is_fixed && series != self => return Err(series.refusal(name)),
            Some((_, false, old)) if is_fixed => Some(old),
            Some(_) => return Ok(()),
            None if self == Self::ALL && !is_fixed => return Ok(()),
            None => None,
        };
        match store.compare_and_swap(name, &[(STRIDE_SLOT, old)], &new) {
            // A role with rights on the counters alone has always been able to create one.
            Err(error) if !is_fixed && error.fault() == Some(Fault::Refused) => {
                #[cfg(feature = "tracing")]
                tracing::warn!(counter = name, %error, "the store does not keep the stride");
                Ok(())
            }
            written => written.map(drop),
        }
    }

    /// The series for a client that asks for `wanted`, or else for what the counter `name` has.
    pub(super) fn choose(wanted: Option<Self>, store: &mut Client, name: &str) -> Result<Self> {
        match (wanted, Self::stored(store, name)?) {
            (Some(wanted), Some((stored, true, _))) if wanted != stored => {
                Err(stored.refusal(name))
            }
            (wanted, stored) => Ok(wanted.or(stored.map(|stored| stored.0)).unwrap_or(Self::ALL)),
        }
    }

    /// With whether it is fixed, and its record.
    fn stored(store: &mut Client, name: &str) -> Result<Option<(Self, bool, Vec<u8>)>> {
        let found = match store.read(name, STRIDE_SLOT..STRIDE_SLOT + 1) {
            // Such a role cannot read it either.
            Err(error)
                if error.fault() == Some(Fault::Refused)
                    && store.store.target().folder.is_none() =>
            {
                #[cfg(feature = "tracing")]
                tracing::warn!(counter = name, %error, "cannot see whether the counter has a stride");
                None
            }
            found => found?.pop(),
        };
        let decode = |(_, bytes): (i64, Vec<u8>)| {
            let [stride, offset, is_fixed] = record::open(&bytes, ["stride", "offset", "fixed"])?;
            let series = Self { stride: number(stride)?, offset: number(offset)? };
            let is_fixed = number(is_fixed)?;
            (series.offset < series.stride)
                .then_some((series, is_fixed, bytes))
                .ok_or_else(record::damaged)
        };
        let place = format_args!("the stride of counter {}", Quoted(name));
        found.map(decode).transpose().map_err(|error| error.within(place))
    }

    fn refusal(self, name: &str) -> Error {
        let (name, Self { stride, offset }) = (Quoted(name), self);
        Error::config(format!(
            "counter {name} has the stride {stride} and the offset {offset}, and other numbers may be another store's"
        ))
    }
}
