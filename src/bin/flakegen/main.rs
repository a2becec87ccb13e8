//! The `flakegen` command. It uses only the library's public API.

// Shared as source, since neither belongs in that API.
#[path = "../../date.rs"]
#[expect(dead_code, reason = "the command needs only part of it")]
mod date;
#[path = "../../pasted.rs"]
mod pasted;

mod decode;
mod failure;
mod generate;
mod input;
mod layouts;
mod output;
mod segment;
mod store;
mod workers;

use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use flakegen::Layout;

/// Generates and decodes time-ordered 64-bit Snowflake IDs.
#[derive(Parser)]
#[command(name = "flakegen", version)]
#[command(after_help = "Exit status: 0 on success, 1 for a failure, 2 for a wrong call.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print new IDs, one a line
    Generate(generate::Generate),
    /// Show the time, worker and sequence of IDs
    Decode(decode::Decode),
    /// List the preset layouts and when each ends
    Layouts,
    /// List the leased worker ids in a store, or reset one
    Workers(workers::Workers),
    /// Create, list and draw from counters of dense numbers
    Segment(segment::Segment),
}

#[derive(Args)]
struct LayoutArg {
    /// A preset (see `flakegen layouts`), or a form like time=41,worker=10,sequence=12,epoch=2024-01-01
    #[arg(long, default_value = "default")]
    layout: Layout,
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Generate(generate) => generate.run(),
        Command::Decode(decode) => decode.run(),
        Command::Layouts => layouts::run(),
        Command::Workers(workers) => workers.run(),
        Command::Segment(segment) => segment.run(),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}
