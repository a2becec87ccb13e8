//! Settings and IDs as people paste or save them.

/// Strips the spaces, line ends, quotes and invisible marks that surround a pasted value.
pub(crate) fn trim(text: &str) -> &str {
    const QUOTES: [char; 7] = ['"', '\'', '`', '“', '”', '‘', '’'];
    // The byte order mark, the zero-width space and the two direction marks.
    const INVISIBLE: [char; 4] = ['\u{feff}', '\u{200b}', '\u{200e}', '\u{200f}'];
    text.trim_matches(|c: char| c.is_whitespace() || QUOTES.contains(&c) || INVISIBLE.contains(&c))
}

/// Whether `text` looks like a URL or a connection string with a password, which must not be shown.
pub(crate) fn holds_password(text: &str) -> bool {
    let login = text.split_once("://").and_then(|url| url.1.rsplit_once('@'));
    login.is_some_and(|login| login.0.contains(':'))
        || text.to_ascii_lowercase().contains("password=")
}

/// Reads a run of worker ids, like `0..256`.
pub(crate) fn parse_run(text: &str) -> Option<std::ops::Range<u64>> {
    let (start, end) = text.split_once("..")?;
    Some(start.trim().parse().ok()?..end.trim().parse().ok()?)
}
