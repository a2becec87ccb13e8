//! The one list of settings. `docs/settings.md` shows it, and a test keeps the two alike.

use crate::error::Quoted;
use crate::human::{date, pasted};
use crate::layout::Layout;

/// One row of the table of [`Settings`](super::Settings), from which a front end makes its flag or keyword.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its name in `snake_case`. A flag has `-` for each `_`.
    pub name: &'static str,
    /// What it has a say in.
    pub topic: Topic,
    /// What holds when it is not given, for people to read. Empty if nothing does.
    pub default: &'static str,
    /// One line of help.
    pub help: &'static str,
    pub(super) kind: Kind,
}

/// What a [`Setting`] has a say in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Topic {
    /// Generators and counters alike.
    General,
    /// Every generator.
    Generator,
    /// A generator that leases its worker id.
    Lease,
    /// Counters.
    Counter,
    /// The text forms that hide an ID.
    Form,
}

/// How a setting's text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Switch,
    Number,
    Workers,
    Time,
    Layout,
    Name,
    Url,
    Keys,
}

const fn row(
    name: &'static str,
    topic: Topic,
    kind: Kind,
    default: &'static str,
    help: &'static str,
) -> Setting {
    Setting { name, topic, default, help, kind }
}

#[rustfmt::skip]
pub(super) const TABLE: &[Setting] = &[
    row("store", Topic::General, Kind::Url, "",
        "Where processes agree: file:DIR, postgres://, mysql://, redis://, zk:// or etcd://"),
    row("create", Topic::General, Kind::Switch, "false",
        "Make the namespace or counter on first use"),
    row("max_wait", Topic::General, Kind::Time, "5s",
        "The longest that a call waits for the store"),
    row("layout", Topic::Generator, Kind::Layout, "default",
        "A preset's name, or a form like time=41,worker=10,sequence=12,epoch=2024-01-01"),
    row("namespace", Topic::Generator, Kind::Name, "default",
        "The series of IDs in the store"),
    row("worker", Topic::Generator, Kind::Number, "",
        "A fixed worker id that no other host uses"),
    row("workers", Topic::Generator, Kind::Workers, "",
        "Several such worker ids, B exclusive"),
    row("private", Topic::Generator, Kind::Switch, "false",
        "Do not share fixed worker ids between processes, which risks repeats"),
    row("ttl", Topic::Lease, Kind::Time, "30s",
        "How far ahead a lease reserves"),
    row("pool", Topic::Lease, Kind::Workers, "all",
        "The worker ids to lease from, B exclusive"),
    row("scatter", Topic::Lease, Kind::Switch, "true",
        "Lease a random worker id, not the lowest"),
    row("lease_wait", Topic::Lease, Kind::Time, "1.5 ttls",
        "The longest that a start waits for a worker id"),
    row("quarantine", Topic::Lease, Kind::Switch, "true",
        "Wait after a fail-over; needless only with synchronous replicas"),
    row("start", Topic::Counter, Kind::Number, "1",
        "The lowest number; a lower counter is advanced to it"),
    row("step", Topic::Counter, Kind::Number, "the counter's, or 1000",
        "The fewest numbers to load at a time"),
    row("max_step", Topic::Counter, Kind::Number, "100000000",
        "The most numbers to load at a time"),
    row("stride", Topic::Counter, Kind::Number, "the counter's, or 1",
        "Give only the numbers with number % stride == offset"),
    row("offset", Topic::Counter, Kind::Number, "the counter's, or 0",
        "See stride"),
    row("skip_after_failover", Topic::Counter, Kind::Number, "",
        "After a fail-over or a restore, skip this many numbers instead of stopping"),
    row("per", Topic::Counter, Kind::Name, "",
        "Start again at 1 each day, month or year"),
    row("tz", Topic::Counter, Kind::Name, "UTC",
        "The time zone of those periods, like Europe/Berlin or +08:00"),
    row("period", Topic::Counter, Kind::Name, "",
        "Count from 1 in a period that you name, like FY2026"),
    row("key", Topic::Form, Kind::Keys, "",
        "The key of public IDs as 64 hex digits, or named keys as b=HEX,a=HEX"),
    row("scope", Topic::Form, Kind::Name, "",
        "Gives another mapping under the same key"),
];

impl Setting {
    /// Its environment variable, such as `FLAKEGEN_TTL`.
    pub fn variable(&self) -> String {
        format!("FLAKEGEN_{}", self.name.to_ascii_uppercase())
    }

    /// A word for its value in a line of usage, such as `A..B`. `None` if it is true or false.
    pub fn value_name(&self) -> Option<&'static str> {
        Some(match self.kind {
            Kind::Switch => return None,
            Kind::Number => "N",
            Kind::Workers => "A..B",
            Kind::Time => "TIME",
            Kind::Layout => "LAYOUT",
            Kind::Name => "NAME",
            Kind::Url => "URL",
            Kind::Keys => "KEYS",
        })
    }

    /// Whether its value can hold a password or a key.
    pub(super) fn is_secret(&self) -> bool {
        matches!(self.kind, Kind::Url | Kind::Keys)
    }

    /// Says what is wrong with `text` as its value.
    pub(super) fn check(&self, text: &str) -> Result<(), String> {
        let (is_valid, expected) = match self.kind {
            Kind::Switch => (switch(text).is_some(), "true or false"),
            Kind::Number => (text.parse::<u64>().is_ok(), "a whole number from 0 up"),
            Kind::Workers => {
                (pasted::parse_run(text).is_some(), "A..B with B exclusive, as in 0..256")
            }
            Kind::Time => (date::parse_duration(text).is_some(), "a time with its unit, as in 10s"),
            Kind::Layout => return text.parse::<Layout>().map(drop).map_err(|why| why.to_string()),
            // A name ends up in the store and in messages.
            Kind::Name => (!pasted::holds_password(text), "a name"),
            // These are read where they are used, so that decoding an ID needs no driver and no key.
            Kind::Url | Kind::Keys => return Ok(()),
        };
        if is_valid { Ok(()) } else { Err(format!("expected {expected}, not {}", Quoted(text))) }
    }
}

pub(super) fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}
