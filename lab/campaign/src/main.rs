//! Faults on real processes. `docs/verification.md` has the current results.

mod arena;
mod backup;
mod checker;
mod contenders;
#[path = "../../../tests/support/daemons.rs"]
#[expect(dead_code, reason = "shared with the fault tests")]
mod daemons;
mod generating;
mod operator;
mod own_layout;
mod peers;
mod process;
#[path = "../../../tests/support/proxy.rs"]
mod proxy;
mod served;
mod server;
mod soak;
mod stores;
#[path = "../../../tests/support/wall_clock.rs"]
mod wall_clock;

use std::process::{Command, ExitCode};

use clap::Parser;

#[derive(Parser)]
enum Cli {
    /// Generators on each store, under faults, with every ID checked. Run under scripts/with-stores
    Stores(stores::Goals),
    /// The faults that need no store, on flakegen and its peers
    Peers,
    /// Memory and the distance from the wall clock over a long run
    Soak {
        #[arg(default_value_t = 10)]
        minutes: u64,
    },
    #[command(hide = true)]
    Generate(generating::Settings),
    #[command(hide = true)]
    Probe(peers::Probe),
}

fn main() -> ExitCode {
    match Cli::parse() {
        Cli::Stores(goals) => return goals.run(),
        Cli::Peers => peers::report(),
        Cli::Soak { minutes } => soak::report(minutes),
        Cli::Generate(settings) => return settings.run(),
        Cli::Probe(probe) => probe.run(),
    }
    ExitCode::SUCCESS
}

/// This program again, for a process of its own.
fn itself(subcommand: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.arg(subcommand);
    command
}

fn signal(pid: u32, signal: i32) {
    // SAFETY: a plain system call.
    unsafe { libc::kill(pid.try_into().unwrap(), signal) };
}
