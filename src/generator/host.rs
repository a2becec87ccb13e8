//! The words of fixed worker ids, in files that all processes of one user on this host share.
//!
//! There is a file in `/dev/shm` for each layout, run of worker ids and number of shards. It lasts
//! until the host reboots, so a restart goes on above the last ID.
//!
//! A user of a file holds a read lock on it. That lock excludes nobody, so a paused process harms
//! none, and it ends with the last process that has it. A newcomer locks its own file first, and then
//! looks for locks on files whose worker ids overlap. So of two that start at once, at least one sees
//! the other. Uniqueness does not rest on the locks: the newcomer also revokes those files' permits.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::anchor::Anchor;
use super::fixed::{OnHost, Presence, overlap};
use super::word::{SharedWord, Words};
use crate::error::{Error, ErrorKind, Result};
use crate::layout::Layout;
use crate::sys::backoff::Backoff;
use crate::sys::memory::Memory;

const FOLDER: &str = "/dev/shm";
/// How long a build waits for a process with overlapping worker ids, which may be about to end.
const PATIENCE: Duration = Duration::from_millis(500);

/// What a file's name says, after the part that names the user and the layout.
#[derive(Clone, PartialEq)]
struct Name {
    workers: Range<u64>,
    shards: usize,
}

/// This user's files for one layout.
struct Files {
    layout: Layout,
    prefix: String,
}

/// Opens the host's words for `workers`. If a live process has split the same worker ids into
/// another number of shards, these are its words.
///
/// The inner error says why no shared memory can be had. The outer one is a refusal.
pub(super) fn open(
    anchor: &Anchor,
    workers: &Range<u64>,
    shards: usize,
) -> Result<io::Result<OnHost>> {
    let files = Files::of(anchor.layout);
    let mut name = Name { workers: workers.clone(), shards };
    let (started, mut backoff) =
        (Instant::now(), Backoff::between(Duration::from_micros(200), PATIENCE / 20));
    loop {
        let found = files.join(&name).and_then(|own| Ok((own, files.overlapping(&name)?)));
        let ((words, presence), others) = match found {
            Ok(found) => found,
            // That may pass, and says nothing about the memory.
            Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                let message = format!("cannot open {}: {error}", files.path(&name).display());
                return Err(Error::new(ErrorKind::System, message));
            }
            Err(error) => return Ok(Err(error)),
        };
        let Some(live) = others.iter().find(|other| other.is_live) else {
            files.check_lead(anchor, &name, &words)?;
            let mut floor = 0;
            for other in &others {
                files.check_lead(anchor, &other.name, &other.words)?;
                floor = floor.max(other.words.retire());
            }
            return Ok(Ok(OnHost { words, floor, presence }));
        };
        if started.elapsed() > PATIENCE {
            let message = format!(
                "workers {workers:?} overlap {:?}, which a live generator on this host has; give \
                 both the same worker ids, or ids that do not overlap",
                live.name.workers
            );
            return Err(Error::new(ErrorKind::WorkerInUse, message));
        }
        if live.name.workers == *workers {
            name.shards = live.name.shards;
        }
        drop(presence);
        std::thread::sleep(backoff.fail());
    }
}

/// A file whose worker ids overlap those that are being opened.
struct Other {
    name: Name,
    words: Words,
    is_live: bool,
}

impl Files {
    fn of(layout: Layout) -> Self {
        let (time, worker, sequence) =
            (layout.time_bits(), layout.worker_bits(), layout.sequence_bits());
        let (shift, epoch, tick) =
            (layout.sequence_shift(), layout.epoch_millis(), layout.tick_millis());
        let user = user();
        let prefix = format!("flakegen-{user}-{time}.{worker}.{sequence}.{shift}.{epoch}.{tick}-");
        Self { layout, prefix }
    }

    fn path(&self, Name { workers, shards }: &Name) -> PathBuf {
        format!("{FOLDER}/{}{}-{}-{shards}", self.prefix, workers.start, workers.end).into()
    }

    fn parse(&self, file_name: &str) -> Option<Name> {
        let mut numbers = file_name.strip_prefix(&self.prefix)?.split('-');
        let mut number = || numbers.next()?.parse::<u64>().ok();
        let (workers, shards) = (number()?..number()?, number()?);
        let is_sound = self.layout.count_workers(&workers).is_ok_and(|count| shards < count);
        is_sound.then_some(Name { workers, shards: shards.try_into().ok()? })
    }

    /// Opens a file that is this user's alone. Anyone can create files in the folder.
    fn open(&self, name: &Name, create: bool) -> io::Result<File> {
        let mut options = File::options();
        options.read(true).write(true).create(create).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(self.path(name))?;
        let found = file.metadata()?;
        if !found.is_file() || found.uid() != user() || found.mode() & 0o077 != 0 {
            let message = format!("{} is not this user's alone", self.path(name).display());
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
        }
        Ok(file)
    }

    fn words(&self, name: &Name, file: &File) -> io::Result<Words> {
        let memory = Memory::of_file(file, name.shards + 1)?;
        Ok(Words::new(self.layout, name.workers.end - name.workers.start, memory))
    }

    /// Opens the file twice, since the lock must end on `close` while the words stay mapped. A
    /// mapping keeps the lock of its file, so no descriptor stays open.
    fn join(&self, name: &Name) -> io::Result<(Words, Presence)> {
        let words = self.words(name, &self.open(name, true)?)?;
        let locked = self.open(name, false)?;
        lock(&locked, libc::F_OFD_SETLK, libc::F_RDLCK)?;
        Ok((words, Some(Memory::<SharedWord>::of_file(&locked, 1)?)))
    }

    fn overlapping(&self, own: &Name) -> io::Result<Vec<Other>> {
        let mut others = Vec::new();
        for entry in fs::read_dir(FOLDER)? {
            let entry = entry?;
            let name = entry.file_name().to_str().and_then(|name| self.parse(name));
            if let Some(name) = name.filter(|it| it != own && overlap(&it.workers, &own.workers))
                // An empty file has never been used.
                && entry.metadata().is_ok_and(|found| found.uid() == user() && found.len() > 0)
            {
                let file = self.open(&name, false)?;
                let is_live = lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK)? != libc::F_UNLCK;
                others.push(Other { words: self.words(&name, &file)?, name, is_live });
            }
        }
        Ok(others)
    }

    fn check_lead(&self, anchor: &Anchor, name: &Name, words: &Words) -> Result<()> {
        anchor
            .check_lead(anchor.clock.now(), words.reached_tick())
            .map_err(|error| error.reworded(&format!("{error}: rm {}", self.path(name).display())))
    }
}

/// Sets a lock of `kind` on the whole file, or asks which kind of lock is in its way.
fn lock(file: &File, command: libc::c_int, kind: libc::c_int) -> io::Result<libc::c_int> {
    // SAFETY: all zeros are a valid `flock`, which then covers the whole file.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = kind as libc::c_short;
    // SAFETY: the descriptor is open, and both commands take a pointer to a `flock`.
    match unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(lock.l_type.into()),
    }
}

fn user() -> libc::uid_t {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}
