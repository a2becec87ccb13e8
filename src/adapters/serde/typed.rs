//! Typed IDs in serde: what `typed_id!` expands to, and their public form.

use std::str::FromStr;

use serde::Deserializer;

use super::{parse, read};
use crate::error::Error;
use crate::id::Id;

/// Reads a typed ID.
///
/// # Errors
///
/// Those of `deserializer`, and of parsing.
pub fn read_typed<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: From<Id> + FromStr<Err = Error>,
    D: Deserializer<'de>,
{
    if deserializer.is_human_readable() {
        parse(deserializer)
    } else {
        read(None, deserializer).map(T::from)
    }
}

#[cfg(feature = "opaque")]
impl<T: crate::TypedId> serde::Serialize for crate::Public<T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.encode().map_err(serde::ser::Error::custom)?)
    }
}

#[cfg(feature = "opaque")]
impl<'de, T: crate::TypedId> serde::Deserialize<'de> for crate::Public<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parse(deserializer)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __with_serde {
    ($name:ty) => {
        const _: () = {
            use ::std::prelude::rust_2024::*;
            use $crate::__private::serde::{Deserialize, Deserializer, Serialize, Serializer};

            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                    match serializer.is_human_readable() {
                        true => serializer.collect_str(self),
                        false => serializer.serialize_u64($crate::Id::from(*self).into()),
                    }
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                    $crate::__private::read_typed(deserializer)
                }
            }
        };
    };
}
