//! An empty store for one test, and a way behind its back.

use flakegen::{Error, Generator, Lease, Segments, SegmentsBuilder, Store};

pub struct Site {
    pub url: String,
    pub back_door: Box<dyn BackDoor + Sync>,
    /// The one handle of a memory store, which cannot be opened twice.
    only_handle: Option<Store>,
}

/// What another program, an operator or a restore might do.
pub trait BackDoor {
    fn record(&self, namespace: &str, slot: i64) -> String;
    fn set_record(&self, namespace: &str, slot: i64, text: &str);
    fn wipe(&self, namespace: &str);
    /// Makes `next` the first number not given out.
    fn set_counter(&self, name: &str, next: i64);
}

impl Site {
    pub fn new(url: String, back_door: impl BackDoor + Sync + 'static) -> Self {
        Self { url, back_door: Box::new(back_door), only_handle: None }
    }

    /// Its back door leads nowhere, so no test that tampers lists this store.
    pub fn memory() -> Self {
        Self { url: "memory:".to_owned(), only_handle: Store::open("memory:").ok(), ..Self::file() }
    }

    pub fn file() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::new(format!("file:{}", folder.path().display()), folder)
    }

    /// A connection of its own, as another process would have.
    pub fn open(&self) -> Store {
        self.only_handle.clone().unwrap_or_else(|| Store::open(&self.url).unwrap())
    }

    /// It takes the lowest free worker id, so that a test knows which.
    pub fn lease(&self) -> Lease {
        Lease::new(&self.open(), "orders").create(true).scatter(false)
    }

    pub fn counter(&self) -> SegmentsBuilder {
        Segments::builder(&self.open(), "invoice").create(true)
    }
}

pub fn leased(lease: Lease) -> Result<Generator, Error> {
    Generator::builder().lease(lease).build()
}

/// A record in format 1 with a valid checksum.
pub fn sealed(fields: &str) -> String {
    let text = format!("flakegen=1 {fields}");
    format!("{text} check={:08x}", crc32fast::hash(text.as_bytes()))
}

impl BackDoor for tempfile::TempDir {
    fn wipe(&self, namespace: &str) {
        let lock =
            std::fs::File::open(self.path().join(format!("{namespace}.workers.lock"))).unwrap();
        lock.lock().unwrap();
        std::fs::remove_file(self.path().join(format!("{namespace}.workers"))).unwrap();
    }

    fn record(&self, namespace: &str, slot: i64) -> String {
        let text =
            std::fs::read_to_string(self.path().join(format!("{namespace}.workers"))).unwrap();
        text.lines().find_map(|line| line.strip_prefix(&format!("{slot} "))).unwrap().to_owned()
    }

    fn set_record(&self, namespace: &str, slot: i64, text: &str) {
        let path = self.path().join(format!("{namespace}.workers"));
        let old = format!("\n{slot} {}", self.record(namespace, slot));
        std::fs::write(
            &path,
            std::fs::read_to_string(&path).unwrap().replace(&old, &format!("\n{slot} {text}")),
        )
        .unwrap();
    }

    fn set_counter(&self, name: &str, next: i64) {
        let (draft, path) =
            (self.path().join("draft"), self.path().join(format!("{name}.counter")));
        std::fs::write(&draft, sealed(&format!("next={next} step=10"))).unwrap();
        std::fs::rename(draft, path).unwrap();
    }
}
