//! Settings from a config file, and statuses for a health check.

use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::parse;
use crate::{Format, Layout, SegmentsStatus, Status, StatusValue};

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

/// A map of its [fields](Status::fields). The names of times end in `_millis`, `workers` has a `start`
/// and an exclusive `end`, and an error is its message.
impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_fields(self.fields(), serializer)
    }
}

/// A map of its [fields](SegmentsStatus::fields). An error is its message.
impl Serialize for SegmentsStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_fields(self.fields(), serializer)
    }
}

fn serialize_fields<S: Serializer>(
    fields: Vec<(&str, StatusValue<'_>)>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    let mut map = serializer.serialize_map(Some(fields.len()))?;
    for (name, value) in fields {
        match value {
            StatusValue::Flag(flag) => map.serialize_entry(name, &flag),
            StatusValue::Level(number) | StatusValue::Total(number) => {
                map.serialize_entry(name, &number)
            }
            StatusValue::Time(time) => {
                let millis = time.map(|time| time.as_millis() as u64);
                map.serialize_entry(&format!("{name}_millis"), &millis)
            }
            StatusValue::Workers(workers) => map.serialize_entry(name, &workers),
            StatusValue::Error(error) => map.serialize_entry(name, &error.map(ToString::to_string)),
        }?;
    }
    map.end()
}
