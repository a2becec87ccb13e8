//! The counter: a number that rises with time and is quick to read, but cannot tell the time alone.

/// Whether `read_cpu` reads the best counter, and that counter's counts in a millisecond. The first
/// call calibrates, which typically takes 0.6 ms and at most 200 ms.
pub(super) fn calibrated() -> (bool, u64) {
    const SAMPLE: u64 = 1 << 32;
    #[cfg(not(target_os = "unknown"))]
    let nanos = quanta().delta_as_nanos(0, SAMPLE).max(1);
    #[cfg(target_os = "unknown")]
    let nanos = SAMPLE;
    // quanta's read is not inlined, so this finds out whether it chose what `read_cpu` reads.
    ([read_cpu(), read_best(), read_cpu()].is_sorted(), SAMPLE * 1_000_000 / nanos)
}

#[inline(always)]
pub(crate) fn read_cpu() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    read_best()
}

#[inline]
pub(super) fn read_best() -> u64 {
    #[cfg(not(target_os = "unknown"))]
    return quanta().raw();
    // No real clock starts there.
    #[cfg(target_os = "unknown")]
    0
}

#[cfg(not(target_os = "unknown"))]
fn quanta() -> &'static quanta::Clock {
    static CLOCK: std::sync::OnceLock<quanta::Clock> = std::sync::OnceLock::new();
    CLOCK.get_or_init(quanta::Clock::new)
}
