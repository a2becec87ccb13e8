//! The one list of each status's fields. Serde, the server's metrics, Python and C all read it.

use std::ops::Range;
use std::time::Duration;

use crate::{Error, SegmentsStatus, Status};

/// The value of one field of a [`Status`] or a [`SegmentsStatus`].
#[derive(Clone, Debug)]
pub enum StatusValue<'a> {
    /// True or false. Its name begins with `is_`.
    Flag(bool),
    /// A number that can rise and fall.
    Level(u64),
    /// A count that only rises.
    Total(u64),
    /// A length of time, if the handle has one.
    Time(Option<Duration>),
    /// A run of worker ids.
    Workers(Range<u64>),
    /// What is wrong, if anything is.
    Error(Option<&'a Error>),
}

impl Status {
    /// Each field by the name of its accessor, for a log or a system of metrics. Later releases may add some.
    pub fn fields(&self) -> Vec<(&'static str, StatusValue<'_>)> {
        vec![
            ("is_ready", StatusValue::Flag(self.is_ready())),
            ("is_private", StatusValue::Flag(self.is_private())),
            ("workers", StatusValue::Workers(self.workers())),
            ("lease_remaining", StatusValue::Time(self.lease_remaining())),
            ("clock_lead", StatusValue::Time(Some(self.clock_lead()))),
            ("last_store_error", StatusValue::Error(self.last_store_error())),
            ("renewals", StatusValue::Total(self.renewals())),
            ("failed_renewals", StatusValue::Total(self.failed_renewals())),
            ("waits", StatusValue::Total(self.waits())),
            ("worker_changes", StatusValue::Total(self.worker_changes())),
            ("damaged_records", StatusValue::Level(self.damaged_records())),
            ("is_server_unknown", StatusValue::Flag(self.is_server_unknown())),
        ]
    }
}

impl SegmentsStatus {
    /// Each field by the name of its accessor, for a log or a system of metrics. Later releases may add some.
    pub fn fields(&self) -> Vec<(&'static str, StatusValue<'_>)> {
        vec![
            ("is_ready", StatusValue::Flag(self.is_ready())),
            ("buffered", StatusValue::Level(self.buffered())),
            ("step", StatusValue::Level(self.step())),
            ("last_store_error", StatusValue::Error(self.last_store_error())),
            ("waits", StatusValue::Total(self.waits())),
            ("failed_loads", StatusValue::Total(self.failed_loads())),
            ("server_changes", StatusValue::Total(self.server_changes())),
            ("is_server_unknown", StatusValue::Flag(self.is_server_unknown())),
        ]
    }
}
