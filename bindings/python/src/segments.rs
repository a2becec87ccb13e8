//! `flakegen.Segments`

use std::time::Duration;

use flakegen::{DatedSegments, Error, ErrorKind, Id, Settings, Store, Topic};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::background::{self, Opening};
use crate::generator::SHORT_WAIT;
use crate::python::{self, Any, Keywords, exception, raise};

pub const TOPICS: &[Topic] = &[Topic::General, Topic::Counter];

/// Small rising numbers from the counter `name` in a store. They never repeat, and have gaps.
///
/// Its keywords are flakegen's settings, and the `FLAKEGEN_*` variables give the rest, so that
/// `Segments("invoice")` is enough. It is opened in the background.
#[pyclass(frozen, module = "flakegen")]
pub struct Segments {
    numbers: Opening<Numbers>,
    name: String,
    settings: Settings,
}

enum Numbers {
    Plain(flakegen::Segments),
    Dated(DatedSegments),
}

fn open(settings: &Settings, store: &Store, name: &str) -> Result<Numbers, Error> {
    match settings.dated(store, name)? {
        Some(builder) => builder.build().map(Numbers::Dated),
        None => settings.segments(store, name).build().map(Numbers::Plain),
    }
}

#[pymethods]
impl Segments {
    #[new]
    #[pyo3(signature = (store=None, name=None, **settings))]
    fn new(
        py: Python<'_>,
        store: Option<String>,
        name: Option<String>,
        settings: Option<&Keywords<'_>>,
    ) -> PyResult<Self> {
        let mut settings = python::settings(settings, TOPICS, "Segments")?;
        let name = match (store, name) {
            (Some(store), Some(name)) => {
                let url: String = python::call(py, "absolute", (store,))?.extract()?;
                settings = settings.set("store", &url).map_err(raise)?;
                name
            }
            (Some(name), None) if !name.contains(":/") && !name.starts_with("file:") => name,
            (None, Some(name)) => name,
            _ => return Err(PyTypeError::new_err("Segments needs the counter's name")),
        };
        let store = settings.url().and_then(Store::open_lazily).map_err(raise)?;

        // Bad settings are refused without the real store, by trying them on one in memory.
        let (trial, own_name) = (settings.clone(), name.clone());
        let check =
            move || open(&trial.set("create", "true")?, &Store::open("memory:")?, &own_name);
        background::wait(py, background::start(check))?;

        let (own, own_name) = (settings.clone(), name.clone());
        let numbers = Opening::new(Some(store.clone()), move || open(&own, &store, &own_name));
        Ok(Self { numbers, name, settings })
    }

    /// The next number. It waits up to `max_wait` for the store if none is in hand.
    fn next_id(&self, py: Python<'_>) -> PyResult<i64> {
        if let Some(Numbers::Plain(numbers)) = self.numbers.get()
            && !numbers.is_ordered()
            && let Ok(number) = numbers.try_next_id()
        {
            return Ok(number.into());
        }
        Ok(self.fill(py, vec![Id::MIN])?[0].into())
    }

    /// The next number, or an error with `retry_after`. It never waits.
    fn try_next_id(&self, py: Python<'_>) -> PyResult<i64> {
        self.plain(py, Duration::ZERO)?.try_next_id().map(i64::from).map_err(raise)
    }

    /// That many rising numbers, up to ten million.
    fn next_ids<'py>(&self, count: &Any<'py>) -> PyResult<Bound<'py, PyList>> {
        let numbers = self.fill(count.py(), python::room(count)?)?;
        PyList::new(count.py(), numbers.into_iter().map(i64::from))
    }

    /// With `per`, the next number of the present period, such as `20261229-0001`.
    fn next_number<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        self.next_numbers(py, 1)?.get_item(0)
    }

    /// With `per`, that many numbers of one period, up to a million.
    fn next_numbers<'py>(&self, py: Python<'py>, count: usize) -> PyResult<Any<'py>> {
        let Numbers::Dated(numbers) = self.numbers.wait(py, self.settings.max_wait())? else {
            let message = "only a counter with per= has dated numbers; call next_id()";
            return Err(exception(ErrorKind::InvalidConfig, message, None));
        };
        let numbers = numbers.clone();
        let drawn = background::wait(py, background::start(move || numbers.next_numbers(count)))?;
        python::call(py, "dated_numbers", (Vec::from_iter(drawn.iter().map(ToString::to_string)),))
    }

    /// A snapshot for a health check or metrics, with the store's `warnings`.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        let opening = &self.numbers;
        opening.settle(py, SHORT_WAIT)?;
        let status = match opening.get() {
            Some(Numbers::Plain(numbers)) => numbers.status(),
            Some(Numbers::Dated(numbers)) => numbers.status(),
            None => flakegen::SegmentsStatus::default(),
        };
        python::status(py, serde_json::json!(status), opening.failure(), opening.store.as_ref())
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Any<'_>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Any<'py>> {
        python::recipe(this, Some(&this.get().name), &this.get().settings, TOPICS)
    }
}

impl Segments {
    fn plain(&self, py: Python<'_>, limit: Duration) -> PyResult<&flakegen::Segments> {
        match self.numbers.get().map_or_else(|| self.numbers.wait(py, limit), Ok)? {
            Numbers::Plain(numbers) => Ok(numbers),
            Numbers::Dated(_) => {
                let message = "these numbers start again in each period; call next_number()";
                Err(exception(ErrorKind::InvalidConfig, message, None))
            }
        }
    }

    #[cold]
    fn fill(&self, py: Python<'_>, mut room: Vec<Id>) -> PyResult<Vec<Id>> {
        let numbers = self.plain(py, self.settings.max_wait())?.clone();
        // An ordered counter's `try_` calls would give a number that was loaded before this call.
        let filled =
            if numbers.is_ordered() { 0 } else { numbers.try_fill(&mut room).unwrap_or(0) };
        if filled == room.len() {
            return Ok(room);
        }
        python::report(py, None)?;
        let rest = move || numbers.fill(&mut room[filled..]).map(|()| room);
        background::wait(py, background::start(rest))
    }
}
