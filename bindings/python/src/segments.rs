//! `flakegen.Segments`

use flakegen::{ErrorKind, Id, SegmentsBuilder};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use crate::process::{self, Lineage, Recipe};
use crate::{Any, arguments, from_json, raise};

type Setter = fn(SegmentsBuilder, u64) -> SegmentsBuilder;

const OPTIONS: [(&str, Setter); 4] = [
    ("start", SegmentsBuilder::start),
    ("step", SegmentsBuilder::step),
    ("max_step", SegmentsBuilder::max_step),
    ("skip_after_failover", SegmentsBuilder::skip_after_failover),
];

/// Small rising numbers from the counter `name` in a store. They never repeat, and have gaps.
///
/// Each process takes a range at a time, and a child takes its own at its first call.
#[pyclass(frozen, module = "flakegen")]
pub struct Segments {
    numbers: Lineage<flakegen::Segments>,
    settings: Settings,
}

struct Settings {
    url: String,
    name: String,
    /// The values of `OPTIONS`.
    options: Vec<Option<u64>>,
}

impl Settings {
    fn build(&self, py: Python<'_>, create: bool) -> PyResult<flakegen::Segments> {
        let mut builder = flakegen::Segments::builder(&process::open(py, &self.url)?, &self.name);
        for ((_, set), value) in OPTIONS.into_iter().zip(&self.options) {
            builder = value.iter().copied().fold(builder, set);
        }
        process::blocking(py, move || builder.create(create).build())
    }
}

#[pymethods]
impl Segments {
    #[new]
    #[pyo3(signature = (store, name, *, create=false, start=None, step=None, max_step=None, skip_after_failover=None))]
    fn new(
        store: &Any<'_>,
        name: &Any<'_>,
        create: bool,
        start: Option<&Any<'_>>,
        step: Option<&Any<'_>>,
        max_step: Option<&Any<'_>>,
        skip_after_failover: Option<&Any<'_>>,
    ) -> PyResult<Self> {
        let options = OPTIONS.iter().zip([start, step, max_step, skip_after_failover]);
        let options = options
            .map(|((name, _), value)| value.map(|value| arguments::whole(name, value)).transpose());
        let settings = Settings {
            url: arguments::url(store)?,
            name: arguments::text("name", name)?,
            options: options.collect::<PyResult<_>>()?,
        };
        Ok(Self { numbers: Lineage::new(settings.build(store.py(), create)?), settings })
    }

    /// The next number. It waits up to 5 s for the store if none is in hand.
    fn next_id(&self, py: Python<'_>) -> PyResult<i64> {
        match self.numbers.get().try_next_id() {
            Ok(number) => Ok(number.into()),
            Err(_) => Ok(self.fill(py, vec![Id::MIN])?[0].into()),
        }
    }

    /// The next number, or an error with `retry_after`. Only a child's first call waits, for its range.
    fn try_next_id(&self, py: Python<'_>) -> PyResult<i64> {
        let number = match self.numbers.get().try_next_id() {
            Err(error) if error.kind() == ErrorKind::Forked => self.own(py)?.try_next_id(),
            number => number,
        };
        number.map(i64::from).map_err(raise)
    }

    /// That many rising numbers, up to ten million.
    fn next_ids<'py>(&self, count: &Any<'py>) -> PyResult<Bound<'py, PyList>> {
        let numbers = self.fill(count.py(), arguments::room(count)?)?;
        PyList::new(count.py(), numbers.into_iter().map(i64::from))
    }

    /// A snapshot for a health check or metrics.
    fn status<'py>(&self, py: Python<'py>) -> PyResult<Any<'py>> {
        from_json(py, serde_json::json!(self.own(py)?.status()))
    }

    fn __deepcopy__(this: Py<Self>, _memo: &Any<'_>) -> Py<Self> {
        this
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Recipe<'py>> {
        let (Settings { url, name, options }, settings) =
            (&this.get().settings, PyDict::new(this.py()));
        settings.set_item("store", url)?;
        settings.set_item("name", name)?;
        OPTIONS
            .iter()
            .zip(options)
            .try_for_each(|((name, _), value)| settings.set_item(name, value))?;
        process::recipe(this, settings)
    }
}

impl Segments {
    #[cold]
    fn fill(&self, py: Python<'_>, mut room: Vec<Id>) -> PyResult<Vec<Id>> {
        let numbers = self.own(py)?.clone();
        match numbers.try_fill(&mut room).unwrap_or(0) {
            filled if filled == room.len() => Ok(room),
            filled => {
                process::blocking(py, move || numbers.fill(&mut room[filled..]).map(|()| room))
            }
        }
    }

    fn own(&self, py: Python<'_>) -> PyResult<&flakegen::Segments> {
        // If the counter is not there, this is another store, whose numbers would repeat the parent's.
        self.numbers.own(py, || self.settings.build(py, false))
    }
}
