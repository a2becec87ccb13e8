//! `flakegen backfill`

use std::io::Write;
use std::ops::Range;

use clap::Args;

use crate::failure::{Failure, Outcome};
use crate::form::FormatArgs;
use crate::lines::{self, MAX_LINE};
use crate::when::{Zone, system_time};
use crate::{LayoutArg, source};

const SHAPE: &str = "backfill takes one column of times, with at most its name above it";

#[derive(Args)]
pub struct Backfill {
    #[command(flatten)]
    layout: LayoutArg,
    /// Worker ids that no generator and no other backfill has used or will, B exclusive
    #[arg(long, value_name = "A..B", value_parser = source::parse_run)]
    workers: Range<u64>,
    #[command(flatten)]
    zone: Zone,
    #[command(flatten)]
    format: FormatArgs,
}

impl Backfill {
    /// It stops at the first bad line, since every later ID would stand beside the wrong row.
    pub fn run(self) -> Outcome {
        let (mut ids, form) = (
            flakegen::Backfill::new(self.layout.layout, self.workers)?,
            self.format.form_to_write()?,
        );
        let (mut out, mut blank, mut text) = (lines::out(), None, Vec::new());
        let outcome = lines::for_each_line(&mut out, |number, line, out| {
            let bad = |number, why: String| Failure::Failed(format!("line {number}: {why}"));
            let line =
                line.ok_or_else(|| bad(number, format!("longer than {MAX_LINE} bytes; {SHAPE}")))?;
            let cell = lines::cell(line);
            // Blank lines at the end shift nothing, but `""` is how CSV writes a row that has no time.
            if cell.is_empty() && line.trim() != r#""""# {
                blank.get_or_insert(number);
                return Ok(());
            }
            if let Some(number) = blank.or(cell.is_empty().then_some(number)) {
                return Err(bad(number, format!("blank, so a row may lack its time; {SHAPE}")));
            }
            if number == 1 && is_header(cell) {
                return Ok(());
            }
            let time =
                self.zone.read(cell).map_err(|why| bad(number, format!("{why}; {SHAPE}")))?;
            text.clear();
            let written =
                ids.id_at(system_time(time)).and_then(|id| form.write_line(id, &mut text));
            written.map_err(|error| bad(number, format!("{cell:?}: {error}")))?;
            Ok(out.write_all(&text)?)
        });
        out.flush().map_err(Failure::from).and(outcome)
    }
}

/// Only a name that speaks of time: `None`, `today` or `Invalid Date` is a row, and must not be skipped.
fn is_header(cell: &str) -> bool {
    let name = cell.to_ascii_lowercase();
    let has_any = |words: &[&str]| words.iter().any(|word| name.contains(word));
    lines::is_name(cell)
        && !has_any(&["invalid", "unknown", "missing", "no ", "not "])
        && (has_any(&["time", "date", "stamp", "creat", "insert"])
            || ["ts", "day"].contains(&&*name)
            || ["_at", "_on", "_ts", "_day", "edat"].iter().any(|end| name.ends_with(end)))
}
