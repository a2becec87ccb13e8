//! What the SQL stores share.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::sys::fork::with_lock;

/// A table that flakegen uses, and creates if it is missing.
pub(super) struct Table {
    pub name: &'static str,
    /// What follows the name in `CREATE TABLE`.
    pub definition: &'static str,
    /// The columns of its primary key, in alphabetical order. Without that key, two rows could stand for one worker
    /// id or counter.
    pub key: Option<&'static str>,
}

/// The tables that a connection has found to have their key.
#[derive(Default)]
pub(super) struct CheckedTables(RefCell<Vec<&'static str>>);

impl CheckedTables {
    /// Fails if the table lacks its key. `has_key` asks the server, and gives `None` if the table is not there yet.
    pub(super) fn check(
        &self,
        &Table { name, key, .. }: &Table,
        has_key: impl FnOnce(&str) -> Result<Option<bool>>,
    ) -> Result<()> {
        let Some(key) = key.filter(|_| !self.0.borrow().contains(&name)) else { return Ok(()) };
        let has_key = has_key(key)?;
        if has_key == Some(false) {
            let message =
                format!("the table {name} lacks its PRIMARY KEY ({key}), so IDs could repeat");
            return Err(Error::new(ErrorKind::StoreData, message));
        }
        self.0.borrow_mut().extend(has_key.map(|_| name));
        Ok(())
    }
}

/// A *tag* is a comment on a line of its own, which leads the statements of one connection.
pub(super) fn new_tag() -> String {
    format!("/* flakegen {:016x} */", crate::sys::backoff::random())
}

/// The tags of a store's latest connections that gave up on a statement.
///
/// A statement that waits for a replica or a lock outlives its connection, so each new connection ends those that
/// have these tags. A tag stays here afterwards, since the request to end its statement may have reached another
/// host, or overtaken the statement in a pooler.
#[derive(Default)]
pub(super) struct Abandoned(Mutex<VecDeque<String>>);

impl Abandoned {
    /// How many tags are kept, which is more than a store has connections.
    const KEPT: usize = 64;

    pub(super) fn add(&self, tag: &str) {
        with_lock(&self.0, |tags| {
            tags.push_front(tag.to_owned());
            tags.truncate(Self::KEPT);
        });
    }

    pub(super) fn tags(&self) -> Vec<String> {
        with_lock(&self.0, |tags| tags.iter().cloned().collect())
    }
}
