//! The campaign's side of a generating process and its forked children. `generating.rs` is theirs.

use std::fmt::Display;
use std::io::{BufReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Instant;

use crate::arena::Tally;
use crate::generating::{Kind, Record};

pub struct Process<'scope> {
    pub kind: Kind,
    /// Not waited for until the drop, so that the id of its group stays its own.
    parent: Child,
    /// One for each member, the parent first. A write fails while that member is not running.
    orders: Vec<PipeWriter>,
    /// A bit for each member that has reported IDs.
    heard: Arc<AtomicU8>,
    reader: ScopedJoinHandle<'scope, ()>,
    pub offset_millis: i64,
    pub resume_at: Option<Instant>,
    /// When a clock that is off by hours is corrected. The process has to get over that by itself.
    pub correct_at: Option<Instant>,
}

impl<'scope> Process<'scope> {
    /// `command` lacks only the members' pipes.
    pub fn start(
        scope: &'scope Scope<'scope, '_>,
        tally: &'scope Mutex<Tally>,
        mut command: Command,
        kind: Kind,
        members: usize,
    ) -> Self {
        let orders: Vec<_> = (0..members).map(|_| std::io::pipe().unwrap().1).collect();
        // Linux gives the reading end to whoever opens this path for reading.
        let path =
            |pipe: &PipeWriter| format!("/proc/{}/fd/{}", std::process::id(), pipe.as_raw_fd());
        command.args(orders.iter().map(path)).process_group(0).stdin(Stdio::null());
        let mut parent = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

        let mut records = BufReader::new(parent.stdout.take().unwrap());
        let (complaints, heard) = (parent.stderr.take().unwrap(), Arc::new(AtomicU8::new(0)));
        let hears = Arc::clone(&heard);
        let reader = scope.spawn(move || {
            let mut record = Record::default();
            while records.read_exact(record.as_flattened_mut()).is_ok() {
                let [first, count, member] = record.map(u64::from_ne_bytes);
                hears.fetch_or(1 << member, Relaxed);
                let tally = &mut *tally.lock().unwrap();
                match kind {
                    Kind::Counter => tally.numbers.add(first, count),
                    _ => tally.snowflakes.add(first, count),
                }
            }
            let complaints = std::io::read_to_string(complaints).unwrap();
            tally.lock().unwrap().failures.extend((!complaints.is_empty()).then_some(complaints));
        });
        let (resume_at, correct_at) = (None, None);
        Self { kind, parent, orders, heard, reader, offset_millis: 0, resume_at, correct_at }
    }

    pub fn members(&self) -> usize {
        self.orders.len()
    }

    pub fn has_ended(&self) -> bool {
        self.reader.is_finished()
    }

    pub fn has_issued(&self) -> bool {
        self.heard.load(Relaxed) != 0
    }

    pub fn forget_issued(&self) {
        self.heard.store(0, Relaxed);
    }

    /// The members that run, but have not been heard from.
    pub fn silent_members(&self) -> Vec<usize> {
        let is_silent = |member: &usize| self.heard.load(Relaxed) & (1 << member) == 0;
        let is_running = |member: &usize| self.tell(*member, self.offset_millis);
        (0..self.members()).filter(is_silent).filter(is_running).collect()
    }

    /// False if that member is not running.
    pub fn tell(&self, member: usize, order: impl Display) -> bool {
        (&self.orders[member]).write_all(format!("{order}\n").as_bytes()).is_ok()
    }

    /// False if no member is running.
    pub fn tell_all(&self, order: impl Display) -> bool {
        (0..self.members()).filter(|&member| self.tell(member, &order)).count() > 0
    }

    /// Reaches all members, and a server that the process has started.
    pub fn signal(&self, signal: i32) {
        // SAFETY: a plain system call, on the group of a child that has not been waited for.
        unsafe { libc::killpg(self.parent.id() as i32, signal) };
    }

    /// Ends the faults whose time is up. It says both things each time, since a child may have
    /// been forked, or have paused itself, just after the last.
    pub fn tend(&mut self) {
        let is_due = |time: &mut Instant| *time <= Instant::now();
        self.resume_at.take_if(is_due);
        if self.resume_at.is_none() {
            self.signal(libc::SIGCONT);
        }
        if self.correct_at.take_if(is_due).is_some() {
            self.offset_millis = 0;
        }
        self.tell_all(self.offset_millis);
    }
}

impl Drop for Process<'_> {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        self.parent.wait().ok();
    }
}
