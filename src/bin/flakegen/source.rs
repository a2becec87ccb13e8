//! The options that say where worker ids come from, and the generator that they give.

use std::ops::Range;

use clap::Args;
use flakegen::{Generator, Settings, Store, Topic};

use crate::failure::Failure;
use crate::flags::{self, Given};
use crate::human::pasted;

/// The store, and every setting of a generator or its lease.
fn names() -> Vec<&'static str> {
    let own =
        Settings::ALL.iter().filter(|row| matches!(row.topic, Topic::Generator | Topic::Lease));
    own.map(|row| row.name).chain(["store", "create"]).collect()
}

#[derive(Args, Clone)]
#[command(args = flags::of(&names()))]
pub struct SourceArgs {
    #[command(flatten)]
    given: Given,
}

impl SourceArgs {
    /// The variables, with all of the subcommand's flags from the table laid over them.
    pub fn settings(&self) -> &Settings {
        &self.given
    }

    /// Also gives the store, if there is one.
    pub fn build(&self) -> Result<(Generator, Option<Store>), Failure> {
        let settings = self.settings();
        let store = settings.text("store").map(|_| settings.store()).transpose()?;
        Ok((settings.generator_builder(store.as_ref())?.build()?, store))
    }
}

pub fn parse_run(text: &str) -> Result<Range<u64>, &'static str> {
    pasted::parse_run(text).ok_or("expected A..B with B exclusive, as in 0..256")
}
