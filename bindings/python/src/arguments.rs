//! From Python's values to the library's. A refusal names the argument and its value.

use std::ops::Range;
use std::time::Duration;

use flakegen::{Id, Layout};
use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyRange, PyString};

use crate::{Any, raise};

/// A list of this many takes about 400 MB.
const MAX_COUNT: u64 = 10_000_000;

fn complaint(name: &str, wanted: &str, value: &Any<'_>) -> String {
    match value.repr().map(|text| text.to_string()) {
        // A URL may hold a password.
        Ok(text) if text.len() <= 80 && !text.contains("://") => {
            format!("{name} must be {wanted}, not {text}")
        }
        _ => format!("{name} must be {wanted}, not this {}", value.get_type()),
    }
}

fn wrong_type(name: &str, wanted: &str, value: &Any<'_>) -> PyErr {
    PyTypeError::new_err(complaint(name, wanted, value))
}

fn wrong_value(name: &str, wanted: &str, value: &Any<'_>) -> PyErr {
    PyValueError::new_err(complaint(name, wanted, value))
}

/// Never a float, which may have lost digits.
pub fn whole(name: &str, value: &Any<'_>) -> PyResult<u64> {
    match value.extract::<i64>() {
        Ok(number @ 0..) if !value.is_instance_of::<PyBool>() => Ok(number as u64),
        Ok(0..) => Err(wrong_type(name, "an int", value)),
        Err(error) if !error.is_instance_of::<PyOverflowError>(value.py()) => {
            Err(wrong_type(name, "an int", value))
        }
        _ => Err(wrong_value(name, "from 0 to 2**63 - 1", value)),
    }
}

pub fn text(name: &str, value: &Any<'_>) -> PyResult<String> {
    value.cast::<PyString>().map_err(|_| wrong_type(name, "a str", value))?.extract()
}

pub fn id(value: &Any<'_>) -> PyResult<Id> {
    match value.is_instance_of::<PyString>() {
        true => text("id", value)?.trim().parse().map_err(raise),
        false => whole("id", value)?.try_into().map_err(raise),
    }
}

pub fn layout(value: Option<&Any<'_>>) -> PyResult<Layout> {
    value.map_or(Ok(Layout::DEFAULT), |value| text("layout", value)?.parse().map_err(raise))
}

/// Room for that many IDs.
pub fn room(count: &Any<'_>) -> PyResult<Vec<Id>> {
    match whole("count", count)? {
        count @ ..=MAX_COUNT => Ok(vec![Id::MIN; count as usize]),
        _ => Err(wrong_value("count", &format!("at most {MAX_COUNT}"), count)),
    }
}

pub fn ttl(value: &Any<'_>) -> PyResult<Duration> {
    let seconds = value.call_method0("total_seconds").unwrap_or_else(|_| value.clone());
    let seconds = seconds.extract().ok().filter(|_| !value.is_instance_of::<PyBool>());
    let seconds = seconds.ok_or_else(|| wrong_type("ttl", "seconds or a timedelta", value))?;
    Duration::try_from_secs_f64(seconds).map_err(|_| wrong_value("ttl", "up to a day", value))
}

pub fn pool(value: &Any<'_>) -> PyResult<Range<u64>> {
    let (start, end) = match value.is_instance_of::<PyRange>() {
        true if value.getattr("step")?.ne(1)? => {
            return Err(wrong_value("pool", "a range with no step", value));
        }
        true => (value.getattr("start")?, value.getattr("stop")?),
        false => value.extract().map_err(|_| wrong_type("pool", "a range", value))?,
    };
    Ok(whole("pool", &start)?..whole("pool", &end)?)
}

/// A relative folder is resolved now, or a child that has changed its own would find another store.
pub fn url(value: &Any<'_>) -> PyResult<String> {
    let url = text("store", value)?;
    let folder = url.trim().strip_prefix("file:").filter(|folder| !folder.starts_with(['/', '~']));
    let folder = folder.and_then(|folder| std::path::absolute(folder).ok());
    Ok(folder.as_ref().and_then(|folder| folder.to_str()).map_or(url, |to| format!("file:{to}")))
}
