//! flakegen against its peers. `docs/performance.md` has the method and the current figures.

mod calls;
mod chart;
mod forms;
mod generators;
mod harness;
mod latency;
mod peers;
#[path = "../../../tests/support/proxy.rs"]
mod proxy;
mod stored;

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
        /// How often to run each row; the table has the median and the spread
        #[arg(long, default_value_t = 3)]
        runs: usize,
        /// Also write the README's chart to this file
        #[arg(long)]
        svg: Option<std::path::PathBuf>,
    },
    /// Percentiles of single calls, and the idle cost of each clock
    Latency,
    /// The time to acquire a lease on each store, and segments behind a slow one
    Stores,
}

fn main() {
    match Cli::parse().command {
        Command::Speed { filter, runs, svg } => {
            let mut table = harness::Table::new(filter);
            for _ in 0..runs {
                calls::rows(&mut table);
                generators::bursts(&mut table);
                generators::sustained_runs(&mut table);
                forms::rows(&mut table);
                stored::rows(&mut table);
            }
            table.print();
            if let Some(path) = svg {
                std::fs::write(path, chart::svg(&table.rows)).unwrap();
            }
        }
        Command::Latency => latency::report(),
        Command::Stores => stored::report(),
    }
}
