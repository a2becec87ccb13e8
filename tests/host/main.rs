//! Processes of one host that share a word: twins on the same worker ids, and forked children.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

#[path = "../support/child.rs"]
mod child;
mod forks;
mod leases;
mod stores;
#[path = "../support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;
mod twins;
#[path = "../support/wall_clock.rs"]
mod wall_clock;

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Lets one process wait until another has come to some point.
struct Cue(UnixStream, UnixStream);

impl Cue {
    fn new() -> Self {
        let (reader, writer) = UnixStream::pair().unwrap();
        reader.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
        Self(reader, writer)
    }

    fn give(&self) {
        (&self.1).write_all(&[0]).unwrap();
    }

    fn wait(&self) {
        (&self.0).read_exact(&mut [0]).unwrap();
    }
}

fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}
