//! `flakegen.Generator`

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use flakegen::{ErrorKind, Id, Layout, Lease};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::process::{self, Lineage, Recipe};
use crate::{Any, arguments, exception, from_json, raise};

const FIXED: &str = "a fixed worker id belongs to the one process that was given it, and another would \
                     repeat its IDs; use store= instead of worker=, or give each process its own";

/// Makes time-ordered 64-bit IDs, for any number of threads.
///
/// Give it the URL of a `store`, from which it leases a worker id that no other process in the `namespace`
/// has. A child process then takes its own at its first call. Or give it a fixed `worker` id, which no other
/// process may use.
#[pyclass(frozen, weakref, module = "flakegen")]
pub struct Generator {
    ids: Lineage<flakegen::Generator>,
    lease: Option<Leased>,
    /// Keeps a child from leasing anew. Relaxed: the GIL orders it.
    is_closed: AtomicBool,
}

struct Leased {
    url: String,
    namespace: String,
    ttl: Option<Duration>,
    pool: Option<Range<u64>>,
    scatter: bool,
}

impl Leased {
    fn build(&self, py: Python<'_>, layout: Layout, create: bool) -> PyResult<flakegen::Generator> {
        let lease = Lease::new(&process::open(py, &self.url)?, &self.namespace);
        let lease = self.ttl.into_iter().fold(lease, Lease::ttl);
        let lease = self.pool.clone().into_iter().fold(lease, Lease::pool);
        let lease = lease.scatter(self.scatter).create(create);
        process::blocking(py, move || {
            flakegen::Generator::builder().layout(layout).lease(lease).build()
        })
    }
}

#[pymethods]
impl Generator {
    #[new]
    #[pyo3(signature = (*, worker=None, store=None, namespace=None, layout=None, ttl=None, pool=None, scatter=false, create=true))]
    #[expect(clippy::too_many_arguments, reason = "they are Python's keywords")]
    fn new<'py>(
        py: Python<'py>,
        worker: Option<&Any<'_>>,
        store: Option<&Any<'_>>,
        namespace: Option<&Any<'_>>,
        layout: Option<&Any<'_>>,
        ttl: Option<&Any<'_>>,
        pool: Option<&Any<'_>>,
        scatter: bool,
        create: bool,
    ) -> PyResult<Bound<'py, Self>> {
        let layout = arguments::layout(layout)?;
        let (ids, lease) = match (worker, store) {
            (Some(worker), None) if namespace.or(ttl).or(pool).is_none() && !scatter && create => {
                let builder = flakegen::Generator::builder().layout(layout);
                let builder = builder.worker(arguments::whole("worker", worker)?);
                (process::blocking(py, move || builder.build())?, None)
            }
            (None, Some(url)) => {
                let namespace = namespace.map(|name| arguments::text("namespace", name));
                let lease = Leased {
                    url: arguments::url(url)?,
                    namespace: namespace.transpose()?.unwrap_or("default".to_owned()),
                    ttl: ttl.map(arguments::ttl).transpose()?,
                    pool: pool.map(arguments::pool).transpose()?,
                    scatter,
                };
                (lease.build(py, layout, create)?, Some(lease))
            }
            _ => {
                return Err(PyTypeError::new_err(
                    "give either worker=, or store= with any of namespace, ttl, pool, scatter and create",
                ));
            }
        };
        let made = Bound::new(py, Self { ids: Lineage::new(ids), lease, is_closed: false.into() })?;
        Self::release_at_exit(&made).map(|()| made)
    }

    /// The next ID. It waits out a used-up millisecond, and up to a second for an overdue renewal.
    fn next_id(this: &Bound<'_, Self>) -> PyResult<i64> {
        match this.get().ids.get().try_next_id() {
            Ok(id) => Ok(id.into()),
            Err(_) => {
                let mut id = [Id::MIN];
                Self::fill(this, &mut id).map(|()| id[0].into())
            }
        }
    }

    /// The next ID, or an error with `retry_after`. Only a child's first call waits, for its lease.
    fn try_next_id(this: &Bound<'_, Self>) -> PyResult<i64> {
        let id = match this.get().ids.get().try_next_id() {
            Err(error) if error.kind() == ErrorKind::Forked => Self::own(this)?.try_next_id(),
            id => id,
        };
        id.map(i64::from).map_err(raise)
    }

    /// That many rising IDs, up to ten million.
    fn next_ids<'py>(this: &Bound<'py, Self>, count: &Any<'_>) -> PyResult<Bound<'py, PyList>> {
        let mut ids = arguments::room(count)?;
        Self::fill(this, &mut ids)?;
        PyList::new(this.py(), ids.into_iter().map(i64::from))
    }

    /// A snapshot for a health check or metrics.
    fn status<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        from_json(this.py(), serde_json::json!(Self::own(this)?.status()))
    }

    /// The layout of the IDs, as text.
    #[getter]
    fn layout(&self) -> String {
        self.ids.get().layout().to_string()
    }

    /// Stops it, and releases its lease. That also happens when it is collected, and at exit.
    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.is_closed.store(true, Relaxed);
        let ids = self.ids.get().clone();
        if self.ids.is_inherited() { Ok(()) } else { process::blocking(py, move || ids.close()) }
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

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Recipe<'py>> {
        let lease = this.get().lease.as_ref().ok_or_else(|| PyTypeError::new_err(FIXED))?;
        let settings = PyDict::new(this.py());
        settings.set_item("store", &lease.url)?;
        settings.set_item("namespace", &lease.namespace)?;
        settings.set_item("layout", this.get().layout())?;
        settings.set_item("ttl", lease.ttl.map(|ttl| ttl.as_secs_f64()))?;
        settings.set_item("pool", lease.pool.as_ref().map(|pool| (pool.start, pool.end)))?;
        settings.set_item("scatter", lease.scatter)?;
        process::recipe(this, settings)
    }
}

