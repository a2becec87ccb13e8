//! `flakegen sql`

use std::io::{self, Write};
use std::time::Duration;

use clap::{Args, ValueEnum};
use flakegen::Layout;

use crate::failure::{Failure, Outcome};
use crate::flags::{self, Given};
use crate::human::date::Date;
use crate::when::now_millis;

#[derive(Args)]
#[command(args = flags::of(&["layout", "store", "namespace", "create"]))]
pub struct Sql {
    #[arg(value_enum, ignore_case = true)]
    dialect: Dialect,
    /// For postgres: also define flakegen_next_id(), on this worker id, which nothing else may use;
    /// it is reserved in the store, if there is one
    #[arg(long, value_name = "N")]
    worker: Option<u64>,
    #[command(flatten)]
    given: Given,
}

const NOTE: &str = "flakegen_next_id() in PostgreSQL";
/// The sequence has 63 bits, and needs room to count every connection past a full tick.
const MAX_TIME_BITS: u32 = 47;
/// A call may have to wait for the next tick.
const MAX_TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, ValueEnum)]
enum Dialect {
    #[value(alias = "postgresql")]
    Postgres,
    #[value(alias = "mariadb")]
    Mysql,
}

/// The placeholders of a script, each with its text. A text may hold the placeholders after it.
type Values = Vec<(&'static str, String)>;

impl Sql {
    pub fn run(self) -> Outcome {
        let layout = self.given.layout();
        let wrong = |why: &str| Err(Failure::WrongCall(why.to_owned()));
        let (script, mut values) = match (self.dialect, self.worker) {
            (_, None) if self.given.is_argument("store") || self.given.is_argument("namespace") => {
                return wrong("--store and --namespace reserve the id that --worker gives");
            }
            (Dialect::Mysql, Some(_)) => return wrong("flakegen_next_id() is for postgres only"),
            (Dialect::Mysql, None) => (include_str!("sql/mysql.sql"), Vec::new()),
            (Dialect::Postgres, None) => (
                include_str!("sql/postgres.sql"),
                vec![("{reserved}", String::new()), ("{next_id}", String::new())],
            ),
            (Dialect::Postgres, Some(worker)) => {
                (include_str!("sql/postgres.sql"), self.next_id_values(&layout, worker)?)
            }
        };
        values.extend(layout_values(&layout));
        let fill_in = |script: String, (name, value): &(&str, String)| script.replace(name, value);
        Ok(io::stdout().write_all(values.iter().fold(script.to_owned(), fill_in).as_bytes())?)
    }

    fn next_id_values(&self, layout: &Layout, worker: u64) -> Result<Values, Failure> {
        let (epoch, tick) = (layout.epoch_millis(), layout.tick().as_millis() as u64);
        let worker_bits = layout
            .compose(epoch, worker, 0)
            .map_err(|error| Failure::WrongCall(error.to_string()))?;
        if layout.time_bits() > MAX_TIME_BITS || layout.tick() > MAX_TICK {
            return Err(Failure::WrongCall(format!(
                "flakegen_next_id() takes a layout with at most {MAX_TIME_BITS} time bits, and a \
                 tick of at most {MAX_TICK:?}"
            )));
        }
        let (reserved, used_until) = match self.reserve(layout, worker)? {
            Reservation::New { used_until } => ("", used_until),
            Reservation::Earlier => (include_str!("sql/postgres_reserved.sql"), 0),
        };
        let first_tick = used_until.saturating_sub(epoch).div_ceil(tick);
        let count_bits = 63 - layout.time_bits();
        // Half of the counts are left for calls that find the tick full.
        let capacity = 1_u64 << layout.sequence_bits().min(count_bits - 1).min(32);
        Ok(vec![
            ("{reserved}", reserved.to_owned()),
            ("{next_id}", include_str!("sql/postgres_next_id.sql").to_owned()),
            ("{label}", "worker {worker} of {layout_bits}".to_owned()),
            ("{worker}", worker.to_string()),
            ("{next_worker}", (worker + 1).to_string()),
            ("{worker_bits}", worker_bits.to_string()),
            ("{used_until}", (first_tick * tick * 1000).to_string()),
            ("{tick_micros}", (tick * 1000).to_string()),
            ("{ticks_in_second}", (1000 / tick).to_string()),
            ("{count_bits}", count_bits.to_string()),
            ("{count_mask}", ((1_u64 << count_bits) - 1).to_string()),
            ("{capacity}", capacity.to_string()),
        ])
    }

    fn reserve(&self, layout: &Layout, worker: u64) -> Result<Reservation, Failure> {
        if self.given.text("store").is_none() && !self.given.is_argument("namespace") {
            return Ok(Reservation::New { used_until: 0 });
        }
        let (store, namespace) = (self.given.store()?, self.given.namespace());
        match self.given.creates() {
            true => _ = store.create_namespace(namespace, *layout)?,
            false => store.check_namespace(namespace, *layout)?,
        }
        // No other run has this note, so of several at once only one makes the reservation.
        let note = format!("{NOTE}, by pid {} at {}", std::process::id(), Date(now_millis()));
        match store.reserve_workers(namespace, worker..worker + 1, &note) {
            Ok(used_until) => Ok(Reservation::New { used_until }),
            Err(error) => {
                let records = store.workers(namespace)?;
                let record = records.iter().find(|record| record.worker() == worker);
                match record.and_then(|record| record.reservation()) {
                    Some(other) if other.starts_with(NOTE) && other != note => {
                        Ok(Reservation::Earlier)
                    }
                    _ => Err(error.into()),
                }
            }
        }
    }
}

enum Reservation {
    /// No database has the worker id. Leases may have used it before this Unix millisecond.
    New { used_until: u64 },
    /// An earlier run reserved it, and only the script can tell whether for the same database.
    Earlier,
}

fn layout_values(layout: &Layout) -> Values {
    let (epoch, tick) = (layout.epoch_millis(), layout.tick().as_millis());
    let time_shift = layout.worker_bits() + layout.sequence_bits();
    let shift_of = |worker, sequence| {
        layout.compose(epoch, worker, sequence).map_or(0, |id| id.get().trailing_zeros())
    };
    let widths = [layout.time_bits(), layout.worker_bits(), layout.sequence_bits(), shift_of(0, 1)];
    vec![
        ("{layout}", layout.to_string()),
        // Databases keep this text and compare it, so its form must not change.
        ("{layout_bits}", format!("{widths:?}, epoch {epoch}, tick {tick}")),
        ("{epoch}", epoch.to_string()),
        ("{tick}", tick.to_string()),
        ("{ticks}", (1_u64 << layout.time_bits()).to_string()),
        ("{time_shift}", time_shift.to_string()),
        ("{tick_size}", (1_u64 << time_shift).to_string()),
        ("{worker_shift}", shift_of(1, 0).to_string()),
        ("{worker_mask}", ((1_u64 << layout.worker_bits()) - 1).to_string()),
        ("{sequence_shift}", shift_of(0, 1).to_string()),
    ]
}
