//! `file:DIR`, for the processes of one host. A namespace or a counter is one file.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, UNIX_EPOCH};

use super::memory::Slots;
use super::paths;
use crate::error::{Error, Fault, Quoted, Result};
use crate::store::backend::{Backend, Expected, Server};
use crate::store::connection::{COUNTER_LOCK_WAIT, Connection, DEFAULT_TIMEOUT, Target};
use crate::store::counter::{Advance, CounterKey, StoredCounter, SwapsCounters, advance_by_swap};
use crate::store::record;
use crate::sys::backoff::Backoff;
use crate::sys::fork::ParentOnly;

/// Room for the records of about half a million worker ids.
const MAX_FILE_MIB: u64 = 64;
const WORKERS: &str = ".workers";
const COUNTER: &str = ".counter";

pub(crate) fn target(rest: &str) -> Result<Target> {
    // `file:///var/ids` is taken too. The odd forms would quietly open another, empty store.
    let folder = rest.strip_prefix("//").unwrap_or(rest);
    let is_odd = folder.starts_with('~')
        || folder.contains('?')
        || (folder != rest && !folder.starts_with('/'));
    if folder.is_empty() || is_odd {
        return Err(Error::config(
            "expected file:/var/lib/ids or file:./ids, with no host, ~ or ?options",
        ));
    }
    // On Windows, `file:///C:/ids` has its drive after a slash.
    let drive =
        folder.strip_prefix('/').filter(|path| cfg!(windows) && path.get(1..2) == Some(":"));
    let folder = drive.unwrap_or(folder);
    // Resolved now, so that a later change of the working directory does not move the store.
    let folder = std::path::absolute(folder).map_err(failed_at(folder.as_ref()))?;
    Ok(Target {
        folder: Some(folder.clone()),
        ..Target::new("file", move |_, _| Folder::open(&folder))
    })
}

struct Folder(PathBuf);

impl Folder {
    fn open(path: &Path) -> Result<Self> {
        let missing: Vec<_> = path.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(path).map_err(failed_at(path))?;
        missing.into_iter().filter_map(Path::parent).try_for_each(sync_folder)?;
        Ok(Self(path.to_owned()))
    }

    fn path(&self, name: &str, suffix: &str) -> Result<PathBuf> {
        if cfg!(windows) && is_reserved_on_windows(name) {
            return Err(Error::config(format!(
                "{} cannot be a file's name on Windows",
                Quoted(name)
            )));
        }
        Ok(self.0.join(format!("{}{suffix}", paths::segment(name)?)))
    }

    fn names(&self, suffix: &str) -> Result<Vec<String>> {
        let entries = fs::read_dir(&self.0).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let name = |entry: fs::DirEntry| {
            Some(entry.file_name().to_str()?.strip_suffix(suffix)?.to_owned())
        };
        Ok(entries.map_err(failed_at(&self.0))?.into_iter().filter_map(name).collect())
    }

    /// Replaces the file with what `change` returns, if anything: locked, atomic and durable.
    fn update(
        &self,
        path: &Path,
        lock_wait: Duration,
        change: impl FnOnce() -> Result<Option<Vec<u8>>>,
    ) -> Result<bool> {
        let lock = take_lock(&path.with_added_extension("lock"), lock_wait)?;
        let Some(contents) = change()? else { return Ok(false) };
        let draft = path.with_added_extension("new");
        let write = |mut file: File| file.write_all(&contents).and_then(|()| file.sync_all());
        File::create(&draft).and_then(write).map_err(failed_at(&draft))?;
        // On Windows this fails for as long as a scanner or a backup has the old file open.
        let fault = if cfg!(windows) { Fault::Busy } else { Fault::Refused };
        fs::rename(&draft, path).map_err(|error| failed_at(path)(error).with_fault(fault))?;
        if cfg!(windows) {
            // It cannot sync a folder, but a file's new name goes to disk with the file.
            let renamed = File::options().write(true).open(path);
            renamed.and_then(|file| file.sync_all()).map_err(failed_at(path))?;
        }
        // Whoever builds on this write syncs the folder too, so the lock need not cover that.
        drop(lock);
        sync_folder(&self.0).map(|()| true)
    }
}

