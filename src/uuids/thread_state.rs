//! What each thread needs for UUIDs and ULIDs: random numbers, and a counter that rises with time.

use std::cell::RefCell;
use std::time::{SystemTime, UNIX_EPOCH};

use rand::rngs::{StdRng, SysRng};
use rand::{Rng, SeedableRng};

use crate::error::{Error, ErrorKind, Result};
use crate::sys::fork::Process;
use crate::{Generator, Layout};

pub(super) const COUNTER_BITS: u32 = 20;

/// Unix milliseconds until the year 2248, above a counter.
pub(super) const fn time_and_counter(counter_bits: u32) -> Layout {
    Layout::builder()
        .time_bits(43)
        .worker_bits(0)
        .sequence_bits(counter_bits)
        .epoch_millis(0)
        .build_const()
        .unwrap()
}

/// Random bits tell processes apart, so the word need not be the host's.
pub(super) fn ordered(layout: Layout) -> Result<Generator> {
    Generator::builder().layout(layout).worker(0).private(true).build()
}

pub(super) struct ThreadState {
    pub process: Process,
    pub random: StdRng,
    /// Generators on one layout share their word, so threads stay in order.
    ordered: Generator,
}

thread_local!(static STATE: RefCell<Option<ThreadState>> = const { RefCell::new(None) });

/// The time above a counter of `COUNTER_BITS`, and 64 random bits.
#[inline(always)]
pub(super) fn next() -> Result<(u64, u64)> {
    // An error in this path would send the result through memory, where it stalls.
    let fast = STATE.try_with(
        #[inline(always)]
        |state| {
            let mut state = state.borrow_mut();
            // A forked child must not go on with its parent's random numbers.
            let state = state.as_mut().filter(|state| !state.process.is_inherited())?;
            let ordered = state.ordered.next_if_fast()?;
            Some((ordered.bits(), state.random.next_u64()))
        },
    );
    match fast {
        Ok(Some(pair)) => Ok(pair),
        _ => next_slowly(),
    }
}

#[cold]
fn next_slowly() -> Result<(u64, u64)> {
    with(|state| Ok((state.ordered.next_id()?.bits(), state.random.next_u64())))
}

/// The 48 bits of `time`, and 128 random bits.
pub(super) fn at(time: SystemTime) -> Result<(u64, u128)> {
    let millis = time
        .duration_since(UNIX_EPOCH)
        .ok()
        .map(|since| since.as_millis())
        .filter(|&millis| millis < 1 << 48);
    let millis = millis
        .ok_or_else(|| Error::invalid_id("the time must be from 1970 up to the year 10889"))?;
    with(|state| Ok((millis as u64, rand::RngExt::random(&mut state.random))))
}

pub(super) fn with<T>(make: impl Fn(&mut ThreadState) -> Result<T>) -> Result<T> {
    let if_ready = STATE.try_with(|state| {
        state.borrow_mut().as_mut().filter(|state| !state.process.is_inherited()).map(&make)
    });
    if_ready.ok().flatten().unwrap_or_else(|| with_new(&make))
}

#[cold]
fn with_new<T>(make: &dyn Fn(&mut ThreadState) -> Result<T>) -> Result<T> {
    let refused =
        |error| Error::new(ErrorKind::System, format!("cannot get random bytes: {error}"));
    let mut new = ThreadState {
        process: Process::current(),
        random: StdRng::try_from_rng(&mut SysRng).map_err(refused)?,
        ordered: ordered(time_and_counter(COUNTER_BITS))?,
    };
    let made = make(&mut new);
    // A thread that is exiting has nowhere to keep it.
    STATE.try_with(|state| state.replace(Some(new))).ok();
    made
}
