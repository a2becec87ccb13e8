//! Gets ranges from a store's counter, and refuses any that cannot be trusted.

use std::ops::{Range, RangeInclusive};

use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::id::Id;
use crate::store::Store;
use crate::store::counter::{Advance, Counter, CounterKey};

/// The numbers that are `offset` more than a multiple of `stride`. The buffer counts positions in
/// this series, while the store counts plain numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Series {
    pub stride: u64,
    pub offset: u64,
}

impl Series {
    #[inline(always)]
    pub(super) fn id(self, position: u64) -> Id {
        Id::from_bits(position * self.stride + self.offset)
    }

    pub(super) fn write(self, positions: Range<u64>, ids: &mut [Id]) -> usize {
        let count = (positions.end - positions.start) as usize;
        crate::series::write(&mut ids[..count], self.id(positions.start).bits(), self.stride);
        count
    }

    /// The first position at or after `number`.
    fn position(self, number: u64) -> u64 {
        number.saturating_sub(self.offset).div_ceil(self.stride)
    }
}

pub(super) struct Supply {
    store: Store,
    key: CounterKey,
    series: Series,
    /// No range may start below this: the end of the last one, or the user's start.
    floor: u64,
}

/// The store's counter holds a signed 64-bit value.
const END: u64 = i64::MAX as u64;
/// A further round takes what is left near the end, or follows a lost race.
const ROUNDS: usize = 20;

impl Supply {
    pub(super) fn new(store: Store, key: CounterKey, series: Series) -> Self {
        Self { store, key, series, floor: 0 }
    }

    pub(super) fn create(&self, start: u64, step: u64) -> Result<()> {
        let (key, new) =
            (self.key.clone(), Counter { next: start.into(), step: Some(step as i64) });
        self.store.call(move |backend| backend.create_counter(&key, new))
    }

    /// The counter's next number and its step, if it is fit for use.
    pub(super) fn inspect(&self) -> Result<(u64, Option<u64>)> {
        let key = self.key.clone();
        let Some(Counter { next, step }) = self.store.call(move |backend| backend.counter(&key))?
        else {
            return Err(self.error(ErrorKind::UnknownCounter, "does not exist; create it first"));
        };
        if let Some(step @ ..=0) = step {
            return Err(self.error(
                ErrorKind::StoreData,
                format!("has the step {step}, which must be 1 or more"),
            ));
        }
        let next = u64::try_from(next)
            .map_err(|_| self.error(ErrorKind::StoreData, format!("is negative: {next}")))?;
        self.check_floor(next)?;
        Ok((next, step.map(i64::unsigned_abs)))
    }

    /// Makes sure that no number below `start` is handed out, given that the counter was at `next`.
    pub(super) fn skip_to(&mut self, start: u64, mut next: u64) -> Result<()> {
        for _ in 0..ROUNDS {
            // Only from where it was seen, so that clients who do this together do not add up.
            if next >= start || self.advance(start - next, next..=next)?.is_some() {
                self.floor = start;
                return Ok(());
            }
            next = self.inspect()?.0;
        }
        Err(self.stuck())
    }

    /// Takes `count` positions, or fewer at the counter's end.
    pub(super) fn load(&mut self, count: u64) -> Result<Range<u64>> {
        let mut amount = count.saturating_mul(self.series.stride).min(END);
        for _ in 0..ROUNDS {
            // A counter below the floor is left as it is. Advancing it past our own numbers would
            // hide the fault, and lead on to those of other clients.
            if let Some(start) = self.advance(amount, self.floor..=END - amount)? {
                self.floor = start + amount;
                let positions = self.series.position(start)..self.series.position(self.floor);
                return if positions.is_empty() { Err(self.ended()) } else { Ok(positions) };
            }
            amount = amount.min(END.saturating_sub(self.inspect()?.0));
            if amount == 0 {
                return Err(self.ended());
            }
        }
        Err(self.stuck())
    }

    fn advance(&self, amount: u64, from: RangeInclusive<u64>) -> Result<Option<u64>> {
        let key = self.key.clone();
        let by = Advance {
            amount: amount as i64,
            lowest: *from.start() as i64,
            highest: *from.end() as i64,
        };
        self.store.call(move |backend| backend.advance_counter(&key, by))
    }

    fn check_floor(&self, next: u64) -> Result<()> {
        if next >= self.floor {
            return Ok(());
        }
        let problem = format!(
            "has moved back to {next}, though numbers below {} were given out; was the store restored? \
             Raise it above every number in use",
            self.floor
        );
        Err(self.error(ErrorKind::CounterMovedBack, problem))
    }

    fn stuck(&self) -> Error {
        self.error(
            ErrorKind::Store,
            format!("changed under each of {ROUNDS} attempts to advance it"),
        )
    }

    fn ended(&self) -> Error {
        self.error(ErrorKind::CounterEnded, "has no numbers left below 2^63")
    }

    fn error(&self, kind: ErrorKind, problem: impl std::fmt::Display) -> Error {
        Error::new(
            kind,
            format!(
                "counter {} {problem}",
                Quoted(self.key.redis_key.as_ref().unwrap_or(&self.key.name))
            ),
        )
    }
}
