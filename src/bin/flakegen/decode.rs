//! `flakegen decode`

use std::io::{self, Write};

use clap::Args;
use flakegen::{Id, Parts};

use crate::LayoutArg;
use crate::date::Date;
use crate::failure::Outcome;
use crate::form::FormatArgs;
use crate::input::{IdArgs, Out};

#[derive(Args)]
pub struct Decode {
    #[command(flatten)]
    layout: LayoutArg,
    /// Print one JSON object a line instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    ids: IdArgs,
}

impl Decode {
    pub fn run(self) -> Outcome {
        let (layout, form) = (self.layout.layout, self.format.form()?);
        let read = |text: &str| match form.read(text) {
            Ok(id) if layout.fits(id) => Ok(id),
            Ok(id) => Err(format!("{id} has more bits than this layout, so another made it")),
            Err(error) => Err(error.to_string()),
        };
        let mut needs_header = !self.json;
        self.ids.for_each(read, |id, out| {
            let parts = layout.decode(id);
            if std::mem::take(&mut needs_header) {
                write_header(&parts, out)?;
            }
            Ok(if self.json { write_json(id, &parts, out) } else { write_row(id, &parts, out) }?)
        })
    }
}

/// The least width of a number's column. Rows are streamed, so it cannot follow the data.
const COLUMN: usize = 8;

fn write_header(parts: &Parts, out: &mut Out) -> io::Result<()> {
    write!(out, "{:19}  {:24}", "id", "time")?;
    for (name, _) in parts.worker_parts() {
        write!(out, "  {name:>COLUMN$}")?;
    }
    writeln!(out, "  sequence")
}

fn write_row(id: Id, parts: &Parts, out: &mut Out) -> io::Result<()> {
    write!(out, "{id:<19}  {}", Date(parts.unix_millis()))?;
    for (name, value) in parts.worker_parts() {
        write!(out, "  {value:0$}", name.len().max(COLUMN))?;
    }
    writeln!(out, "  {:COLUMN$}", parts.sequence())
}

/// Nothing here needs escaping: a part's name has only `a-z`, `0-9` and `_`.
fn write_json(id: Id, parts: &Parts, out: &mut Out) -> io::Result<()> {
    let unix_millis = parts.unix_millis();
    write!(out, r#"{{"id":"{id}","unix_ms":{unix_millis},"time":"{}""#, Date(unix_millis))?;
    for (name, value) in parts.worker_parts() {
        write!(out, r#","{name}":{value}"#)?;
    }
    writeln!(out, r#","sequence":{}}}"#, parts.sequence())
}
