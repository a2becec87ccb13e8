//! Moves the wall clock of this process alone, as a preload would: the program defines
//! `clock_gettime` itself, so the standard library and every crate call this one.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use libc::{c_int, clockid_t, timespec};

static OFFSET_MILLIS: AtomicI64 = AtomicI64::new(0);

pub fn set_offset(millis: i64) {
    OFFSET_MILLIS.store(millis, Relaxed);
}

pub fn now_millis() -> i64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64
}

type ClockGettime = unsafe extern "C" fn(clockid_t, &mut timespec) -> c_int;

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(clock: clockid_t, time: &mut timespec) -> c_int {
    // SAFETY: the next definition of this name is the C library's, which has this signature.
    static REAL: LazyLock<ClockGettime> = LazyLock::new(|| unsafe {
        std::mem::transmute(libc::dlsym(libc::RTLD_NEXT, c"clock_gettime".as_ptr()))
    });
    // SAFETY: the arguments are the caller's own.
    let status = unsafe { REAL(clock, time) };
    if clock == libc::CLOCK_REALTIME {
        let offset = OFFSET_MILLIS.load(Relaxed);
        let nanos = time.tv_nsec + offset.rem_euclid(1000) * 1_000_000;
        time.tv_sec += offset.div_euclid(1000) + nanos / 1_000_000_000;
        time.tv_nsec = nanos % 1_000_000_000;
    }
    status
}
