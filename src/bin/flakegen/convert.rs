//! `flakegen convert`

use std::io::Write;

use clap::Args;

use crate::failure::Outcome;
use crate::form::{FormName, KeyArgs};
use crate::input::IdArgs;

#[derive(Args)]
pub struct Convert {
    /// The form to read
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    from: FormName,
    /// The form to print
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    to: FormName,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    ids: IdArgs,
}

impl Convert {
    pub fn run(self) -> Outcome {
        self.key.check_used_by(&[self.from, self.to])?;
        let (from, to) = (self.key.form(self.from)?, self.key.form(self.to)?.for_writing()?);
        let convert = |text: &str| {
            let id = from.read(text, self.ids.pad).map_err(|error| {
                match from.advice(text, "--from") {
                    Some(advice) => format!("{error}; {advice}"),
                    None => error.to_string(),
                }
            })?;
            let mut line = Vec::new();
            to.write_line(id, &mut line).map(|()| line).map_err(|error| error.to_string())
        };
        self.ids.for_each(convert, |line, out| Ok(out.write_all(&line)?))
    }
}
