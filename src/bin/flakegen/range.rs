//! `flakegen range`

use std::io::{self, Write};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use clap::Args;
use jiff::Timestamp;

use crate::failure::{Failure, Outcome};
use crate::{LayoutArg, date, pasted};

#[derive(Args)]
pub struct Range {
    #[command(flatten)]
    layout: LayoutArg,
    /// The start, like 2026-03-04 or 2026-03-04T12:00+08:00; without an offset it is UTC
    #[arg(value_parser = parse_date)]
    from: Timestamp,
    /// The end, which is not included
    #[arg(value_parser = parse_date)]
    to: Timestamp,
}

impl Range {
    pub fn run(self) -> Outcome {
        let Self { layout, from, to } = self;
        if to < from {
            return Err(Failure::WrongCall(format!("TO ({to}) is before FROM ({from})")));
        }
        let ids = layout.layout.id_range(system_time(from)..system_time(to));
        Ok(writeln!(io::stdout(), "{} {}", ids.start, ids.end)?)
    }
}

fn parse_date(text: &str) -> Result<Timestamp, String> {
    date::parse(pasted::trim(text))
}

/// No layout starts before 1970, so an earlier date gives the same range as 1970 does.
fn system_time(time: Timestamp) -> SystemTime {
    UNIX_EPOCH + Duration::try_from(time.as_duration()).unwrap_or_default()
}
