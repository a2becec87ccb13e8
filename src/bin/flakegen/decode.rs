//! `flakegen decode`

use std::cmp::Reverse;
use std::io::{self, Read, Write};

use clap::Args;
use flakegen::ulid::Ulid;
use flakegen::uuid::Uuid;
use flakegen::{Id, Layout};

use crate::failure::{Outcome, warn};
use crate::find::{self, Finder};
use crate::flags::{self, Given};
use crate::form::{FormatArgs, LineForm, ROUNDED};
use crate::input::IdArgs;
use crate::output::{self, Out};
use crate::table;
use crate::when::{Zone, now_millis};

/// The IDs of a layout with fewer bits land this close to the epoch.
const MONTH_MILLIS: u64 = 30 * 86_400_000;
/// More than clocks disagree by.
const MINUTES_MILLIS: u64 = 5 * 60_000;
/// The least width of a number's column. Rows are streamed, so it cannot follow the data.
const COLUMN: usize = 8;
const NO_PRESET: &str = "no preset fits it";

#[derive(Args)]
#[command(args = flags::of(&["layout"]))]
pub struct Decode {
    #[command(flatten)]
    given: Given,
    /// The layout that `given` names, read once.
    #[arg(skip)]
    layout: Layout,
    /// Print one JSON object a line instead of a table
    #[arg(long)]
    json: bool,
    /// Decode each whole number of 15 to 19 digits and each prefixed ID in any text, such as a log
    #[arg(long, conflicts_with_all = ["format", "pad", "column"])]
    find: bool,
    #[command(flatten)]
    zone: Zone,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten)]
    ids: IdArgs,
}

/// One thing that was read.
enum Item {
    Snowflake(Id),
    /// A UUID, a ULID or a TypeID, and its time in Unix milliseconds.
    Timed(String, u64),
}

impl Decode {
    pub fn run(mut self) -> Outcome {
        self.layout = self.given.layout();
        let form = self.format.form()?;
        let mut printer = Printer {
            options: &self,
            id_width: None,
            has_real_time: false,
            has_warned: false,
            small: None,
        };
        let outcome = match self.find {
            true => self.find_each(&mut printer),
            false => self.ids.for_each(
                |text| self.read(&form, text),
                |item, out| Ok(printer.print(&item, out)?),
            ),
        };
        // Beside real IDs, a small one stands out by its time.
        if let Some(id) = printer.small.filter(|_| !printer.has_real_time) {
            let advice =
                self.presets_for(id).unwrap_or("is it a row number, or from a counter?".to_owned());
            warn(format!("{id} is too small to carry a real time; {advice}"));
        }
        outcome
    }

    fn read(&self, form: &LineForm, text: &str) -> Result<Item, String> {
        match form.read(text, self.ids.pad) {
            Ok(id) if self.layout.fits(id) => Ok(Item::Snowflake(id)),
            Ok(id) => Err(format!(
                "{id} has more bits than this layout, so another made it; {}",
                self.presets_for(id).as_deref().unwrap_or(NO_PRESET)
            )),
            Err(error) => timed(text).unwrap_or_else(|| match form.advice(text, "--format") {
                Some(advice) => Err(format!("{error}; {advice}")),
                None if !find::all_in(text).is_empty() => {
                    Err(format!("{error}; --find reads IDs out of any text"))
                }
                None => Err(error.to_string()),
            }),
        }
    }

    /// Names the presets under which `id` has a likely time, the likeliest first.
    fn presets_for(&self, id: Id) -> Option<String> {
        let millis = |layout: &Layout| layout.decode(id).unix_millis();
        let fits = |layout: &Layout| {
            layout.fits(id)
                && !is_early(layout, id)
                && millis(layout) <= now_millis() + MINUTES_MILLIS
        };
        let mut presets: Vec<_> = Layout::presets().filter(|preset| fits(&preset.1)).collect();
        // The IDs that people look up are mostly recent.
        presets.sort_by_key(|preset| Reverse(millis(&preset.1)));
        let show = |(name, layout)| format!("{name} ({})", self.zone.show(millis(&layout)));
        let presets: Vec<_> = presets.into_iter().map(show).collect();
        (!presets.is_empty()).then(|| format!("it would fit --layout {}", presets.join(", ")))
    }

    fn find_each(&self, printer: &mut Printer<'_>) -> Outcome {
        let (mut out, mut finder, mut found) = (output::out(), Finder::default(), Vec::new());
        let mut unfit = 0;
        let mut input: Box<dyn Read> = match self.ids.is_stdin() {
            true => Box::new(table::stdin()),
            false => Box::new(io::Cursor::new(self.ids.ids.join(" "))),
        };
        let mut chunk = vec![0; 1 << 16];
        loop {
            let length = input.read(&mut chunk).map_err(table::unreadable)?;
            finder.feed(&chunk[..length], &mut found);
            unfit += found.extract_if(.., |id| !self.layout.fits(*id)).count();
            found.drain(..).try_for_each(|id| printer.print(&Item::Snowflake(id), &mut out))?;
            // The next read may block, as on a log that is being followed.
            out.flush()?;
            if length == 0 {
                break;
            }
        }
        if finder.rounded > 0 {
            warn(format!("passed over {} of the numbers: {ROUNDED}", finder.rounded));
        }
        let has_found = printer.small.is_some() || printer.has_real_time;
        if unfit > 0 {
            warn(format!("passed over numbers with more bits than this layout: {unfit}"));
        } else if !has_found && !self.ids.is_stdin() {
            warn("found no ID in the arguments; to search a file, give it on standard input");
        } else if !has_found {
            warn(
                "found no ID in the input: neither a whole number of 15 to 19 digits, nor a prefix with base32",
            );
        }
        Ok(())
    }
}

