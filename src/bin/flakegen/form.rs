//! The `--format` option: the library's text forms, and the keyed ones.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use encoding_rs_io::DecodeReaderBytes;
use flakegen::{Error, Format, Id, OpaqueKeys};

use crate::failure::Failure;

pub const ROUNDED: &str =
    "a spreadsheet may have rounded what ends in .0, so export that column as text";
const KEY_VARIABLE: &str = "FLAKEGEN_KEY";
const MAX_SECRET_FILE: u64 = 8192;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum FormName {
    #[default]
    Decimal,
    Base32,
    Base62,
    Hex,
    Opaque,
    Code,
    Public,
}

/// A key is never an argument, where `ps` and the shell's history would show it.
#[derive(Args)]
pub struct KeyArgs {
    /// For opaque, code and public: a file with the key as 64 hex digits, or with named keys as
    /// b=HEX,a=HEX, of which the first writes [default: the variable FLAKEGEN_KEY]
    #[arg(long, value_name = "PATH")]
    key_file: Option<PathBuf>,
    /// For the same: the scope, which gives another mapping under the same key
    #[arg(long)]
    scope: Option<String>,
    /// For public: the prefix of the ID's type, such as ord
    #[arg(long)]
    prefix: Option<String>,
}

#[derive(Args)]
pub struct FormatArgs {
    /// The text form of the IDs
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: FormName,
    #[command(flatten)]
    key: KeyArgs,
}

impl FormatArgs {
    pub fn form_to_write(&self) -> Result<Form, Failure> {
        self.form()?.for_writing()
    }

    pub fn form(&self) -> Result<Form, Failure> {
        self.key.check_used_by(&[self.format])?;
        self.key.form(self.format)
    }
}

pub enum Form {
    Plain(Format),
    Opaque(OpaqueKeys),
    Code(OpaqueKeys),
    /// Without a prefix, it reads any.
    Public(OpaqueKeys, Option<String>),
}

impl KeyArgs {
    /// Refuses a key that none of the forms uses, since the caller then expects hidden IDs.
    pub fn check_used_by(&self, names: &[FormName]) -> Result<(), Failure> {
        let is_public = names.iter().any(|name| matches!(name, FormName::Public));
        if self.prefix.is_some() && !is_public {
            return Err(Failure::WrongCall("--prefix goes with the form public".to_owned()));
        }
        let is_used =
            is_public || names.iter().any(|name| matches!(name, FormName::Opaque | FormName::Code));
        if is_used || (self.key_file.is_none() && self.scope.is_none()) {
            return Ok(());
        }
        Err(Failure::WrongCall(
            "--key-file and --scope go with the form public, opaque or code".to_owned(),
        ))
    }

    pub fn form(&self, name: FormName) -> Result<Form, Failure> {
        Ok(match name {
            FormName::Decimal => Form::Plain(Format::Decimal),
            FormName::Base32 => Form::Plain(Format::Base32),
            FormName::Base62 => Form::Plain(Format::Base62),
            FormName::Hex => Form::Plain(Format::Hex),
            FormName::Opaque => Form::Opaque(self.mapping()?),
            FormName::Code => Form::Code(self.mapping()?),
            FormName::Public => Form::Public(self.mapping()?, self.prefix.clone()),
        })
    }

    fn mapping(&self) -> Result<OpaqueKeys, Failure> {
        let key = match &self.key_file {
            // The path is not shown, in case it is the key itself.
            Some(path) => {
                read_secret(path).map_err(|error| format!("cannot read the key file: {error}"))
            }
            None => std::env::var(KEY_VARIABLE)
                .map_err(|_| format!("no key: set {KEY_VARIABLE} or give --key-file")),
        };
        let keys: OpaqueKeys = key.map_err(Failure::WrongCall)?.parse()?;
        Ok(keys.scope(self.scope.as_deref().unwrap_or_default()))
    }
}

