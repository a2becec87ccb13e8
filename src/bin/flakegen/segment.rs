//! `flakegen segment`

use std::io::{self, Write};

use clap::{Args, Subcommand};
use flakegen::{CounterRecord, Id, Settings, Store};

use crate::failure::{Failure, Outcome, warn};
use crate::flags::{self, Given};
use crate::form::FormatArgs;
use crate::output;

const FORM_FLAGS: [&str; 4] = ["format", "key_file", "scope", "prefix"];

#[derive(Args)]
#[command(args = flags::global_store())]
pub struct Segment {
    #[command(flatten)]
    given: Given,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Create a counter, unless it exists, and store its stride and skip
    ///
    /// With --start, a counter that has stopped goes on from that number, which must be above every one that is in
    /// use or in a running client's ranges.
    #[command(args = flags::of(&["start", "step", "stride", "offset", "skip_after_failover"]))]
    Create {
        #[command(flatten)]
        counter: CounterArg,
    },
    /// Show each counter's next number, step and skip, and whether it has stopped
    List {
        /// Print one JSON object a line instead of a table
        #[arg(long)]
        json: bool,
    },
    /// Print new numbers, one a line, taking no more from the counter than are printed
    #[command(args = flags::of(&["stride", "offset", "skip_after_failover", "tz"]))]
    #[command(args = flags::of(&["per", "period"]).into_iter().map(|flag| flag.conflicts_with_all(FORM_FLAGS)))]
    Draw(Draw),
    /// After a fail-over or a restore, advance the counters that have stopped, and let them go on
    Resume {
        /// A counter, which is resumed with its periods [default: all]
        name: Option<String>,
        /// How far to advance each: more than the numbers that it can have lost, with ranges that are not used yet
        #[arg(long, value_name = "N")]
        skip: u64,
    },
    /// Close a counter for good, after a move to another store, and print the first number not given out
    Retire {
        /// The counter's name
        name: String,
    },
}

#[derive(Args)]
struct CounterArg {
    /// The counter's name
    name: String,
    /// On Redis, a key that other programs INCR, to use instead of our own
    #[arg(long, value_name = "KEY")]
    redis_key: Option<String>,
    #[command(flatten)]
    settings: Given,
}

#[derive(Args)]
struct Draw {
    #[command(flatten)]
    counter: CounterArg,
    /// How many numbers to print
    #[arg(short = 'n', long, default_value_t = 1)]
    count: u64,
    /// For --per and --period, which print 20261229-0001: the fewest digits of a number [default: 4]
    #[arg(long, value_parser = clap::value_parser!(u8).range(..=19))]
    width: Option<u8>,
    #[command(flatten)]
    format: FormatArgs,
}

impl Segment {
    pub fn run(self) -> Outcome {
        // For any other action, a folder that is missing is a slip.
        let store = match self.action {
            Action::Create { .. } => Store::open(self.given.url()?)?,
            _ => Store::open_existing(self.given.url()?)?,
        };
        match self.action {
            Action::Create { counter: CounterArg { name, redis_key, settings } } => {
                Ok(settings.create_counter(&store, &name, redis_key.as_deref())?)
            }
            Action::List { json: true } => output::json_lines(store.counters()?.iter().map(object)),
            Action::List { json: false } => output::table(
                ["name", "next", "step", "skip", "state"],
                store.counters()?.iter().map(row),
            ),
            Action::Draw(draw) => draw.run(&store),
            Action::Resume { name, skip } => resume(&store, name.as_deref(), skip),
            Action::Retire { name } => retire(&store, &name),
        }
    }
}

impl Draw {
    fn run(self, store: &Store) -> Outcome {
        let CounterArg { name, redis_key, settings } = self.counter;
        // Ranges of one, so that the command wastes none.
        let settings: Settings = (*settings).clone().set("step", "1")?.set("max_step", "1")?;
        let (dated, period) = (settings.dated(store, &name)?, settings.text("period"));
        let refuse = |message: &str| Err(Failure::WrongCall(message.to_owned()));
        if dated.is_none() && period.is_none() {
            if self.width.is_some() {
                return refuse("--width needs --per or --period");
            }
        } else if redis_key.is_some() {
            return refuse("a --redis-key cannot start again in each period");
        }
        let width = self.width.unwrap_or(4).into();
        if let Some(dated) = dated {
            let numbers = dated.build()?;
            return output::stream(self.count, 1, |count, text| {
                for each in numbers.next_numbers(count)? {
                    writeln!(text, "{}-{:0width$}", each.period(), each.number())?;
                }
                Ok(())
            });
        }
        let (form, mut builder) = (self.format.form_to_write()?, settings.segments(store, &name));
        if let Some(key) = redis_key {
            builder = builder.redis_key(key);
        }
        let numbers = builder.build()?;
        let Some(period) = period else {
            return output::stream_ids(self.count, 1, &form, |ids| Ok(numbers.fill(ids)?));
        };
        output::stream(self.count, 1, |count, text| {
            let mut drawn = vec![Id::MIN; count];
            numbers.fill(&mut drawn)?;
            Ok(drawn
                .iter()
                .try_for_each(|each| writeln!(text, "{period}-{:0width$}", each.get()))?)
        })
    }
}

fn resume(store: &Store, name: Option<&str>, skip: u64) -> Outcome {
    let resumed = store.resume_counters(name, skip)?;
    if resumed.is_empty() {
        warn(
            "no counter in the store needed advancing, but any missing period that was waiting for a skip now \
             goes on; `segment create NAME --start N` raises any counter",
        );
    }
    Ok(resumed.iter().try_for_each(|name| writeln!(io::stdout(), "{name}"))?)
}

fn retire(store: &Store, name: &str) -> Outcome {
    writeln!(io::stdout(), "{}", store.retire_counter(name)?)?;
    let is_period = |other: &&String| other.rsplit_once('@').is_some_and(|parts| parts.0 == name);
    if let Some(latest) = store.counter_names()?.iter().rfind(is_period) {
        warn(format!(
            "no new period starts, but that number is not a period's; retire the present one too, such as {latest:?}"
        ));
    }
    Ok(())
}

fn problem(counter: &CounterRecord) -> Option<String> {
    let problem = || counter.error().map_or("negative".to_owned(), ToString::to_string);
    counter.next_number().is_none().then(problem)
}

fn row(counter: &CounterRecord) -> [String; 5] {
    fn or_dash(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| value.to_string())
    }
    let state = if counter.is_stopped() { "stopped" } else { "ok" };
    [
        counter.name().to_owned(),
        or_dash(counter.next_number()),
        or_dash(counter.step()),
        or_dash(counter.skip_after_failover()),
        problem(counter).unwrap_or(state.to_owned()),
    ]
}

/// The next number and the skip are strings, as an ID is, since JavaScript would round them.
fn object(counter: &CounterRecord) -> serde_json::Value {
    let text = |number: Option<u64>| number.map(|number| number.to_string());
    serde_json::json!({
        "name": counter.name(),
        "next": text(counter.next_number()),
        "step": counter.step(),
        "skip": text(counter.skip_after_failover()),
        "stopped": counter.is_stopped(),
        "error": problem(counter),
    })
}
