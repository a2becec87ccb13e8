//! Calls into `flakegen._support`: keywords to settings, errors to exceptions, and sleeps.

use std::sync::Mutex;
use std::time::Duration;

use flakegen::{Error, ErrorKind, Event, Id, Level, Settings, Store, Topic};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyTuple};

pub type Any<'py> = Bound<'py, PyAny>;
pub type Keywords<'py> = Bound<'py, PyDict>;

unsafe extern "C-unwind" {
    // PyO3 declares it as a function that never unwinds.
    fn PyObject_CallObject(function: *mut PyObject, arguments: *mut PyObject) -> *mut PyObject;
}

/// Stops the thread for good if it is dropped.
struct Freeze;

impl Drop for Freeze {
    fn drop(&mut self) {
        loop {
            std::thread::park();
        }
    }
}

pub fn support(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let module = MODULE.get_or_try_init(py, || py.import("flakegen._support").map(Bound::unbind));
    Ok(module?.bind(py))
}

/// Calls the function `name` of `flakegen._support`. All Python code that we run, runs through here.
///
/// At exit, Python before 3.14 ends a daemon thread by unwinding its stack, which would abort the process
/// on reaching PyO3. The thread is stopped where it is instead, as later versions do by themselves.
pub fn call<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
) -> PyResult<Any<'py>> {
    let (function, arguments) = (support(py)?.getattr(name)?, arguments.into_pyobject(py)?);
    let on_unwind = Freeze;
    // SAFETY: the GIL is held, and both objects outlive the call.
    let result = unsafe { PyObject_CallObject(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(on_unwind);
    // SAFETY: the result is a new reference, or null with an exception set.
    unsafe { Bound::from_owned_ptr_or_err(py, result) }
}

/// Lets other threads, other greenlets and signal handlers run.
pub fn sleep(py: Python<'_>, time: Duration) -> PyResult<()> {
    call(py, "sleep", (time.as_secs_f64(),)).map(drop)
}

/// The library's warnings that have not been logged yet. Its threads never take the GIL, so they cannot log.
/// Only `try_lock` is used, since a child can inherit the lock held.
static EVENTS: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn keep_event(event: &Event) {
    if event.level() >= Level::Warn
        && let Ok(mut events) = EVENTS.try_lock()
        && events.len() < 100
    {
        events.push(event.to_string());
    }
}

/// Logs those warnings. The ones about the settings of `store` become `StoreWarning`s.
pub fn report(py: Python<'_>, store: Option<&Store>) -> PyResult<()> {
    let events = EVENTS.try_lock().map(|mut events| std::mem::take(&mut *events));
    let warnings = store.map(Store::warnings).unwrap_or_default();
    match events.unwrap_or_default() {
        events if events.is_empty() && warnings.is_empty() => Ok(()),
        events => call(py, "report", (events, warnings)).map(drop),
    }
}

/// The exception for `error`.
#[cold]
pub fn raise(error: Error) -> PyErr {
    exception(error.kind(), &error.to_string(), error.retry_after())
}

pub fn exception(kind: ErrorKind, message: &str, retry_after: Option<Duration>) -> PyErr {
    let arguments = (kind.to_string(), message, retry_after.map(|time| time.as_secs_f64()));
    Python::attach(|py| {
        call(py, "error_of", arguments).map_or_else(|error| error, PyErr::from_value)
    })
}

/// The variables, with `keywords` laid over them. Those must be about `topics`, which are those of `what`.
pub fn settings(
    keywords: Option<&Keywords<'_>>,
    topics: &[Topic],
    what: &str,
) -> PyResult<Settings> {
    let mut settings = Settings::from_env().map_err(raise)?;
    for (name, value) in keywords.into_iter().flatten() {
        let name: String = name.extract()?;
        let setting = Settings::ALL.iter().find(|setting| setting.name == name);
        if value.is_none() && setting.is_some() {
            continue;
        }
        let kind = setting.and_then(flakegen::Setting::value_name);
        let text: String = call(value.py(), "as_text", (&name, &value, kind))?.extract()?;
        settings = settings.set(&name, &text).map_err(raise)?;
    }
    settings.allow_only(topics, what).map_err(raise)?;
    Ok(settings)
}

/// What `__reduce__` returns for `handle`: how to make another, and none of this one's state or secrets.
pub fn recipe<'py>(
    handle: &Any<'py>,
    name: Option<&str>,
    settings: &Settings,
    topics: &[Topic],
) -> PyResult<Any<'py>> {
    let relevant = Settings::ALL.iter().filter(|setting| topics.contains(&setting.topic));
    let given = relevant.filter_map(|setting| Some((setting.name, settings.text(setting.name)?)));
    call(handle.py(), "recipe", (handle.get_type(), name, given.collect::<Vec<_>>()))
}

/// A status as a dict. `failure` is why the handle is not open yet.
pub fn status<'py>(
    py: Python<'py>,
    mut status: serde_json::Value,
    failure: Option<Error>,
    store: Option<&Store>,
) -> PyResult<Any<'py>> {
    report(py, None)?;
    status["warnings"] = store.map(Store::warnings).unwrap_or_default().into();
    if let Some(failure) = failure {
        status["last_store_error"] = failure.to_string().into();
    }
    call(py, "loads", (status.to_string(),))
}

/// Room for `count` IDs.
pub fn room(count: &Any<'_>) -> PyResult<Vec<Id>> {
    Ok(vec![Id::MIN; call(count.py(), "as_count", (count,))?.extract()?])
}
