//! flakegen for Python. The exceptions and what is simpler there are in `python/flakegen`.

mod arguments;
mod generator;
mod process;
mod reading;
mod segments;

use pyo3::prelude::*;

type Any<'py> = Bound<'py, PyAny>;

// A fork takes the GIL, which is what keeps a child from inheriting a half-made handle.
#[pymodule(gil_used = true)]
mod _native {
    #[pymodule_export]
    use crate::generator::Generator;
    #[pymodule_export]
    use crate::reading::{decode, encode, id_range, layouts, parse};
    #[pymodule_export]
    use crate::segments::Segments;
}

/// The exception for `error`.
#[cold]
fn raise(error: flakegen::Error) -> PyErr {
    let retry_after = error.retry_after().map(|time| time.as_secs_f64());
    exception(error.kind(), error.to_string(), retry_after)
}

fn exception(kind: flakegen::ErrorKind, message: String, retry_after: Option<f64>) -> PyErr {
    Python::attach(|py| {
        let arguments = (kind.to_string(), message, retry_after);
        let made =
            py.import("flakegen._errors").and_then(|m| m.call_method1("error_of", arguments));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

fn from_json(py: Python<'_>, value: serde_json::Value) -> PyResult<Any<'_>> {
    py.import("json")?.call_method1("loads", (value.to_string(),))
}
