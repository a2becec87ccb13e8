//! Settings as text, for every front end: variables, the command's flags, Python's keywords and C's text.
//!
//! `table.rs` defines each setting, this file collects their values, and `build.rs` puts them to use.

mod build;
mod form;
mod table;

use std::collections::BTreeMap;
use std::fmt;

pub use form::Form;
use table::TABLE;
pub use table::{Setting, Topic};

use crate::error::{Error, Quoted, Result};
use crate::human::pasted;

/// Settings by name, from the `FLAKEGEN_*` variables and from arguments, which win over them.
///
/// The names, defaults and variables are the same in Rust, Python, C, the command and the server.
/// `docs/settings.md` has the table.
///
/// ```
/// let settings = flakegen::Settings::from_env()?.set("worker", "7")?;
/// let ids = settings.generator()?;
/// assert_eq!(ids.layout().decode(ids.next_id()?).worker(), 7);
/// # Ok::<(), flakegen::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Settings(BTreeMap<&'static str, Given>);

/// What one setting was given.
#[derive(Clone)]
struct Given {
    /// It has passed its setting's check.
    text: String,
    /// A variable is for all programs of a deployment, so it may be of no use to this one. An argument
    /// that is of no use is a mistake.
    is_argument: bool,
}

impl Settings {
    /// Every setting that there is.
    pub const ALL: &[Setting] = TABLE;

    /// Reads the `FLAKEGEN_*` variables. One that is empty counts as not set.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) for a bad value, or for a variable whose name is
    /// one slip of the hand away from a setting's. Other names are left alone: Kubernetes, for one, sets
    /// `FLAKEGEN_PORT` beside a service called flakegen.
    pub fn from_env() -> Result<Self> {
        let mut settings = Self::default();
        // Bare wasm has no environment, and panics when it is asked for one.
        if crate::sys::require_os().is_err() {
            return Ok(settings);
        }
        for (variable, text) in std::env::vars_os() {
            let Some(variable) = variable.to_str() else { continue };
            let Some(name) = variable.strip_prefix("FLAKEGEN_") else { continue };
            let Some(setting) = closest(name) else { continue };
            let refuse = |problem: String| Error::config(format!("{variable}: {problem}"));
            if variable != setting.variable() {
                return Err(refuse(format!("unknown; did you mean {}?", setting.variable())));
            }
            let text = text.to_str().ok_or_else(|| refuse("not valid UTF-8".to_owned()))?;
            if !pasted::trim(text).is_empty() {
                settings.insert(setting, text, false).map_err(refuse)?;
            }
        }
        Ok(settings)
    }

    /// Gives one setting as an argument, such as `set("ttl", "2m")`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig) for an unknown name or a bad value.
    pub fn set(mut self, name: &str, text: &str) -> Result<Self> {
        let Some(setting) = TABLE.iter().find(|setting| setting.name == name) else {
            let names: Vec<_> = TABLE.iter().map(|setting| setting.name).collect();
            let (name, names) = (Quoted(name), names.join(", "));
            return Err(Error::config(format!("unknown setting {name}: the settings are {names}")));
        };
        // These two are one choice, so an argument for either wins over the variable of the other.
        if matches!(name, "worker" | "workers") {
            self.0.retain(|name, given| given.is_argument || !name.starts_with("worker"));
        }
        self.insert(setting, text, true).map_err(|why| Error::config(format!("{name}: {why}")))?;
        Ok(self)
    }

    /// Gives several as arguments, such as `namespace=orders ttl=2m`. Spaces or line ends stand between them,
    /// and a value that holds a space is in double quotes.
    ///
    /// # Errors
    ///
    /// As for [`set`](Self::set), and if the text has another shape.
    pub fn set_all(mut self, text: &str) -> Result<Self> {
        // The text is not shown, since a word without a name may be a password or a key.
        let misshapen = || {
            Error::config(
                "settings are NAME=VALUE with spaces between them, and a value with a space is in double quotes",
            )
        };
        let mut rest = text.trim_start_matches('\u{feff}').trim();
        while !rest.is_empty() {
            let (name, after) = rest.split_once('=').ok_or_else(misshapen)?;
            if !name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(&byte)) {
                return Err(misshapen());
            }
            let (value, after) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(misshapen)?,
                None => after.split_once(char::is_whitespace).unwrap_or((after, "")),
            };
            (self, rest) = (self.set(name, value)?, after.trim_start());
        }
        Ok(self)
    }

    /// The text that the setting `name` was given, by an argument or a variable.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|given| given.text.as_str())
    }

    /// Whether the setting `name` was given as an argument.
    pub fn is_argument(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|given| given.is_argument)
    }

    /// Refuses the arguments that are about none of `topics`, as having no meaning for `what`.
    ///
    /// # Errors
    ///
    /// [`InvalidConfig`](crate::ErrorKind::InvalidConfig), with the name of the first.
    pub fn allow_only(&self, topics: &[Topic], what: &str) -> Result<()> {
        let mut others = TABLE.iter().filter(|setting| !topics.contains(&setting.topic));
        match others.find(|setting| self.is_argument(setting.name)) {
            Some(other) => Err(Error::config(format!("{} cannot be used with {what}", other.name))),
            None => Ok(()),
        }
    }

    fn insert(
        &mut self,
        setting: &Setting,
        text: &str,
        is_argument: bool,
    ) -> std::result::Result<(), String> {
        let text = pasted::trim(text).to_owned();
        setting.check(&text)?;
        self.0.insert(setting.name, Given { text, is_argument });
        Ok(())
    }
}

/// The setting that `name` spells in any case, with at most one letter added, dropped, changed or moved by one.
fn closest(name: &str) -> Option<&'static Setting> {
    let name = name.to_ascii_lowercase();
    let is_one_slip_away = |setting: &&Setting| {
        let (mut ours, mut theirs) = (setting.name.as_bytes(), name.as_bytes());
        while let ([a, our_rest @ ..], [b, their_rest @ ..]) = (ours, theirs)
            && a == b
        {
            (ours, theirs) = (our_rest, their_rest);
        }
        while let ([our_rest @ .., a], [their_rest @ .., b]) = (ours, theirs)
            && a == b
        {
            (ours, theirs) = (our_rest, their_rest);
        }
        match (ours, theirs) {
            ([] | [_], [] | [_]) => true,
            ([a, b], [c, d]) => (a, b) == (d, c),
            _ => false,
        }
    };
    let exact = TABLE.iter().find(|setting| setting.name == name);
    exact.or_else(|| TABLE.iter().find(is_one_slip_away))
}

/// Shows what was given, but for the store's URL and the key.
impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        for setting in TABLE {
            if let Some(text) = self.text(setting.name) {
                fields.field(setting.name, &if setting.is_secret() { "(hidden)" } else { text });
            }
        }
        fields.finish()
    }
}
