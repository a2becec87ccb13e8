//! The system's two clocks, in microseconds.
//!
//! On Unix they are read without the standard library, whose code is on pages of its own: each
//! page that a cold call touches is a miss.

#[cfg(unix)]
#[inline(always)]
fn read(clock: libc::clockid_t) -> u64 {
    // SAFETY: all zeros are a valid timespec, and the call writes only to that.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &raw mut time);
        time
    };
    (time.tv_sec.max(0) as u64).wrapping_mul(1_000_000) + u64::from(time.tv_nsec as u32 / 1000)
}

#[inline(always)]
pub(crate) fn wall_micros() -> u64 {
    #[cfg(unix)]
    return read(libc::CLOCK_REALTIME);
    #[cfg(not(unix))]
    super::micros(std::time::UNIX_EPOCH.elapsed().unwrap_or_default())
}

#[inline(always)]
pub(super) fn monotonic_micros() -> u64 {
    #[cfg(unix)]
    return read(libc::CLOCK_MONOTONIC);
    #[cfg(not(unix))]
    {
        static STARTED: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
        super::micros(STARTED.get_or_init(std::time::Instant::now).elapsed())
    }
}
