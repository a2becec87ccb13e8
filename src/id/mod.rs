//! The ID as a value: the number, its text forms, and typed and opaque IDs. Nothing here has a clock,
//! a thread or a store.

pub(crate) mod fill;
#[cfg(feature = "opaque")]
pub(crate) mod opaque;
#[cfg(feature = "opaque")]
pub(crate) mod opaque_keys;
#[cfg(feature = "opaque")]
pub(crate) mod public;
pub(crate) mod text;
pub(crate) mod typed;

use std::fmt;

use crate::error::{Error, Result};

/// A 64-bit ID that is never negative, so it always fits a `BIGINT` or a Java `long`.
///
/// It prints and parses as plain decimal: logs and the database show the same digits.
/// [`Layout::decode`](crate::Layout::decode) takes it apart.
///
/// ```
/// use flakegen::Id;
///
/// let id: Id = "1212092628029698048".parse()?;
/// assert_eq!(i64::from(id), 1212092628029698048);
/// assert!(Id::try_from(-1_i64).is_err());
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Id(pub(crate) i64);

impl Id {
    /// The smallest ID, 0.
    pub const MIN: Self = Self(0);
    /// The largest ID, 2^63 - 1.
    pub const MAX: Self = Self(i64::MAX);

    /// The ID with this value, or `None` from 2^63 up. Unlike `try_from`, it works in a `const`.
    ///
    /// ```
    /// const ADMIN: flakegen::Id = flakegen::Id::new(1212092628029698048).unwrap();
    /// assert_eq!(ADMIN.get(), 1212092628029698048);
    /// ```
    pub const fn new(value: u64) -> Option<Self> {
        if value <= Self::MAX.bits() { Some(Self::from_bits(value)) } else { None }
    }

    /// The value. Unlike `u64::from`, it works in a `const`.
    pub const fn get(self) -> u64 {
        self.bits()
    }

    /// Eight bytes that sort as the IDs do, for a key in an ordered store.
    pub const fn to_be_bytes(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// Reverses [`to_be_bytes`](Self::to_be_bytes).
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidId`](crate::ErrorKind::InvalidId) if the top bit is set.
    pub fn from_be_bytes(bytes: [u8; 8]) -> Result<Self> {
        u64::from_be_bytes(bytes).try_into()
    }

    /// Picks one of `buckets` tables, evenly on any layout and at any traffic. With no buckets
    /// it returns 0.
    ///
    /// The choice never changes between releases: it is the finaliser of SplitMix64 applied to the
    /// ID, modulo `buckets`. `docs/other-languages.md` spells it out.
    ///
    /// ```
    /// let id: flakegen::Id = "1212092628029698048".parse()?;
    /// assert_eq!(format!("orders_{}", id.bucket(1000)), "orders_467");
    /// assert_eq!(flakegen::Id::MAX.bucket(1000), 533);
    /// # Ok::<(), flakegen::Error>(())
    /// ```
    pub const fn bucket(self, buckets: u64) -> u64 {
        let mixed = (self.bits() ^ (self.bits() >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        if buckets == 0 { 0 } else { (mixed ^ (mixed >> 31)) % buckets }
    }

    /// For values that are below 2^63 by construction.
    #[inline(always)]
    pub(crate) const fn from_bits(bits: u64) -> Self {
        Self(bits as i64)
    }

    #[inline(always)]
    pub(crate) const fn bits(self) -> u64 {
        self.0 as u64
    }

    pub(crate) fn too_large(value: impl fmt::Display) -> Error {
        Error::invalid_id(format!(
            "{value} is too large for an ID: 63 bits hold up to {}",
            Self::MAX
        ))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Id> for u64 {
    #[inline]
    fn from(id: Id) -> Self {
        id.bits()
    }
}

impl From<Id> for i64 {
    #[inline]
    fn from(id: Id) -> Self {
        id.0
    }
}

impl TryFrom<u64> for Id {
    type Error = Error;

    #[inline]
    fn try_from(value: u64) -> Result<Self> {
        i64::try_from(value).map(Self).map_err(|_| Self::too_large(value))
    }
}

impl TryFrom<i64> for Id {
    type Error = Error;

    #[inline]
    fn try_from(value: i64) -> Result<Self> {
        if value < 0 {
            return Err(Error::invalid_id(format!("{value} is negative, and an ID never is")));
        }
        Ok(Self(value))
    }
}
