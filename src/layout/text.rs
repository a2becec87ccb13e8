//! A layout's text form: `time=41,worker=10,sequence=12,epoch=2024-01-01,tick=1ms`.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Layout, LayoutBuilder};
use crate::error::{Error, Quoted, Result};
use crate::human::date::{self, Date};
use crate::human::pasted;

const MAX_TEXT: usize = 1024;
const EXAMPLE: &str = "time=41,worker=10,sequence=12,epoch=2024-01-01,tick=1ms";

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields: Vec<_> = self.worker_parts.iter().collect();
        let place = if self.sequence_above_worker { 0 } else { fields.len() };
        fields.insert(place, ("sequence", self.sequence_bits));
        write!(f, "time={}", self.time_bits)?;
        for (name, bits) in fields {
            write!(f, ",{name}={bits}")?;
        }
        write!(f, ",epoch={},tick=", Date(self.epoch_millis))?;
        match self.tick_millis {
            millis if millis.is_multiple_of(1000) => write!(f, "{}s", millis / 1000),
            millis => write!(f, "{millis}ms"),
        }
    }
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({self})")
    }
}

/// Reads a preset's name, or the fields from the highest down with `epoch` and, unless it is 1 ms,
/// `tick`. The epoch is a date or Unix milliseconds.
impl FromStr for Layout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > MAX_TEXT {
            return Err(Error::config(format!("a layout takes at most {MAX_TEXT} bytes")));
        }
        let text = pasted::trim(text);
        if text.contains('=') { parse_fields(text) } else { preset_named(text) }
    }
}

fn preset_named(name: &str) -> Result<Layout> {
    let found = Layout::presets().find(|preset| preset.0.eq_ignore_ascii_case(name));
    found.map(|preset| preset.1).ok_or_else(|| {
        let names = Layout::presets().map(|preset| preset.0).collect::<Vec<_>>().join(", ");
        Error::config(format!(
            "unknown layout {}: use one of {names}, or a form like {EXAMPLE}",
            Quoted(name)
        ))
    })
}

fn parse_fields(text: &str) -> Result<Layout> {
    let malformed = |what: &str| Error::config(format!("{what}; a layout looks like {EXAMPLE}"));
    let mut builder = Layout::builder();
    let mut keys = Vec::new();
    let mut fields = Vec::new();
    for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        let Some((key, value)) = item.split_once('=') else {
            return Err(malformed(&format!("{} has no value", Quoted(item))));
        };
        let (key, value) = (key.trim().to_ascii_lowercase(), pasted::trim(value));
        if keys.contains(&key) {
            return Err(malformed(&format!("{} is given twice", Quoted(&key))));
        }
        match key.as_str() {
            "epoch" => builder = with_epoch(builder, value)?,
            "tick" => builder = builder.tick(parse_tick(value)?),
            _ => match value.parse::<u32>() {
                Ok(bits) => fields.push((key.clone(), bits)),
                Err(_) => {
                    return Err(malformed(&format!("{} is not a number of bits", Quoted(item))));
                }
            },
        }
        keys.push(key);
    }
    if !keys.iter().any(|key| key == "epoch") {
        return Err(malformed("the epoch is missing"));
    }
    let fields: Vec<_> = fields.iter().map(|(name, bits)| (name.as_str(), *bits)).collect();
    let (time, worker, sequence, above) = match fields.as_slice() {
        [("time", time), worker @ .., ("sequence", sequence)] => (time, worker, sequence, false),
        [("time", time), ("sequence", sequence), worker @ ..] => (time, worker, sequence, true),
        _ => return Err(malformed("time must come first, and sequence right after it or last")),
    };
    let builder = builder.time_bits(*time).worker_parts(worker).sequence_bits(*sequence);
    builder.sequence_above_worker(above).build()
}

fn with_epoch(builder: LayoutBuilder, value: &str) -> Result<LayoutBuilder> {
    if let Ok(millis) = value.parse() {
        return Ok(builder.epoch_millis(millis));
    }
    // A zone's rules can change, and an epoch must not.
    let date = date::parse(value, |date| match date.time_zone_annotation() {
        Some(_) => Err("a zone's name needs its offset"),
        None => Ok(TimeZone::UTC),
    });
    let unreadable = "not a valid year-month-day, or a zone other than an attached offset";
    let date = date.unwrap_or(Err(unreadable)).map_err(|why| {
        let forms = "write it as 2026-03-04 or 2026-03-04T12:00:00+08:00";
        Error::config(format!("epoch {}: {why}; {forms}", Quoted(value)))
    })?;
    Ok(builder.epoch_date(date.as_duration().try_into().ok()))
}

fn parse_tick(value: &str) -> Result<Duration> {
    date::parse_duration(value).ok_or_else(|| {
        Error::config(format!("tick {} is not a length like 1ms, 10ms or 1s", Quoted(value)))
    })
}
