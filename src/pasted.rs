//! Settings and IDs as people paste or save them.

/// Strips the spaces, line ends, quotes and invisible marks that surround a pasted value.
pub(crate) fn trim(text: &str) -> &str {
    const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
    // The byte order mark, the zero-width space and the two direction marks.
    const INVISIBLE: [char; 4] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}'];
    text.trim_matches(|c: char| c.is_whitespace() || QUOTES.contains(&c) || INVISIBLE.contains(&c))
}
