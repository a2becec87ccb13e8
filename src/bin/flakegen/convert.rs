//! `flakegen convert`

use std::io::Write;

use clap::Args;

use crate::failure::Outcome;
use crate::form::{KeyArgs, NAMES};
use crate::input::IdArgs;

#[derive(Args)]
pub struct Convert {
    /// The form to read
    #[arg(long, value_parser = NAMES, default_value = "decimal", ignore_case = true)]
    from: String,
    /// The form to print
    #[arg(long, value_parser = NAMES, default_value = "decimal", ignore_case = true)]
    to: String,
    #[command(flatten)]
    key: KeyArgs,
    #[command(flatten)]
    ids: IdArgs,
}

impl Convert {
    pub fn run(self) -> Outcome {
        let [from, to] = self.key.forms([&self.from, &self.to])?;
        let to = to.for_writing()?;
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
