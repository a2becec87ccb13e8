//! IDs in serde, and adapters for `#[serde(with = "...")]`. Needs the `serde` feature.
//!
//! By default an [`Id`] is a decimal string in human-readable formats, since JavaScript rounds
//! numbers above 2^53, and a `u64` in binary ones. Strings and integers are read. Floats are
//! refused, since they have lost digits already.
//!
//! ```
//! use flakegen::Id;
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Order {
//!     id: Id,
//!     #[serde(with = "flakegen::serde::number")]
//!     batch: Id,
//!     #[serde(default, with = "flakegen::serde::base62::option")]
//!     parent: Option<Id>,
//! }
//!
//! let order: Order = serde_json::from_str(r#"{"id":7,"batch":"8"}"#)?;
//! assert_eq!(serde_json::to_string(&order)?, r#"{"id":"7","batch":8,"parent":null}"#);
//! # Ok::<(), serde_json::Error>(())
//! ```

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::id::Id;
use crate::text::Format;
use crate::{SegmentsStatus, Status};

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write(*self, serializer.is_human_readable().then_some(Format::Decimal), serializer)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read(None, deserializer)
    }
}

/// A map of its accessors' names. Times are whole milliseconds, and an error is its message.
impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let millis = |time: std::time::Duration| time.as_millis() as u64;
        let mut fields = serializer.serialize_struct("Status", 10)?;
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
        fields.end()
    }
}

/// A map of its accessors' names. An error is its message.
impl Serialize for SegmentsStatus {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("SegmentsStatus", 7)?;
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
        fields.end()
    }
}

/// With no format, an integer.
fn write<S: Serializer>(id: Id, format: Option<Format>, serializer: S) -> Result<S::Ok, S::Error> {
    match format {
        Some(format) => serializer.serialize_str(&id.encode(format)),
        None => serializer.serialize_u64(id.into()),
    }
}

/// With no format, an integer or a decimal string.
fn read<'de, D: Deserializer<'de>>(
    format: Option<Format>,
    deserializer: D,
) -> Result<Id, D::Error> {
    match format {
        Some(format) => deserializer.deserialize_str(IdVisitor(format)),
        None if deserializer.is_human_readable() => {
            deserializer.deserialize_any(IdVisitor(Format::Decimal))
        }
        None => deserializer.deserialize_u64(IdVisitor(Format::Decimal)),
    }
}

struct IdVisitor(Format);

impl IdVisitor {
    fn integer<E: de::Error>(self, id: crate::error::Result<Id>) -> Result<Id, E> {
        match self.0 {
            Format::Decimal => id.map_err(E::custom),
            // Digits that a format took for a number would be another ID in another base.
            _ => Err(E::invalid_type(de::Unexpected::Other("an integer"), &self)),
        }
    }
}

impl Visitor<'_> for IdVisitor {
    type Value = Id;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Format::Decimal => f.write_str("an ID as a decimal string or an integer"),
            format => write!(f, "an ID as a {format:?} string"),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Id, E> {
        Id::parse(text, self.0).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Id, E> {
        self.integer(number.try_into())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Id, E> {
        self.integer(number.try_into())
    }
}

// serde wants a module of two functions for each adapter, and another for its `Option`.
macro_rules! adapter {
    ($name:ident, $format:expr, $doc:literal) => {
        #[doc = $doc]
        #[allow(clippy::missing_errors_doc, reason = "serde calls these, with its own errors")]
        pub mod $name {
            use super::{Deserialize, Deserializer, Id, Serialize, Serializer};

            /// Writes an ID.
            pub fn serialize<S: Serializer>(id: &Id, serializer: S) -> Result<S::Ok, S::Error> {
                super::write(*id, $format, serializer)
            }

            /// Reads an ID.
            pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Id, D::Error> {
                super::read($format, deserializer)
            }

            struct Adapted(Id);

            impl Serialize for Adapted {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    serialize(&self.0, serializer)
                }
            }

            impl<'de> Deserialize<'de> for Adapted {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    deserialize(deserializer).map(Self)
                }
            }

            /// The same for an `Option<Id>`.
            pub mod option {
                use super::{Adapted, Deserialize, Deserializer, Id, Serialize, Serializer};

                /// Writes an optional ID.
                pub fn serialize<S: Serializer>(
                    id: &Option<Id>,
                    serializer: S,
                ) -> Result<S::Ok, S::Error> {
                    id.map(Adapted).serialize(serializer)
                }

                /// Reads an optional ID.
                pub fn deserialize<'de, D: Deserializer<'de>>(
                    deserializer: D,
                ) -> Result<Option<Id>, D::Error> {
                    Ok(Option::<Adapted>::deserialize(deserializer)?.map(|adapted| adapted.0))
                }
            }
        }
    };
}

adapter!(number, None, "An integer in every format. JavaScript rounds those above 2^53.");
adapter!(base32, Some(crate::Format::Base32), "A [base32](crate::Format::Base32) string.");
adapter!(base62, Some(crate::Format::Base62), "A [base62](crate::Format::Base62) string.");
adapter!(hex, Some(crate::Format::Hex), "A [hexadecimal](crate::Format::Hex) string.");
