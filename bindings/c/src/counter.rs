//! Small consecutive numbers from a counter in a store.

use std::ffi::c_char;

use flakegen::{DatedSegments, Segments, Settings, Store, Topic};

use crate::boundary::{
    Code, FLAKEGEN_INVALID_CONFIG, Failure, Outcome, given, guard, open, put, put_text,
    read_options, read_settings, required_text, room, settings_from, with_warnings,
};

/// A handle on a counter in a store, which gives small rising numbers.
pub struct Counter(Numbers, Store);

enum Numbers {
    Plain(Segments),
    Dated(DatedSegments),
}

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

fn build(settings: &Settings, name: &str) -> Outcome<Counter> {
    let store = settings.store()?;
    let numbers = match settings.dated(&store, name)? {
        Some(builder) => Numbers::Dated(builder.build()?),
        None => Numbers::Plain(settings.segments(&store, name).build()?),
    };
    Ok(Counter(numbers, store))
}

#[inline(always)]
fn plain(counter: Option<&Counter>) -> Outcome<&Segments> {
    let message = "these numbers start again in each period; call flakegen_counter_next_text";
    match &given(counter, "counter")?.0 {
        Numbers::Plain(numbers) => Ok(numbers),
        Numbers::Dated(_) => Err(Failure::Own(FLAKEGEN_INVALID_CONFIG, message.to_owned())),
    }
}

/// Opens the counter `name`. `settings` is text such as "per=day tz=Europe/Berlin", or null, and the
/// FLAKEGEN_* variables give the rest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_open_counter(
    name: *const c_char,
    settings: *const c_char,
    out: *mut *mut Counter,
) -> Code {
    let topics = [Topic::General, Topic::Counter];
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        open(out, || {
            build(&read_settings(settings, &topics, "a counter")?, required_text(name, "name")?)
        })
    }
}

/// As flakegen_open_counter, with the setting `store`. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_open(
    url: *const c_char,
    name: *const c_char,
    options: Option<&CounterOptions>,
    out: *mut *mut Counter,
) -> Code {
    let make = || {
        // SAFETY: the caller's pointers are null or valid.
        let (url, name) = unsafe { (required_text(url, "url")?, required_text(name, "name")?) };
        let options = read_options(options, |options| options.size)?;
        let unless_zero = |number: u64| (number != 0).then(|| number.to_string());
        let settings = settings_from(&[
            ("store", Some(url.to_owned())),
            ("create", unless_zero(options.create.into())),
            ("start", unless_zero(options.start)),
            ("step", unless_zero(options.step)),
            ("max_step", unless_zero(options.max_step)),
            ("skip_after_failover", unless_zero(options.skip_after_failover)),
        ])?;
        build(&settings, name)
    };
    // SAFETY: the caller's pointer is null or valid.
    unsafe { open(out, make) }
}

/// Writes the next number as text, which with `per` is like 20261229-0001. 32 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_next_text(
    counter: Option<&Counter>,
    out: *mut c_char,
    size: usize,
) -> Code {
    let next = || match &given(counter, "counter")?.0 {
        Numbers::Plain(numbers) => Ok(numbers.next_id()?.to_string()),
        Numbers::Dated(numbers) => Ok(numbers.next_number()?.to_string()),
    };
    // SAFETY: the caller's pointer is null, or has room for `size`.
    unsafe { put_text(out, size, next) }
}

/// Gives the next number. It waits up to `max_wait` for the store if none is in hand.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_next(counter: Option<&Counter>, out: *mut i64) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(plain(counter)?.next_id()?.into())) }
}

/// Gives the next number, and never waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_try_next(
    counter: Option<&Counter>,
    out: *mut i64,
) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe { put(out, || Ok(plain(counter)?.try_next_id()?.into())) }
}

/// Writes `count` rising numbers. After a failure, use none of them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_fill(
    counter: Option<&Counter>,
    out: *mut i64,
    count: usize,
) -> Code {
    // SAFETY: the caller's pointer is null, or has room for `count`.
    guard(|| Ok(plain(counter)?.fill(unsafe { room(out, count) }?)?))
}

/// As flakegen_status_json, for a counter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flakegen_counter_status_json(
    counter: Option<&Counter>,
    out: *mut c_char,
    size: usize,
) -> Code {
    let json = |Counter(numbers, store): &Counter| {
        let status = match numbers {
            Numbers::Plain(numbers) => numbers.status(),
            Numbers::Dated(numbers) => numbers.status(),
        };
        with_warnings(serde_json::json!(status), Some(store))
    };
    // SAFETY: the caller's pointer is null, or has room for `size`.
    unsafe { put_text(out, size, || given(counter, "counter").map(json)) }
}

/// Frees the handle. The numbers in hand are skipped. `counter` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_counter_close(counter: Option<Box<Counter>>) -> Code {
    guard(|| {
        drop(counter);
        Ok(())
    })
}
