//! The library's threads take no signal. A single test, since it concerns the whole process.
#![cfg(target_os = "linux")]

use std::collections::HashMap;
use std::io::Write;
use std::ops::Range;

use flakegen::backend::Backend;
use flakegen::{Error, Generator, Lease, Segments, Store};

/// Each thread's id, and the signals that it blocks, as bits.
fn masks() -> HashMap<String, u64> {
    let mask = |task: std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status")).ok()?;
        let bits = status.lines().find_map(|line| line.strip_prefix("SigBlk:"))?;
        Some((task.file_name().into_string().ok()?, u64::from_str_radix(bits.trim(), 16).ok()?))
    };
    std::fs::read_dir("/proc/self/task").unwrap().flatten().filter_map(mask).collect()
}

#[test]
fn no_signal_goes_astray() {
    every_background_thread_blocks_signals_and_the_caller_keeps_its_mask();
    a_broken_connection_raises_no_sigpipe();
}

/// A user's backend, which writes to a pipe that nobody reads.
struct Broken;

impl Backend for Broken {
    fn read(&mut self, _: &str, _: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>, Error> {
        unreachable!()
    }

    fn compare_and_swap(
        &mut self,
        _: &str,
        _: &[(i64, Option<Vec<u8>>)],
        _: &[u8],
    ) -> Result<bool, Error> {
        unreachable!()
    }

    fn list(&mut self) -> Result<Vec<String>, Error> {
        let (reader, mut writer) = std::io::pipe().unwrap();
        drop(reader);
        writer.write_all(b"list").map(|()| Vec::new()).map_err(Error::store)
    }
}

fn a_broken_connection_raises_no_sigpipe() {
    // SAFETY: a plain system call. It gives the signal the deadly effect that it has in a C program.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let store = Store::with_backend("broken", || Ok(Broken)).unwrap();
    assert!(store.namespaces().unwrap_err().to_string().contains("Broken pipe"));
}

fn every_background_thread_blocks_signals_and_the_caller_keeps_its_mask() {
    // Under `scripts/with-stores`, this covers the drivers' own threads too. A host's name starts one.
    let servers = ["POSTGRES", "MYSQL", "REDIS", "ZOOKEEPER", "ETCD"].into_iter();
    let servers = servers.filter(|_| cfg!(feature = "full"));
    let urls = servers.filter_map(|name| std::env::var(format!("FLAKEGEN_TEST_{name}")).ok());
    let (before, name) = (masks(), format!("signals_{}", std::process::id()));
    let open = |url: String| {
        let store = Store::open(&url.replace("127.0.0.1", "localhost")).unwrap();
        let ids = Generator::builder().lease(Lease::new(&store, &name).create(true)).build();
        (ids.unwrap(), Segments::builder(&store, &name).create(true).build().unwrap())
    };
    let _running: Vec<_> = urls.chain(["memory:".to_owned()]).map(open).collect();

    let bit = |signal: i32| 1_u64 << (signal - 1);
    let wanted: u64 =
        [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGPIPE].map(bit).iter().sum();
    let after = masks();
    assert!(after.len() > before.len());
    for (thread, mask) in after {
        match before.get(&thread) {
            Some(&own) => assert_eq!(mask, own),
            None => assert_eq!(mask & wanted, wanted),
        }
    }
}
