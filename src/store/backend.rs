//! What a store has to do for records. Leases are written once, on this trait, for every store.

use std::ops::Range;
use std::time::Duration;

pub use super::server::Server;
use crate::error::Result;

/// One connection to a store of your own, for [`Store::with_backend`](crate::Store::with_backend).
///
/// A store maps a *key* and a *slot* to a *record*, as a table with those three columns does. Keys
/// have up to 140 bytes and are compared byte for byte. Slots can be negative. A record is one line
/// of text, of up to 1,024 bytes. Nothing is ever deleted.
///
/// Every method runs on a thread of flakegen's, outside any async runtime, and may block. Report a
/// failure with [`Error::store`](crate::Error::store): the connection is then dropped, and the
/// request may be repeated on a new one. For one that will not pass by itself, use
/// [`Error::store_refused`](crate::Error::store_refused). [`check`](crate::backend::check) tests an implementation.
///
/// Later releases add only methods that have a default.
pub trait Backend {
    /// The records of `key` that are in `slots`, in any order. It must show every write that was
    /// acknowledged before the call.
    ///
    /// # Errors
    ///
    /// If the store fails. An unknown key has no records, and is no error.
    fn read(&mut self, key: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>>;

    /// Writes `new` to each slot of `expected` that holds the record given with it, or for `None`
    /// that is empty. Returns true if that was all of them, and only once the writes are durable.
    ///
    /// Each slot's comparison and write must be atomic together. The slots, up to 1,024, need not
    /// change together: after false, any of those that matched may have been written.
    ///
    /// # Errors
    ///
    /// If the store fails. The writes may then have been made, or even be made later.
    fn compare_and_swap(
        &mut self,
        key: &str,
        expected: &[(i64, Option<Vec<u8>>)],
        new: &[u8],
    ) -> Result<bool>;

    /// Every key that has a record, in any order.
    ///
    /// # Errors
    ///
    /// If the store fails.
    fn list(&mut self) -> Result<Vec<String>>;

    /// The store's own clock in Unix milliseconds, if it has one. A host that is far ahead of it
    /// is refused a lease.
    ///
    /// # Errors
    ///
    /// If the store fails.
    fn clock_millis(&mut self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// The server that takes the writes to `key` just now, if a fail-over can lose some. When it
    /// changes, leases wait out what may have been lost, and counters stop. Ask the server each time, since a
    /// proxy can change it under an open connection, and give [`Server::unknown`] if it will not say.
    ///
    /// `None` is for a store that cannot lose writes, or whose identifying file or node does not exist yet.
    ///
    /// # Errors
    ///
    /// If the store fails.
    fn server(&mut self, key: &str) -> Result<Option<Server>> {
        let _ = key;
        Ok(None)
    }

    /// The settings by which the server can lose a write, each as a sentence for people. It is asked
    /// once for each connection, and [`Store::warnings`](crate::Store::warnings) shows the answer.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }

    /// Says how long the next request should take at most. Its caller gives up after two to four times that
    /// in any case, but a request that hangs on keeps its thread.
    fn set_timeout(&mut self, timeout: Duration) {
        let _ = timeout;
    }
}

/// What a slot must hold for a swap to apply to it; `None` if it must be empty.
pub(crate) type Expected = (i64, Option<Vec<u8>>);
