//! `flakegen backfill`

use std::io::{self, Write};
use std::ops::Range;

use clap::Args;
use csv::{ByteRecord, WriterBuilder};

use crate::failure::{Failure, Outcome};
use crate::flags::{self, Given};
use crate::form::FormatArgs;
use crate::output;
use crate::table::{self, Header, SingleColumn, Table};
use crate::when::{Zone, system_time};

#[derive(Args)]
#[command(args = flags::of(&["layout", "store", "namespace", "create"]))]
pub struct Backfill {
    #[command(flatten)]
    given: Given,
    /// Worker ids that no generator and no other backfill has used or will, B exclusive; they are
    /// reserved in the store, if there is one
    #[arg(long, value_name = "A..B", value_parser = flags::parse_run)]
    workers: Range<u64>,
    /// The input is a table, such as a CSV file, with the times in the column of this name; it is
    /// written back with a last column new_id
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    #[command(flatten)]
    zone: Zone,
    #[command(flatten)]
    format: FormatArgs,
}

impl Backfill {
    /// It stops at the first bad row, so that none is left without an ID unnoticed.
    pub fn run(self) -> Outcome {
        let form = self.format.form_to_write()?;
        let mut input = Table::open(self.column.as_deref())?;
        let layout = self.given.layout();
        let mut ids =
            match self.given.text("store").is_some() || self.given.is_argument("namespace") {
                true => self.given.lease(&self.given.store()?).backfill(layout, self.workers)?,
                false => flakegen::Backfill::new(layout, self.workers)?,
            };
        let mut rows = input.header.as_ref().map(Rows::start).transpose()?;
        let (mut out, mut text) = (output::out(), Vec::new());
        let outcome = input.for_each(
            SingleColumn { is_name: &names_times, refuses_gaps: true },
            |text| self.zone.read(text),
            &mut out,
            |line, row, time, out| {
                let bad = |why: String| Failure::Failed(format!("line {line}: {why}"));
                text.clear();
                ids.id_at(system_time(time.map_err(bad)?))
                    .and_then(|id| form.write_line(id, &mut text))
                    .map_err(|error| bad(error.to_string()))?;
                match &mut rows {
                    Some(rows) => rows.write(row, text.trim_ascii_end()),
                    None => Ok(out.write_all(&text)?),
                }
            },
        );
        let flushed = rows.map_or_else(|| out.flush(), |mut rows| rows.writer.flush());
        flushed.map_err(Failure::from).and(outcome)
    }
}

/// The table that is written back.
struct Rows {
    writer: csv::Writer<io::Stdout>,
    /// How many cells the input's header has.
    width: usize,
}

impl Rows {
    fn start(header: &Header) -> Result<Self, Failure> {
        let mut builder = WriterBuilder::new();
        let writer = builder.delimiter(header.separator).buffer_capacity(1 << 16);
        let mut rows = Self { writer: writer.from_writer(io::stdout()), width: header.cells.len() };
        rows.write(&header.cells, b"new_id")?;
        Ok(rows)
    }

    fn write(&mut self, row: &ByteRecord, last: &[u8]) -> Outcome {
        let cells = (0..self.width).map(|index| row.get(index).unwrap_or_default());
        self.writer.write_record(cells.chain([last])).map_err(|error| match error.into_kind() {
            csv::ErrorKind::Io(error) => error.into(),
            other => Failure::Failed(format!("cannot write the output: {other:?}")),
        })
    }
}

/// Only a name that speaks of time: `None`, `today` or `Invalid Date` is a row, and must not be skipped.
fn names_times(text: &str) -> bool {
    let name = text.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    table::is_words(text)
        && !has_any(&["invalid", "unknown", "missing", "no ", "not "])
        && (has_any(&["time", "date", "stamp", "creat", "insert"])
            || ["ts", "day"].contains(&&*name)
            || ["_at", " at", "_on", " on", "_ts", "_day", "edat"]
                .iter()
                .any(|end| name.ends_with(end)))
}
