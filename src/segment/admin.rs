//! What operators can see of counters, and closing one.

use super::series::Series;
use super::source::{END, Source};
use crate::error::{Error, ErrorKind, Quoted, Result};
use crate::store::backend::Backend;
use crate::store::counter::{Counter, Key};
use crate::store::record::{self, RETIRED_SLOT};
use crate::store::{Lane, Store};

/// What a store holds for one counter, from [`Store::counters`].
#[derive(Clone, Debug)]
pub struct CounterRecord {
    name: String,
    counter: Result<Counter>,
}

impl CounterRecord {
    /// The counter's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The first number that no client has been given. `None` if it is unreadable or negative.
    pub fn next_number(&self) -> Option<u64> {
        self.counter.as_ref().ok()?.next.try_into().ok()
    }

    /// The step that is stored with it, which another program may have set to anything.
    pub fn step(&self) -> Option<i64> {
        self.counter.as_ref().ok()?.step
    }

    /// Why the counter is unreadable, if it is.
    pub fn error(&self) -> Option<&Error> {
        self.counter.as_ref().err()
    }
}

impl Store {
    /// The names of the store's counters, in order. Unlike [`counters`](Self::counters), this is one request.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails.
    pub fn counter_names(&self) -> Result<Vec<String>> {
        let mut names = self.client(Lane::Waiting).call(|connection| connection.counter_names())?;
        names.sort();
        Ok(names)
    }

    /// The store's counters, by name. Redis keys of other programs are not among them.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Store`] if the store fails. A damaged counter is
    /// listed, not an error.
    pub fn counters(&self) -> Result<Vec<CounterRecord>> {
        let store = self.client(Lane::Waiting);
        let mut records = Vec::new();
        for name in self.counter_names()? {
            let key = Key { name: name.clone(), foreign: None };
            match store.call(move |connection| connection.counter(&key)).transpose() {
                Some(Err(error)) if error.kind() == ErrorKind::Store => return Err(error),
                counter => records.extend(counter.map(|counter| CounterRecord { name, counter })),
            }
        }
        Ok(records)
    }

    /// Closes the counter `name` for good, and returns the first number that it did not give out.
    ///
    /// Every client, of any release, fails once it has used the ranges that it has in hand. So does another
    /// program on the same row or key. Calling this again returns the same number.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::UnknownCounter`] and [`ErrorKind::Store`]. [`ErrorKind::CounterEnded`] if it was closed
    /// before, and the store could not note where.
    pub fn retire_counter(&self, name: &str) -> Result<u64> {
        crate::store::check_name("counter", name)?;
        let (mut store, key) =
            (self.client(Lane::Waiting), Key { name: name.to_owned(), foreign: None });
        Source::new(self.client(Lane::Waiting), key.clone(), Series::ALL, None).inspect()?;
        let ended = store.call(move |connection| connection.end_counter(&key))?;
        let old =
            store.read(name, RETIRED_SLOT..RETIRED_SLOT + 1).map(|mut old| Some(old.pop()?.1));
        if let Some(next) = ended.filter(|&next| next < END) {
            // The counter is closed whether or not this note is kept, and the caller needs the number.
            let new = record::seal(&[("retired", &next)]);
            store.compare_and_swap(name, &[(RETIRED_SLOT, old.unwrap_or_default())], &new).ok();
            return Ok(next);
        }
        let Some(old) = old? else {
            let message =
                format!("counter {} has ended, and the store has no note of where", Quoted(name));
            return Err(Error::new(ErrorKind::CounterEnded, message));
        };
        record::open(&old, ["retired"]).and_then(|[next]| record::number(next))
    }
}
