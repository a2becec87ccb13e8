//! Dates as people write them, and the `--tz` option.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use clap::Args;
use jiff::Timestamp;
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use crate::human::date::{self, Date};
use crate::human::pasted;

const FORMS: &str =
    "write it as 2026-03-04, 2026-03-04T12:00+08:00, Unix seconds or milliseconds, or now";

/// As in mail and HTTP: `Tue, 22 Dec 2026 09:00:00 GMT`.
static RFC_2822: rfc2822::DateTimeParser = rfc2822::DateTimeParser::new();

#[derive(Args)]
pub struct Zone {
    /// The time zone of dates that name none and of times that are shown, like Europe/Berlin or
    /// +08:00 [default: UTC]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    tz: Option<TimeZone>,
}

fn parse_zone(text: &str) -> Result<TimeZone, String> {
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
        let time =
            date::parse(&to_iso(with_month_as_number(text).as_deref().unwrap_or(text)), |date| {
                match date.to_time_zone() {
                    Ok(named) => Ok(named.unwrap_or_else(|| self.get())),
                    Err(_) => Err("not a known time zone; write it as Europe/Berlin"),
                }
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

    /// Of a time that is shown.
    pub fn width(&self) -> usize {
        if self.tz.is_some() { 29 } else { 24 }
    }
}

fn unreadable(text: &str) -> String {
    let first_number = text.bytes().take_while(u8::is_ascii_digit).count();
    let lower = text.to_ascii_lowercase();
    let months =
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let hint = if !text.contains(|c: char| c.is_ascii_digit()) {
        "it holds no time"
    } else if text.parse::<f64>().is_ok() {
        "Unix seconds have 9 or 10 digits, and milliseconds 12 or 13"
    } else if first_number != 4 && months.iter().any(|month| lower.contains(month)) {
        "write the month as a number, after the year"
    } else if text.contains([',', ';', '\t']) {
        "give only the one column"
    } else if first_number <= 2 && text[first_number..].starts_with(['/', '.', '-']) {
        "the year comes first, since day and month could be either way round"
    } else if text.split_whitespace().skip(1).any(|word| word.contains(char::is_alphabetic)) {
        "use 24 hours, and for the zone only an offset like +01:00 or a name like Europe/Berlin"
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

/// For `18 Nov 2022 11:50` or `18-November-2022`, the same with `2022-11-18`.
fn with_month_as_number(text: &str) -> Option<String> {
    text.get(..4).filter(|start| !start.bytes().all(|byte| byte.is_ascii_digit()))?;
    ["%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%B-%Y"].into_iter().find_map(|form| {
        let (fields, length) = BrokenDownTime::parse_prefix(form, text).ok()?;
        let date = fields.to_date().ok().filter(|date| date.year() >= 1000)?;
        Some(format!("{date}{}", &text[length..]))
    })
}

/// Rewrites the common departures from ISO 8601, and leaves the judging to jiff.
fn to_iso(text: &str) -> String {
    let (date, rest) = text.split_at(text.find([' ', 'T', 't', '[']).unwrap_or(text.len()));
    let mut iso = match date.split(['-', '/']).collect::<Vec<_>>()[..] {
        [year, month] if year.len() == 4 => format!("{year}-{month:0>2}-01"),
        [year, month, day] if year.len() == 4 => format!("{year}-{month:0>2}-{day:0>2}"),
        _ => date.to_owned(),
    };
    let mut words = rest.trim_start_matches(['T', 't']).split_whitespace().peekable();
    match words.next_if(|word| word.starts_with(|c: char| c.is_ascii_digit())) {
        Some(time) => {
            iso += &format!("T{}{time}", if time.find(':') == Some(1) { "0" } else { "" })
        }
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

pub fn system_time(time: Timestamp) -> SystemTime {
    // No layout starts before 1970, so any earlier time is as good as another.
    Duration::try_from(time.as_duration())
        .map_or(UNIX_EPOCH - Duration::from_secs(1), |since| UNIX_EPOCH + since)
}

pub fn now_millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}
