//! The CPU's counter (the TSC on x86), through quanta.
//!
//! It is fast but cannot tell the time alone: its calibration can be off by 2,000 ppm, cores can
//! disagree, and it stops in suspend. So it only says whether the current millisecond is over.

use std::sync::OnceLock;

pub(crate) struct Counter {
    source: quanta::Clock,
    counts_per_milli: u64,
    /// Whether quanta chose the TSC, and not the system's clock.
    #[cfg(target_arch = "x86_64")]
    is_tsc: bool,
}

impl Counter {
    /// The first call calibrates, which typically takes 0.6 ms and at most 200 ms.
    pub(super) fn calibrated() -> &'static Self {
        static COUNTER: OnceLock<Counter> = OnceLock::new();
        COUNTER.get_or_init(|| Self::new(quanta::Clock::new()))
    }

    pub(super) fn new(source: quanta::Clock) -> Self {
        const SAMPLE: u64 = 1 << 32;
        let counts_per_milli = SAMPLE * 1_000_000 / source.delta_as_nanos(0, SAMPLE).max(1);
        Self {
            #[cfg(target_arch = "x86_64")]
            is_tsc: [tsc(), source.raw(), tsc()].is_sorted(),
            source,
            counts_per_milli,
        }
    }

    #[inline(always)]
    pub(super) fn read(&self) -> u64 {
        // quanta's read is not inlined, and the call costs two busy shards about 7%.
        #[cfg(target_arch = "x86_64")]
        if self.is_tsc {
            return tsc();
        } else {
            crate::sync::unlikely();
        }
        self.source.raw()
    }

    pub(super) fn deadline(&self, count: u64, micros_left: u64) -> u64 {
        count.wrapping_add((self.counts_per_milli * micros_left / 1000).saturating_sub(1))
    }

    /// False too when the deadline is over a millisecond away, as it is on a core that lags.
    #[inline(always)]
    pub(super) fn is_before(&self, deadline: u64) -> bool {
        deadline.wrapping_sub(self.read()) < self.counts_per_milli
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn tsc() -> u64 {
    // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
    unsafe { std::arch::x86_64::_rdtsc() }
}
