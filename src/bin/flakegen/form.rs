//! The `--format` option: the library's text forms, with a key file, `--pad`, and advice.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;
use flakegen::{Error, Format, Id, Settings};

use crate::failure::Failure;

pub const NAMES: [&str; 8] =
    ["decimal", "base32", "base62", "hex", "typed", "opaque", "code", "public"];
pub const ROUNDED: &str =
    "a spreadsheet may have rounded what ends in .0, so export that column as text";
const MAX_SECRET_FILE: u64 = 8192;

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
    /// For typed and public: the prefix of the ID's type, such as ord
    #[arg(long)]
    prefix: Option<String>,
}

#[derive(Args)]
pub struct FormatArgs {
    /// The text form of the IDs
    #[arg(long, value_parser = NAMES, default_value = "decimal", ignore_case = true)]
    format: String,
    #[command(flatten)]
    key: KeyArgs,
}

impl FormatArgs {
    pub fn form_to_write(&self) -> Result<LineForm, Failure> {
        self.form()?.for_writing()
    }

    pub fn form(&self) -> Result<LineForm, Failure> {
        self.key.forms([&self.format]).map(|[form]| form)
    }
}

/// A text form of the library's, with what only the command needs: lines, `--pad` and advice.
pub struct LineForm(flakegen::Form);

impl KeyArgs {
    /// Refuses a key or a prefix that none of the forms uses, since the caller then expects other text.
    pub fn forms<const N: usize>(&self, names: [&str; N]) -> Result<[LineForm; N], Failure> {
        let wrong = |why: &str| Failure::WrongCall(why.to_owned());
        if self.prefix.is_some() && !names.into_iter().any(has_prefix) {
            return Err(wrong("--prefix goes with the form typed or public"));
        }
        if (self.key_file.is_some() || self.scope.is_some()) && !names.into_iter().any(has_key) {
            return Err(wrong("--key-file and --scope go with the form public, opaque or code"));
        }
        let mut settings = with_key_file(Settings::from_env()?, self.key_file.as_deref())?;
        if let Some(scope) = &self.scope {
            settings = settings.set("scope", scope)?;
        }
        let mut forms = names.map(|_| LineForm(flakegen::Form::Plain(Format::Decimal)));
        for (form, name) in forms.iter_mut().zip(names) {
            form.0 = settings.form(name, self.prefix.as_deref().filter(|_| has_prefix(name)))?;
        }
        Ok(forms)
    }
}

/// Whether the form called `name` has a prefix.
pub fn has_prefix(name: &str) -> bool {
    matches!(&*name.to_ascii_lowercase(), "typed" | "public")
}

/// Whether the form called `name` needs a key.
fn has_key(name: &str) -> bool {
    matches!(&*name.to_ascii_lowercase(), "public" | "opaque" | "code")
}

/// `settings` with the key that is in the file at `path`, if there is one.
pub fn with_key_file(settings: Settings, path: Option<&Path>) -> Result<Settings, Failure> {
    let Some(path) = path else { return Ok(settings) };
    // The path is not shown, in case it is the key itself.
    let unreadable = |error| Failure::WrongCall(format!("cannot read the key file: {error}"));
    Ok(settings.set("key", &read_secret(path).map_err(unreadable)?)?)
}

/// The text of a file that holds a key or a token, in any encoding that an editor saves it in.
pub fn read_secret(path: &Path) -> std::io::Result<String> {
    std::io::read_to_string(DecodeReaderBytes::new(File::open(path)?.take(MAX_SECRET_FILE)))
}

impl LineForm {
    /// Refuses a form that could only read, before any ID is used up.
    pub fn for_writing(self) -> Result<Self, Failure> {
        match self.0 {
            flakegen::Form::Public(_, None) => {
                Err(Failure::WrongCall("writing the form public needs --prefix".to_owned()))
            }
            _ => Ok(self.0.encode(Id::MIN).map(|_| self)?),
        }
    }

    pub fn write_line(&self, id: Id, out: &mut Vec<u8>) -> Result<(), Error> {
        match &self.0 {
            // This saves `generate` an allocation for each ID.
            flakegen::Form::Plain(format) => out.extend_from_slice(id.encode(*format).as_bytes()),
            form => out.extend_from_slice(form.encode(id)?.as_bytes()),
        }
        out.push(b'\n');
        Ok(())
    }

    pub fn read(&self, text: &str, pad: bool) -> Result<Id, Error> {
        match self.0 {
            flakegen::Form::Plain(format) if !text.contains('_') => read_plain(format, text, pad),
            _ => self.0.parse(text),
        }
    }

    /// The options that would read `text`, which this form has refused. `flag` names a form.
    pub fn advice(&self, text: &str, flag: &str) -> Option<String> {
        let flakegen::Form::Plain(own) = self.0 else { return None };
        if let Some((_, digits)) = text.rsplit_once('_') {
            let is_public = (15..=16).contains(&digits.len())
                && digits.bytes().all(|byte| byte.is_ascii_alphanumeric())
                && digits.parse::<Id>().is_err();
            return is_public.then(|| format!("{flag} public reads it, given its key"));
        }
        if text.strip_suffix(".0").is_some_and(|digits| digits.parse::<Id>().is_ok()) {
            return Some(ROUNDED.to_owned());
        }
        if read_plain(own, text, true).is_ok() {
            return Some("--pad adds the leading zeros that other libraries leave out".to_owned());
        }
        // A short word or a long number is no ID in another form, though it would read as one.
        if text.len() < 9 || (own == Format::Decimal && !text.contains(char::is_alphabetic)) {
            return None;
        }
        let exact = [Format::Base32, Format::Base62, Format::Hex, Format::Decimal];
        let padded = [Format::Base62, Format::Base32, Format::Hex];
        let mut ways = exact.map(|it| (it, false)).into_iter().chain(padded.map(|it| (it, true)));
        let (format, pad) = ways.find(|&(format, pad)| read_plain(format, text, pad).is_ok())?;
        Some(format!("{flag} {format}{} reads it", if pad { " --pad" } else { "" }))
    }
}

fn read_plain(format: Format, text: &str, pad: bool) -> Result<Id, Error> {
    let text = text.strip_prefix("0x").filter(|_| format == Format::Hex).unwrap_or(text);
    match Id::MIN.encode(format).len() {
        width if pad && !text.is_empty() => Id::parse(&format!("{text:0>width$}"), format),
        _ => Id::parse(text, format),
    }
}
