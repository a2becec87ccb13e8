//! `flakegen segment`

use clap::{Args, Subcommand};
use flakegen::{CounterRecord, Segments, SegmentsBuilder, Store};

use crate::failure::Outcome;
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
        /// Print only numbers with `number % stride == offset`
        #[arg(long, default_value_t = 1)]
        stride: u64,
        /// Skip this many numbers if the counter is found on another server after a fail-over
        #[arg(long, value_name = "COUNT")]
        skip_after_failover: Option<u64>,
        /// See --stride
        #[arg(long, default_value_t = 0)]
        offset: u64,
        #[command(flatten)]
        format: FormatArgs,
    },
}

#[derive(Args)]
struct CounterArg {
    /// The counter's name
    name: String,
    /// On Redis, a key that other programs INCR, to use instead of our own
    #[arg(long, value_name = "KEY")]
    redis_key: Option<String>,
}

impl CounterArg {
    /// Without prefetch, so that the command wastes no range.
    fn builder(self, store: &Store) -> SegmentsBuilder {
        let builder = Segments::builder(store, self.name).prefetch(false);
        self.redis_key.into_iter().fold(builder, SegmentsBuilder::redis_key)
    }
}

impl Segment {
    pub fn run(self) -> Outcome {
        let store = self.store.open()?;
        match self.action {
            Action::Create { counter, start, step } => {
                let builder =
                    start.into_iter().fold(counter.builder(&store), SegmentsBuilder::start);
                step.into_iter().fold(builder, SegmentsBuilder::step).create(true).build()?;
                Ok(())
            }
            Action::List { json: true } => output::json_lines(store.counters()?.iter().map(object)),
            Action::List { json: false } => {
                output::table(["name", "next", "step"], store.counters()?.iter().map(row))
            }
            Action::Draw { counter, count, stride, offset, skip_after_failover, format } => {
                let form = format.form()?;
                let builder = counter.builder(&store).step(1).stride(stride).offset(offset);
                let numbers = skip_after_failover
                    .into_iter()
                    .fold(builder, SegmentsBuilder::skip_after_failover)
                    .build()?;
                output::stream_ids(count, 1, &form, |ids| Ok(numbers.fill(ids)?))
            }
        }
    }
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
