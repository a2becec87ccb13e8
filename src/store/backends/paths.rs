//! Names that become paths, and files that a URL names.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::error::{Error, Quoted, Result};

/// Checks that `name` can be one segment of a path, for the stores that make it one.
pub(super) fn segment(name: &str) -> Result<&str> {
    if name.starts_with('.') || name.contains(['/', '\\']) {
        let message =
            format!("{} cannot be a name in this store: it would read as a path", Quoted(name));
        return Err(Error::config(message));
    }
    Ok(name)
}

/// Reads a file, unless it is longer than `max_mib` MiB or has no end.
pub(super) fn read_up_to(path: &Path, max_mib: u64) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    File::open(path)?.take((max_mib << 20) + 1).read_to_end(&mut contents)?;
    if contents.len() as u64 > max_mib << 20 {
        let message = format!("it is larger than the limit of {max_mib} MiB");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(contents)
}
