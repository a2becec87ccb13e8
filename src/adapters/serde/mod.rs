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

mod settings;
pub(super) mod typed;

use std::fmt;
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::ser::{Serialize, Serializer};

use crate::error::Error;
use crate::id::Id;
use crate::id::text::Format;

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

impl<'de> Visitor<'de> for IdVisitor {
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

    /// quick-xml shows an element as a map of its text, and serde_json with `arbitrary_precision`
    /// does so with a number.
    fn visit_map<M: de::MapAccess<'de>>(self, mut map: M) -> Result<Id, M::Error> {
        let mut id = None;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "$text" | "$value" | "$serde_json::private::Number" if id.is_none() => {
                    id = Some(map.next_value::<String>()?)
                }
                // An attribute, such as a namespace.
                _ if key.starts_with('@') => _ = map.next_value::<de::IgnoredAny>()?,
                _ => return Err(de::Error::invalid_type(de::Unexpected::Map, &self)),
            }
        }
        let text = id.ok_or_else(|| de::Error::invalid_type(de::Unexpected::Map, &self))?;
        self.visit_str(text.trim())
    }
}

/// Reads a string with `FromStr`.
fn parse<'de, T: FromStr<Err = Error>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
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

/// A [typed ID](crate::typed_id) as an integer in every format, as BSON needs.
#[allow(clippy::missing_errors_doc, reason = "serde calls these, with its own errors")]
pub mod typed_number {
    use super::{Deserializer, Id, Serializer};

    /// Writes a typed ID.
    pub fn serialize<T: Copy + Into<Id>, S: Serializer>(
        id: &T,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        super::number::serialize(&(*id).into(), serializer)
    }

    /// Reads a typed ID.
    pub fn deserialize<'de, T: From<Id>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        super::number::deserialize(deserializer).map(T::from)
    }

    /// The same for an `Option` of one.
    pub mod option {
        use super::super::number;
        use super::{Deserializer, Id, Serializer};

        /// Writes an optional typed ID.
        pub fn serialize<T: Copy + Into<Id>, S: Serializer>(
            id: &Option<T>,
            serializer: S,
        ) -> Result<S::Ok, S::Error> {
            number::option::serialize(&id.map(T::into), serializer)
        }

        /// Reads an optional typed ID.
        pub fn deserialize<'de, T: From<Id>, D: Deserializer<'de>>(
            deserializer: D,
        ) -> Result<Option<T>, D::Error> {
            Ok(number::option::deserialize(deserializer)?.map(T::from))
        }
    }
}
