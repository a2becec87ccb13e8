//! State that a forked child must not share with its parent.

use std::sync::{Arc, Mutex, OnceLock};

use super::fork::Process;
use super::sync::lock;
use crate::error::Result;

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
    pub(crate) fn new(value: Arc<T>) -> Result<Self> {
        Ok(Self { owner: Process::current()?, value, in_child: Arc::default() })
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
    pub(crate) fn get_or_make(&self, make: impl FnOnce() -> Result<Arc<T>>) -> Result<&Arc<T>> {
        if let Some(own) = self.get() {
            return Ok(own);
        }
        let mut made = Some(Self::new(make()?)?);
        // A grandchild would wait for ever on a cell that was half set.
        let _no_fork = self.owner.hold_off_forks();
        let mut link = self;
        while link.owner.is_inherited() {
            link = link.in_child.get_or_init(|| made.take().expect("the new link ends the loop"));
        }
        Ok(&link.value)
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

/// Runs `work` on data that a child goes on using. No fork happens meanwhile, so none inherits the mutex locked.
#[cfg_attr(not(unix), allow(dead_code, reason = "only some stores need it"))]
pub(crate) fn with_lock<T, R>(mutex: &Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
    let _no_fork = Process::current().map(Process::hold_off_forks);
    work(&mut lock(mutex))
}
