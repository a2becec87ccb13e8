//! `flakegen layouts`

use std::io::IsTerminal;

use flakegen::Layout;

use crate::failure::{Outcome, warn};
use crate::human::date::Date;
use crate::output;

/// A program that reads the list goes on getting the one that it was written for.
pub fn run(all: bool) -> Outcome {
    let count = if all { usize::MAX } else { Layout::presets().count() };
    let row = |(name, layout): (&str, Layout)| {
        [name.to_owned(), Date(layout.end_millis()).to_string(), layout.to_string()]
    };
    output::table(["name", "ends", "layout"], Layout::all_presets().take(count).map(row))?;
    let others: Vec<_> = Layout::all_presets().skip(count).map(|preset| preset.0).collect();
    if !others.is_empty() && std::io::stdout().is_terminal() {
        warn(format!("--all also lists {}", others.join(", ")));
    }
    Ok(())
}
