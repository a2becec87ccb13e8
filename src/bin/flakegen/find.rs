//! Picks IDs out of any text, in constant memory.

use flakegen::{Format, Id};

/// A longer run of word characters is passed over whole.
const MAX_WORD: usize = 512;

/// Splits a stream of text into words, and picks the IDs out of each.
#[derive(Default)]
pub struct Finder {
    word: Vec<u8>,
    /// The byte before the word.
    lead: u8,
    /// How many numbers were passed over since they end in `.0`, as those that a spreadsheet has rounded do.
    pub rounded: u64,
}

impl Finder {
    /// Adds the IDs that end in `chunk` to `found`. An empty chunk ends the text.
    pub fn feed(&mut self, chunk: &[u8], found: &mut Vec<Id>) {
        for &byte in if chunk.is_empty() { b" " } else { chunk } {
            if byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.') {
                self.word.extend(Some(byte).filter(|_| self.word.len() <= MAX_WORD));
                continue;
            }
            if let (15..=MAX_WORD, Ok(word)) = (self.word.len(), str::from_utf8(&self.word)) {
                let word = after_escape(self.lead, word);
                let before_fraction = word.trim_end_matches('.').strip_suffix(".0");
                self.rounded += u64::from(before_fraction.is_some_and(|rest| {
                    let digits = rest.bytes().rev().take_while(u8::is_ascii_digit).count();
                    (15..=19).contains(&digits)
                }));
                find_in_word(word, found);
            }
            self.word.clear();
            self.lead = byte;
        }
    }
}

pub fn all_in(text: &str) -> Vec<Id> {
    let (mut finder, mut found) = (Finder::default(), Vec::new());
    [text.as_bytes(), b""].into_iter().for_each(|chunk| finder.feed(chunk, &mut found));
    found
}

/// Drops the end of an escape that `lead` began: a URL's `%2F`, JSON's `\n`, or a terminal's colour.
fn after_escape(lead: u8, word: &str) -> &str {
    let digits = word.bytes().take_while(u8::is_ascii_digit).count();
    let length = match (lead, word.as_bytes()) {
        (b'%', [a, b, ..])
            if a.is_ascii_hexdigit() && b.is_ascii_hexdigit() && !(18..=19).contains(&digits) =>
        {
            2
        }
        (b'\\', [b'n' | b'r' | b't', ..]) => 1,
        (b'\\', [b'u', b'0', b'0', ..]) => 5,
        (b'[' | b';', _) if digits <= 3 && word[digits..].starts_with('m') => digits + 1,
        _ => 0,
    };
    word.get(length..).unwrap_or(word)
}

fn find_in_word(word: &str, found: &mut Vec<Id>) {
    let mut start = 0;
    for part in word.split(['_', '.']) {
        let (before, after) = (&word.as_bytes()[..start], &word.as_bytes()[start + part.len()..]);
        start += part.len() + 1;
        let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        // Java and JavaScript write a long number with a letter after it.
        let number = part.strip_suffix(['L', 'n']).unwrap_or(part);
        if is_number(number) && (15..=19).contains(&number.len()) {
            let is_whole = !matches!(before, [.., b'0'..=b'9', b'.'])
                && !matches!(after, [b'.', b'0'..=b'9', ..]);
            found.extend(number.parse::<Id>().ok().filter(|_| is_whole));
        } else if matches!(before, [.., last, b'_'] if last.is_ascii_alphanumeric()) {
            // Only as it is written, or other systems' tokens would pass. Thirteen digits are a
            // time in milliseconds, unless they are padded.
            let is_typed = |id: &Id| {
                id.encode(Format::Base32) == part && (!is_number(part) || part.starts_with('0'))
            };
            found.extend(Id::parse(part, Format::Base32).ok().filter(is_typed));
        }
    }
}
