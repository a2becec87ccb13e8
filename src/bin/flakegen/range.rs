//! `flakegen range`

use std::io::{self, Write};

use clap::Args;

use crate::LayoutArg;
use crate::failure::{Failure, Outcome};
use crate::when::{Zone, system_time};

#[derive(Args)]
pub struct Range {
    #[command(flatten)]
    layout: LayoutArg,
    #[command(flatten)]
    zone: Zone,
    /// The start, like 2026-03-04, 2026-03-04T12:00+08:00, Unix seconds or milliseconds, or now
    from: String,
    /// The end, which is not included
    to: String,
}

impl Range {
    pub fn run(self) -> Outcome {
        let read = |name, text| {
            self.zone.read(text).map_err(|why| Failure::WrongCall(format!("{name}: {why}")))
        };
        let (from, to) = (read("FROM", &self.from)?, read("TO", &self.to)?);
        if to < from {
            return Err(Failure::WrongCall(format!("TO ({to}) is before FROM ({from})")));
        }
        let ids = self.layout.layout.id_range(system_time(from)..system_time(to));
        Ok(writeln!(io::stdout(), "{} {}", ids.start, ids.end)?)
    }
}
