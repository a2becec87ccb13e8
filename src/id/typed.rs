//! IDs that say what they identify.

use std::fmt;
use std::hash::Hash;
use std::str::FromStr;

use crate::error::{Error, Quoted, Result};
use crate::id::Id;
use crate::id::text::Format;

/// What every type from [`typed_id!`](crate::typed_id) has, for code that takes any of them.
///
/// Only that macro implements it. Later releases may add to it.
pub trait TypedId:
    Copy
    + Ord
    + Hash
    + fmt::Debug
    + fmt::Display
    + FromStr<Err = Error>
    + From<Id>
    + Into<Id>
    + Send
    + Sync
    + 'static
{
    /// What stands before the `_` in its text.
    const PREFIX: &'static str;
}

/// Defines an 8-byte ID type that cannot be mixed up with another.
///
/// It converts from and to [`Id`], and shows and parses as its prefix, `_` and
/// [base32](Format::Base32). The prefix has 1 to 32 of `a-z`, `0-9` and `_`, and starts with a letter.
///
/// It has every integration that is turned on in flakegen. In SQL it is a BIGINT. In serde and in
/// schemas it is that text, or a `u64` in binary formats.
///
/// Do not derive or implement those crates' traits for it yourself: that stops compiling once any
/// crate in the build turns the feature on. Later releases may add integrations. Put a `#[cfg]`
/// before the macro, not inside it.
///
/// ```
/// flakegen::typed_id!(
///     /// Identifies an order.
///     pub OrderId, "ord"
/// );
/// flakegen::typed_id!(pub UserId, "usr");
///
/// let order = OrderId::from("1212092628029698048".parse::<flakegen::Id>()?);
/// assert_eq!(order.to_string(), "ord_11MHQTB098W00");
/// assert_eq!("ord_11MHQTB098W00".parse::<OrderId>()?, order);
/// assert!("ord_11MHQTB098W00".parse::<UserId>().is_err());
/// # Ok::<(), flakegen::Error>(())
/// ```
///
/// ```compile_fail,E0308
/// # flakegen::typed_id!(OrderId, "ord");
/// # flakegen::typed_id!(UserId, "usr");
/// let user: UserId = OrderId::from(flakegen::Id::MIN);
/// ```
///
/// ```compile_fail,E0080
/// flakegen::typed_id!(OrderId, "Ord!");
/// ```
#[macro_export]
macro_rules! typed_id {
    ($(#[$attribute:meta])* $visibility:vis $name:ident, $prefix:literal $(,)?) => {
        #[doc = ::core::concat!("An ID that is written as `", $prefix, "_` and base32.\n")]
        $(#[$attribute])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        $visibility struct $name($crate::Id);

        #[allow(dead_code)]
        impl $name {
            /// What stands before the `_` in its text.
            pub const PREFIX: &'static str = $prefix;

            /// As `from`, and it works in a `const`.
            pub const fn new(id: $crate::Id) -> Self {
                Self(id)
            }

            /// The plain ID.
            pub const fn id(self) -> $crate::Id {
                self.0
            }
        }

        const _: () = $crate::__private::check_prefix($prefix);

        impl $crate::TypedId for $name {
            const PREFIX: &'static str = $prefix;
        }

        impl ::core::convert::From<$crate::Id> for $name {
            fn from(id: $crate::Id) -> Self {
                Self(id)
            }
        }

        impl ::core::convert::From<$name> for $crate::Id {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        impl ::core::fmt::Display for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::__private::write($prefix, self.0, f)
            }
        }

        impl ::core::fmt::Debug for $name {
            fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                $crate::__private::write($prefix, self.0, f)
            }
        }

        impl ::core::str::FromStr for $name {
            type Err = $crate::Error;

            fn from_str(text: &str) -> ::core::result::Result<Self, $crate::Error> {
                $crate::__private::parse($prefix, text).map(Self)
            }
        }

        $crate::__private::with_diesel!($name, |id| &id.0, $crate::Id);
        $crate::__private::with_postgres!($name);
        $crate::__private::with_rusqlite!($name);
        $crate::__private::with_schemars!($name, ::core::option::Option::Some($prefix));
        $crate::__private::with_sea_orm!($name);
        $crate::__private::with_serde!($name);
        $crate::__private::with_sqlx!($name);
        $crate::__private::with_sqlx_postgres!($name);
        $crate::__private::with_utoipa!($name, ::core::option::Option::Some($prefix));
    };
}

/// Stands in for an integration that is off.
#[doc(hidden)]
#[macro_export]
macro_rules! __without {
    ($($anything:tt)*) => {};
}

/// Stops the build if `prefix` cannot be one.
pub const fn check_prefix(prefix: &str) {
    assert!(is_prefix(prefix), "{}", PREFIX_RULE);
}

pub(crate) const PREFIX_RULE: &str =
    "a prefix has 1 to 32 of a-z, 0-9 and _, and starts with a letter";

pub(crate) const fn is_prefix(prefix: &str) -> bool {
    let (mut rest, mut is_valid) = (prefix.as_bytes(), prefix.len() <= 32);
    is_valid &= matches!(rest, [b'a'..=b'z', ..]);
    while let [first, others @ ..] = rest {
        is_valid &= matches!(first, b'a'..=b'z' | b'0'..=b'9' | b'_');
        rest = others;
    }
    is_valid
}

/// Writes a typed ID, without allocating.
///
/// # Errors
///
/// Those of `f`.
pub fn write(prefix: &str, id: Id, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let (digits, mut text) = (id.encode(Format::Base32), [b'_'; 32 + 1 + 13]);
    let text = text.get_mut(..prefix.len() + 1 + digits.len()).ok_or(fmt::Error)?;
    text[..prefix.len()].copy_from_slice(prefix.as_bytes());
    text[prefix.len() + 1..].copy_from_slice(digits.as_bytes());
    f.pad(str::from_utf8(text).map_err(|_| fmt::Error)?)
}

/// Reads a typed ID.
///
/// # Errors
///
/// If the prefix is another or is missing, or the rest is not base32.
pub fn parse(prefix: &str, text: &str) -> Result<Id> {
    Id::parse(after_prefix(prefix, text)?, Format::Base32)
}

pub(super) fn after_prefix<'a>(prefix: &str, text: &'a str) -> Result<&'a str> {
    let problem = match text.rsplit_once('_') {
        Some((found, digits)) if found.eq_ignore_ascii_case(prefix) => return Ok(digits),
        Some((found, _)) => format!("has the prefix {}", Quoted(found)),
        None => "has no prefix".to_owned(),
    };
    Err(Error::invalid_id(format!(
        "{} {problem}, and this kind of ID has \"{prefix}\"",
        Quoted(text)
    )))
}

/// What a JSON schema says of an ID's text: a pattern, a description and an example.
#[cfg(any(feature = "schemars", feature = "utoipa"))]
pub(crate) fn describe(prefix: Option<&str>) -> [String; 3] {
    match prefix {
        None => ["^(0|[1-9][0-9]{0,18})$", "A 63-bit ID in decimal.", "1212092628029698048"]
            .map(str::to_owned),
        Some(prefix) => [
            format!("^{prefix}_[0-7][0-9A-HJKMNP-TV-Z]{{12}}$"),
            format!("A 63-bit ID, as {prefix}_ and Crockford's base32."),
            format!("{prefix}_11MHQTB098W00"),
        ],
    }
}
