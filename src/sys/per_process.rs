//! State that a forked child must not share with its parent.

use std::sync::{Arc, OnceLock};

use super::fork::{Process, hold_off_forks};

/// A value of which each process has its own. Clones share it.
///
/// A forked child never uses or drops the value that it inherits, whose locks may be held by threads that the
/// child does not have. It makes its own at first use, and hangs that behind the inherited one.
pub(crate) struct PerProcess<T> {
    owner: Process,
    value: Arc<T>,
    in_child: Arc<OnceLock<PerProcess<T>>>,
}

impl<T> PerProcess<T> {
    pub(crate) fn new(value: Arc<T>) -> Self {
        Self { owner: Process::current(), value, in_child: Arc::default() }
    }

    /// This process's value, unless it is a child that has not made one yet. Takes no lock.
    #[inline(always)]
    pub(crate) fn get(&self) -> Option<&Arc<T>> {
        let mut link = self;
        while link.owner.is_inherited() {
            link = link.in_child.get()?;
        }
        Some(&link.value)
    }

    /// The value of the process that made this. A child may read those of its fields that never change.
    pub(crate) fn original(&self) -> &T {
        &self.value
    }

    /// This process's value. In a child, `make` gives one the first time; threads that race may each call it.
    pub(crate) fn get_or_try<E>(
        &self,
        make: impl FnOnce() -> Result<Arc<T>, E>,
    ) -> Result<&Arc<T>, E> {
        self.get().map_or_else(|| make().map(|made| self.get_or_insert(made)), Ok)
    }

    /// This process's value, which in a child is `made` unless it has one already.
    pub(crate) fn get_or_insert(&self, made: Arc<T>) -> &Arc<T> {
        let mut made = Some(Self::new(made));
        // A grandchild would wait for ever on a cell that was half set.
        let _no_fork = hold_off_forks();
        let mut link = self;
        while link.owner.is_inherited() {
            link = link.in_child.get_or_init(|| made.take().expect("the new link ends the loop"));
        }
        &link.value
    }

    /// This process's value, which in a child starts as the default.
    pub(crate) fn get_or_default(&self) -> &T
    where
        T: Default,
    {
        self.get().unwrap_or_else(|| self.get_or_insert(Arc::default()))
    }
}

impl<T> Clone for PerProcess<T> {
    fn clone(&self) -> Self {
        Self { owner: self.owner, value: self.value.clone(), in_child: self.in_child.clone() }
    }
}

impl<T> Drop for PerProcess<T> {
    fn drop(&mut self) {
        if self.owner.is_inherited() {
            std::mem::forget(Arc::clone(&self.value));
        }
    }
}
