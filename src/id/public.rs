//! Typed IDs as customers see them: opaque, and refused if they are altered.

use std::str::FromStr;
use std::sync::OnceLock;

use super::opaque::CHECKED_WIDTH;
use super::opaque_keys::OpaqueKeys;
use super::typed::{self, TypedId};
use crate::error::{Error, Result};
use crate::id::Id;

static INSTALLED: OnceLock<OpaqueKeys> = OnceLock::new();

/// A [typed ID](crate::typed_id) in its public form, such as `ord_aK3xP0qLm9TzR4vB`. Needs the `opaque` feature.
///
/// The text shows neither time nor order. Another type's text, a typo or a made-up one is refused, all but once
/// in 83 million. It is what serde writes and reads, in every format, so it also works as a path in axum.
/// The keys are those that were [installed](OpaqueKeys::install).
///
/// Whoever has seen the text can send it, so still check who may see a record.
///
/// ```
/// use flakegen::{Id, OpaqueKeys, Public};
///
/// flakegen::typed_id!(OrderId, "ord");
/// # let secret = format!("a={}", "5a".repeat(32));
/// secret.parse::<OpaqueKeys>()?.install()?; // "a=" and the output of `openssl rand -hex 32`
///
/// let order = OrderId::from(Id::MAX);
/// let text = Public(order).encode()?;
/// assert_eq!(text.parse::<Public<OrderId>>()?.0, order);
/// assert!(text.replace("ord_a", "ord_a0")[..20].parse::<Public<OrderId>>().is_err());
/// # Ok::<(), flakegen::Error>(())
/// ```
// It has no order, since a list sorted by it would show what it hides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Public<T>(pub T);

impl<T: TypedId> Public<T> {
    /// The text.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if no keys are installed.
    pub fn encode(self) -> Result<String> {
        installed()?.encode_public(T::PREFIX, self.0.into())
    }
}

impl<T: TypedId> FromStr for Public<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(Self(installed()?.decode_public(T::PREFIX, text)?.into()))
    }
}

fn installed() -> Result<&'static OpaqueKeys> {
    INSTALLED
        .get()
        .ok_or_else(|| Error::config("public IDs have no keys: call OpaqueKeys::install"))
}

impl OpaqueKeys {
    /// Makes these the keys of every [`Public`] ID in this process.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if it has keys already.
    pub fn install(self) -> Result<()> {
        INSTALLED.set(self).map_err(|_| Error::config("keys can be installed only once"))
    }

    /// What [`Public`] writes, on these keys instead of the installed ones: `prefix`, `_`, the key's name if it
    /// has one, and 15 letters or digits. It never changes between releases.
    ///
    /// The digits are FF1, as in [`Opaque`](crate::Opaque), over the ID padded to 15 base62 digits. The tweak is
    /// what stands before them, `:`, and the scope. Reading checks that the result fits 63 bits. Under the key
    /// `a=000102…1f`, the ID 1212092628029698048 with the prefix `ord` gives `ord_azmiAr8dsvCO2kDU`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if no typed ID could have `prefix`.
    pub fn encode_public(&self, prefix: &str, id: Id) -> Result<String> {
        let (name, key) = self.writer();
        let lead = lead(prefix, &String::from_iter(name.map(char::from)))?;
        Ok(format!("{lead}{}", key.encrypt::<CHECKED_WIDTH>(id, &format!("{lead}:"))))
    }

    /// Reverses [`encode_public`](Self::encode_public), for any key of the set.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) unless one of them wrote `text` for `prefix`.
    pub fn decode_public(&self, prefix: &str, text: &str) -> Result<Id> {
        let rest = typed::after_prefix(prefix, text)?;
        let (key, digits) = self.key_of(rest, CHECKED_WIDTH)?;
        let lead = lead(prefix, &rest[..rest.len() - digits.len()])?;
        key.decrypt(digits, "public ID", CHECKED_WIDTH, &format!("{lead}:"))
    }
}

/// What stands before the digits. It is in the tweak too, so that they mean nothing under another.
fn lead(prefix: &str, name: &str) -> Result<String> {
    match typed::is_prefix(prefix) {
        true => Ok(format!("{prefix}_{name}")),
        false => Err(Error::config(typed::PREFIX_RULE)),
    }
}

/// What a JSON schema says of the text: a pattern, a description and an example.
#[cfg(any(feature = "schemars", feature = "utoipa"))]
pub(crate) fn describe(prefix: &str) -> [String; 3] {
    [
        format!("^{prefix}_[0-9A-Za-z]{{15,16}}$"),
        format!("An opaque ID that begins with {prefix}_."),
        format!("{prefix}_aK3xP0qLm9TzR4vB"),
    ]
}
