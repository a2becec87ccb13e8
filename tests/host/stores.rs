//! Stores and counters that a child inherits, and what a store takes of its process.

#[cfg(feature = "full")]
use std::net::TcpListener;
use std::path::PathBuf;

use flakegen::{ErrorKind, Segments, Store};

use crate::child::{alone, in_child};
use crate::support::{assert_fails, eventually};
use crate::thread_count;

fn in_folder(test: impl FnOnce(&Store, PathBuf)) {
    alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
        test(&store, folder.path().canonicalize().unwrap());
    });
}

/// What each of this process's descriptors leads to.
fn open_files() -> Vec<PathBuf> {
    let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
    all.filter_map(|open| open.path().read_link().ok()).collect()
}

#[test]
fn each_generation_loads_ranges_of_its_own() {
    in_folder(|store, _| {
        let numbers = Segments::builder(store, "invoice").create(true).build().unwrap();
        let next = || numbers.next_id().unwrap().get();
        assert_eq!(next(), 1);
        in_child(|| {
            assert_eq!(next(), 1_001);
            in_child(|| assert_eq!(next(), 2_001));
            assert_eq!(next(), 1_002);
        });
        assert_eq!(next(), 2);
    });
}

#[test]
fn a_child_starts_no_thread_for_a_status() {
    in_folder(|store, _| {
        let numbers = Segments::builder(store, "invoice").create(true).build().unwrap();
        in_child(|| {
            assert!(numbers.status().is_ready() && store.warnings().is_empty());
            assert_eq!(thread_count(), 1);
        });
    });
}

#[test]
fn a_child_closes_a_lock_file_that_its_parent_has_open() {
    in_folder(|store, folder| {
        let numbers = Segments::builder(store, "locked").create(true).step(1).build().unwrap();
        let path = folder.join("locked.counter.lock");
        let copies = || open_files().iter().filter(|file| **file == path).count();
        let holder = std::fs::File::open(&path).unwrap();
        holder.lock().unwrap();
        assert!(numbers.try_next_id().is_err());
        eventually(|| (copies() == 2).then_some(()));
        in_child(|| assert_eq!(copies(), 1, "only this test's own"));
    });
}

#[test]
fn a_child_is_refused_a_store_in_memory() {
    alone(|| {
        let store = Store::open("memory:").unwrap();
        let numbers = Segments::builder(&store, "invoice").create(true).build().unwrap();
        in_child(|| _ = assert_fails(numbers.next_id(), ErrorKind::Forked, &["memory:"]));
    });
}

/// The stores whose sockets a child closes, with and without TLS.
#[cfg(feature = "full")]
fn urls() -> Vec<String> {
    let url = |name| std::env::var(format!("FLAKEGEN_TEST_{name}")).unwrap();
    let ca = format!("tls_ca={}/ca.pem", url("DIR"));
    let plain = ["POSTGRES", "MYSQL", "REDIS", "ETCD"].map(url);
    let secure =
        ["POSTGRES", "MYSQL", "REDIS_TLS", "ETCD_TLS"].map(|name| format!("{}?{ca}", url(name)));
    [plain, secure].concat()
}

#[cfg(feature = "full")]
fn tcp_sockets() -> usize {
    let table = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
    let inodes = table.lines().filter_map(|line| line.split_whitespace().nth(9));
    let open = open_files();
    inodes.filter(|inode| open.contains(&format!("socket:[{inode}]").into())).count()
}

#[test]
#[cfg(feature = "full")]
#[ignore = "needs scripts/with-stores"]
fn a_child_gets_none_of_a_stores_sockets() {
    alone(|| {
        let _the_programs_own = TcpListener::bind("127.0.0.1:0").unwrap();
        let stores: Vec<_> = urls().iter().map(|url| Store::open(url).unwrap()).collect();
        eventually(|| (tcp_sockets() == 1 + stores.len()).then_some(()));
        in_child(|| eventually(|| (tcp_sockets() == 1).then_some(())));
    });
}

#[test]
#[cfg(feature = "full")]
#[ignore = "needs scripts/with-stores"]
fn a_parent_and_its_child_each_keep_using_the_store() {
    alone(|| {
        for url in urls() {
            let store = Store::open(&url).unwrap();
            in_child(|| assert_eq!(store.layout("missing").unwrap(), None));
            assert_eq!(store.layout("missing").unwrap(), None);
        }
    });
}

#[test]
#[cfg(feature = "full")]
#[ignore = "needs scripts/with-stores"]
fn a_zookeeper_session_does_not_outlive_its_store() {
    alone(|| {
        let drivers = || {
            let threads = std::fs::read_dir("/proc/self/task").unwrap().flatten();
            let names = threads
                .filter_map(|thread| std::fs::read_to_string(thread.path().join("comm")).ok());
            names.filter(|name| name == "flakegen-driver\n").count()
        };
        let store = Store::open(&std::env::var("FLAKEGEN_TEST_ZOOKEEPER").unwrap()).unwrap();
        assert_eq!((drivers(), tcp_sockets()), (1, 1));
        drop(store);
        eventually(|| (drivers() + tcp_sockets() == 0).then_some(()));
    });
}

#[test]
#[cfg(feature = "full")]
fn hosts_that_all_hang_take_fewer_than_32_threads() {
    alone(|| {
        let hosts = [(); 5].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = hosts.each_ref().map(|host| host.local_addr().unwrap().to_string());
        let store =
            Store::open_lazily(&format!("zk://{}/?timeout=1s", addresses.join(","))).unwrap();
        let (before, counters) = (thread_count(), flakegen::Counters::new(&store));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
        let callers: Vec<_> = (0..500)
            .map(|name| (counters.clone(), name.to_string()))
            .map(|(counters, name)| runtime.spawn(async move { counters.get_async(&name).await }))
            .collect();
        let mut most = 0;
        while !callers.iter().all(|caller| caller.is_finished()) {
            runtime.block_on(async { tokio::time::sleep(crate::support::millis(10)).await });
            most = most.max(thread_count() - before);
        }
        assert!((6..32).contains(&most), "{most} threads");
    });
}
