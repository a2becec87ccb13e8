//! IDs from the arguments or from standard input, as people paste or save them.

use std::io::Write;
use std::path::Path;

use clap::Args;

use crate::failure::{Failure, Outcome, complain};
use crate::output::{self, Out};
use crate::table::{self, SingleColumn, Table};

#[derive(Args)]
pub struct IdArgs {
    /// The IDs; with none or -, they are read from standard input, one a line
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    pub ids: Vec<String>,
    /// Standard input is a table, such as a CSV file, with the IDs in the column of this name
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Read base32, base62 or hex that lacks its leading zeros, as other libraries write it
    #[arg(long)]
    pub pad: bool,
}

impl IdArgs {
    pub fn is_stdin(&self) -> bool {
        self.ids.is_empty() || self.ids == ["-"]
    }

    /// Reads and prints each ID. One that `read` refuses is reported by its number, and the rest
    /// are still printed.
    pub fn for_each<T>(
        &self,
        read: impl Fn(&str) -> Result<T, String>,
        mut print: impl FnMut(T, &mut Out) -> Outcome,
    ) -> Outcome {
        let (mut out, mut any_bad) = (output::out(), false);
        let mut take = |place: &str, number: u64, item: Result<T, String>, out: &mut Out| match item
        {
            Ok(value) => print(value, out),
            Err(why) => {
                any_bad = true;
                out.flush()?;
                complain(format_args!("{place} {number}: {why}"));
                Ok(())
            }
        };
        let outcome = if self.is_stdin() {
            let is_name = &|text: &str| {
                names_ids(text) && (read(text).is_err() || (self.pad && is_cased_as_a_name(text)))
            };
            Table::open(self.column.as_deref())?.for_each(
                SingleColumn { is_name, refuses_gaps: false },
                &read,
                &mut out,
                |line, _, item, out| take("line", line, item, out),
            )
        } else if self.column.is_some() {
            Err(Failure::WrongCall("--column reads a table from standard input".to_owned()))
        } else {
            (1..).zip(&self.ids).try_for_each(|(number, text)| {
                let advise = |why| match Path::new(text).is_file() {
                    true => format!("{why}; to read that file, give it on standard input"),
                    false => why,
                };
                take("argument", number, read(table::value(text)).map_err(advise), &mut out)
            })
        };
        match outcome.and_then(|()| Ok(out.flush()?)) {
            Ok(()) | Err(Failure::PipeClosed) if any_bad => Err(Failure::Reported),
            outcome => outcome,
        }
    }
}

/// `id`, `Order ID`, `orderIds`, `id_str` or `Order number`.
fn names_ids(text: &str) -> bool {
    let name = text.to_ascii_lowercase();
    let ends = ["id", "ids", "number", "key", "snowflake"];
    table::is_words(text) && (ends.iter().any(|end| name.ends_with(end)) || name.starts_with("id_"))
}

/// With `--pad`, any short word reads as an ID, and only its case tells the two apart.
fn is_cased_as_a_name(text: &str) -> bool {
    let stem = text.trim_end_matches('s').trim_end_matches(['i', 'I', 'd', 'D']);
    stem.bytes().skip(1).all(|byte| byte.is_ascii_lowercase()) || text == text.to_ascii_uppercase()
}
