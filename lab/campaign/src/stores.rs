//! Several generating processes on each set-up, with a fault every few tenths of a second.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Instant;

use clap::Args;

use crate::arena::{Arena, Tally};
use crate::server::SET_UPS;

/// How many set-ups run side by side. More would starve each other of CPU.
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
    /// Plant a bug: split the processes between two namespaces and two counters, and keep the twins'
    /// words private. The run then succeeds only if the checker finds repeats everywhere
    #[arg(long)]
    plant: bool,
    /// Run only these set-ups, by their names in the table
    #[arg(long)]
    only: Vec<String>,
}

impl Goals {
    pub fn run(&self) -> ExitCode {
        let is_wanted = |name: &&str| self.only.is_empty() || self.only.iter().any(|it| it == name);
        let set_ups: Vec<_> = SET_UPS.into_iter().filter(is_wanted).collect();
        let tallies = set_ups.iter().map(|_| Mutex::<Tally>::default()).collect::<Vec<_>>();
        let total = |count: fn(&Tally) -> u64| {
            tallies.iter().map(|tally| count(&tally.lock().unwrap())).sum::<u64>()
        };
        let has_reached = |share: f64| {
            total(|t| t.snowflakes.ids) as f64 >= share * self.ids as f64
                && total(|t| t.faults.values().sum()) as f64 >= share * self.faults as f64
        };
        let started = Instant::now();
        for first in (0..set_ups.len()).step_by(AT_ONCE) {
            let share = (first + AT_ONCE).min(set_ups.len()) as f64 / set_ups.len() as f64;
            let is_over = || has_reached(share) || started.elapsed().as_secs() > self.max_seconds;
            std::thread::scope(|scope| {
                for (store, tally) in set_ups.iter().zip(&tallies).skip(first).take(AT_ONCE) {
                    scope.spawn(move || Arena::run(store, tally, self.plant, is_over));
                }
            });
        }

        println!("| set-up | Snowflake IDs | counter's numbers | faults | repeats | without IDs |");
        println!("| --- | --: | --: | --: | --: | --: |");
        let (mut all_faults, mut problems) = (BTreeMap::<_, u64>::new(), Vec::new());
        for (name, tally) in set_ups.iter().zip(&tallies) {
            let Tally { snowflakes, numbers, faults, failures } = &*tally.lock().unwrap();
            println!(
                "| {name} | {} | {} | {} | {} | {} |",
                snowflakes.ids,
                numbers.ids,
                faults.values().sum::<u64>(),
                snowflakes.repeats + numbers.repeats,
                snowflakes.time_without_ids(),
            );
            faults
                .iter()
                .for_each(|(fault, count)| *all_faults.entry(*fault).or_default() += count);
            problems.extend(failures.iter().map(|failure| format!("{name}: {failure}")));
            // A series with no ID at all is among the failures, and twins have no counter.
            for (what, series) in [("IDs", snowflakes), ("numbers", numbers)] {
                if series.ids > 0 && (series.repeats > 0) != self.plant {
                    problems
                        .push(format!("{name}: {} {what} repeated; {faults:?}", series.repeats));
                }
            }
        }
        let list: Vec<_> =
            all_faults.iter().map(|(fault, count)| format!("{count} {fault}")).collect();
        println!("\n{}", list.join(", "));
        problems.extend((!has_reached(1.0)).then(|| "the time ran out".to_owned()));
        problems.iter().for_each(|problem| eprintln!("{problem}"));
        let passed = problems.is_empty();
        println!(
            "\n{} Snowflake IDs, {} numbers and {} faults in {:.0?}: {}",
            total(|t| t.snowflakes.ids),
            total(|t| t.numbers.ids),
            total(|t| t.faults.values().sum()),
            started.elapsed(),
            if passed { "as expected" } else { "FAILED" }
        );
        if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}
