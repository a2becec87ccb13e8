//! Every text form of an ID, chosen by name at run time.

use super::Settings;
#[cfg(feature = "opaque")]
use crate::OpaqueKeys;
use crate::error::{Error, Quoted, Result};
use crate::human::pasted;
use crate::id::typed;
use crate::{Format, Id};

/// A text form of IDs with the prefix and the keys that it needs, from [`Settings::form`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Form {
    /// `decimal`, `base32`, `base62` or `hex`. Each also reads a typed ID, whose prefix says what follows.
    Plain(Format),
    /// `typed`: the text of a [typed ID](crate::typed_id) with this prefix.
    Typed(String),
    /// `opaque`: see [`OpaqueKeys::encode`].
    #[cfg(feature = "opaque")]
    Opaque(OpaqueKeys),
    /// `code`: see [`OpaqueKeys::encode_code`].
    #[cfg(feature = "opaque")]
    Code(OpaqueKeys),
    /// `public`: see [`OpaqueKeys::encode_public`]. Without a prefix it reads any, and cannot write.
    #[cfg(feature = "opaque")]
    Public(OpaqueKeys, Option<String>),
}

impl Settings {
    /// The text form called `name`: `decimal`, `base32`, `base62`, `hex` or `typed`, and with the feature
    /// `opaque` also `public`, `opaque` or `code`, which take the settings `key` and `scope`.
    ///
    /// ```
    /// let form = flakegen::Settings::from_env()?.form("typed", Some("ord"))?;
    /// assert_eq!(form.encode("1212092628029698048".parse()?)?, "ord_11MHQTB098W00");
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) for an unknown name, a missing or bad key, or a
    /// prefix that is malformed, missing for `typed`, or given to a form that has none.
    pub fn form(&self, name: &str, prefix: Option<&str>) -> Result<Form> {
        if prefix.is_some_and(|prefix| !typed::is_prefix(prefix)) {
            return Err(Error::config(typed::PREFIX_RULE));
        }
        Ok(match (pasted::trim(name).to_ascii_lowercase().as_str(), prefix) {
            ("typed" | "base32", Some(prefix)) => Form::Typed(prefix.to_owned()),
            ("typed", None) => return Err(Error::config("the form typed needs a prefix")),
            #[cfg(feature = "opaque")]
            ("public", prefix) => Form::Public(self.keys()?, prefix.map(str::to_owned)),
            (_, Some(_)) => {
                return Err(Error::config("a prefix goes with the form typed or public"));
            }
            #[cfg(feature = "opaque")]
            ("opaque", None) => Form::Opaque(self.keys()?),
            #[cfg(feature = "opaque")]
            ("code", None) => Form::Code(self.keys()?),
            (name, None) => Form::Plain(name.parse().map_err(|_| unknown_form(name))?),
        })
    }

    /// The setting `key`, in the setting `scope`. Needs the `opaque` feature.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) if there is no key, or it is malformed.
    #[cfg(feature = "opaque")]
    pub fn keys(&self) -> Result<OpaqueKeys> {
        let missing = || Error::config("no key: give one, or set FLAKEGEN_KEY");
        let keys: OpaqueKeys = self.text("key").ok_or_else(missing)?.parse()?;
        Ok(keys.scope(self.text("scope").unwrap_or_default()))
    }
}

fn unknown_form(name: &str) -> Error {
    let keyed = if cfg!(feature = "opaque") { "public, opaque, code, " } else { "" };
    let name = Quoted(name);
    Error::config(format!("unknown form {name}: use {keyed}typed, decimal, base32, base62 or hex"))
}

impl Form {
    /// The text of `id`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) for `public` without a prefix, and
    /// [`InvalidId`](crate::ErrorKind::InvalidId) for a number that is too large for a `code`.
    pub fn encode(&self, id: Id) -> Result<String> {
        Ok(match self {
            Self::Plain(format) => id.encode(*format).as_str().to_owned(),
            Self::Typed(prefix) => format!("{prefix}_{}", id.encode(Format::Base32)),
            #[cfg(feature = "opaque")]
            Self::Opaque(keys) => keys.encode(id).as_str().to_owned(),
            #[cfg(feature = "opaque")]
            Self::Code(keys) => keys.encode_code(id)?.as_str().to_owned(),
            #[cfg(feature = "opaque")]
            Self::Public(keys, prefix) => {
                let missing = || Error::config("writing the form public needs a prefix");
                keys.encode_public(prefix.as_deref().ok_or_else(missing)?, id)?
            }
        })
    }

    /// Reverses [`encode`](Self::encode). Spaces and quotes around `text` are ignored.
    ///
    /// # Errors
    ///
    /// [`InvalidId`](crate::ErrorKind::InvalidId) if `text` is no ID in this form.
    pub fn parse(&self, text: &str) -> Result<Id> {
        let text = pasted::trim(text);
        let prefix_in_text = || {
            let prefix = text.rsplit_once('_')?.0.to_ascii_lowercase();
            typed::is_prefix(&prefix).then_some(prefix)
        };
        match self {
            Self::Plain(format) => match prefix_in_text() {
                Some(prefix) => typed::parse(&prefix, text),
                None => Id::parse(text, *format),
            },
            Self::Typed(prefix) => typed::parse(prefix, text),
            #[cfg(feature = "opaque")]
            Self::Opaque(keys) => keys.decode(text),
            #[cfg(feature = "opaque")]
            Self::Code(keys) => keys.decode_code(text),
            #[cfg(feature = "opaque")]
            Self::Public(keys, prefix) => {
                let missing = || Error::invalid_id(format!("{} has no prefix", Quoted(text)));
                let prefix = prefix.clone().or_else(prefix_in_text).ok_or_else(missing)?;
                keys.decode_public(&prefix, text)
            }
        }
    }
}
