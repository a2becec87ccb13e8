//! Settings from a config file, and statuses for a health check.

use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::parse;
use crate::{Format, Layout, SegmentsStatus, Status};

/// Its text form. A preset's name is read too.
impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Layout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer)
    }
}

/// Its name, such as `base32`.
impl Serialize for Format {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Format {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer)
    }
}

/// A map of its accessors' names. Those of times end in `_millis`, `workers` has a `start` and an
/// exclusive `end`, and an error is its message. `is_server_unknown` is there only if it is true.
/// Later releases may add keys.
impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let millis = |time: std::time::Duration| time.as_millis() as u64;
        let mut fields =
            serializer.serialize_struct("Status", 10 + usize::from(self.is_server_unknown()))?;
        fields.serialize_field("is_ready", &self.is_ready())?;
        fields.serialize_field("workers", &self.workers())?;
        fields.serialize_field("lease_remaining_millis", &self.lease_remaining().map(millis))?;
        fields.serialize_field("clock_lead_millis", &millis(self.clock_lead()))?;
        fields.serialize_field(
            "last_store_error",
            &self.last_store_error().map(ToString::to_string),
        )?;
        fields.serialize_field("renewals", &self.renewals())?;
        fields.serialize_field("failed_renewals", &self.failed_renewals())?;
        fields.serialize_field("waits", &self.waits())?;
        fields.serialize_field("worker_changes", &self.worker_changes())?;
        fields.serialize_field("damaged_records", &self.damaged_records())?;
        if self.is_server_unknown() {
            fields.serialize_field("is_server_unknown", &true)?;
        }
        fields.end()
    }
}

/// A map of its accessors' names. An error is its message. `is_server_unknown` is there only if it is true.
/// Later releases may add keys.
impl Serialize for SegmentsStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer
            .serialize_struct("SegmentsStatus", 7 + usize::from(self.is_server_unknown()))?;
        fields.serialize_field("is_ready", &self.is_ready())?;
        fields.serialize_field("buffered", &self.buffered())?;
        fields.serialize_field("step", &self.step())?;
        fields.serialize_field(
            "last_store_error",
            &self.last_store_error().map(ToString::to_string),
        )?;
        fields.serialize_field("waits", &self.waits())?;
        fields.serialize_field("failed_loads", &self.failed_loads())?;
        fields.serialize_field("server_changes", &self.server_changes())?;
        if self.is_server_unknown() {
            fields.serialize_field("is_server_unknown", &true)?;
        }
        fields.end()
    }
}