impl Backend for Folder {
    fn server(&mut self, namespace: &str) -> Result<Option<Server>> {
        identify(&self.path(namespace, WORKERS)?)
    }

    fn list(&mut self) -> Result<Vec<String>> {
        self.names(WORKERS)
    }

    fn read(&mut self, namespace: &str, slots: Range<i64>) -> Result<Vec<(i64, Vec<u8>)>> {
        Ok(load(&self.path(namespace, WORKERS)?, decode_slots)?.unwrap_or_default().read(slots))
    }

    fn compare_and_swap(
        &mut self,
        namespace: &str,
        expected: &[Expected],
        new: &[u8],
    ) -> Result<bool> {
        let path = self.path(namespace, WORKERS)?;
        self.update(&path, DEFAULT_TIMEOUT, || {
            let mut slots = load(&path, decode_slots)?.unwrap_or_default();
            Ok(slots.swap(expected, new).then(|| encode_slots(&slots)))
        })
    }
}

impl Connection for Folder {
    fn counter_server(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<Server>> {
        let path = self.path(name, COUNTER)?;
        let lock = path.with_added_extension("lock");
        // A backup may have left the lock file out. A new one shows that as the restore that it is.
        if !lock.exists() && path.exists() {
            take_lock(&lock, COUNTER_LOCK_WAIT)?;
        }
        identify(&path)
    }

    fn counter_names(&mut self) -> Result<Vec<String>> {
        self.names(COUNTER)
    }

    fn counter(&mut self, CounterKey { name, .. }: &CounterKey) -> Result<Option<StoredCounter>> {
        load(&self.path(name, COUNTER)?, StoredCounter::decode)
    }

    fn create_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        new: StoredCounter,
    ) -> Result<()> {
        self.swap_counter(name, None, new).map(drop)
    }

    fn advance_counter(
        &mut self,
        CounterKey { name, .. }: &CounterKey,
        by: Advance,
    ) -> Result<Option<u64>> {
        advance_by_swap(self, name, by)
    }
}

impl SwapsCounters for Folder {
    /// The next number, which only rises.
    type Version = i128;

    fn read_counter(&mut self, name: &str) -> Result<Option<(StoredCounter, i128)>> {
        let counter = load(&self.path(name, COUNTER)?, StoredCounter::decode)?;
        Ok(counter.map(|counter| (counter, counter.next)))
    }

    fn swap_counter(&mut self, name: &str, old: Option<i128>, new: StoredCounter) -> Result<bool> {
        let path = self.path(name, COUNTER)?;
        self.update(&path, COUNTER_LOCK_WAIT, || {
            let found = load(&path, StoredCounter::decode)?;
            Ok((found.map(|found| found.next) == old).then(|| new.encode()))
        })
    }
}

/// The identity of the file at `path`, or `None` before its first write. Each write replaces that file, but its
/// lock file stays. A copy or a restore makes the lock file anew, with another inode or time of birth.
fn identify(path: &Path) -> Result<Option<Server>> {
    let path = path.with_added_extension("lock");
    let lock = match fs::metadata(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        lock => lock.map_err(failed_at(&path))?,
    };
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(&lock);
    #[cfg(not(unix))]
    let inode = 0;
    // The two are parts of their own, since not every client of a folder can read the second.
    let born = lock.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let born = born.map(|time| time.as_nanos().to_string());
    Ok(Some(Server::new(&inode.to_string()).with_data(born.as_deref(), None)))
}

fn load<T>(path: &Path, decode: impl FnOnce(&[u8]) -> Result<T>) -> Result<Option<T>> {
    match paths::read_up_to(path, MAX_FILE_MIB) {
        Ok(contents) => decode(&contents).map(Some).map_err(|error| error.within(path.display())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            Err(record::damaged().reworded(&error.to_string()).within(path.display()))
        }
        Err(error) => Err(failed_at(path)(error)),
    }
}

