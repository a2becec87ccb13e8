//! The envelope of every record: `flakegen=1 key=value ... check=0123abcd`.

use crate::error::{Error, ErrorKind, Result};

/// The number that starts each record. The formats 1 to 1.3, which `docs/maintaining.md` lists, all write this one,
/// and differ only in which slots and fields they use. Code that names one is there so that old and new replicas can
/// share a store.
const FORMAT: u64 = 1;

/// Makes a record of `fields`, between the format and the checksum. No value may hold a space.
pub(crate) fn seal(fields: &[(&str, &dyn std::fmt::Display)]) -> Vec<u8> {
    let body: String = fields.iter().map(|(key, value)| format!(" {key}={value}")).collect();
    let text = format!("flakegen={FORMAT}{body}");
    format!("{text} check={}", checksum(&text)).into_bytes()
}

/// Reverses [`seal`]: checks a record that must have exactly `keys`, in that order, and returns their values.
pub(crate) fn open<'a, const N: usize>(record: &'a [u8], keys: [&str; N]) -> Result<[&'a str; N]> {
    check_format(record)?;
    let values = || {
        let (text, check) = str::from_utf8(record).ok()?.rsplit_once(" check=")?;
        let mut fields = text.split(' ').map(|field| field.split_once('='));
        let mut value_of =
            |key: &str| fields.next()?.filter(|field| field.0 == key).map(|field| field.1);
        value_of("flakegen").filter(|format| format.parse() == Ok(FORMAT))?;
        let values: Vec<_> = keys.into_iter().map(value_of).collect::<Option<_>>()?;
        (fields.next().is_none() && check == checksum(text)).then(|| values.try_into().ok())?
    };
    values().ok_or_else(damaged)
}

/// Fails if `record` has a newer format. It reads the first field only, since the rest may differ.
pub(crate) fn check_format(record: &[u8]) -> Result<()> {
    let first =
        record.split(u8::is_ascii_whitespace).next().and_then(|field| str::from_utf8(field).ok());
    match first.and_then(|field| field.strip_prefix("flakegen=")?.parse::<u64>().ok()) {
        Some(format) if format > FORMAT => Err(Error::new(
            ErrorKind::StoreData,
            format!(
                "it has the newer format {format}, and this release reads {FORMAT}; upgrade flakegen"
            ),
        )),
        _ => Ok(()),
    }
}

/// Reads a field's value as a number.
pub(crate) fn number<T: std::str::FromStr>(value: &str) -> Result<T> {
    value.parse().map_err(|_| damaged())
}

pub(crate) fn damaged() -> Error {
    Error::new(ErrorKind::StoreData, "it is damaged")
}

pub(crate) fn checksum(text: &str) -> String {
    format!("{:08x}", crc32fast::hash(text.as_bytes()))
}
