//! Flags that are made from the library's table of settings.

use std::ops::{Deref, Range};

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use flakegen::{Setting, Settings, Topic};

use crate::failure::Failure;
use crate::human::pasted;

/// The text of such a flag. Its type tells it from a subcommand's own argument of the same name.
#[derive(Clone)]
struct Text(String);

/// The flags of the settings called `names`, for `#[command(args = flags::of(..))]`.
pub fn of(names: &[&str]) -> Vec<Arg> {
    Settings::ALL.iter().filter(|setting| names.contains(&setting.name)).map(flag).collect()
}

/// The flags that say where worker ids come from: the store, and every setting of a generator or its lease.
pub fn of_generator() -> Vec<Arg> {
    let own =
        Settings::ALL.iter().filter(|row| matches!(row.topic, Topic::Generator | Topic::Lease));
    of(&own.map(|row| row.name).chain(["store", "create"]).collect::<Vec<_>>())
}

/// `--store`, before or after the name of a subcommand's action.
pub fn global_store() -> impl Iterator<Item = Arg> {
    of(&["store"]).into_iter().map(|flag| flag.global(true))
}

pub fn parse_run(text: &str) -> Result<Range<u64>, &'static str> {
    pasted::parse_run(text).ok_or("expected A..B with B exclusive, as in 0..256")
}

fn flag(setting: &Setting) -> Arg {
    let default = match setting.default {
        "" => String::new(),
        default => format!(" [default: {default}]"),
    };
    let flag = Arg::new(setting.name)
        .long(&*setting.name.replace('_', "-").leak())
        .help(format!("{} [env: {}]{default}", setting.help, setting.variable()))
        .value_parser(|text: &str| Ok::<_, String>(Text(text.to_owned())));
    match setting.value_name() {
        // A time zone can be -05:00.
        Some(name) => flag.value_name(name).allow_hyphen_values(setting.name == "tz"),
        None => flag
            .value_name("BOOL")
            .num_args(..=1)
            .require_equals(true)
            .default_missing_value("true"),
    }
}

/// The `FLAKEGEN_*` variables, with the subcommand's flags laid over them. It adds no flag itself.
#[derive(Clone)]
pub struct Given(Settings);

impl Deref for Given {
    type Target = Settings;

    fn deref(&self) -> &Settings {
        &self.0
    }
}

impl FromArgMatches for Given {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let refuse = |error| clap::Error::raw(ErrorKind::ValueValidation, error);
        let mut settings = Settings::from_env().map_err(refuse)?;
        for setting in Settings::ALL {
            if let Ok(Some(Text(text))) = matches.try_get_one(setting.name) {
                settings = settings.set(setting.name, text).map_err(refuse)?;
            }
        }
        Ok(Self(settings))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Given {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}

/// Refuses a store's URL anywhere but after `--store`. It would be shown in a message, or stored as a name.
pub fn refuse_misplaced_url() -> Result<(), Failure> {
    let arguments: Vec<_> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
    // What `--find` passes over is never shown.
    if arguments.iter().any(|word| word == "--find")
        && arguments.get(1).is_some_and(|word| word == "decode")
    {
        return Ok(());
    }
    let is_misplaced = |pair: &[String]| {
        pair[0] != "--store" && !pair[1].starts_with("--store=") && pasted::holds_password(&pair[1])
    };
    match arguments.windows(2).position(is_misplaced) {
        None => Ok(()),
        Some(index) => Err(Failure::WrongCall(format!(
            "argument {} holds a password; give a store's URL with --store, or in FLAKEGEN_STORE",
            index + 1
        ))),
    }
}
