//! Files that do not pass to a forked child.

use std::fs::File;
use std::io;

/// An open file that a forked child closes at once.
///
/// A lock belongs to all copies of a descriptor. If a child kept its copy and the parent ended without unlocking,
/// the lock would last as long as the child.
pub(crate) struct UnsharedFile(pub File);

impl Drop for UnsharedFile {
    fn drop(&mut self) {
        // Closing is not enough: a child that is forked just before that has a copy.
        self.0.unlock().ok();
        #[cfg(unix)]
        unix::forget(&self.0);
    }
}

#[cfg(not(unix))]
impl UnsharedFile {
    pub(crate) fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
        open().map(Self)
    }
}

#[cfg(unix)]
mod unix {
    use std::os::fd::{AsRawFd, RawFd};
    use std::sync::Mutex;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use super::{File, UnsharedFile, io};
    use crate::sys::per_process::with_lock;
    use crate::sys::sync::lock;

    /// Locked only while forks are held off, so a child finds it unlocked and complete.
    static OPEN: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    static HAS_HOOK: AtomicBool = AtomicBool::new(false);

    extern "C" fn close_in_child() {
        for descriptor in lock(&OPEN).drain(..) {
            // SAFETY: it is open, and its `File` is on the stack of a thread that the child does not have.
            unsafe { libc::close(descriptor) };
        }
    }

    pub(super) fn forget(file: &File) {
        with_lock(&OPEN, |all| all.retain(|&descriptor| descriptor != file.as_raw_fd()));
    }

    impl UnsharedFile {
        /// The calling thread must not fork while it has the file.
        pub(crate) fn open(open: impl FnOnce() -> io::Result<File>) -> io::Result<Self> {
            // Threads that race here each add the hook, which does no harm.
            if !HAS_HOOK.load(Acquire) {
                // SAFETY: the hook is a static function that does not unwind, allocate or block.
                match unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) } {
                    0 => HAS_HOOK.store(true, Release),
                    status => return Err(io::Error::from_raw_os_error(status)),
                }
            }
            with_lock(&OPEN, |all| open().inspect(|file| all.push(file.as_raw_fd())).map(Self))
        }
    }
}
