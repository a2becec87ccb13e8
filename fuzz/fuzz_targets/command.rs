//! Whatever the command is given as a date or a log gives a result or an error.

#![no_main]

#[path = "../../src/bin/flakegen/find.rs"]
mod find;
#[path = "../../src/human/mod.rs"]
#[expect(dead_code, reason = "the command's own source")]
mod human;
#[path = "../../src/bin/flakegen/when.rs"]
#[expect(dead_code, reason = "the command's own source")]
mod when;

use std::sync::LazyLock;

use clap::Parser;

#[derive(Parser)]
struct Options {
    #[command(flatten)]
    zone: when::Zone,
}

static OPTIONS: LazyLock<Options> =
    LazyLock::new(|| Options::parse_from(["", "--tz", "Europe/Berlin"]));

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(time) = OPTIONS.zone.read(text) {
        when::system_time(time);
    }
    // Where the reads end must not matter.
    let (mut finder, mut found) = (find::Finder::default(), Vec::new());
    text.as_bytes().chunks(7).chain([&[][..]]).for_each(|chunk| finder.feed(chunk, &mut found));
    assert_eq!(found, find::all_in(text));
});
