//! Standard input as people save it, in constant memory.

use std::io::{self, BufRead, BufReader, BufWriter, StdoutLock, Write};

use encoding_rs_io::DecodeReaderBytes;

use crate::failure::{Failure, Outcome};
use crate::human::pasted;

pub const MAX_LINE: usize = 1024;

pub type Out = BufWriter<StdoutLock<'static>>;

pub fn out() -> Out {
    BufWriter::with_capacity(1 << 16, io::stdout().lock())
}

/// Gives `take` the input piece by piece, and then an empty piece.
pub fn for_each_chunk(out: &mut Out, mut take: impl FnMut(&[u8], &mut Out) -> Outcome) -> Outcome {
    let mut input = BufReader::with_capacity(1 << 16, DecodeReaderBytes::new(io::stdin()));
    loop {
        // The read may block, and whoever feeds the lines may be waiting for the answers.
        out.flush()?;
        let chunk = input
            .fill_buf()
            .map_err(|error| Failure::Failed(format!("cannot read the input: {error}")))?;
        let length = chunk.len();
        take(chunk, out)?;
        if length == 0 {
            return Ok(());
        }
        input.consume(length);
    }
}

/// Gives `take` each line with its number, or `None` as soon as one is longer than `MAX_LINE`.
/// Lines end in LF, CRLF or CR.
pub fn for_each_line(
    out: &mut Out,
    mut take: impl FnMut(u64, Option<&str>, &mut Out) -> Outcome,
) -> Outcome {
    let (mut line, mut number, mut is_overlong, mut after_cr) = (Vec::new(), 1, false, false);
    for_each_chunk(out, |chunk, out| {
        if chunk.is_empty() {
            return take(number, Some(&String::from_utf8_lossy(&line)), out);
        }
        for piece in chunk.split_inclusive(|byte| matches!(byte, b'\n' | b'\r')) {
            if std::mem::replace(&mut after_cr, piece.ends_with(b"\r")) && piece == b"\n" {
                continue;
            }
            if !is_overlong && line.len() + piece.len() > MAX_LINE {
                take(number, None, out)?;
                is_overlong = true;
                line.clear();
            }
            if !is_overlong {
                line.extend_from_slice(piece);
            }
            if after_cr || piece.ends_with(b"\n") {
                take(number, Some(&String::from_utf8_lossy(&line)), out)?;
                (number, is_overlong) = (number + 1, false);
                line.clear();
            }
        }
        Ok(())
    })
}

/// A line's value. Besides quotes, this strips the separators of a list or of empty cells, and a
/// spreadsheet's `="..."`.
pub fn cell(line: &str) -> &str {
    pasted::trim(pasted::trim(line).trim_matches([',', ';', '=']))
}

/// Whether `cell` could name a column.
pub fn is_name(cell: &str) -> bool {
    cell.len() <= 64 && cell.chars().all(|c| c.is_alphabetic() || "_-. ".contains(c))
}
