//! The `flakegen` command. It uses only the library's public API.

// Shared as source, since it does not belong in that API.
#[path = "../../human/mod.rs"]
#[cfg_attr(
    not(feature = "serve"),
    expect(dead_code, reason = "only the server reads lengths of time")
)]
mod human;

mod backfill;
mod convert;
mod decode;
mod failure;
mod find;
mod flags;
mod form;
mod generate;
mod init;
mod input;
mod layouts;
mod output;
mod range;
mod segment;
#[cfg(feature = "serve")]
mod serve;
mod sql;
mod table;
mod uuid;
mod when;
mod workers;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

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
    /// Make a namespace in a store, which starts a new series of IDs
    Init(init::Init),
    /// Print new IDs, one a line
    Generate(generate::Generate),
    /// Show the time, worker and sequence of IDs, or the time of UUIDs and ULIDs
    Decode(decode::Decode),
    /// Rewrite IDs from one text form to another
    Convert(convert::Convert),
    /// Print "LOW HIGH" for `WHERE id >= LOW AND id < HIGH`, from two dates
    Range(range::Range),
    /// Give old rows IDs with their own times: a column of times or a table in, IDs out
    Backfill(backfill::Backfill),
    /// Print SQL functions for an ID's time, worker and bucket, the first ID at a time, and new IDs
    Sql(sql::Sql),
    /// List the preset layouts and when each ends
    Layouts {
        #[arg(long, hide = true)]
        all: bool,
    },
    /// List the worker ids in a store, reserve or reset some, end a quarantine, or retire them all
    Workers(workers::Workers),
    /// Create, list, draw from and retire counters of dense numbers
    Segment(segment::Segment),
    /// Give IDs and counters' numbers to any program, over HTTP
    #[cfg(feature = "serve")]
    Serve(serve::Serve),
    /// Print UUIDs
    Uuid(uuid::Uuids),
    /// Print a completion script for a shell
    Completions { shell: Shell },
}

fn main() -> ExitCode {
    if let Err(failure) = flags::refuse_misplaced_url() {
        return failure.report();
    }
    let command = Cli::parse().command;
    match command {
        // It keeps a log of its own.
        #[cfg(feature = "serve")]
        Command::Serve(_) => {}
        _ => failure::show_warnings(),
    }
    let outcome = match command {
        Command::Init(init) => init.run(),
        Command::Generate(generate) => generate.run(),
        Command::Decode(decode) => decode.run(),
        Command::Backfill(backfill) => backfill.run(),
        Command::Sql(sql) => sql.run(),
        Command::Layouts { .. } => layouts::run(),
        Command::Workers(workers) => workers.run(),
        Command::Segment(segment) => segment.run(),
        #[cfg(feature = "serve")]
        Command::Serve(serve) => serve.run(),
        Command::Convert(convert) => convert.run(),
        Command::Range(range) => range.run(),
        Command::Uuid(uuids) => uuids.run(),
        Command::Completions { shell } => completions(shell),
    };
    outcome.map_or_else(failure::Failure::report, |()| ExitCode::SUCCESS)
}

fn completions(shell: Shell) -> failure::Outcome {
    // Written to memory first, since the generator panics on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "flakegen", &mut script);
    Ok(std::io::stdout().write_all(&script)?)
}
