//! Living in a Python process: waits that let go of the GIL, children, and pickles.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

use flakegen::{Error, Store};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::{Any, raise};

/// How long Ctrl-C may go unanswered.
const SLICE: Duration = Duration::from_millis(50);

pub fn sleep(py: Python<'_>, time: Duration) -> PyResult<()> {
    py.detach(|| std::thread::sleep(time.min(SLICE)));
    py.check_signals()
}

/// Runs `work` on a thread of its own. After Ctrl-C it goes on there, and its result is dropped.
pub fn blocking<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::channel();
    std::thread::Builder::new()
        .name("flakegen-python".into())
        .spawn(move || sender.send(work()).ok())?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SLICE)) {
            Ok(outcome) => return outcome.map_err(raise),
            Err(mpsc::RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(_) => return Err(PyRuntimeError::new_err("flakegen has panicked")),
        }
    }
}

pub fn open(py: Python<'_>, url: &str) -> PyResult<Store> {
    let url = url.to_owned();
    let store = blocking(py, move || Store::open(&url))?;
    for warning in store.warnings() {
        let category = py.import("flakegen._errors")?.getattr("StoreWarning")?;
        py.import("warnings")?.call_method1("warn", (warning, category))?;
    }
    Ok(store)
}

/// A handle, followed by the one that took its place in a child, and so on. The last is the one to use.
///
/// It takes no lock, so it is sound in a child whatever the parent's threads were doing.
pub struct Lineage<T> {
    /// Boxed, since Python does not align an object to a cache line.
    handle: Box<T>,
    process: u32,
    /// Only set with the GIL held, so never during a fork.
    heir: OnceLock<Box<Self>>,
    /// The process in which a thread is making the heir. Relaxed: the GIL orders it.
    maker: AtomicU32,
}

impl<T> Lineage<T> {
    pub fn new(handle: T) -> Self {
        let process = std::process::id();
        Self { handle: Box::new(handle), process, heir: OnceLock::new(), maker: 0.into() }
    }

    #[inline(always)]
    fn last(&self) -> &Self {
        let mut last = self;
        while let Some(heir) = last.heir.get() {
            last = heir;
        }
        last
    }

    #[inline(always)]
    pub fn get(&self) -> &T {
        &self.last().handle
    }

    pub fn is_inherited(&self) -> bool {
        self.last().process != std::process::id()
    }

    /// This process's own handle. If the last is inherited, one thread makes another, and the rest wait.
    pub fn own(&self, py: Python<'_>, make: impl FnOnce() -> PyResult<T>) -> PyResult<&T> {
        while self.is_inherited() {
            let (last, process) = (self.last(), std::process::id());
            if last.maker.swap(process, Relaxed) != process {
                let heir = make().inspect_err(|_| last.maker.store(0, Relaxed))?;
                return Ok(&last.heir.get_or_init(|| Box::new(Self::new(heir))).handle);
            }
            sleep(py, Duration::from_millis(1))?;
        }
        Ok(self.get())
    }
}

pub type Recipe<'py> = (Any<'py>, (Any<'py>, Bound<'py, PyDict>));

/// What `__reduce__` returns: how to make another handle, and none of this one's state.
pub fn recipe<'py>(handle: &Any<'py>, settings: Bound<'py, PyDict>) -> PyResult<Recipe<'py>> {
    // The store has it by now. If not, that is another store, whose IDs would repeat these.
    settings.set_item("create", false)?;
    let rebuild = handle.py().import("flakegen._process")?.getattr("rebuild")?;
    Ok((rebuild, (handle.get_type().into_any(), settings)))
}
