//! Flags that are made from the library's table of settings.

use std::ops::Deref;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use flakegen::{Setting, Settings};

/// The text of such a flag. Its type tells it from a subcommand's own argument of the same name.
#[derive(Clone)]
struct Text(String);

/// The flags of the settings called `names`, for `#[command(args = flags::of(..))]`.
pub fn of(names: &[&str]) -> Vec<Arg> {
    Settings::ALL.iter().filter(|setting| names.contains(&setting.name)).map(flag).collect()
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
