//! `flakegen segment`

use std::io::{self, Write};

use clap::{Args, Subcommand, ValueEnum};
use flakegen::{CounterRecord, Period, Segments, SegmentsBuilder, Store};

use crate::failure::{Outcome, warn};
use crate::form::FormatArgs;
use crate::output;
use crate::store::StoreArg;

#[derive(Args)]
pub struct Segment {
    #[command(flatten)]
    store: StoreArg,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create a counter, unless it exists
    Create {
        #[command(flatten)]
        counter: CounterArg,
        /// The first number; an existing counter that is lower is advanced to it [default: 1]
        #[arg(long)]
        start: Option<u64>,
        /// For a new counter: how many numbers a client loads at a time, at least [default: 1000]
        #[arg(long)]
        step: Option<u64>,
    },
    /// Show each counter's next number and step
    List {
        /// Print one JSON object a line instead of a table
        #[arg(long)]
        json: bool,
    },
    /// Print new numbers, one a line, taking no more from the counter than are printed
    Draw {
        #[command(flatten)]
        counter: CounterArg,
        /// How many numbers to print
        #[arg(short = 'n', long, default_value_t = 1)]
        count: u64,
        /// Skip this many numbers if the counter is found on another server after a fail-over
        #[arg(long, value_name = "COUNT")]
        skip_after_failover: Option<u64>,
        /// Start again at 1 in each such period, and print it first: 20261229-0001
        #[arg(long, value_enum, ignore_case = true, conflicts_with_all = ["format", "key_file", "scope", "prefix"])]
        per: Option<Per>,
        /// For --per: the time zone, like Europe/Berlin or +08:00 [default: UTC]
        #[arg(long, value_name = "ZONE", requires = "per", allow_hyphen_values = true)]
        tz: Option<String>,
        /// For --per: the fewest digits of a number
        #[arg(long, requires = "per", default_value_t = 4, value_parser = clap::value_parser!(u8).range(..=19))]
        width: u8,
        #[command(flatten)]
        format: FormatArgs,
    },
    /// Close a counter for good, after a move to another store, and print the first number not given out
    Retire {
        /// The counter's name
        name: String,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Per {
    Day,
    Month,
    Year,
}

#[derive(Args)]
struct CounterArg {
    /// The counter's name
    name: String,
    /// On Redis, a key that other programs INCR, to use instead of our own
    #[arg(long, value_name = "KEY")]
    redis_key: Option<String>,
    /// Only the numbers with `number % stride == offset`; a counter keeps those that `create` is given
    #[arg(long)]
    stride: Option<u64>,
    /// See --stride [default: 0]
    #[arg(long)]
    offset: Option<u64>,
}

impl CounterArg {
    /// Without prefetch, so that the command wastes no range.
    fn builder(self, store: &Store) -> SegmentsBuilder {
        let builder = Segments::builder(store, self.name).prefetch(false);
        let builder = self.stride.into_iter().fold(builder, SegmentsBuilder::stride);
        let builder = self.offset.into_iter().fold(builder, SegmentsBuilder::offset);
        self.redis_key.into_iter().fold(builder, SegmentsBuilder::redis_key)
    }
}

impl Segment {
    pub fn run(self) -> Outcome {
        let store = self.store.open(matches!(self.action, Action::Create { .. }))?;
        match self.action {
            Action::Create { counter, start, step } => {
                let builder =
                    start.into_iter().fold(counter.builder(&store), SegmentsBuilder::start);
                step.into_iter()
                    .fold(builder, SegmentsBuilder::step)
                    .create(true)
                    .fix_stride(true)
                    .build()?;
                Ok(())
            }
            Action::List { json: true } => output::json_lines(store.counters()?.iter().map(object)),
            Action::List { json: false } => {
                output::table(["name", "next", "step"], store.counters()?.iter().map(row))
            }
            Action::Draw { counter, count, skip_after_failover, per, tz, width, format } => {
                let (form, builder) = (format.form_to_write()?, counter.builder(&store).step(1));
                let builder = skip_after_failover
                    .into_iter()
                    .fold(builder, SegmentsBuilder::skip_after_failover);
                if let Some(per) = per {
                    return draw_dated(builder, per, tz, count, width.into());
                }
                let numbers = builder.build()?;
                output::stream_ids(count, 1, &form, |ids| Ok(numbers.fill(ids)?))
            }
            Action::Retire { name } => {
                writeln!(io::stdout(), "{}", store.retire_counter(&name)?)?;
                let is_period =
                    |other: &&String| other.rsplit_once('@').is_some_and(|parts| parts.0 == name);
                if let Some(latest) = store.counter_names()?.iter().rfind(is_period) {
                    warn(format!(
                        "no new period starts, but that number is not a period's; retire the present one too, such as {latest:?}"
                    ));
                }
                Ok(())
            }
        }
    }
}

fn draw_dated(
    counter: SegmentsBuilder,
    per: Per,
    zone: Option<String>,
    count: u64,
    width: usize,
) -> Outcome {
    let builder = counter.per(match per {
        Per::Day => Period::Day,
        Per::Month => Period::Month,
        Per::Year => Period::Year,
    });
    let numbers = zone.into_iter().fold(builder, |builder, zone| builder.zone(zone)).build()?;
    output::stream(count, 1, |count, text| {
        for each in numbers.next_numbers(count)? {
            writeln!(text, "{}-{:0width$}", each.period(), each.number())?;
        }
        Ok(())
    })
}

fn row(counter: &CounterRecord) -> [String; 3] {
    let problem = || counter.error().map_or("negative".to_owned(), ToString::to_string);
    let next = counter.next_number().map_or_else(problem, |next| next.to_string());
    [
        counter.name().to_owned(),
        next,
        counter.step().map_or("-".to_owned(), |step| step.to_string()),
    ]
}

/// The next number is a string, as an ID is, since JavaScript would round it.
fn object(counter: &CounterRecord) -> serde_json::Value {
    let next = counter.next_number().map(|next| next.to_string());
    let error = next.is_none().then(|| row(counter)[1].clone());
    serde_json::json!({"name": counter.name(), "next": next, "step": counter.step(), "error": error})
}