/// A first line with a checksum of the slots, so that a lost or renumbered line shows, and then
/// `SLOT RECORD` for each.
fn encode_slots(slots: &Slots) -> Vec<u8> {
    let mut contents = record::seal(&[("slots", &checksum(slots))]);
    for (slot, record) in &slots.0 {
        write!(contents, "\n{slot} ").ok();
        contents.extend_from_slice(record);
    }
    contents.push(b'\n');
    contents
}

/// Reverses `encode_slots`. Every writer waits for this, so it finds the line ends with `BufRead`'s fast search.
fn decode_slots(contents: &[u8]) -> Result<Slots> {
    let mut lines = BufRead::split(contents.trim_ascii_end(), b'\n').map_while(io::Result::ok);
    let first = lines.next().unwrap_or_default();
    let [expected] = record::open(first.trim_ascii_end(), ["slots"])?;
    let entry = |line: Vec<u8>| {
        let line = line.trim_ascii_end();
        let (slot, record) = line.split_at(line.iter().position(|&byte| byte == b' ')?);
        Some((str::from_utf8(slot).ok()?.parse().ok()?, record[1..].to_vec()))
    };
    let slots = lines.map(entry).collect::<Option<_>>().map(Slots);
    slots.filter(|slots| checksum(slots) == expected).ok_or_else(record::damaged)
}

fn checksum(slots: &Slots) -> String {
    record::checksum(&slots.0.keys().map(i64::to_string).collect::<Vec<_>>().join(","))
}

/// An open lock file. A forked child does not get it, since the lock would then last as long as the child.
struct LockFile {
    file: File,
    _parent_only: ParentOnly,
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // Closing is not enough, since a child that was forked a moment ago still has a copy.
        self.file.unlock().ok();
    }
}

/// Locks the file at `path`, until the result is dropped. It polls, since a blocking lock could not time out on a
/// holder that is paused. A crowd has to poll slowly, or it would take the CPU from the holder.
fn take_lock(path: &Path, wait: Duration) -> Result<LockFile> {
    // Windows cannot lock a file that is open only for appending.
    let open = || File::options().write(true).create(true).truncate(false).open(path);
    let (_parent_only, file) = ParentOnly::open(open).map_err(failed_at(path))?;
    let lock = LockFile { file, _parent_only };
    let started = Instant::now();
    let mut backoff = Backoff::between(Duration::from_micros(500), Duration::from_millis(50));
    while started.elapsed() < wait {
        match lock.file.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => std::thread::sleep(backoff.fail()),
            Err(TryLockError::Error(error)) => return Err(failed_at(path)(error)),
        }
    }
    let message = format!("{} stayed locked for {wait:?}; is its holder paused?", path.display());
    Err(Error::store(message).with_fault(Fault::Busy))
}

/// Makes a new name in the folder durable. Only Unix can open a folder for that.
fn sync_folder(path: &Path) -> Result<()> {
    if cfg!(unix) {
        File::open(path).and_then(|folder| folder.sync_all()).map_err(failed_at(path))?;
    }
    Ok(())
}

fn failed_at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| Error::store_refused(error).within(path.display())
}

/// Whether Windows refuses `name` for a file. A device's name stays one with any extension, and a colon would name
/// a stream of another file.
fn is_reserved_on_windows(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end().to_ascii_uppercase();
    let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
    name.contains(['<', '>', ':', '"', '|', '?', '*'])
        || ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&&*stem)
        || port.and_then(|digit| digit.parse::<char>().ok()).is_some_and(char::is_numeric)
}

#[test]
fn windows_reserves_its_devices_and_some_characters() {
    assert!(
        ["nul", "Con.x", "aux .x", "COM1", "lpt²", "a:b", "a?"]
            .into_iter()
            .all(is_reserved_on_windows)
    );
    assert!(!["null", "com", "com10", "a.nul", "订单"].into_iter().any(is_reserved_on_windows));
}
