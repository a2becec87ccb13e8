//! `flakegen.Generator`

use std::sync::mpsc::Receiver;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use flakegen::{Error, ErrorKind, Id, Settings, Store, Topic};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::background::{self, Opening, lock};
use crate::python::{self, Any, Keywords, exception, raise};

pub const TOPICS: &[Topic] = &[Topic::General, Topic::Generator, Topic::Lease];
/// How long a fork may wait for a handle that is being opened.
const FORK_WAIT: Duration = Duration::from_secs(3);
/// How long `status` may wait for a handle to open, and the end of the process for its releases.
pub const SHORT_WAIT: Duration = Duration::from_secs(1);

type Ids = Opening<flakegen::Generator>;

/// The generators that have a store.
static LEASED: Mutex<Vec<Weak<Ids>>> = Mutex::new(Vec::new());

/// Makes time-ordered 64-bit IDs, for any number of threads and forked children.
///
/// Its keywords are flakegen's settings, and the `FLAKEGEN_*` variables give the rest. With a `store`, it
/// leases a worker id in the background. With a `worker`, no other host may use that id.
#[pyclass(frozen, weakref, module = "flakegen")]
pub struct Generator {
    ids: Arc<Ids>,
    settings: Settings,
}

#[pymethods]
impl Generator {
    #[new]
    #[pyo3(signature = (**settings))]
    fn new(py: Python<'_>, settings: Option<&Keywords<'_>>) -> PyResult<Self> {
        let settings = python::settings(settings, TOPICS, "a Generator")?;
        let store = settings.text("store").map(Store::open_lazily).transpose().map_err(raise)?;
        if store.is_some() {
            let settings = settings.clone();
            background::wait(py, background::start(move || check(&settings)))?;
        }
        let (mut own, own_store) = (settings.clone(), store.clone());
        if store.is_some() && settings.text("lease_wait").is_none() {
            // An attempt fails at once, so that a caller can be told what it would wait for.
            own = own.set("lease_wait", "0s").map_err(raise)?;
        }
        let build = move || own.generator_builder(own_store.as_ref())?.build();
        let ids = Arc::new(Ids::new(store, build));
        if ids.store.is_some() {
            let mut leased = lock(&LEASED);
            leased.retain(|ids| ids.strong_count() > 0);
            leased.push(Arc::downgrade(&ids));
            drop(leased);
            python::call(
                py,
                "release_in_multiprocessing",
                (wrap_pyfunction!(release_leases, py)?,),
            )?;
        } else {
            ids.settle(py, Duration::MAX)?;
            ids.wait(py, Duration::ZERO)?;
        }
        Ok(Self { ids, settings })
    }

    /// The next ID. It waits up to `max_wait` for a lease or a tick, and then raises.
    fn next_id(&self, py: Python<'_>) -> PyResult<i64> {
        if let Some(Ok(id)) = self.ids.get().map(flakegen::Generator::try_next_id) {
            return Ok(id.into());
        }
        let mut id = [Id::MIN];
        self.fill(py, &mut id, self.settings.max_wait()).map(|()| id[0].into())
    }

    /// The next ID, or an error with `retry_after`. It never waits.
    fn try_next_id(&self, py: Python<'_>) -> PyResult<i64> {
        let ids = self.ids.get().map_or_else(|| self.ids.wait(py, Duration::ZERO), Ok)?;
        ids.try_next_id().map(i64::from).map_err(|error| explain(ids, error))
    }

    /// That many rising IDs, up to ten million.
    fn next_ids<'py>(&self, count: &Any<'py>) -> PyResult<Bound<'py, PyList>> {
        let mut ids = python::room(count)?;
        self.fill(count.py(), &mut ids, self.settings.max_wait())?;
        PyList::new(count.py(), ids.into_iter().map(i64::from))
    }

    /// A snapshot for a health check or metrics, with the store's `warnings`.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.ids.settle(py, SHORT_WAIT)?;
        let status = self.ids.get().map(flakegen::Generator::status).unwrap_or_default();
        python::status(py, serde_json::json!(status), self.ids.failure(), self.ids.store.as_ref())
    }

    /// The layout of the IDs, as text.
    #[getter]
    fn layout(&self) -> String {
        self.settings.layout().to_string()
    }

    /// Stops it in this process, and releases its lease. That also happens when it is collected, and at exit.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        background::wait(py, release(&self.ids))
    }

    fn __enter__(this: Py<Self>) -> Py<Self> {
        this
    }

    #[pyo3(signature = (*_error))]
    fn __exit__(&self, py: Python<'_>, _error: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py)
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Any<'_>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        let settings = &this.get().settings;
        if settings.fixed_workers().map_err(raise)?.is_some() {
            return Err(PyTypeError::new_err(
                "a fixed worker id cannot be pickled, since on another host it would repeat IDs; use store=",
            ));
        }
        python::recipe(this, None, settings, TOPICS)
    }
}

impl Generator {
    /// Gives up once no ID has come for `limit`.
    #[cold]
    fn fill(&self, py: Python<'_>, mut rest: &mut [Id], limit: Duration) -> PyResult<()> {
        let ids = self.ids.wait(py, limit)?;
        python::report(py, None)?;
        let mut progress = Instant::now();
        while !rest.is_empty() {
            match ids.try_fill(rest) {
                Ok(filled) => (rest, progress) = (&mut rest[filled..], Instant::now()),
                Err(error) => match error.retry_after() {
                    Some(time) if progress.elapsed() + time <= limit => python::sleep(py, time)?,
                    _ => return Err(explain(ids, error)),
                },
            }
        }
        Ok(())
    }
}

impl Drop for Generator {
    fn drop(&mut self) {
        if self.ids.store.is_some() {
            release(&self.ids);
        }
    }
}

/// Refuses bad settings without the real store, by trying them on one in memory.
fn check(settings: &Settings) -> Result<(), Error> {
    settings.generator_builder(Some(&Store::open("memory:")?))?.build().map(drop)
}

/// The exception for `error`, with the reason why a lease was not renewed.
#[cold]
fn explain(ids: &flakegen::Generator, error: Error) -> PyErr {
    let status = (error.kind() == ErrorKind::LeaseExpired).then(|| ids.status());
    match status.as_ref().and_then(flakegen::Status::last_store_error) {
        Some(cause) => {
            exception(error.kind(), &format!("the lease has run out: {cause}"), error.retry_after())
        }
        None => raise(error),
    }
}

/// Starts to close the generator, or the one that is just being built.
fn release(ids: &Ids) -> Receiver<Result<(), Error>> {
    let (attempt, open) = (ids.stop(), ids.get().cloned());
    background::start(move || {
        let ids = open.or_else(|| attempt?.recv().ok()?.ok());
        ids.map_or(Ok(()), |ids| ids.close())
    })
}

fn leased() -> Vec<Arc<Ids>> {
    lock(&LEASED).iter().filter_map(Weak::upgrade).collect()
}

/// Runs before a fork, so that the child shares this process's leases and takes none of its own.
#[pyfunction]
pub fn await_leases(py: Python<'_>) -> PyResult<()> {
    leased().iter().try_for_each(|ids| ids.settle(py, FORK_WAIT))?;
    // A driver sets up statics during its first login. A child that inherited one half made would never connect.
    background::settle_threads(py, FORK_WAIT)
}

/// Runs as the process ends. A lease that is not released in time expires.
#[pyfunction]
pub fn release_leases() {
    for ids in leased() {
        release(&ids);
    }
    background::finish(SHORT_WAIT);
}
