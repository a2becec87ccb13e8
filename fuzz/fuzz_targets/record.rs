//! Whatever a store holds gives a result or an error, through the file store.

#![no_main]

use std::sync::LazyLock;
use std::time::Duration;

use flakegen::{Generator, Lease, Segments, Store};
use tempfile::TempDir;

static STORE: LazyLock<(TempDir, Store)> = LazyLock::new(|| {
    let folder = TempDir::new().unwrap();
    let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
    (folder, store)
});

fn sealed(fields: &str) -> String {
    let text = format!("flakegen=1 {fields}");
    format!("{text} check={:08x}", crc32fast::hash(text.as_bytes()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (folder, store) = &*STORE;
    // As it is, and with a valid checksum, which the fuzzer could not find.
    let record = sealed(&String::from_utf8_lossy(input));
    let header = |slot: &str| sealed(&format!("slots={:08x}", crc32fast::hash(slot.as_bytes())));
    let in_slot = |slot| format!("{}\n{slot} {record}\n", header(slot));
    for contents in [
        input,
        record.as_bytes(),
        in_slot("-2").as_bytes(),
        in_slot("-1").as_bytes(),
        in_slot("0").as_bytes(),
    ] {
        for file in ["n.workers", "n.counter"] {
            std::fs::write(folder.path().join(file), contents).unwrap();
        }
        store
            .workers("n")
            .iter()
            .flatten()
            .for_each(|record| _ = (record.holder_host(), record.holder_pid()));
        let lease = Lease::new(store, "n").create(true).worker(0).max_wait(Duration::ZERO);
        Generator::builder().lease(lease).build().and_then(|ids| ids.try_next_id()).ok();
        store.reset_worker("n", 0).ok();
        Segments::builder(store, "n")
            .stride(3)
            .build()
            .and_then(|numbers| numbers.try_next_id())
            .ok();
    }
});
