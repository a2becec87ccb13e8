//! Dates as people write them, and the `--tz` option.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use clap::Args;
use jiff::Timestamp;
use jiff::civil::Time;
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use crate::human::date::{self, Date};
use crate::human::pasted;

const FORMS: &str =
    "write it as 2026-03-04, 2026-03-04T12:00+08:00, Unix seconds or milliseconds, or now";

const DAY_FIRST: [&str; 8] = [
    "%d.%m.%Y", "%d/%m/%Y", "%d-%m-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y", "%d/%b/%Y",
];
const MONTH_FIRST: [&str; 8] = [
    "%m/%d/%Y",
    "%m-%d-%Y",
    "%m.%d.%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%A, %B %d, %Y",
];

/// As in mail and HTTP: `Tue, 22 Dec 2026 09:00:00 GMT`.
static RFC_2822: rfc2822::DateTimeParser = rfc2822::DateTimeParser::new();

#[derive(Args)]
pub struct Zone {
    /// The time zone of dates that name none and of times that are shown, like Europe/Berlin or
    /// +08:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    tz: Option<TimeZone>,
}

pub fn parse_zone(text: &str) -> Result<TimeZone, String> {
    let zone = DateTimeParser::new().parse_time_zone(pasted::trim(text));
    zone.map_err(|_| "not a known time zone; write it as Europe/Berlin, UTC or +08:00".to_owned())
}

impl Zone {
    pub fn read(&self, text: &str) -> Result<Timestamp, String> {
        let text = pasted::trim(text);
        if text.eq_ignore_ascii_case("now") {
            return Ok(Timestamp::now());
        }
        if let Some(time) = unix_time(text).or_else(|| RFC_2822.parse_timestamp(text).ok()) {
            return Ok(time);
        }
        let iso = to_iso(with_year_first(text)?.as_deref().unwrap_or(text));
        let time = date::parse(&iso, |date| match date.to_time_zone() {
            Ok(named) => Ok(named.unwrap_or_else(|| self.get())),
            Err(_) => Err("not a known time zone; write it as Europe/Berlin"),
        });
        Ok(time.ok_or_else(|| unreadable(text))??)
    }

    pub fn show(&self, unix_millis: u64) -> impl fmt::Display {
        let time = i64::try_from(unix_millis)
            .ok()
            .and_then(|millis| Timestamp::from_millisecond(millis).ok());
        fmt::from_fn(move |f| match self.tz.as_ref().zip(time) {
            Some((zone, time)) => {
                write!(f, "{:.3}", time.display_with_offset(zone.to_offset(time)))
            }
            None => write!(f, "{}", Date(unix_millis)),
        })
    }

    pub fn get(&self) -> TimeZone {
        self.tz.clone().unwrap_or(TimeZone::UTC)
    }

    /// How many characters a time takes when it is shown.
    pub fn width(&self) -> usize {
        if self.tz.is_some() { 29 } else { 24 }
    }
}

fn unreadable(text: &str) -> String {
    let first_number = text.bytes().take_while(u8::is_ascii_digit).count();
    let hint = if !text.contains(|c: char| c.is_ascii_digit()) {
        "it holds no time"
    } else if first_number == 5 && text.parse::<f64>().is_ok() {
        "it may be a spreadsheet's count of days, so format that column as dates"
    } else if text.parse::<f64>().is_ok() {
        "Unix seconds have 9 or 10 digits, and milliseconds 12 or 13"
    } else if first_number <= 2 && text[first_number..].starts_with(['/', '.', '-']) {
        "check the day, and give the year four digits"
    } else if text.contains([',', ';', '\t']) {
        "it seems to be more than one column"
    } else if text.split_whitespace().skip(1).any(|word| word.contains(char::is_alphabetic)) {
        "for the zone, use only an offset like +01:00 or a name like Europe/Berlin"
    } else {
        "check the day and the time"
    };
    let shown =
        if pasted::holds_password(text) || text.len() > 64 { "this" } else { &format!("{text:?}") };
    format!("{shown} is not a year-month-day or another time that can be read ({hint}); {FORMS}")
}