/// `None` if `text` is no UUID, ULID or TypeID.
fn timed(text: &str) -> Option<Result<Item, String>> {
    if let Ok(uuid) = Uuid::parse_str(text) {
        return Some(uuid_millis(&uuid).map(|millis| Item::Timed(uuid.to_string(), millis)));
    }
    let (prefix, digits) = text.rsplit_once('_').unwrap_or(("", text));
    // One that starts above 7 overflows.
    let ulid = Ulid::from_string(digits).ok().filter(|_| digits < "8")?;
    if prefix.is_empty() {
        return Some(Ok(Item::Timed(digits.to_ascii_uppercase(), ulid.timestamp_ms())));
    }
    // A TypeID holds a UUID in a ULID's digits, and always in lower case.
    let millis = match digits.contains(char::is_uppercase) {
        true => Ok(ulid.timestamp_ms()),
        false => uuid_millis(&Uuid::from_bytes(ulid.to_bytes())),
    };
    let is_prefix = prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_prefix.then(|| millis.map(|millis| Item::Timed(text.to_owned(), millis)))
}

fn uuid_millis(uuid: &Uuid) -> Result<u64, String> {
    match uuid.get_timestamp().map(|time| time.to_unix()) {
        // A time before 1970 wraps around, to beyond what 48 bits of milliseconds hold.
        Some((seconds, nanos)) if seconds <= (1 << 48) / 1000 => {
            Ok(seconds * 1000 + u64::from(nanos) / 1_000_000)
        }
        _ => Err(format!(
            "{uuid} is a version {} UUID that carries no time since 1970",
            uuid.get_version_num()
        )),
    }
}

/// Prints items as a table or as JSON, and remembers what the warnings need.
struct Printer<'a> {
    options: &'a Decode,
    /// The width of the first column, once the header is printed.
    id_width: Option<usize>,
    /// Whether any ID had a time well after the layout's epoch.
    has_real_time: bool,
    /// Whether a time in the future has had its warning.
    has_warned: bool,
    /// The first ID whose time is too close to the epoch to be real.
    small: Option<Id>,
}

impl Printer<'_> {
    fn print(&mut self, item: &Item, out: &mut Out) -> io::Result<()> {
        let Decode { layout, json, zone, .. } = self.options;
        let (name, millis, parts): (&dyn std::fmt::Display, _, _) = match item {
            Item::Snowflake(id) => (id, layout.decode(*id).unix_millis(), Some(layout.decode(*id))),
            Item::Timed(text, millis) => (text, *millis, None),
        };
        let fields = parts
            .iter()
            .flat_map(|parts| parts.worker_parts().chain([("sequence", parts.sequence())]));
        if *json {
            // Nothing here needs escaping: a part's name has only `a-z`, `0-9` and `_`.
            write!(out, r#"{{"id":"{name}","unix_ms":{millis},"time":"{}""#, zone.show(millis))?;
            fields.into_iter().try_for_each(|(name, value)| write!(out, r#","{name}":{value}"#))?;
            writeln!(out, "}}")?;
        } else {
            let width = self.id_width.map_or_else(|| self.print_header(item, out), Ok)?;
            write!(out, "{name:<width$}  {}", zone.show(millis))?;
            fields.into_iter().try_for_each(|(name, value)| {
                write!(out, "  {value:0$}", name.len().max(COLUMN))
            })?;
            writeln!(out)?;
        }
        if let Item::Snowflake(id) = item {
            self.check_time(*id, millis, out)?;
        }
        Ok(())
    }

    fn print_header(&mut self, first: &Item, out: &mut Out) -> io::Result<usize> {
        let width = if let Item::Timed(text, _) = first { text.len() } else { 19 };
        let time_width = self.options.zone.width();
        write!(out, "{:width$}  {:time_width$}", "id", "time")?;
        for (name, _) in self.options.layout.decode(Id::MIN).worker_parts() {
            write!(out, "  {name:>COLUMN$}")?;
        }
        writeln!(out, "  sequence")?;
        Ok(*self.id_width.insert(width))
    }

    /// Warns of a time in the future, and notes one near the epoch. An ID does not say which layout made it, but an
    /// unlikely time suggests another.
    fn check_time(&mut self, id: Id, millis: u64, out: &mut Out) -> io::Result<()> {
        if is_early(&self.options.layout, id) {
            self.small.get_or_insert(id);
            return Ok(());
        }
        self.has_real_time = true;
        if self.has_warned || millis <= now_millis() + MINUTES_MILLIS {
            return Ok(());
        }
        self.has_warned = true;
        out.flush()?;
        warn(format!(
            "the time of {id} is in the future, so another layout probably made it; {}",
            self.options.presets_for(id).as_deref().unwrap_or(NO_PRESET)
        ));
        Ok(())
    }
}

/// Whether `id` lies in the first month of `layout`, or of a young one in the first hundredth of its age.
fn is_early(layout: &Layout, id: Id) -> bool {
    let since_epoch = layout.decode(id).unix_millis() - layout.epoch_millis();
    since_epoch < MONTH_MILLIS
        && since_epoch < now_millis().saturating_sub(layout.epoch_millis()) / 100
}
