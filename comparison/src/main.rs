//! flakegen against its peers. `docs/performance.md` has the method and the current figures.

mod generators;
mod harness;
mod latency;
mod peers;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Speed as ratios to peers, interleaved in one run
    Speed {
        /// Only the rows whose name contains this
        #[arg(default_value = "")]
        filter: String,
    },
    /// Percentiles of single calls, and the idle cost of each clock
    Latency,
}

fn main() {
    match Cli::parse().command {
        Command::Speed { filter } => {
            let mut table = harness::Table::new(filter);
            generators::bursts(&mut table);
            generators::sustained_runs(&mut table);
        }
        Command::Latency => latency::report(),
    }
}
