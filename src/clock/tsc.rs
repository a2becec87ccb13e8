//! The counter: a number that rises with time and is quick to read, but cannot tell the time alone.

use std::sync::OnceLock;

/// Whether `read_cpu` reads the best counter, and that counter's counts in a millisecond. The first
/// call calibrates, which typically takes 0.6 ms and at most 200 ms.
pub(super) fn calibrated() -> (bool, u64) {
    const SAMPLE: u64 = 1 << 32;
    let per_milli = SAMPLE * 1_000_000 / quanta().delta_as_nanos(0, SAMPLE).max(1);
    // quanta's read is not inlined, so this finds out whether it chose what `read_cpu` reads.
    ([read_cpu(), quanta().raw(), read_cpu()].is_sorted(), per_milli)
}

#[inline(always)]
pub(super) fn read_cpu() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    quanta().raw()
}

pub(super) fn quanta() -> &'static quanta::Clock {
    static CLOCK: OnceLock<quanta::Clock> = OnceLock::new();
    CLOCK.get_or_init(quanta::Clock::new)
}
