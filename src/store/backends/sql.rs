//! What the SQL stores share.

use std::cell::RefCell;

use crate::error::{Error, ErrorKind, Result};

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

/// A tag is an SQL comment that leads our statements, so that one that was given up can be found and ended.
pub(super) fn new_tag() -> String {
    format!("/* flakegen {:016x} */", crate::sys::backoff::random())
}
