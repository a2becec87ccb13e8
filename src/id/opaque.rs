//! Public IDs that give nothing away.

use std::fmt;

use aes::Aes256;
use fpe::ff1::{FF1, FlexibleNumeralString};

use crate::error::{Error, Quoted, Result};
use crate::human::pasted;
use crate::id::Id;
use crate::id::text::digits::{BASE62, from_base62, to_base62};
use crate::id::text::{IdText, check_digits};

pub(super) const WIDTH: usize = 11;
pub(super) const CODE_WIDTH: usize = 8;
/// Four digits more than an ID needs, so that one string in 83 million is one.
pub(super) const CHECKED_WIDTH: usize = 15;
const CODE_COUNT: u64 = 62_u64.pow(CODE_WIDTH as u32);

/// A keyed, reversible mapping of IDs to short strings that show neither order, time nor volume.
/// Needs the `opaque` feature.
///
/// It is FF1 (NIST SP 800-38G) with AES-256 over the ID's zero-padded base62 digits, with the scope's
/// UTF-8 as its tweak. That is a permutation, so no two IDs share a string. The mapping never changes between
/// releases, and another key or scope gives other strings. To replace a key, use
/// [`OpaqueKeys`](crate::OpaqueKeys): trying one key after another gives wrong IDs.
///
/// **It is not authorisation.** It has no integrity check: about one made-up string in six decodes
/// to some ID, and every code does. Check who may see a record as you would with a plain ID.
///
/// ```
/// use flakegen::{Id, Opaque};
///
/// # let key = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";
/// let orders = Opaque::from_hex(key)?.scope("orders"); // key: `openssl rand -hex 32`
/// let id: Id = "1212092628029698048".parse()?;
/// let public = orders.encode(id);
/// assert_eq!(public.len(), 11);
/// assert_eq!(orders.decode(&public)?, id);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone)]
pub struct Opaque {
    cipher: std::sync::Arc<FF1<Aes256>>,
    scope: String,
}

// FF1 refuses only a radix, a length or a digit that is out of range, and here all are constants
// or come from the alphabet.
const IN_RANGE: &str = "8 to 15 digits of base 62 are within FF1's domain";

impl Opaque {
    /// A mapping under a secret key of 32 random bytes.
    pub fn new(key: &[u8; 32]) -> Self {
        Self { cipher: FF1::new(key, 62).expect(IN_RANGE).into(), scope: String::new() }
    }

    /// The same from 64 hexadecimal digits, as a variable or a file holds them.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidConfig`](crate::ErrorKind::InvalidConfig) if it is anything else. The
    /// message shows no part of it.
    pub fn from_hex(key: &str) -> Result<Self> {
        let mut bytes = [0; 32];
        let refused =
            |_| Error::config("a key is 64 hexadecimal digits, as from `openssl rand -hex 32`");
        hex::decode_to_slice(pasted::trim(key), &mut bytes).map_err(refused)?;
        Ok(Self::new(&bytes))
    }

    /// Gives an unrelated mapping under the same key, so that invoice 17 and ticket 17 do not look
    /// alike. The default scope is empty.
    #[must_use]
    pub fn scope(mut self, scope: impl Into<String>) -> Self {
        self.scope = scope.into();
        self
    }

    /// Any ID as 11 characters of `0-9`, `A-Z` and `a-z`.
    pub fn encode(&self, id: Id) -> IdText {
        self.encrypt::<WIDTH>(id, "")
    }

    /// Reverses [`encode`](Self::encode).
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) if no ID maps to `text`.
    pub fn decode(&self, text: &str) -> Result<Id> {
        self.decrypt(text, "opaque ID", WIDTH, "")
    }

    /// A number below 62^8 (about 2 × 10^14), such as a segment's, as 8 characters.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) if the number is larger, as a
    /// Snowflake ID is.
    pub fn encode_code(&self, number: Id) -> Result<IdText> {
        if number.bits() >= CODE_COUNT {
            return Err(Error::invalid_id(format!(
                "{number} does not fit an 8-character code: expected 0..{CODE_COUNT}"
            )));
        }
        Ok(self.encrypt::<CODE_WIDTH>(number, ""))
    }

    /// Reverses [`encode_code`](Self::encode_code).
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) unless `text` is 8 letters or digits.
    pub fn decode_code(&self, text: &str) -> Result<Id> {
        self.decrypt(text, "code", CODE_WIDTH, "")
    }

    /// The tweak is `context` and then the scope.
    pub(super) fn encrypt<const N: usize>(&self, id: Id, context: &str) -> IdText {
        let mut padded = [b'0'; CHECKED_WIDTH];
        padded[CHECKED_WIDTH - WIDTH..].copy_from_slice(&to_base62(id.bits()));
        let (tweak, mut digits) = ([context, &self.scope].concat(), [0; N]);
        let plain = numerals(&padded[CHECKED_WIDTH - N..]);
        write_digits(self.cipher.encrypt(tweak.as_bytes(), &plain).expect(IN_RANGE), &mut digits);
        IdText::new(digits)
    }

    pub(super) fn decrypt(
        &self,
        text: &str,
        form: &str,
        width: usize,
        context: &str,
    ) -> Result<Id> {
        check_digits(text, form, Some(width), |digit| BASE62.value(digit).is_some())?;
        let (tweak, mut padded) = ([context, &self.scope].concat(), [b'0'; CHECKED_WIDTH]);
        let plain = self.cipher.decrypt(tweak.as_bytes(), &numerals(text.as_bytes()));
        write_digits(plain.expect(IN_RANGE), &mut padded[CHECKED_WIDTH - width..]);
        let digits = padded.strip_prefix(&[b'0'; CHECKED_WIDTH - WIDTH]);
        // The message leaves the number out: it would be a known pair for whoever made the text up.
        let id = digits.and_then(from_base62).and_then(|number| Id::try_from(number).ok());
        id.ok_or_else(|| {
            Error::invalid_id(format!("{} is no ID under this key and scope", Quoted(text)))
        })
    }
}

fn numerals(digits: &[u8]) -> FlexibleNumeralString {
    digits
        .iter()
        .filter_map(|&digit| BASE62.value(digit.into()))
        .map(u16::from)
        .collect::<Vec<_>>()
        .into()
}

fn write_digits(numerals: FlexibleNumeralString, digits: &mut [u8]) {
    for (digit, numeral) in digits.iter_mut().zip(Vec::from(numerals)) {
        *digit = BASE62.digits[usize::from(numeral)];
    }
}

/// Leaves the key out.
impl fmt::Debug for Opaque {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Opaque").field("scope", &self.scope).finish_non_exhaustive()
    }
}