/// The start of a file, as any editor saves it.
pub fn read_secret(path: &Path) -> std::io::Result<String> {
    std::io::read_to_string(DecodeReaderBytes::new(File::open(path)?.take(MAX_SECRET_FILE)))
}

impl Form {
    /// Refuses a form that could only read, before any ID is used up.
    pub fn for_writing(self) -> Result<Self, Failure> {
        match &self {
            Self::Public(_, None) => {
                Err(Failure::WrongCall("writing the form public needs --prefix".to_owned()))
            }
            _ => Ok(self.write_line(Id::MIN, &mut Vec::new()).map(|()| self)?),
        }
    }

    pub fn write_line(&self, id: Id, out: &mut Vec<u8>) -> Result<(), Error> {
        let mut add = |text: &str| {
            out.extend_from_slice(text.as_bytes());
            out.push(b'\n');
        };
        match self {
            Self::Plain(format) => add(&id.encode(*format)),
            Self::Opaque(keys) => add(&keys.encode(id)),
            Self::Code(keys) => add(&keys.encode_code(id)?),
            Self::Public(keys, prefix) => {
                add(&keys.encode_public(prefix.as_deref().unwrap_or_default(), id)?)
            }
        }
        Ok(())
    }

    /// A typed ID's prefix says what form follows, so it is read whatever plain form was named.
    pub fn read(&self, text: &str, pad: bool) -> Result<Id, Error> {
        match self {
            Self::Plain(format) => {
                if let Some(digits) = after_prefix(text).filter(|digits| digits.len() == 13) {
                    return Id::parse(digits, Format::Base32);
                }
                let text =
                    text.strip_prefix("0x").filter(|_| *format == Format::Hex).unwrap_or(text);
                match Id::MIN.encode(*format).len() {
                    width if pad && !text.is_empty() => {
                        Id::parse(&format!("{text:0>width$}"), *format)
                    }
                    _ => Id::parse(text, *format),
                }
            }
            Self::Opaque(mapping) => mapping.decode(text),
            Self::Code(mapping) => mapping.decode_code(text),
            Self::Public(keys, prefix) => {
                let own = text.rsplit_once('_').unwrap_or_default().0.to_ascii_lowercase();
                keys.decode_public(prefix.as_ref().unwrap_or(&own), text)
            }
        }
    }

    /// The options that would read `text`, which this form has refused. `flag` names a form.
    pub fn advice(&self, text: &str, flag: &str) -> Option<String> {
        let Self::Plain(own) = self else { return None };
        if after_prefix(text).is_some_and(|digits| {
            (15..=16).contains(&digits.len()) && digits.parse::<Id>().is_err()
        }) {
            return Some(format!("{flag} public reads it, given its key"));
        }
        if text.strip_suffix(".0").is_some_and(|digits| digits.parse::<Id>().is_ok()) {
            return Some(ROUNDED.to_owned());
        }
        if self.read(text, true).is_ok() {
            return Some("--pad adds the leading zeros that other libraries leave out".to_owned());
        }
        // A short word or a long number is no ID in another form, though it would read as one.
        let is_likely =
            text.len() >= 9 && (*own != Format::Decimal || text.contains(char::is_alphabetic));
        let others = [Format::Base32, Format::Base62, Format::Hex, Format::Decimal];
        let reads = |pad| {
            others
                .into_iter()
                .find(|&format| is_likely && Self::Plain(format).read(text, pad).is_ok())
        };
        match (
            reads(false),
            Self::Plain(Format::Base62).read(text, true).is_ok() && is_likely,
            reads(true),
        ) {
            (Some(format), ..) => Some(format!("{flag} {format} reads it")),
            (_, true, _) => Some(format!("{flag} base62 --pad reads it")),
            (.., format) => Some(format!("{flag} {} --pad reads it", format?)),
        }
    }
}

fn after_prefix(text: &str) -> Option<&str> {
    let (prefix, digits) = text.rsplit_once('_')?;
    let is_prefix = prefix.starts_with(|c: char| c.is_ascii_alphabetic())
        && prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_prefix.then_some(digits)
}
