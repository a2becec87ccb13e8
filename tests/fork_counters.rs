//! Counters and stores that a child inherits. One test, alone in its process, since its children start threads.

#![cfg(target_os = "linux")]

#[path = "support/child.rs"]
#[allow(dead_code, reason = "shared with the other fork tests")]
mod child;
#[path = "support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

use child::in_child;
use flakegen::{ErrorKind, Segments, Store};
use support::{assert_fails, eventually};

#[test]
fn a_child_shares_nothing_with_its_parent() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    each_generation_loads_ranges_of_its_own(&store);
    a_child_closes_a_lock_file_that_its_parent_has_open(&store, folder.path());
    a_store_in_memory_is_refused();
}

fn each_generation_loads_ranges_of_its_own(store: &Store) {
    let numbers = Segments::builder(store, "invoice").create(true).build().unwrap();
    let next = || numbers.next_id().unwrap().get();
    assert_eq!(next(), 1);
    in_child(|| {
        assert!(numbers.status().is_ready() && store.warnings().is_empty());
        assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 1, "before first use");
        assert_eq!(next(), 1_001);
        in_child(|| assert_eq!(next(), 2_001));
        assert_eq!(next(), 1_002);
    });
    assert_eq!(next(), 2);
}

fn a_child_closes_a_lock_file_that_its_parent_has_open(store: &Store, folder: &std::path::Path) {
    let numbers = Segments::builder(store, "locked").create(true).step(1).build().unwrap();
    let path = folder.canonicalize().unwrap().join("locked.counter.lock");
    let copies = || {
        let all = std::fs::read_dir("/proc/self/fd").unwrap().flatten();
        all.filter(|open| open.path().read_link().is_ok_and(|target| target == path)).count()
    };
    let holder = std::fs::File::open(&path).unwrap();
    holder.lock().unwrap();
    assert!(numbers.try_next_id().is_err());
    eventually(|| (copies() == 2).then_some(()));
    in_child(|| assert_eq!(copies(), 1, "only this test's own"));
}

fn a_store_in_memory_is_refused() {
    let store = Store::open("memory:").unwrap();
    let numbers = Segments::builder(&store, "invoice").create(true).build().unwrap();
    in_child(|| _ = assert_fails(numbers.next_id(), ErrorKind::Forked, &["memory:"]));
}
