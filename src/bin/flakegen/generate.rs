//! `flakegen generate`

use clap::Args;

use crate::failure::{Failure, Outcome};
use crate::flags::{self, Given};
use crate::form::FormatArgs;
use crate::output;

#[derive(Args)]
#[command(args = flags::of_generator(), args = flags::of(&["max_wait"]))]
pub struct Generate {
    /// How many IDs to print
    #[arg(short = 'n', long, default_value_t = 1)]
    count: u64,
    /// How many threads generate; with more than one, the output is not in order
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: u16,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    given: Given,
}

impl Generate {
    pub fn run(self) -> Outcome {
        let form = self.format.form_to_write()?;
        let generator = self.given.generator()?;
        let explain = |error: flakegen::Error| match generator.status().last_store_error() {
            Some(cause) => Failure::Failed(format!("the lease has run out: {cause}")),
            None => error.into(),
        };
        output::stream_ids(self.count, self.threads, &form, |ids| {
            generator.fill(ids).map_err(explain)
        })
    }
}
