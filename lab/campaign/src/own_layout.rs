//! A layout that nothing else on this host uses. The words of fixed worker ids outlast their
//! processes in `/dev/shm`, and one that a stepped clock has left ahead must not reach a later run.

use flakegen::Layout;

/// The default layout with another epoch. Its files are removed when it is dropped.
pub struct OwnLayout {
    pub epoch_millis: u64,
}

impl OwnLayout {
    pub fn new() -> Self {
        Self { epoch_millis: Layout::DEFAULT.epoch_millis() + fastrand::u64(1..1 << 36) }
    }
}

pub fn with_epoch(epoch_millis: u64) -> Layout {
    Layout::builder().epoch_millis(epoch_millis).build().unwrap()
}

impl Drop for OwnLayout {
    fn drop(&mut self) {
        let epoch = format!(".{}.", self.epoch_millis);
        for entry in std::fs::read_dir("/dev/shm").unwrap().flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.starts_with("flakegen-") && name.contains(&epoch) {
                std::fs::remove_file(entry.path()).unwrap();
            }
        }
    }
}
