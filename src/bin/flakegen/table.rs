//! Standard input as people save it: one value a line, or a table with a named column.

use std::io::{self, BufRead, BufReader, Cursor, Read, Write};

use csv::{ByteRecord, ReaderBuilder};
use encoding_rs_io::DecodeReaderBytes;

use crate::failure::{Failure, Outcome};
use crate::human::pasted;
use crate::output::Out;

/// A table's header must lie within this many bytes of its start.
const MAX_HEAD: u64 = 1 << 16;
/// The most lines that are taken for a title above a single column.
const MAX_TITLE: usize = 20;
const MAX_VALUE: usize = 1024;
const MAX_ROW: usize = 16 << 20;
const GAP: &str =
    "blank, so later IDs would stand beside the wrong rows; --column skips empty rows";
const NAME_IT: &str = "; for a table or a header, give --column NAME";

/// Standard input in UTF-8, if it has a byte order mark, and otherwise as it is.
pub fn stdin() -> impl Read {
    DecodeReaderBytes::new(io::stdin())
}

pub fn unreadable(error: impl std::fmt::Display) -> Failure {
    Failure::Failed(format!("cannot read the input: {error}"))
}

/// Standard input as rows of cells.
pub struct Table {
    reader: csv::Reader<Lines>,
    /// `None` if each line is one value.
    pub header: Option<Header>,
}

/// The row of a table that names its columns.
pub struct Header {
    pub separator: u8,
    pub cells: ByteRecord,
    /// The index of the cell that has the column's name.
    column: usize,
    /// How many rows are above it.
    rows_above: usize,
}

/// How to read input that is a single column.
pub struct SingleColumn<'a> {
    /// Whether a line is the column's name. All above that is a title.
    pub is_name: &'a dyn Fn(&str) -> bool,
    /// Whether an empty line among the values is a bad one.
    pub refuses_gaps: bool,
}

impl Table {
    /// With a `column`, this reads up to and including the header that has that name.
    pub fn open(column: Option<&str>) -> Result<Self, Failure> {
        let (mut input, mut head) = (stdin(), Vec::new());
        let (mut builder, mut header) = (reader_builder(), None);
        builder.quoting(column.is_some());
        if let Some(name) = column {
            input.by_ref().take(MAX_HEAD).read_to_end(&mut head).map_err(unreadable)?;
            builder.delimiter(header.insert(Header::find(&head, name)?).separator);
        }
        let input = Cursor::new(head).chain(input).chain(&b"\n"[..]);
        let mut reader = builder.from_reader(Lines::new(input));
        for _ in 0..header.as_ref().map_or(0, |header| header.rows_above + 1) {
            reader.read_byte_record(&mut ByteRecord::new()).map_err(unreadable)?;
        }
        Ok(Self { reader, header })
    }

    /// Gives `take` each row that is not empty: its line, its cells, and what `read` makes of its value.
    pub fn for_each<T>(
        &mut self,
        single: SingleColumn<'_>,
        read: impl Fn(&str) -> Result<T, String>,
        out: &mut Out,
        mut take: impl FnMut(u64, &ByteRecord, Result<T, String>, &mut Out) -> Outcome,
    ) -> Outcome {
        let (mut row, mut next_line) = (ByteRecord::new(), 1);
        // Until the first value, bad lines are held back here, since the column's name may follow them.
        let (mut held, mut is_top) = (Vec::new(), self.header.is_none());
        while let Some(line) = self.next_row(&mut row, out)? {
            let text = match &self.header {
                Some(header) => String::from_utf8_lossy(row.get(header.column).unwrap_or_default()),
                None if row.len() == 1 => String::from_utf8_lossy(&row[0]),
                None => Vec::from_iter(row.iter().map(String::from_utf8_lossy)).join(",").into(),
            };
            let refuses_gaps = single.refuses_gaps && self.header.is_none();
            // `""` is how CSV writes a row whose one cell is empty.
            if row.iter().all(is_blank) && !(refuses_gaps && text.trim() == r#""""#) {
                continue;
            }
            if is_top && (single.is_name)(value(&text)) {
                held.clear();
                next_line = line + 1;
                continue;
            }
            let item = self.check(&row, value(&text)).and_then(&read);
            if refuses_gaps && line > next_line {
                held.push((next_line, GAP.to_owned()));
            }
            next_line = line + 1;
            match item {
                Err(why) if is_top && held.len() < MAX_TITLE => held.push((line, why + NAME_IT)),
                item => {
                    is_top = false;
                    held.drain(..).try_for_each(|(line, why)| take(line, &row, Err(why), out))?;
                    take(line, &row, item, out)?;
                }
            }
        }
        held.into_iter().try_for_each(|(line, why)| take(line, &row, Err(why), out))
    }

