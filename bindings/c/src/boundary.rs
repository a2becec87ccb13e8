//! What crosses between C and Rust: pointers, text, and failures.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use flakegen::{Error, ErrorKind, Id, Settings, Store, Topic};

/// How a call ended. Later releases may add codes.
pub type Code = i32;

pub const FLAKEGEN_OK: Code = 0;
/// A null pointer, text that is not UTF-8, a buffer that is too small, or options of an unknown size.
pub const FLAKEGEN_BAD_ARGUMENT: Code = 1;
/// A layout, worker id, name, URL or option cannot be used.
pub const FLAKEGEN_INVALID_CONFIG: Code = 2;
/// The number is negative, or has more bits than the layout.
pub const FLAKEGEN_INVALID_ID: Code = 3;
/// No ID is ready just now.
pub const FLAKEGEN_EXHAUSTED: Code = 4;
pub const FLAKEGEN_LAYOUT_ENDED: Code = 5;
/// This host's clock is far ahead of the store's.
pub const FLAKEGEN_CLOCK_SKEW: Code = 6;
/// No worker id is free.
pub const FLAKEGEN_WORKER_IN_USE: Code = 7;
/// A `memory:` store was used in a child process.
pub const FLAKEGEN_FORKED: Code = 8;
/// The store has been away for too long. The handle recovers by itself.
pub const FLAKEGEN_LEASE_EXPIRED: Code = 9;
/// The store could not be reached, or refused.
pub const FLAKEGEN_STORE: Code = 10;
/// The store holds a damaged or retired record, or another layout.
pub const FLAKEGEN_STORE_DATA: Code = 11;
pub const FLAKEGEN_UNKNOWN_COUNTER: Code = 12;
pub const FLAKEGEN_COUNTER_ENDED: Code = 13;
pub const FLAKEGEN_COUNTER_MOVED_BACK: Code = 14;
/// The system refused a thread, or flakegen has a bug.
pub const FLAKEGEN_SYSTEM: Code = 15;
/// The store may have lost some of the counter's writes. `flakegen segment resume` lets it go on.
pub const FLAKEGEN_COUNTER_STOPPED: Code = 16;

pub(crate) enum Failure {
    Library(Error),
    Own(Code, String),
}

pub(crate) type Outcome<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

thread_local! {
    /// The message is made only when it is asked for, so that a used-up tick allocates nothing.
    static LAST: RefCell<(Option<Failure>, Option<CString>)> = const { RefCell::new((None, None)) };
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guard(body: impl FnOnce() -> Outcome) -> Code {
    match catch_unwind(AssertUnwindSafe(|| body().map_or_else(record, |()| FLAKEGEN_OK))) {
        Ok(code) => code,
        Err(_) => record(Failure::Own(FLAKEGEN_SYSTEM, "flakegen has panicked".to_owned())),
    }
}

#[cold]
#[inline(never)]
fn record(failure: Failure) -> Code {
    let code = match &failure {
        Failure::Own(code, _) => *code,
        Failure::Library(error) => match error.kind() {
            ErrorKind::InvalidConfig => FLAKEGEN_INVALID_CONFIG,
            ErrorKind::InvalidId => FLAKEGEN_INVALID_ID,
            ErrorKind::Exhausted => FLAKEGEN_EXHAUSTED,
            ErrorKind::LayoutEnded => FLAKEGEN_LAYOUT_ENDED,
            ErrorKind::ClockSkew => FLAKEGEN_CLOCK_SKEW,
            ErrorKind::WorkerInUse => FLAKEGEN_WORKER_IN_USE,
            ErrorKind::Forked => FLAKEGEN_FORKED,
            ErrorKind::LeaseExpired => FLAKEGEN_LEASE_EXPIRED,
            ErrorKind::Store => FLAKEGEN_STORE,
            ErrorKind::StoreData => FLAKEGEN_STORE_DATA,
            ErrorKind::UnknownCounter => FLAKEGEN_UNKNOWN_COUNTER,
            ErrorKind::CounterEnded => FLAKEGEN_COUNTER_ENDED,
            ErrorKind::CounterMovedBack => FLAKEGEN_COUNTER_MOVED_BACK,
            ErrorKind::CounterStopped => FLAKEGEN_COUNTER_STOPPED,
            _ => FLAKEGEN_SYSTEM,
        },
    };
    // It is gone in a destructor that runs as the thread ends.
    LAST.try_with(|last| last.replace((Some(failure), None))).ok();
    code
}

/// Why this thread's latest failed call failed, or "". It is valid until the thread's next call fails.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_last_error() -> *const c_char {
    let message = LAST.try_with(|last| {
        let (failure, text) = &mut *last.borrow_mut();
        let message = match failure.as_ref()? {
            Failure::Library(error) => error.to_string(),
            Failure::Own(_, message) => message.clone(),
        };
        Some(text.get_or_insert(CString::new(message.replace('\0', " ")).ok()?).as_ptr())
    });
    message.ok().flatten().unwrap_or(c"".as_ptr())
}

