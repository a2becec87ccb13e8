//! Small consecutive numbers from a counter in a store.

use std::ffi::c_char;

use flakegen::{Segments, SegmentsBuilder, Store};

use crate::boundary::{Code, check_size, given, guard, open, put, room, text};

/// A handle on a counter in a store, which gives small rising numbers.
pub struct Counter(Segments);

/// Set `size` to its `sizeof`. Any other field that is zero has its default.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct CounterOptions {
    pub size: usize,
    /// The lowest number to give.
    pub start: u64,
    /// The fewest and the most numbers to load at a time.
    pub step: u64,
    pub max_step: u64,
    /// How many numbers to skip after a fail-over.
    pub skip_after_failover: u64,
    /// Create the counter if it does not exist.
    pub create: bool,
}

/// Opens the counter `name` in the store at `url`. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_open(
    url: *const c_char,
    name: *const c_char,
    options: Option<&CounterOptions>,
    out: *mut *mut Counter,
) -> Code {
    let build = || {
        // SAFETY: the caller's pointers are null or valid.
        let (url, name) = unsafe { (text(url, "url")?, text(name, "name")?) };
        options.map(|options| check_size::<CounterOptions>(options.size)).transpose()?;
        let (name, options) = (given(name, "name")?, options.copied().unwrap_or_default());
        let mut builder = Segments::builder(&Store::open(given(url, "url")?)?, name);
        for (value, set) in [
            (options.start, SegmentsBuilder::start as fn(_, _) -> _),
            (options.step, SegmentsBuilder::step),
            (options.max_step, SegmentsBuilder::max_step),
            (options.skip_after_failover, SegmentsBuilder::skip_after_failover),
        ] {
            builder = if value == 0 { builder } else { set(builder, value) };
        }
        Ok(Counter(builder.create(options.create).build()?))
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { open(out, build) }
}

/// Gives the next number. It waits up to 5 s for the store if none is in hand.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_next(counter: Option<&Counter>, out: *mut i64) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(given(counter, "counter")?.0.next_id()?.into())) }
}

/// Gives the next number, and never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_try_next(
    counter: Option<&Counter>,
    out: *mut i64,
) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(given(counter, "counter")?.0.try_next_id()?.into())) }
}

/// Writes `count` rising numbers. After a failure, use none of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_fill(
    counter: Option<&Counter>,
    out: *mut i64,
    count: usize,
) -> Code {
    // SAFETY: the caller's pointer is null, or has room for `count`.
    guard(|| Ok(given(counter, "counter")?.0.fill(unsafe { room(out, count) }?)?))
}

/// Frees the handle. The numbers in hand are skipped. `counter` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_counter_close(counter: Option<Box<Counter>>) -> Code {
    guard(|| {
        drop(counter);
        Ok(())
    })
}
