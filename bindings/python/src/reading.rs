//! The functions that read and write IDs, and need no generator.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use flakegen::{ErrorKind, Format, Id, Layout};
use pyo3::prelude::*;

use crate::{Any, arguments, exception, raise};

fn read_format(format: &Any<'_>) -> PyResult<Format> {
    arguments::text("format", format)?.parse().map_err(raise)
}

/// The time, worker id and sequence of an ID, which is an int or its decimal text.
#[pyfunction]
#[pyo3(signature = (id, layout=None))]
pub fn decode<'py>(id: &Any<'py>, layout: Option<&Any<'_>>) -> PyResult<Any<'py>> {
    let (py, id, layout) = (id.py(), arguments::id(id)?, arguments::layout(layout)?);
    if !layout.fits(id) {
        let message = format!("{id} has more bits than the layout {layout}");
        return Err(exception(ErrorKind::InvalidId, message, None));
    }
    let parts = layout.decode(id);
    let named: BTreeMap<_, _> = parts.worker_parts().collect();
    let fields = (parts.unix_millis(), parts.worker(), parts.sequence(), named);
    py.import("flakegen._parts")?.call_method1("Parts", fields)
}

/// An ID as "decimal", "base32", "base62" or "hex" text.
#[pyfunction]
pub fn encode(id: &Any<'_>, format: &Any<'_>) -> PyResult<String> {
    Ok(arguments::id(id)?.encode(read_format(format)?).to_string())
}

/// Reverses `encode`. The default format is decimal.
#[pyfunction]
#[pyo3(signature = (text, format=None))]
pub fn parse(text: &Any<'_>, format: Option<&Any<'_>>) -> PyResult<i64> {
    let format = format.map_or(Ok(Format::Decimal), read_format)?;
    Id::parse(arguments::text("text", text)?.trim(), format).map(i64::from).map_err(raise)
}

/// `(low, high)`, such that the IDs made from `start` until before `end` have `low <= id < high`.
#[pyfunction]
#[pyo3(signature = (start, end, layout=None))]
pub fn id_range(start: &Any<'_>, end: &Any<'_>, layout: Option<&Any<'_>>) -> PyResult<(i64, i64)> {
    let time = |name, time: &Any<'_>| -> PyResult<_> {
        let micros =
            time.py().import("flakegen._parts")?.call_method1("unix_micros", (name, time))?;
        Ok(UNIX_EPOCH + Duration::from_micros(micros.extract()?))
    };
    let ids = arguments::layout(layout)?.id_range(time("start", start)?..time("end", end)?);
    Ok((ids.start.into(), ids.end.into()))
}

/// The text of each preset layout, by its name.
#[pyfunction]
pub fn layouts() -> BTreeMap<&'static str, String> {
    Layout::presets().map(|(name, layout)| (name, layout.to_string())).collect()
}
