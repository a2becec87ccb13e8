//! What makes `fork` safe. A child has a copy of its parent's memory and descriptors, but only one of its threads.
//!
//! One set of hooks runs around each `fork`, and does three things:
//!
//! - It waits while a thread [holds off forks](hold_off_forks), so that no child inherits work that is half done.
//! - It closes the descriptors that are [for the parent only](ParentOnly) in the child.
//! - It counts the fork, so that a handle can tell that it was [inherited](Process::is_inherited).

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use crate::sys::sync::lock;

/// How many forks lie between the first process and this one.
// Relaxed: it is written only in a new child, while that has a single thread.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// The lock that each `fork` takes. It guards the list of the descriptors that a child closes.
static GATE: Mutex<Vec<Descriptor>> = Mutex::new(Vec::new());

/// The process that made a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u64);

impl Process {
    /// This process. From this call on, forks are counted.
    pub(crate) fn current() -> Self {
        #[cfg(unix)]
        hooks::install();
        Self(Self::generation())
    }

    /// How many forks lie between the first process and this one.
    #[inline(always)]
    pub(crate) fn generation() -> u64 {
        GENERATION.load(Relaxed)
    }

    /// Whether the caller is a forked child of this process, or a later descendant.
    #[inline(always)]
    pub(crate) fn is_inherited(self) -> bool {
        Self::generation() != self.0
    }
}

/// Makes `fork` wait until the result is dropped. Hold this around every process-wide lock or lazy initialisation:
/// a child that inherited one half done would wait for ever on a thread that it does not have.
///
/// The guard also gives the list of the descriptors that a child closes.
pub(crate) fn hold_off_forks() -> MutexGuard<'static, Vec<Descriptor>> {
    #[cfg(unix)]
    hooks::install();
    lock(&GATE)
}

/// Runs `work` on data that a child goes on using. No fork happens meanwhile, so none inherits the mutex locked.
pub(crate) fn with_lock<T, R>(mutex: &Mutex<T>, work: impl FnOnce(&mut T) -> R) -> R {
    let _no_fork = hold_off_forks();
    work(&mut lock(mutex))
}

/// A descriptor's number, and the inode behind it. The inode shows whether the number has been reused.
pub(crate) type Descriptor = (i32, u64);

/// A lock file or a socket that a forked child closes at once, for as long as this lives.
///
/// A lock or a connection lasts while any process has its descriptor. A child that kept a copy would keep others
/// locked out, or a server's connection in use, after its parent has ended.
///
/// The descriptor must belong to one of the store's threads, since a child has none of those and so never closes it
/// a second time.
pub(crate) struct ParentOnly(Descriptor);

impl ParentOnly {
    /// For what `open` gives. No fork happens meanwhile, so it must not block.
    #[cfg(unix)]
    pub(crate) fn open<T: std::os::fd::AsRawFd>(
        open: impl FnOnce() -> std::io::Result<T>,
    ) -> std::io::Result<(Self, T)> {
        let mut descriptors = hold_off_forks();
        let opened = open()?;
        let descriptor = (opened.as_raw_fd(), hooks::inode(opened.as_raw_fd())?);
        descriptors.push(descriptor);
        Ok((Self(descriptor), opened))
    }

    /// Only Unix has `fork`.
    #[cfg(not(unix))]
    pub(crate) fn open<T>(open: impl FnOnce() -> std::io::Result<T>) -> std::io::Result<(Self, T)> {
        Ok((Self((-1, 0)), open()?))
    }
}

impl Drop for ParentOnly {
    fn drop(&mut self) {
        let mut descriptors = hold_off_forks();
        // Only one entry goes, since another thread may have opened the same file under the same number already.
        if let Some(index) = descriptors.iter().position(|descriptor| *descriptor == self.0) {
            descriptors.swap_remove(index);
        }
    }
}

#[cfg(unix)]
mod hooks {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::os::fd::FromRawFd;
    use std::os::unix::fs::MetadataExt;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use super::{Descriptor, GATE, GENERATION, MutexGuard, Relaxed, lock};

    type Guard = ManuallyDrop<MutexGuard<'static, Vec<Descriptor>>>;

    thread_local! {
        /// The gate's guard, while this thread forks. It has no destructor, so an exiting thread can fork too.
        static GUARD: Cell<Option<Guard>> = const { Cell::new(None) };
    }

    extern "C" fn before_fork() {
        GUARD.set(GUARD.take().or_else(|| Some(ManuallyDrop::new(lock(&GATE)))));
    }

    extern "C" fn in_parent() {
        drop(GUARD.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
        let Some(mut descriptors) = GUARD.take().map(ManuallyDrop::into_inner) else { return };
        for (number, expected) in descriptors.drain(..) {
            if inode(number).is_ok_and(|found| found == expected) {
                // SAFETY: it is still the same file or socket, and its owner is a thread that the child lacks.
                unsafe { libc::close(number) };
            }
        }
    }

    pub(super) fn inode(number: i32) -> std::io::Result<u64> {
        // SAFETY: the file is only asked about, and is never closed. If the number is not open, that is an error.
        let file = ManuallyDrop::new(unsafe { std::fs::File::from_raw_fd(number) });
        Ok(file.metadata()?.ino())
    }

    /// Not a `Once`, which a child could inherit half done. Threads that race here each add the hooks, which does
    /// no harm.
    pub(super) fn install() {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        if IS_INSTALLED.load(Acquire) {
            return;
        }
        // SAFETY: the hooks are static functions that do not unwind. The child's allocates nothing, and touches
        // only an atomic and a lock that its own thread holds.
        if unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) } != 0
        {
            // The call can only lack memory, which ends the process as it does for any other allocation.
            std::alloc::handle_alloc_error(std::alloc::Layout::new::<[usize; 3]>());
        }
        IS_INSTALLED.store(true, Release);
    }
}
