//! flakegen against its peers. `docs/performance.md` has the method and the current figures.

mod calls;
mod chart;
#[cfg(all(target_arch = "x86_64", target_os = "linux"))]
mod footprint;
mod forms;
mod from_c;
mod generators;
mod harness;
mod latency;
mod peers;
mod processes;
#[path = "../../../tests/support/proxy.rs"]
mod proxy;
mod served;
mod stored;
mod table;

use std::process::{Command as Process, Stdio};

use clap::{Parser, Subcommand};
use table::Table;

#[derive(Parser)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Speed as ratios to peers, which take turns in each run
    Speed {
        /// Only the rows whose name contains one of these
        filters: Vec<String>,
        /// How many processes run each row; the table has the median and the interval
        #[arg(long, default_value_t = 7)]
        runs: usize,
        /// Also write the README's chart to this file
        #[arg(long)]
        svg: Option<std::path::PathBuf>,
    },
    /// One of those processes
    #[command(hide = true)]
    Run { filters: Vec<String> },
    /// A process that only generates, and prints the CPU time that it took
    #[command(hide = true)]
    Paced(processes::Paced),
    /// The instructions, cache lines and pages that one call touches
    #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
    Footprint,
    /// Percentiles of single calls
    Latency,
    /// The time to acquire a lease on each store, and segments behind a slow one
    Stores,
    /// `flakegen serve` under wrk, and `flakegen_next_id()`. The command must be built beside this program
    Served {
        /// How long to watch the server's memory
        #[arg(long, default_value_t = 600)]
        soak_seconds: u64,
    },
}

fn main() {
    match Cli::parse().command {
        Command::Speed { filters, runs, svg } => {
            let mut table = Table::default();
            for _ in 0..runs {
                let mut run = Process::new(std::env::current_exe().unwrap());
                let run = run.arg("run").args(&filters).stderr(Stdio::inherit()).output().unwrap();
                assert!(run.status.success());
                table.add_run(str::from_utf8(&run.stdout).unwrap());
            }
            table.print();
            if let Some(path) = svg {
                std::fs::write(path, chart::svg(&table.rows)).unwrap();
            }
        }
        Command::Run { filters } => {
            let run = table::Run { filters };
            calls::rows(&run);
            generators::bursts(&run);
            generators::sustained_runs(&run);
            processes::rows(&run);
            forms::rows(&run);
            stored::rows(&run);
            from_c::rows(&run);
        }
        #[cfg(all(target_arch = "x86_64", target_os = "linux"))]
        Command::Footprint => footprint::report(),
        Command::Paced(paced) => paced.run(),
        Command::Latency => latency::report(),
        Command::Stores => stored::report(),
        Command::Served { soak_seconds } => served::report(soak_seconds),
    }
}