impl Generator {
    #[cold]
    fn fill(this: &Bound<'_, Self>, mut rest: &mut [Id]) -> PyResult<()> {
        let (py, ids) = (this.py(), Self::own(this)?);
        while !rest.is_empty() {
            let filled = match ids.try_fill(rest) {
                Ok(filled) => filled,
                Err(error) if error.kind() == ErrorKind::Exhausted => {
                    process::sleep(py, error.retry_after().unwrap_or_default())?;
                    continue;
                }
                // The library knows whether a renewal is worth waiting for.
                Err(error) if error.kind() == ErrorKind::LeaseExpired => {
                    let ids = ids.clone();
                    rest[0] = process::blocking(py, move || ids.next_id())?;
                    1
                }
                Err(error) => return Err(raise(error)),
            };
            rest = &mut rest[filled..];
        }
        Ok(())
    }

    fn own<'a>(this: &'a Bound<'_, Self>) -> PyResult<&'a flakegen::Generator> {
        let Self { ids, lease, is_closed } = this.get();
        let refuse = |kind, why: &str| Err(exception(kind, why.to_owned(), None));
        ids.own(this.py(), || match lease {
            _ if is_closed.load(Relaxed) => refuse(ErrorKind::Closed, "this handle was closed"),
            None => refuse(ErrorKind::Forked, &format!("this process was forked: {FIXED}")),
            // If the namespace is not there, this is another store, whose IDs would repeat the parent's.
            Some(lease) => {
                Self::release_at_exit(this)?;
                lease.build(this.py(), ids.get().layout(), false)
            }
        })
    }

    fn release_at_exit(this: &Bound<'_, Self>) -> PyResult<()> {
        if this.get().lease.is_some() {
            this.py().import("flakegen._process")?.call_method1("release_at_exit", (this,))?;
        }
        Ok(())
    }
}

impl Drop for Generator {
    /// Releasing a lease waits for the store, which must not keep the GIL.
    fn drop(&mut self) {
        if self.lease.is_some() && !self.is_closed.load(Relaxed) {
            Python::try_attach(|py| py.detach(|| self.ids.get().close().ok()));
        }
    }
}