/// Seconds have 9 or 10 digits and milliseconds 12 or 13, from 1973 until 2286. Eight digits are a
/// date, and 12 that start with 20 may be a date and a time.
fn unix_time(text: &str) -> Option<Timestamp> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, "0"));
    if !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let unit = match whole.len() {
        9 | 10 => "s",
        12 if whole.starts_with("20") => return None,
        12 | 13 => "ms",
        _ => return None,
    };
    Timestamp::from_duration(format!("{text}{unit}").parse().ok()?).ok()
}

/// For `18 Nov 2022 11:50` or `11/18/2022 11:50`, the same with `2022-11-18`. A date that could be
/// two days is an error.
fn with_year_first(text: &str) -> Result<Option<String>, String> {
    if text.bytes().take(4).all(|byte| byte.is_ascii_digit()) {
        return Ok(None);
    }
    let read = |form: &&str| {
        let (fields, length) = BrokenDownTime::parse_prefix(form, text).ok()?;
        let date = fields.to_date().ok().filter(|date| date.year() >= 1000)?;
        Some((date, text.get(length..)?.trim_start_matches(',')))
    };
    let Some((date, rest)) = DAY_FIRST.iter().chain(&MONTH_FIRST).find_map(read) else {
        return Ok(None);
    };
    // Only a day up to 12 could be a month.
    match MONTH_FIRST.iter().filter(|_| date.day() <= 12).find_map(read) {
        Some((other, _)) if other != date => Err(format!(
            "the date is ambiguous, since day and month could be either way round: {date} or \
             {other}; write it as year-month-day"
        )),
        _ => Ok(Some(format!("{date}{rest}"))),
    }
}

/// Rewrites the common departures from ISO 8601, and leaves the judging to jiff.
fn to_iso(text: &str) -> String {
    let (date, rest) = text.split_at(text.find([' ', 'T', 't', '[']).unwrap_or(text.len()));
    let mut iso = match date.split(['-', '/', '.']).collect::<Vec<_>>()[..] {
        [year, month] if year.len() == 4 && !date.contains('.') => format!("{year}-{month:0>2}-01"),
        [year, month, day] if year.len() == 4 => format!("{year}-{month:0>2}-{day:0>2}"),
        _ => date.to_owned(),
    };
    let mut words = rest.trim_start_matches(['T', 't']).split_whitespace().peekable();
    match words.next_if(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        Some(time) => match words.peek().and_then(|half| in_24_hours(time, half)) {
            Some(time) => {
                words.next();
                iso += &format!("T{time}");
            }
            None => iso += &format!("T{}{time}", if time.find(':') == Some(1) { "0" } else { "" }),
        },
        None if words.peek().is_some_and(|word| word.starts_with(['+', '-'])) => iso += "T00:00",
        None => {}
    }
    while let Some(word) = words.next() {
        match word {
            _ if ["UTC", "GMT", "Z"].iter().any(|name| name.eq_ignore_ascii_case(word)) => {
                iso += "[UTC]"
            }
            _ if word.contains('/') && !word.starts_with('[') => iso += &format!("[{word}]"),
            _ if word.starts_with(['+', '-', '[']) => {
                iso += word;
                // Go follows the offset with the zone's abbreviation.
                words.next_if(|next| {
                    next.len() > 2 && next.bytes().all(|byte| byte.is_ascii_uppercase())
                });
            }
            _ => iso += &format!(" {word}"),
        }
    }
    iso
}

/// `half` is AM or PM.
fn in_24_hours(time: &str, half: &str) -> Option<Time> {
    let text = format!("{time} {half}");
    ["%I:%M:%S%.f %p", "%I:%M %p"].into_iter().find_map(|form| Time::strptime(form, &text).ok())
}

pub fn system_time(time: Timestamp) -> SystemTime {
    // No layout starts before 1970, so any earlier time is as good as another.
    Duration::try_from(time.as_duration())
        .map_or(UNIX_EPOCH - Duration::from_secs(1), |since| UNIX_EPOCH + since)
}

pub fn now_millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
