//! `flakegen sql`

use std::io::{self, Write};

use clap::{Args, ValueEnum};

use crate::LayoutArg;
use crate::failure::Outcome;

#[derive(Args)]
pub struct Sql {
    #[arg(value_enum, ignore_case = true)]
    dialect: Dialect,
    #[command(flatten)]
    layout: LayoutArg,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
}

impl Sql {
    pub fn run(self) -> Outcome {
        let layout = self.layout.layout;
        let (epoch, tick) = (layout.epoch_millis(), layout.tick().as_millis());
        let time_shift = layout.worker_bits() + layout.sequence_bits();
        let worker_shift = layout.compose(epoch, 1, 0).map_or(0, |id| id.get().trailing_zeros());
        let script = match self.dialect {
            Dialect::Postgres => include_str!("sql/postgres.sql"),
            Dialect::Mysql => include_str!("sql/mysql.sql"),
        };
        let values = [
            ("{layout}", layout.to_string()),
            ("{epoch}", epoch.to_string()),
            ("{tick}", tick.to_string()),
            ("{ticks}", (1_u64 << layout.time_bits()).to_string()),
            ("{time_shift}", time_shift.to_string()),
            ("{tick_size}", (1_u64 << time_shift).to_string()),
            ("{worker_shift}", worker_shift.to_string()),
            ("{worker_mask}", ((1_u64 << layout.worker_bits()) - 1).to_string()),
        ];
        let script = values
            .iter()
            .fold(script.to_owned(), |script, (name, value)| script.replace(name, value));
        Ok(io::stdout().write_all(script.as_bytes())?)
    }
}
