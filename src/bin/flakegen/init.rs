//! `flakegen init`

use std::io::Write;

use clap::Args;

use crate::failure::Outcome;
use crate::flags::{self, Given};

#[derive(Args)]
#[command(args = flags::of(&["store", "namespace", "layout"]))]
pub struct Init {
    #[command(flatten)]
    given: Given,
}

impl Init {
    pub fn run(self) -> Outcome {
        let (namespace, is_new) = (self.given.namespace(), self.given.init()?);
        let outcome = if is_new { "was created" } else { "exists already" };
        Ok(writeln!(std::io::stdout(), "namespace {namespace:?} {outcome}")?)
    }
}
