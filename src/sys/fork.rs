//! Tells a handle that it was inherited through `fork`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use crate::error::Result;
use crate::sys::sync::lock;

// Relaxed: it is written only in a new child, while that has a single thread.
static FORKS: AtomicU64 = AtomicU64::new(0);
static FORK_GATE: Mutex<()> = Mutex::new(());

/// The process that made a handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u64);

impl Process {
    /// This process. Installs the fork hook on first use.
    pub(crate) fn current() -> Result<Self> {
        #[cfg(unix)]
        hook::install()?;
        Ok(Self(FORKS.load(Relaxed)))
    }

    /// How many forks lie between the first process and this one.
    #[inline(always)]
    pub(crate) fn generation() -> u64 {
        FORKS.load(Relaxed)
    }

    #[inline(always)]
    pub(crate) fn is_inherited(self) -> bool {
        FORKS.load(Relaxed) != self.0
    }

    /// Makes `fork` wait. Hold this around every process-wide lock or lazy initialisation: a child
    /// that inherited one half done would wait for ever on a thread that it does not have.
    pub(crate) fn hold_off_forks(self) -> MutexGuard<'static, ()> {
        lock(&FORK_GATE)
    }
}

#[cfg(unix)]
mod hook {
    use std::cell::Cell;
    use std::mem::ManuallyDrop;
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::{Acquire, Release};

    use super::{FORK_GATE, FORKS, MutexGuard, Relaxed, Result, lock};
    use crate::error::{Error, ErrorKind};

    thread_local! {
        // ManuallyDrop spares it a destructor, so it can be reached at any point of a thread's life.
        static GATE: Cell<Option<ManuallyDrop<MutexGuard<'static, ()>>>> = const { Cell::new(None) };
    }

    extern "C" fn close_gate() {
        GATE.set(GATE.take().or_else(|| Some(ManuallyDrop::new(lock(&FORK_GATE)))));
    }

    extern "C" fn open_gate() {
        drop(GATE.take().map(ManuallyDrop::into_inner));
    }

    extern "C" fn start_child() {
        FORKS.fetch_add(1, Relaxed);
        open_gate();
    }

    /// Not a `Once`, which a child could inherit half done. Threads that race here each add the
    /// handlers, which does no harm.
    pub(super) fn install() -> Result<()> {
        static IS_INSTALLED: AtomicBool = AtomicBool::new(false);
        if IS_INSTALLED.load(Acquire) {
            return Ok(());
        }
        // SAFETY: the handlers are static functions that do not unwind. The child's touches only
        // atomics and a lock that its own thread holds.
        let status =
            unsafe { libc::pthread_atfork(Some(close_gate), Some(open_gate), Some(start_child)) };
        if status != 0 {
            let cause = std::io::Error::from_raw_os_error(status);
            return Err(Error::new(
                ErrorKind::System,
                format!("cannot install the fork hook: {cause}"),
            ));
        }
        IS_INSTALLED.store(true, Release);
        Ok(())
    }
}
