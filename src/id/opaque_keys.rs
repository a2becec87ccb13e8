//! Opaque IDs whose strings name their key, so that the key can be replaced.

use std::str::FromStr;

use super::opaque::{CODE_WIDTH, Opaque, WIDTH};
use crate::error::{Error, Quoted, Result};
use crate::human::pasted;
use crate::id::Id;
use crate::id::text::IdText;

/// A set of [`Opaque`] mappings, of which one writes and all read. Needs the `opaque` feature.
///
/// A string is the one-character name of its key, and then what that key alone would give: 12
/// characters, or 9 for a code. Each mapping keeps its own scope.
///
/// **Never try one `Opaque` after another instead.** Under the wrong key, one string in six and every
/// code decodes without an error, to a wrong ID.
///
/// Roll out a new key in two steps: first every replica reads it, and only then does any write with it.
/// The first time, step one is `OpaqueKeys::from_unnamed(old).also('b', new)`, or as text `OLD,b=NEW`.
///
/// ```
/// use flakegen::{Id, Opaque, OpaqueKeys};
///
/// let (old, new) = (Opaque::new(&[1; 32]), Opaque::new(&[2; 32])); // in earnest: secrets
/// let id: Id = "1212092628029698048".parse()?;
/// let handed_out = old.encode(id);
///
/// let keys = OpaqueKeys::new('b', new)?.unnamed(old)?;
/// assert!(keys.encode(id).starts_with('b'));
/// assert_eq!(keys.decode(&keys.encode(id))?, id);
/// assert_eq!(keys.decode(&handed_out)?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct OpaqueKeys {
    /// The first one writes, if `writes_names`.
    named: Vec<(u8, Opaque)>,
    unnamed: Option<Opaque>,
    writes_names: bool,
}

impl OpaqueKeys {
    /// A set that writes with `key`. Its `name` is one of `0-9`, `A-Z` and `a-z`, and must never be
    /// given to another key.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) for any other name.
    pub fn new(name: char, key: Opaque) -> Result<Self> {
        Self { named: Vec::new(), unnamed: None, writes_names: true }.also(name, key)
    }

    /// A set that still writes what `key` alone does, for the first step of a first change of key:
    /// every replica must read the new key before any writes with it.
    pub fn from_unnamed(key: Opaque) -> Self {
        Self { named: Vec::new(), unnamed: Some(key), writes_names: false }
    }

    /// Also reads the strings of this key: an earlier one, or the next before any replica writes with it.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), and if the set has that name already.
    pub fn also(mut self, name: char, key: Opaque) -> Result<Self> {
        if !name.is_ascii_alphanumeric() || self.find(name).is_some() {
            return Err(Error::config(format!(
                "{name:?} cannot name a key: it must be a letter or digit that no other has"
            )));
        }
        self.named.push((name as u8, key));
        Ok(self)
    }

    /// Also reads the shorter strings that `key` wrote alone, which name no key.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if the set has such a key already.
    pub fn unnamed(mut self, key: Opaque) -> Result<Self> {
        match self.unnamed.replace(key) {
            None => Ok(self),
            Some(_) => Err(Error::config(
                "only one key can be unnamed, since its strings do not say which it is",
            )),
        }
    }

    /// Gives every key of the set this [scope](Opaque::scope).
    pub fn scope(mut self, scope: &str) -> Self {
        for key in self.named.iter_mut().map(|named| &mut named.1).chain(&mut self.unnamed) {
            *key = key.clone().scope(scope);
        }
        self
    }

    /// Any ID as 12 characters of `0-9`, `A-Z` and `a-z`, or 11 if the key that writes is unnamed.
    pub fn encode(&self, id: Id) -> IdText {
        let (name, key) = self.writer();
        name.into_iter().fold(key.encode(id), IdText::after)
    }

    /// Reverses [`encode`](Self::encode), for any key of the set.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) if the set lacks the key that `text`
    /// names, or no ID maps to it.
    pub fn decode(&self, text: &str) -> Result<Id> {
        self.key_of(text, WIDTH).and_then(|(key, rest)| key.decode(rest))
    }

    /// A number below 62^8 as 9 characters, or 8 if the key that writes is unnamed.
    ///
    /// # Errors
    ///
    /// As for [`Opaque::encode_code`].
    pub fn encode_code(&self, number: Id) -> Result<IdText> {
        let (name, key) = self.writer();
        Ok(name.into_iter().fold(key.encode_code(number)?, IdText::after))
    }

    /// Reverses [`encode_code`](Self::encode_code), for any key of the set.
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode).
    pub fn decode_code(&self, text: &str) -> Result<Id> {
        self.key_of(text, CODE_WIDTH).and_then(|(key, rest)| key.decode_code(rest))
    }

    pub(super) fn writer(&self) -> (Option<u8>, &Opaque) {
        match &self.unnamed {
            Some(key) if !self.writes_names => (None, key),
            _ => (Some(self.named[0].0), &self.named[0].1),
        }
    }

    fn find(&self, name: char) -> Option<&Opaque> {
        self.named.iter().find(|key| char::from(key.0) == name).map(|key| &key.1)
    }

    pub(super) fn key_of<'a>(&self, text: &'a str, width: usize) -> Result<(&Opaque, &'a str)> {
        let mut rest = text.chars();
        let problem = match (rest.next(), &self.unnamed) {
            (_, Some(key)) if text.len() == width || self.named.is_empty() => {
                return Ok((key, text));
            }
            (Some(name), _) if text.len() == width + 1 => match self.find(name) {
                Some(key) => return Ok((key, rest.as_str())),
                None => format!("names the key {name:?}, which is not in this set"),
            },
            _ => format!(
                "has {} characters, and one that names its key has {}",
                text.chars().count(),
                width + 1
            ),
        };
        Err(Error::invalid_id(format!("{} {problem}", Quoted(text))))
    }
}

/// Reads keys as a variable or a file holds them: each is `NAME=` and 64 hexadecimal digits, with commas or
/// white space between them. The first one writes. One may have no name. No error shows a key.
impl FromStr for OpaqueKeys {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.split('=').map(str::trim).collect::<Vec<_>>().join("=");
        let entries = text.split(|c: char| c == ',' || c.is_whitespace()).map(pasted::trim);
        let mut keys: Option<Self> = None;
        for entry in entries.filter(|entry| !entry.is_empty()) {
            let (name, key) = entry.split_once('=').map_or((None, entry), |(n, k)| (Some(n), k));
            let name = name
                .map(|name| pasted::trim(name).parse())
                .transpose()
                .map_err(|_| Error::config("a key's name is one letter or digit, as in a=HEX"))?;
            let key = Opaque::from_hex(key)?;
            keys = Some(match (keys, name) {
                (None, Some(name)) => Self::new(name, key)?,
                (None, None) => Self::from_unnamed(key),
                (Some(keys), Some(name)) => keys.also(name, key)?,
                (Some(keys), None) => keys.unnamed(key)?,
            });
        }
        keys.ok_or_else(|| Error::config("no key is given; `openssl rand -hex 32` makes one"))
    }
}
