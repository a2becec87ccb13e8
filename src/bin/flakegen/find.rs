//! Picks IDs out of any text, in constant memory.

use flakegen::{Format, Id};

/// A longer run of word characters is passed over whole.
const MAX_WORD: usize = 512;

#[derive(Default)]
pub struct Finder {
    word: Vec<u8>,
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
                find_in_word(word, found);
            }
            self.word.clear();
        }
    }
}

pub fn all_in(text: &str) -> Vec<Id> {
    let (mut finder, mut found) = (Finder::default(), Vec::new());
    [text.as_bytes(), b""].into_iter().for_each(|chunk| finder.feed(chunk, &mut found));
    found
}

fn find_in_word(word: &str, found: &mut Vec<Id>) {
    let mut start = 0;
    for part in word.split(['_', '.']) {
        let (before, after) = (&word.as_bytes()[..start], &word.as_bytes()[start + part.len()..]);
        start += part.len() + 1;
        if part.bytes().all(|byte| byte.is_ascii_digit()) {
            // Thirteen digits after a prefix are a time in milliseconds far more often than base32.
            let is_whole = !matches!(before, [.., b'0'..=b'9', b'.'])
                && !matches!(after, [b'.', b'0'..=b'9', ..]);
            found.extend(
                part.parse::<Id>().ok().filter(|_| is_whole && (15..=19).contains(&part.len())),
            );
        } else if matches!(before, [.., b'a'..=b'z' | b'0'..=b'9', b'_'])
            && part.starts_with(|c: char| c.is_ascii_digit())
        {
            found.extend(Id::parse(part, Format::Base32));
        }
    }
}
