//! The functions that need no handle. `_reading.py` gives those that read and write IDs their Python form.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use flakegen::{Error, Id, Layout, Settings, Store, Topic};
use pyo3::prelude::*;

use crate::python::{self, Keywords, raise};
use crate::{background, generator, segments};

type Parts = (u64, u64, u64, BTreeMap<String, u64>);

#[pyfunction]
#[pyo3(signature = (id, **settings))]
pub fn decode(id: i64, settings: Option<&Keywords<'_>>) -> PyResult<Parts> {
    let settings = python::settings(settings, &[Topic::Generator], "decode")?;
    let parts = Id::try_from(id).and_then(|id| settings.decode(id)).map_err(raise)?;
    let named = parts.worker_parts().map(|(name, value)| (name.to_owned(), value)).collect();
    Ok((parts.unix_millis(), parts.worker(), parts.sequence(), named))
}

#[pyfunction]
#[pyo3(signature = (id, form, prefix, **settings))]
pub fn encode(
    id: i64,
    form: &str,
    prefix: Option<&str>,
    settings: Option<&Keywords<'_>>,
) -> PyResult<String> {
    let form = python::settings(settings, &[Topic::Form], "encode")?.form(form, prefix);
    form.and_then(|form| form.encode(id.try_into()?)).map_err(raise)
}

#[pyfunction]
#[pyo3(signature = (text, form, prefix, **settings))]
pub fn parse(
    text: &str,
    form: &str,
    prefix: Option<&str>,
    settings: Option<&Keywords<'_>>,
) -> PyResult<i64> {
    let form = python::settings(settings, &[Topic::Form], "parse")?.form(form, prefix);
    form.and_then(|form| form.parse(text)).map(i64::from).map_err(raise)
}

/// `start` and `end` are Unix microseconds.
#[pyfunction]
#[pyo3(signature = (start, end, **settings))]
pub fn id_range(start: u64, end: u64, settings: Option<&Keywords<'_>>) -> PyResult<(i64, i64)> {
    let layout = python::settings(settings, &[Topic::Generator], "id_range")?.layout();
    let [start, end] = [start, end].map(|micros| UNIX_EPOCH + Duration::from_micros(micros));
    let ids = layout.id_range(start..end);
    Ok((ids.start.into(), ids.end.into()))
}

/// The text of each preset layout, by its name.
#[pyfunction]
pub fn layouts() -> BTreeMap<&'static str, String> {
    Layout::presets().map(|(name, layout)| (name, layout.to_string())).collect()
}

/// Makes the `namespace` in the `store`, with its `layout`, and tells whether it is new.
#[pyfunction]
#[pyo3(signature = (**settings))]
pub fn init(py: Python<'_>, settings: Option<&Keywords<'_>>) -> PyResult<bool> {
    run(py, python::settings(settings, generator::TOPICS, "init")?, Settings::init)
}

/// Makes the counter `name` unless it exists. With `start`, one that has stopped goes on from there.
#[pyfunction]
#[pyo3(signature = (name, **settings))]
pub fn create_counter(
    py: Python<'_>,
    name: String,
    settings: Option<&Keywords<'_>>,
) -> PyResult<()> {
    let settings = python::settings(settings, segments::TOPICS, "create_counter")?;
    run(py, settings, move |settings| {
        settings.create_counter(&Store::open(settings.url()?)?, &name, None)
    })
}

/// After the store has lost writes, lets the counter `name`, or all of them, go on `skip` numbers further.
/// Gives the names of those that had stopped.
#[pyfunction]
#[pyo3(signature = (name=None, *, skip, **settings))]
pub fn resume(
    py: Python<'_>,
    name: Option<String>,
    skip: u64,
    settings: Option<&Keywords<'_>>,
) -> PyResult<Vec<String>> {
    let settings = python::settings(settings, &[Topic::General], "resume")?;
    run(py, settings, move |settings| settings.store()?.resume_counters(name.as_deref(), skip))
}

fn run<T: Send + 'static>(
    py: Python<'_>,
    settings: Settings,
    work: impl FnOnce(&Settings) -> Result<T, Error> + Send + 'static,
) -> PyResult<T> {
    background::wait(py, background::start(move || work(&settings)))
}
