//! `flakegen layouts`

use flakegen::Layout;

use crate::failure::Outcome;
use crate::human::date::Date;
use crate::output;

pub fn run() -> Outcome {
    let row = |(name, layout): (&str, Layout)| {
        [name.to_owned(), Date(layout.end_millis()).to_string(), layout.to_string()]
    };
    output::table(["name", "ends", "layout"], Layout::presets().map(row))
}
