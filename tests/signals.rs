//! The library's threads take no signal. A single test, since it looks at every thread of the process.
#![cfg(target_os = "linux")]

use std::collections::HashMap;

use flakegen::{Generator, Lease, Segments, Store};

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
