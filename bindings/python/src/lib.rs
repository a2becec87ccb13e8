//! flakegen for Python. What is simpler to say in Python is in `python/flakegen`.

mod background;
mod functions;
mod generator;
mod python;
mod segments;

use pyo3::prelude::*;

// A fork takes the GIL. So no child inherits a lock that is only ever taken with the GIL held.
#[pymodule(gil_used = true)]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::functions::{
        create_counter, decode, encode, id_range, init, layouts, parse, resume,
    };
    #[pymodule_export]
    use crate::generator::{Generator, await_leases, release_leases};
    #[pymodule_export]
    use crate::segments::Segments;

    #[pymodule_init]
    fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
        extern "C" fn at_exit() {
            release_leases();
        }
        // SAFETY: the GIL is held, and `at_exit` calls nothing of Python's. It runs after all Python code,
        // so that `atexit` handlers can still draw IDs. If Python has no room for it, leases expire instead.
        unsafe { pyo3::ffi::Py_AtExit(Some(at_exit)) };
        // Only a second copy of this module in one process finds the hook taken.
        flakegen::on_event(crate::python::keep_event).ok();
        crate::python::support(module.py()).map(drop)
    }
}
