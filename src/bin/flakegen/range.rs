//! `flakegen range`

use std::io::{self, Write};

use clap::Args;

use crate::failure::{Failure, Outcome, warn};
use crate::flags::{self, Given};
use crate::when::{Zone, system_time};

#[derive(Args)]
#[command(args = flags::of(&["layout"]))]
pub struct Range {
    #[command(flatten)]
    given: Given,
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
        let layout = self.given.layout();
        let ids = layout.id_range(system_time(from)..system_time(to));
        if to.as_millisecond() < layout.epoch_millis() as i64
            || from.as_millisecond() >= layout.end_millis().try_into().unwrap_or(i64::MAX)
        {
            let [start, end] =
                [layout.epoch_millis(), layout.end_millis()].map(|millis| self.zone.show(millis));
            warn(format!("the range is empty, since this layout runs from {start} to {end}"));
        }
        Ok(writeln!(io::stdout(), "{} {}", ids.start, ids.end)?)
    }
}
