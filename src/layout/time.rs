//! Between IDs and dates.

use std::ops::Range;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Layout, Parts};
use crate::id::Id;

impl Parts {
    /// The start of the ID's tick.
    pub fn system_time(&self) -> SystemTime {
        // Only where `SystemTime` is narrow, as on Windows, can an odd layout go past its end.
        let end_of_9999 = || UNIX_EPOCH + Duration::from_secs(253_402_300_799);
        UNIX_EPOCH
            .checked_add(Duration::from_millis(self.unix_millis()))
            .unwrap_or_else(end_of_9999)
    }
}

impl Layout {
    /// The IDs whose [time](Parts::system_time) is in `times`, for `WHERE id >= $1 AND id < $2`.
    ///
    /// Adjacent times give adjacent ranges, so no ID is in both. The range is clamped to the
    /// layout, and is empty if `times` is wholly outside it. Its end is at most [`Id::MAX`], which
    /// is the one ID that a half-open range cannot include.
    ///
    /// ```
    /// use std::time::{Duration, SystemTime};
    ///
    /// let ids = flakegen::Generator::new(7)?;
    /// let id = ids.next_id()?;
    /// let (now, hour) = (SystemTime::now(), Duration::from_secs(3600));
    /// assert!(ids.layout().id_range(now - hour..now + hour).contains(&id));
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    pub fn id_range(&self, times: Range<SystemTime>) -> Range<Id> {
        let first_id_from = |time: SystemTime| {
            let millis =
                time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos().div_ceil(1_000_000);
            let tick = self.tick_from(millis.try_into().unwrap_or(u64::MAX)).min(self.tick_count());
            Id::from_bits((tick << self.time_shift()).min(Id::MAX.bits()))
        };
        let start = first_id_from(times.start);
        start..first_id_from(times.end).max(start)
    }
}
