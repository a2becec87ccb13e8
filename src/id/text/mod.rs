//! The text forms of an ID.

pub(crate) mod digits;

use std::fmt::{self, Write};
use std::ops::Deref;
use std::str::FromStr;

use digits::{Alphabet, BASE32, BASE62, HEX};

use crate::error::{Error, Quoted, Result};
use crate::id::Id;

/// A text form of an [`Id`]. All but decimal have a fixed width, and sort bytewise as the numbers do.
///
/// ```
/// use flakegen::{Format, Id};
///
/// let id: Id = "1212092628029698048".parse()?;
/// assert_eq!(id.encode(Format::Base32), "11MHQTB098W00");
/// assert_eq!(Id::parse("11mhqtb098w00", Format::Base32)?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// Up to 19 digits, as `Display` and a database show it.
    #[default]
    Decimal,
    /// 13 characters of Crockford's base32, in upper case. It reads either case, `O` as `0`, and
    /// `I` and `L` as `1`.
    Base32,
    /// 11 characters of `0-9`, `A-Z` and `a-z`. Case matters, in a database's collation too.
    Base62,
    /// 16 hexadecimal digits, in lower case. It reads either case.
    Hex,
}

impl Format {
    fn alphabet(self) -> Option<&'static Alphabet> {
        match self {
            Self::Decimal => None,
            Self::Base32 => Some(&BASE32),
            Self::Base62 => Some(&BASE62),
            Self::Hex => Some(&HEX),
        }
    }
}

/// `decimal`, `base32`, `base62` or `hex`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Decimal => "decimal",
            Self::Base32 => "base32",
            Self::Base62 => "base62",
            Self::Hex => "hex",
        })
    }
}

/// Reads what `Display` writes, in any case.
impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_named = |format: &Self| {
            format.to_string().eq_ignore_ascii_case(crate::human::pasted::trim(text))
        };
        [Self::Decimal, Self::Base32, Self::Base62, Self::Hex]
            .into_iter()
            .find(is_named)
            .ok_or_else(|| {
                Error::config(format!(
                    "unknown format {}: use decimal, base32, base62 or hex",
                    Quoted(text)
                ))
            })
    }
}

/// The text of one ID, held inline. It dereferences to `str`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IdText {
    /// ASCII, padded with zeros.
    bytes: [u8; 19],
    len: u8,
}

impl IdText {
    const EMPTY: Self = Self { bytes: [0; 19], len: 0 };

    /// `digits` must be ASCII, as everything from an [`Alphabet`] is.
    #[inline(always)]
    pub(crate) fn new<const N: usize>(digits: [u8; N]) -> Self {
        let mut text = Self { len: N as u8, ..Self::EMPTY };
        text.bytes[..N].copy_from_slice(&digits);
        text
    }

    /// The text.
    #[inline]
    pub fn as_str(&self) -> &str {
        // SAFETY: only an alphabet's digits and formatted integers are ever stored, and they are
        // ASCII. Checking that again made encoding over three times as slow.
        unsafe { str::from_utf8_unchecked(&self.bytes[..self.len.into()]) }
    }

    /// The same text with an ASCII character before it. There must be room.
    #[cfg(feature = "opaque")]
    pub(crate) fn after(mut self, first: u8) -> Self {
        self.bytes.rotate_right(1);
        (self.bytes[0], self.len) = (first & 0x7f, self.len + 1);
        self
    }

    fn decimal(number: u64) -> Self {
        struct Sink(IdText);
        impl Write for Sink {
            fn write_str(&mut self, digits: &str) -> fmt::Result {
                let room =
                    self.0.bytes[self.0.len.into()..].get_mut(..digits.len()).ok_or(fmt::Error)?;
                room.copy_from_slice(digits.as_bytes());
                self.0.len += digits.len() as u8;
                Ok(())
            }
        }
        let mut sink = Sink(Self::EMPTY);
        write!(sink, "{number}").map_or(Self::EMPTY, |()| sink.0)
    }
}

impl Deref for IdText {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq<&str> for IdText {
    fn eq(&self, other: &&str) -> bool {
        self.as_str() == *other
    }
}

impl AsRef<str> for IdText {
    fn as_ref(&self) -> &str {
        self
    }
}

impl fmt::Display for IdText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

impl fmt::Debug for IdText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self.as_str(), f)
    }
}

impl Id {
    /// Writes the ID as text, without allocating.
    #[inline(always)]
    pub fn encode(self, format: Format) -> IdText {
        match format {
            Format::Decimal => IdText::decimal(self.bits()),
            Format::Base32 => IdText::new(digits::to_base32(self.bits())),
            Format::Base62 => IdText::new(digits::to_base62(self.bits())),
            Format::Hex => IdText::new(digits::to_hex(self.bits())),
        }
    }

    /// Reads an ID. The text must be exactly the ID: nothing is trimmed or padded.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) for empty input, a sign, a stray
    /// character, the wrong length or a value past 63 bits. The message says which.
    #[inline(always)]
    pub fn parse(text: &str, format: Format) -> Result<Self> {
        let number = match format {
            Format::Decimal => text.parse().ok().filter(|_| !text.starts_with('+')),
            Format::Base32 => digits::from_base32(text.as_bytes()),
            Format::Base62 => digits::from_base62(text.as_bytes()),
            Format::Hex => digits::from_hex(text.as_bytes()),
        };
        match number {
            Some(bits @ ..0x8000_0000_0000_0000) => Ok(Self::from_bits(bits)),
            _ => Err(diagnose(text, format)),
        }
    }
}

/// Reads decimal, as [`Id::parse`] does.
impl FromStr for Id {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text, Format::Decimal)
    }
}

/// Works out why the fast path refused `text`.
#[cold]
fn diagnose(text: &str, format: Format) -> Error {
    let checked = match format.alphabet() {
        Some(alphabet) => {
            check_digits(text, alphabet.name, Some(alphabet.width), |c| alphabet.value(c).is_some())
        }
        None => check_digits(text, "decimal", None, |c| c.is_ascii_digit()),
    };
    checked.err().unwrap_or_else(|| Id::too_large(Quoted(text)))
}

pub(crate) fn check_digits(
    text: &str,
    form: &str,
    width: Option<usize>,
    is_digit: impl Fn(char) -> bool,
) -> Result<()> {
    let is_scientific =
        || text.contains(['e', 'E']) && text.replacen(',', ".", 1).parse::<f64>().is_ok();
    let problem = match (text.char_indices().find(|&(_, c)| !is_digit(c)), width) {
        _ if text.is_empty() => "is empty".to_owned(),
        (Some((0, '-' | '+')), _) => "has a sign, and an ID has none".to_owned(),
        (Some(_), _) if is_scientific() => {
            "is in scientific notation: a spreadsheet has lost its digits; export the column as text".to_owned()
        }
        (Some((place, stray)), _) => format!("has the invalid {form} character {stray:?} at byte {place}"),
        (None, Some(width)) if text.len() != width => format!("has {} characters, and {form} takes {width}", text.len()),
        (None, _) => return Ok(()),
    };
    Err(Error::invalid_id(format!("{} {problem}", Quoted(text))))
}