    /// Returns the line on which the row ends.
    fn next_row(&mut self, row: &mut ByteRecord, out: &mut Out) -> Result<Option<u64>, Failure> {
        let lines = self.reader.get_mut();
        // The read may block, and whoever feeds the lines may be waiting for the answers.
        if !lines.input.buffer().trim_ascii_start().iter().any(is_line_end) {
            out.flush()?;
        }
        let before = lines.number;
        lines.row_bytes = 0;
        if !self.reader.read_byte_record(row).map_err(unreadable)? {
            return Ok(None);
        }
        // The input ends in a line end, which only an open quote can swallow.
        match self.reader.get_ref() {
            lines if lines.has_ended => {
                Err(Failure::Failed(format!("a quote after line {before} is never closed")))
            }
            lines => Ok(Some(lines.number)),
        }
    }

    fn check<'a>(&self, row: &ByteRecord, value: &'a str) -> Result<&'a str, String> {
        match &self.header {
            Some(header) if !row.iter().skip(header.cells.len()).all(is_blank) => Err(format!(
                "more cells than the header's {}; put quotes around those that hold {:?}",
                header.cells.len(),
                char::from(header.separator)
            )),
            Some(_) if value.is_empty() => {
                Err("the column is empty; fill it in, or remove the row".to_owned())
            }
            None if value.is_empty() => Err(GAP.to_owned()),
            _ if value.len() > MAX_VALUE => Err(format!("longer than {MAX_VALUE} bytes")),
            _ => Ok(value),
        }
    }
}

fn reader_builder() -> ReaderBuilder {
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true);
    builder
}

impl Header {
    /// The first row of `head` that has a cell `name`, under the separator that gives it the most cells.
    fn find(head: &[u8], name: &str) -> Result<Self, Failure> {
        // `Order ID` and `orderId` are both `order_id`.
        let plain = |name: &str| value(name).to_lowercase().replace(['_', '-', ' '], "");
        let wanted = plain(name);
        let is_wanted = |cell: &[u8]| plain(&String::from_utf8_lossy(cell)) == wanted;
        let with = |separator| {
            let rows = reader_builder().delimiter(separator).from_reader(head).into_byte_records();
            rows.map_while(Result::ok).enumerate().find_map(|(rows_above, cells)| {
                let column = cells.iter().position(is_wanted)?;
                Some(Self { separator, cells, column, rows_above })
            })
        };
        let rank = |header: &Self| {
            let is_declared = head.starts_with(&[b"sep=", &[header.separator][..]].concat());
            (header.rows_above, std::cmp::Reverse(header.cells.len()), !is_declared)
        };
        match b",;\t|".iter().copied().filter_map(with).min_by_key(rank) {
            Some(header) if header.cells.iter().filter(|cell| is_wanted(cell)).count() > 1 => {
                Err(Failure::Failed(format!("several columns are called {name:?}; rename one")))
            }
            Some(header) => Ok(header),
            None if head.is_empty() => Err(Failure::Failed("the input is empty".to_owned())),
            None => Err(Failure::Failed(format!(
                "no column is called {name:?} in the first {} KiB; the table needs a header, with \
                 commas, semicolons, tabs or bars between its names",
                MAX_HEAD >> 10
            ))),
        }
    }
}

/// Hands the CSV reader one line at a time. That reader's own count of lines leaves out those
/// that end in CR, and it has no limit on a row.
struct Lines {
    input: BufReader<Box<dyn Read>>,
    /// The line of the last byte that was read, from 1.
    number: u64,
    last_byte: u8,
    row_bytes: usize,
    has_ended: bool,
}

impl Lines {
    fn new(input: impl Read + 'static) -> Self {
        let input = BufReader::with_capacity(1 << 16, Box::new(input) as Box<dyn Read>);
        Self { input, number: 0, last_byte: b'\n', row_bytes: 0, has_ended: false }
    }
}

impl Read for Lines {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let ready = self.input.fill_buf()?;
        let Some(mut line) = ready.split_inclusive(is_line_end).next() else {
            self.has_ended = true;
            return Ok(0);
        };
        if self.last_byte == b'\n' || (self.last_byte == b'\r' && line != b"\n") {
            self.number += 1;
        }
        let length = line.read(buffer)?;
        self.input.consume(length);
        self.last_byte = buffer[..length].last().copied().unwrap_or(self.last_byte);
        self.row_bytes += length;
        if self.row_bytes > MAX_ROW {
            let (line, limit) = (self.number, MAX_ROW >> 20);
            let why =
                format!("the row in line {line} is over {limit} MiB; is a quote never closed?");
            return Err(io::Error::other(why));
        }
        Ok(length)
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

fn is_blank(cell: &[u8]) -> bool {
    value(&String::from_utf8_lossy(cell)).is_empty()
}

/// A cell's value. Besides quotes, this strips the separators of a list or of empty cells, and a
/// spreadsheet's `="..."`.
pub fn value(cell: &str) -> &str {
    pasted::trim(pasted::trim(cell).trim_matches([',', ';', '=']))
}

/// Whether `text` has only the characters of a column's name.
pub fn is_words(text: &str) -> bool {
    text.len() <= 64 && text.chars().all(|c| c.is_alphabetic() || "_-. ()#".contains(c))
}
