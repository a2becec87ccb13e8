//! The parts of a network store's URL. A general URL parser cannot read it, since it lists hosts.
//!
//! Drivers quote what they could not parse, so their messages about a URL are never passed on.

use std::ops::RangeInclusive;
use std::time::Duration;

use percent_encoding::percent_decode_str;

use crate::error::{Error, Result};
use crate::human::{date, pasted};
use crate::store::connection::{DEFAULT_TIMEOUT, Target};

const MAX_HOSTS: usize = 32;
/// How long a start keeps trying a store that is away, as in a restart or a fail-over.
const CONNECT_WAIT: Duration = Duration::from_secs(10);

/// `login@hosts/path?options`. The texts are still percent-encoded.
pub(crate) struct Address<'a> {
    pub login: &'a str,
    pub hosts: Vec<Host>,
    /// Empty, or with its leading slash.
    pub path: &'a str,
    /// Each `name=value` that no one has taken yet.
    pub options: Vec<&'a str>,
    timeout: Option<Duration>,
    connect_wait: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Host {
    /// Decoded, and without the brackets of an IPv6 address.
    pub name: String,
    pub port: Option<u16>,
}

impl Host {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            None => (text, None),
            Some((name, "")) => (name, None),
            Some((name, port)) => (name, Some(parse_port(port)?)),
        };
        Ok(Self { name: decode(name.trim().trim_matches(['[', ']'])), port })
    }

    pub(crate) fn with_port(&self, default: u16) -> String {
        let Self { name, port } = self;
        let port = port.unwrap_or(default);
        if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") }
    }
}

pub(crate) fn parse_port(text: &str) -> Result<u16> {
    text.trim().parse().map_err(|_| malformed("user:password@host:port, with a port up to 65535"))
}

impl<'a> Address<'a> {
    /// `rest` is what follows the scheme's colon.
    pub(crate) fn parse(rest: &'a str) -> Result<Self> {
        let rest = rest.strip_prefix("//").ok_or_else(|| malformed("a // after the scheme"))?;
        // If a password held one of these unencoded, part of it would pass for the host and be shown.
        let (login, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['@', '/', '?']) || rest.contains('#') {
            return Err(malformed(
                "@, /, ? and # in a user, password or option written as %40, %2F, %3F and %23",
            ));
        }
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        let options: Vec<_> = query.split('&').filter(|option| !option.is_empty()).collect();
        // After a misplaced ? or &, a password would pass for part of a database's or a file's name.
        let is_misplaced = |text: &str| decode(text).to_ascii_lowercase().contains("password=");
        if is_misplaced(place)
            || place.split_once('&').is_some_and(|split| split.1.contains('='))
            || options.iter().any(|option| is_misplaced(split(option).1))
        {
            return Err(malformed("a ? before the first option, and a & before each other"));
        }
        let (hosts, path) = place.split_at(place.find('/').unwrap_or(place.len()));
        let hosts = hosts.split(',').filter(|host| !host.is_empty()).map(Host::parse);
        let hosts = hosts.collect::<Result<_>>()?;
        let mut address = Self { login, hosts, path, options, timeout: None, connect_wait: None };
        let millis = Duration::from_millis;
        address.timeout = address.take_duration("timeout", millis(10)..=millis(600_000))?;
        address.connect_wait =
            address.take_duration("connect_wait", millis(0)..=millis(3_600_000))?;
        Ok(address)
    }

    /// The user and the password, decoded.
    pub(crate) fn user_and_password(&self) -> (String, Option<String>) {
        match self.login.split_once(':') {
            Some((user, password)) => (decode(user), Some(decode(password))),
            None => (decode(self.login), None),
        }
    }

    /// Removes the option with one of these names, and returns its value as it is written.
    pub(crate) fn take_exact(&mut self, names: &[&str]) -> Option<String> {
        let is_named =
            |option: &mut &str| names.iter().any(|name| name.eq_ignore_ascii_case(split(option).0));
        self.options.extract_if(.., is_named).last().map(|option| decode(split(option).1))
    }

    /// As `take_exact`, but without the quotes and spaces that come with pasting.
    pub(crate) fn take(&mut self, names: &[&str]) -> Option<String> {
        self.take_exact(names).map(|value| pasted::trim(&value).to_owned())
    }

    pub(crate) fn take_flag(&mut self, name: &str) -> Result<Option<bool>> {
        let parse = |value: String| value.to_ascii_lowercase().parse();
        let flag = self.take(&[name]).map(parse).transpose();
        flag.map_err(|_| malformed(&format!("{name}=true or false")))
    }

    fn take_duration(
        &mut self,
        name: &str,
        allowed: RangeInclusive<Duration>,
    ) -> Result<Option<Duration>> {
        let Some(text) = self.take(&[name]) else { return Ok(None) };
        let time = date::parse_duration(&text).filter(|time| allowed.contains(time));
        time.map(Some).ok_or_else(|| malformed(&format!("a {name} in {allowed:?}, with its unit")))
    }

    /// Refuses any option that has not been taken.
    pub(crate) fn check_options(&self) -> Result<()> {
        let Some(option) = self.options.first() else { return Ok(()) };
        // What does not look like an option's name may be a password that has slipped.
        let (name, value) = split(option);
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphabetic() || b"_-.".contains(&byte));
        let is_name = is_word && name.len() <= 40 && option.contains('=') && name != value;
        let name = if is_name { format!("the option {name}") } else { "an option".to_owned() };
        Err(Error::config(format!("{name} in the store URL is unknown, or cannot be honoured")))
    }

    /// `target`, with this URL's hosts and times.
    pub(crate) fn apply_to(self, target: Target) -> Result<Target> {
        if !(1..=MAX_HOSTS).contains(&self.hosts.len()) {
            return Err(malformed(&format!("1 to {MAX_HOSTS} hosts after the //")));
        }
        Ok(Target {
            timeout: self.timeout.unwrap_or(DEFAULT_TIMEOUT),
            connect_wait: self.connect_wait.unwrap_or(target.connect_wait.max(CONNECT_WAIT)),
            hosts: self.hosts.len(),
            ..target
        })
    }

    /// As `apply_to`, for a store that elects a leader. Its members are silent or refuse until they have
    /// one, and take about 10 s to give up on a leader that is frozen.
    pub(crate) fn apply_to_ensemble(self, target: Target) -> Result<Target> {
        let timeouts = if self.hosts.len() > 1 { 7 } else { 0 };
        let connect_wait = self.timeout.unwrap_or(DEFAULT_TIMEOUT) * timeouts;
        self.apply_to(Target { connect_wait, ..target })
    }
}

fn split(option: &str) -> (&str, &str) {
    option.split_once('=').unwrap_or((option, ""))
}

pub(crate) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(crate) fn malformed(expected: &str) -> Error {
    Error::config(format!("malformed store URL: expected {expected}"))
}
