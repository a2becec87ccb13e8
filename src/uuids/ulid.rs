//! ULIDs, as the `ulid` crate's type. Needs the `ulid` feature.
//!
//! They are safe across `fork`: a child draws new random numbers. A thread's first call sets up its
//! state, which can take a few milliseconds; after that, none locks or allocates.
//!
//! ```
//! let (first, second) = (flakegen::ulid::new()?, flakegen::ulid::new()?);
//! assert!(first < second);
//! # Ok::<(), flakegen::Error>(())
//! ```

use std::time::SystemTime;

#[doc(no_inline)]
pub use ulid::Ulid;

use super::thread_state::{self, COUNTER_BITS};
use crate::error::Result;

/// Unix milliseconds, a 20-bit counter and 60 random bits.
///
/// It comes from the same lock-free core as an [`Id`](crate::Id): if one call returns before
/// another starts, on any thread of the process, its ULID is the smaller.
///
/// # Errors
///
/// [`System`](crate::ErrorKind::System) if the operating system gives no random bytes, and
/// [`LayoutEnded`](crate::ErrorKind::LayoutEnded) from the year 2248.
#[inline(always)]
pub fn new() -> Result<Ulid> {
    const RANDOM_BITS: u32 = 80 - COUNTER_BITS;
    let (ordered, random) = thread_state::next()?;
    Ok(Ulid((u128::from(ordered) << RANDOM_BITS) + u128::from(random >> (64 - RANDOM_BITS))))
}

/// A ULID with the given time and 80 random bits, as for a row that exists already. Those of one
/// millisecond are in no order.
///
/// # Errors
///
/// [`InvalidId`](crate::ErrorKind::InvalidId) for a time before 1970 or past 48 bits, and otherwise
/// as for [`new`].
pub fn at(time: SystemTime) -> Result<Ulid> {
    thread_state::at(time).map(|(millis, random)| Ulid::from_parts(millis, random))
}
