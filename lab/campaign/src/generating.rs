//! One process of the campaign. It reports each ID that it is given, as `FIRST COUNT` lines, and
//! sets its wall clock's offset to each number that it reads, or for a moment to a day.

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueEnum};
use flakegen::{Clock, Error, Generator, Id, Lease, Segments, Store};

use crate::wall_clock;

pub const TTL: Duration = Duration::from_millis(400);
pub const LONG_TTL: Duration = Duration::from_millis(700);
pub const GLITCH: Duration = Duration::from_millis(300);
pub const BATCH: usize = 2_500;

#[derive(Args)]
pub struct Settings {
    #[arg(value_enum)]
    kind: Kind,
    name: String,
    #[arg(allow_negative_numbers = true)]
    offset_millis: i64,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Kind {
    Precise,
    Coarse,
    Sharded,
    Segment,
    /// Through `flakegen serve`, which keeps the true time.
    Served,
}

impl Settings {
    pub fn run(self) -> ExitCode {
        wall_clock::set_offset(self.offset_millis);
        std::thread::spawn(|| {
            for line in std::io::stdin().lines().map(Result::unwrap) {
                if line == "glitch" {
                    wall_clock::set_offset(86_400_000);
                    std::thread::sleep(GLITCH);
                }
                wall_clock::set_offset(line.parse().unwrap_or(0));
            }
            std::process::exit(0);
        });
        // A start that is refused is an outcome like any other; the campaign starts another.
        self.generate().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    fn generate(&self) -> Result<(), Error> {
        let store = Store::open(&std::env::var("FLAKEGEN_STORE").unwrap())?;
        // Fewer worker ids than the processes would like, so that they change hands all the time.
        let lease =
            Lease::new(&store, &self.name).create(true).pool(0..4).scatter(fastrand::bool());
        let builder =
            Generator::builder().lease(lease.ttl(fastrand::choice([TTL, TTL, LONG_TTL]).unwrap()));
        match self.kind {
            Kind::Precise => builder.build().map(|ids| report(|| ids.next_id())),
            Kind::Coarse => {
                builder.clock(Clock::coarse()).build().map(|ids| report(|| ids.next_id()))
            }
            Kind::Sharded => builder.build_sharded(1).map(|ids| {
                std::thread::scope(|scope| {
                    (0..2).for_each(|_| _ = scope.spawn(|| report(|| ids.next_id())))
                });
            }),
            Kind::Served => {
                crate::served::relay(&self.name).ok();
                Ok(())
            }
            Kind::Segment => {
                let builder = Segments::builder(&store, &self.name).create(true).max_step(100_000);
                let numbers = builder.skip_after_failover(10_000_000_000).build()?;
                report(|| numbers.next_id());
                Ok(())
            }
        }
    }
}

/// Each batch is long enough to overlap that of any other holder of the same cell.
pub fn report<E>(mut next: impl FnMut() -> Result<Id, E>) {
    let (mut batch, mut text) = (Vec::new(), String::new());
    loop {
        batch.extend((0..BATCH).map_while(|_| next().ok()).map(u64::from));
        for run in batch.chunk_by(|a, b| a + 1 == *b) {
            writeln!(text, "{} {}", run[0], run.len()).unwrap();
        }
        if std::io::stdout().write_all(text.as_bytes()).is_err() {
            return;
        }
        batch.clear();
        text.clear();
        std::thread::sleep(Duration::from_millis(1));
    }
}
