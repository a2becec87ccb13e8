//! Several generating processes on each store, with a fault every few tenths of a second.

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use clap::Args;

use crate::arena::{Arena, Tally};
use crate::server::SET_UPS;

/// How many stores run side by side. More would starve each other of CPU.
const AT_ONCE: usize = 3;

#[derive(Args)]
pub struct Goals {
    /// Go on until this many Snowflake IDs are checked
    #[arg(long, default_value_t = 1_000_000_000)]
    ids: u64,
    /// and this many faults are injected
    #[arg(long, default_value_t = 1_000)]
    faults: u64,
    /// Fail if that takes longer
    #[arg(long, default_value_t = 1_200)]
    max_seconds: u64,
    /// Make the stores forget: each process gets a namespace and a counter of its own. The run
    /// then succeeds only if the checker finds repeats everywhere
    #[arg(long)]
    plant: bool,
}

impl Goals {
    pub fn run(&self) -> ExitCode {
        let tallies = SET_UPS.map(|_| Mutex::<Tally>::default());
        let total = |count: fn(&Tally) -> u64| {
            tallies.iter().map(|tally| count(&tally.lock().unwrap())).sum::<u64>()
        };
        let has_reached = |share: f64| {
            total(|t| t.snowflakes.ids) as f64 >= share * self.ids as f64
                && total(|t| t.faults.values().sum()) as f64 >= share * self.faults as f64
        };
        let started = Instant::now();
        for first in (0..SET_UPS.len()).step_by(AT_ONCE) {
            let share = (first + AT_ONCE).min(SET_UPS.len()) as f64 / SET_UPS.len() as f64;
            let is_over = || has_reached(share) || started.elapsed().as_secs() > self.max_seconds;
            std::thread::scope(|scope| {
                for (store, tally) in SET_UPS.into_iter().zip(&tallies).skip(first).take(AT_ONCE) {
                    scope.spawn(move || Arena::run(store, tally, self.plant, is_over));
                }
            });
        }

        println!(
            "| store | Snowflake IDs | segment numbers | repeats | without IDs | without numbers | faults |"
        );
        println!("| --- | --: | --: | --: | --: | --: | --- |");
        let mut passed = has_reached(1.0);
        for (store, tally) in SET_UPS.into_iter().zip(&tallies) {
            let Tally { snowflakes, segments, faults, panics, has_stopped } =
                &*tally.lock().unwrap();
            let faults = faults
                .iter()
                .map(|(fault, count)| format!("{count} {fault}"))
                .collect::<Vec<_>>()
                .join(", ");
            println!(
                "| {store} | {} | {} | {} | {} | {} | {faults} |",
                snowflakes.ids,
                segments.ids,
                snowflakes.repeats + segments.repeats,
                snowflakes.time_without_ids(),
                segments.time_without_ids()
            );
            if *has_stopped {
                eprintln!("{store} stopped for good");
            }
            passed &= *panics == 0
                && !has_stopped
                && [snowflakes, segments]
                    .iter()
                    .all(|series| series.ids > 0 && (series.repeats > 0) == self.plant);
        }
        let (ids, faults, panics) =
            (total(|t| t.snowflakes.ids), total(|t| t.faults.values().sum()), total(|t| t.panics));
        let verdict = if passed { "as expected" } else { "FAILED" };
        println!(
            "\n{ids} Snowflake IDs, {faults} faults and {panics} panics in {:.0?}: {verdict}",
            started.elapsed()
        );
        if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
