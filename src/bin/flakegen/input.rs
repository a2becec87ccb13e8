//! IDs from the arguments or from standard input, as people paste or save them.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, BufWriter, StdoutLock, Write};

use clap::Args;
use encoding_rs_io::DecodeReaderBytes;

use crate::failure::{Failure, Outcome, complain};
use crate::pasted;

const MAX_LINE: usize = 1024;

pub type Out = BufWriter<StdoutLock<'static>>;

#[derive(Args)]
pub struct IdArgs {
    /// The IDs; with none or -, they are read from standard input, one a line
    #[arg(value_name = "ID", allow_negative_numbers = true)]
    ids: Vec<String>,
}

impl IdArgs {
    /// Reads and prints each ID. One that `read` refuses is reported by its number, and the rest
    /// are still printed.
    pub fn for_each<T>(
        &self,
        read: impl Fn(&str) -> Result<T, String>,
        print: impl FnMut(T, &mut Out) -> Outcome,
    ) -> Outcome {
        let out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
        let is_stdin = self.ids.is_empty() || self.ids == ["-"];
        let place = if is_stdin { "line" } else { "argument" };
        let mut items = Items { read, print, out, place, number: 1, any_bad: false };
        let outcome = match is_stdin {
            true => items
                .take_lines(BufReader::with_capacity(1 << 16, DecodeReaderBytes::new(io::stdin()))),
            false => self.ids.iter().try_for_each(|argument| items.take(argument)),
        };
        match outcome.and_then(|()| Ok(items.out.flush()?)) {
            Ok(()) | Err(Failure::PipeClosed) if items.any_bad => Err(Failure::Reported),
            outcome => outcome,
        }
    }
}

struct Items<Read, Print> {
    read: Read,
    print: Print,
    out: Out,
    place: &'static str,
    number: u64,
    any_bad: bool,
}

impl<T, Read, Print> Items<Read, Print>
where
    Read: Fn(&str) -> Result<T, String>,
    Print: FnMut(T, &mut Out) -> Outcome,
{
    fn take(&mut self, text: &str) -> Outcome {
        // Besides quotes: the separators of a list or of empty cells, and a spreadsheet's ="...".
        let item = pasted::trim(pasted::trim(text).trim_matches([',', ';', '=']));
        if !item.is_empty() || self.place == "argument" {
            match (self.read)(item) {
                Ok(value) => (self.print)(value, &mut self.out)?,
                Err(why) => self.refuse(why)?,
            }
        }
        self.number += 1;
        Ok(())
    }

    fn refuse(&mut self, why: impl Display) -> Outcome {
        self.any_bad = true;
        self.out.flush()?;
        complain(format_args!("{} {}: {why}", self.place, self.number));
        Ok(())
    }

    /// Lines end in LF, CRLF or CR. Of an overlong one, nothing is kept.
    fn take_lines(&mut self, mut input: impl BufRead) -> Outcome {
        let (mut line, mut is_overlong, mut after_cr) = (Vec::new(), false, false);
        loop {
            // The read may block, and whoever feeds the lines may be waiting for the answers.
            self.out.flush()?;
            let chunk = input
                .fill_buf()
                .map_err(|e| Failure::Failed(format!("cannot read the input: {e}")))?;
            if chunk.is_empty() {
                return self.take(&String::from_utf8_lossy(&line));
            }
            for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
                if std::mem::replace(&mut after_cr, piece.ends_with(b"\r")) && piece == b"\n" {
                    continue;
                }
                if !is_overlong && line.len() + piece.len() > MAX_LINE {
                    self.refuse(format_args!("longer than {MAX_LINE} bytes; give one ID a line"))?;
                    is_overlong = true;
                    line.clear();
                }
                if !is_overlong {
                    line.extend_from_slice(piece);
                }
                if after_cr || piece.ends_with(b"\n") {
                    self.take(&String::from_utf8_lossy(&line))?;
                    is_overlong = false;
                    line.clear();
                }
            }
            let length = chunk.len();
            input.consume(length);
        }
    }
}
