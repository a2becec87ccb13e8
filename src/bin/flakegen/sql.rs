//! `flakegen sql`

use std::io::{self, Write};

use clap::{Args, ValueEnum};
use flakegen::Layout;

use crate::LayoutArg;
use crate::failure::{Failure, Outcome};
use crate::store::{self, StoreArg};

#[derive(Args)]
pub struct Sql {
    #[arg(value_enum, ignore_case = true)]
    dialect: Dialect,
    #[command(flatten)]
    layout: LayoutArg,
    /// For postgres: also define flakegen_next_id(), on this worker id, which nothing else may use
    #[arg(long, value_name = "N")]
    worker: Option<u64>,
    #[command(flatten)]
    store: StoreArg,
    /// The namespace in which to reserve that worker id [default: FLAKEGEN_NAMESPACE, or "default"]
    #[arg(long, requires = "worker")]
    namespace: Option<String>,
}

const NOTE: &str = "flakegen_next_id() in PostgreSQL";
/// The sequence has 64 bits, and needs room to count every connection past a full tick.
const MAX_TIME_BITS: u32 = 47;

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
        let wrong = |why: &str| Err(Failure::WrongCall(why.to_owned()));
        let script = match (self.dialect, self.worker) {
            (_, None) if self.store.settings.is_argument("store") => {
                return wrong("--store reserves the id that --worker gives");
            }
            (Dialect::Mysql, Some(_)) => return wrong("flakegen_next_id() is for postgres only"),
            (Dialect::Mysql, None) => include_str!("sql/mysql.sql").to_owned(),
            (Dialect::Postgres, None) => include_str!("sql/postgres.sql").to_owned(),
            (Dialect::Postgres, Some(worker)) => {
                include_str!("sql/postgres.sql").to_owned() + &self.next_id(&layout, worker)?
            }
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
        Ok(io::stdout().write_all(fill_in(script, &values).as_bytes())?)
    }

    /// The script of `flakegen_next_id()`, with what is particular to it filled in.
    fn next_id(&self, layout: &Layout, worker: u64) -> Result<String, Failure> {
        let (epoch, tick) = (layout.epoch_millis(), layout.tick().as_millis() as u64);
        let worker_bits = layout
            .compose(epoch, worker, 0)
            .map_err(|error| Failure::WrongCall(error.to_string()))?;
        if layout.time_bits() > MAX_TIME_BITS {
            let message =
                format!("flakegen_next_id() takes a layout with at most {MAX_TIME_BITS} time bits");
            return Err(Failure::WrongCall(message));
        }
        let used_until = self.reserve(layout, worker)?;
        let (half, count_bits) = (1_i64 << (layout.time_bits() - 1), 64 - layout.time_bits());
        let first_tick = used_until.saturating_sub(epoch).div_ceil(tick).max(1) as i64;
        let capacity = 1_u64 << layout.sequence_bits();
        let shift = layout.compose(epoch, 0, 1)?.get().trailing_zeros();
        let widths = [layout.time_bits(), layout.worker_bits(), layout.sequence_bits(), shift];
        let values = [
            ("{worker}", worker.to_string()),
            ("{worker_bits}", worker_bits.to_string()),
            ("{layout_bits}", format!("{widths:?}, epoch {epoch}, tick {tick}")),
            ("{half}", half.to_string()),
            ("{first_tick}", (first_tick - half).to_string()),
            ("{count_bits}", count_bits.to_string()),
            ("{count_mask}", ((1_u64 << count_bits) - 1).to_string()),
            ("{capacity}", capacity.to_string()),
            ("{start_mask}", (if shift == 0 { (capacity - 1) / 16 } else { 0 }).to_string()),
            ("{sequence_shift}", shift.to_string()),
        ];
        Ok(fill_in(include_str!("sql/postgres_next_id.sql").to_owned(), &values))
    }

    /// Returns the Unix millisecond before which leases may have used `worker`.
    fn reserve(&self, layout: &Layout, worker: u64) -> Result<u64, Failure> {
        if !self.store.is_given() && self.namespace.is_none() {
            return Ok(0);
        }
        let (store, namespace) = (self.store.open(true)?, store::namespace(self.namespace.clone()));
        if let Some(other) = store.layout(&namespace)?.filter(|other| other != layout) {
            return Err(Failure::Failed(format!(
                "namespace {namespace:?} has the layout {other}, not {layout}"
            )));
        }
        crate::workers::reserve(&store, &namespace, worker..worker + 1, NOTE)
    }
}

fn fill_in(script: String, values: &[(&str, String)]) -> String {
    values.iter().fold(script, |script, (name, value)| script.replace(name, value))
}