/// The microseconds to wait before that call is tried again, or -1 if waiting will not help.
#[unsafe(no_mangle)]
pub extern "C" fn flakegen_retry_after_micros() -> i64 {
    let wait = LAST.try_with(|last| match &last.borrow().0 {
        Some(Failure::Library(error)) => error.retry_after(),
        _ => None,
    });
    wait.ok().flatten().map_or(-1, |wait| wait.as_micros() as i64)
}

#[cold]
fn bad(name: &str, problem: &str) -> Failure {
    Failure::Own(FLAKEGEN_BAD_ARGUMENT, format!("the argument {name} {problem}"))
}

#[inline(always)]
pub(crate) fn given<T>(pointer: Option<T>, name: &str) -> Outcome<T> {
    pointer.ok_or_else(|| bad(name, "is null"))
}

/// Writes what `make` gives to `out`. Without an `out`, nothing is made.
#[inline(always)]
pub(crate) unsafe fn put<T>(out: *mut T, make: impl FnOnce() -> Outcome<T>) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    let out = unsafe { out.cast::<MaybeUninit<T>>().as_mut() };
    guard(|| {
        given(out, "out")?.write(make()?);
        Ok(())
    })
}

/// As `put`, for a new handle. After a failure it is null, which is safe to close.
pub(crate) unsafe fn open<T>(out: *mut *mut T, make: impl FnOnce() -> Outcome<T>) -> Code {
    // SAFETY: the caller's pointer is null or valid.
    unsafe {
        put(out, || Ok(std::ptr::null_mut()));
        put(out, || Ok(Box::into_raw(Box::new(make()?))))
    }
}

pub(crate) unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Outcome<Option<&'a str>> {
    // SAFETY: the caller's pointer is null, or leads to a zero.
    let text = (!pointer.is_null()).then(|| unsafe { CStr::from_ptr(pointer) }.to_str());
    text.transpose().map_err(|_| bad(name, "is not UTF-8"))
}

pub(crate) unsafe fn required_text<'a>(pointer: *const c_char, name: &str) -> Outcome<&'a str> {
    // SAFETY: the caller's pointer is null or valid.
    given(unsafe { text(pointer, name) }?, name)
}

/// The variables, with the text at `pointer` laid over them. That must be about `topics`, which are those of `what`.
pub(crate) unsafe fn read_settings(
    pointer: *const c_char,
    topics: &[Topic],
    what: &str,
) -> Outcome<Settings> {
    // SAFETY: the caller's pointer is null or valid.
    let text = unsafe { text(pointer, "settings") }?.unwrap_or_default();
    let settings = Settings::from_env()?.set_all(text)?;
    settings.allow_only(topics, what)?;
    Ok(settings)
}

/// The variables, with those of `arguments` that have a value laid over them.
pub(crate) fn settings_from(arguments: &[(&str, Option<String>)]) -> Outcome<Settings> {
    let mut settings = Settings::from_env()?;
    for (name, text) in arguments {
        if let Some(text) = text {
            settings = settings.set(name, text)?;
        }
    }
    Ok(settings)
}

/// Writes the text that `make` gives, and a zero, to the `size` bytes at `out`.
pub(crate) unsafe fn put_text(
    out: *mut c_char,
    size: usize,
    make: impl FnOnce() -> Outcome<String>,
) -> Code {
    guard(|| {
        let out = given(std::ptr::NonNull::new(out), "out")?.cast::<u8>();
        let text = make()? + "\0";
        if text.len() > size {
            return Err(bad("size", &format!("is {size}, and the text needs {}", text.len())));
        }
        // SAFETY: the caller has room for `size` bytes, which cannot overlap our own text.
        unsafe { out.as_ptr().copy_from_nonoverlapping(text.as_ptr(), text.len()) };
        Ok(())
    })
}

/// A status as JSON, with the warnings of its store.
pub(crate) fn with_warnings(mut status: serde_json::Value, store: Option<&Store>) -> String {
    status["warnings"] = store.map(Store::warnings).unwrap_or_default().into();
    status.to_string()
}

pub(crate) unsafe fn room<'a>(out: *mut i64, count: usize) -> Outcome<&'a mut [Id]> {
    match count {
        0 => Ok(&mut []),
        _ if out.is_null() => Err(bad("out", "is null")),
        _ if count > isize::MAX as usize / 8 => Err(bad("count", "is too large for any array")),
        // SAFETY: the caller has room for `count`. An `Id` is an `i64`, and zero is one.
        _ => unsafe {
            out.write_bytes(0, count);
            Ok(std::slice::from_raw_parts_mut(out.cast(), count))
        },
    }
}

/// Options begin with their size, by which a later release can tell which fields a program knows.
pub(crate) fn read_options<T: Copy + Default>(
    options: Option<&T>,
    size: fn(&T) -> usize,
) -> Outcome<T> {
    match options {
        Some(options) if size(options) != size_of::<T>() => {
            Err(bad("options", "lacks its sizeof in `size`"))
        }
        options => Ok(options.copied().unwrap_or_default()),
    }
}
