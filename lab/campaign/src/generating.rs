//! One process of the campaign, and the children that it forks. Each of them is a *member*, which
//! reports every ID that it is given and takes orders from a pipe of its own.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, RawFd};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use clap::{Args, ValueEnum};
use flakegen::{Clock, Error, ErrorKind, Generator, GeneratorBuilder, Id, Lease, Segments, Store};

use crate::{own_layout, wall_clock};

pub const TTL: Duration = Duration::from_millis(400);
pub const LONG_TTL: Duration = Duration::from_millis(700);
pub const GLITCH: Duration = Duration::from_millis(300);
pub const BATCH: usize = 2_500;
/// Far below the default, so that a counter's clients need the store many times a second.
pub const MAX_STEP: u64 = 100_000;

/// What a member writes for a run of consecutive IDs: the first, their count, and its own index.
pub type Record = [[u8; 8]; 3];

/// The wall clock's offset, apart from a glitch.
static OFFSET_MILLIS: AtomicI64 = AtomicI64::new(0);
/// Set when the campaign has given this member up, and wants to know why its calls fail.
static SHOULD_EXPLAIN: AtomicBool = AtomicBool::new(false);
static SHOULD_CLOSE: AtomicBool = AtomicBool::new(false);

#[derive(Args)]
pub struct Settings {
    #[arg(value_enum)]
    kind: Kind,
    #[arg(allow_negative_numbers = true)]
    offset_millis: i64,
    /// The parent's orders, and then each child's
    pipes: Vec<PathBuf>,
    /// The namespace or the counter
    #[arg(long, default_value = "")]
    name: String,
    /// How many worker ids there are
    #[arg(long)]
    workers: u64,
    /// Fix the worker ids, on the layout with this epoch
    #[arg(long)]
    epoch_millis: Option<u64>,
    #[arg(long)]
    private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Kind {
    Precise,
    Coarse,
    Sharded,
    Counter,
    /// Through `flakegen serve`, which keeps the true time.
    Served,
}

impl Settings {
    pub fn run(self) -> ExitCode {
        OFFSET_MILLIS.store(self.offset_millis, Relaxed);
        let orders = take_orders(&self.pipes[0]);
        // A start that is refused is an outcome like any other; the campaign starts another.
        self.generate(orders).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
    }

    fn generate(&self, orders: RawFd) -> Result<(), Error> {
        match self.kind {
            Kind::Precise | Kind::Coarse => {
                let is_coarse = self.kind == Kind::Coarse;
                let clock = if is_coarse { Clock::coarse() } else { Clock::precise() };
                let ids = self.builder()?.clock(clock).build()?;
                self.draw(orders, || ids.next_id(), || format!("{:?}", ids.status()));
                ids.close()
            }
            Kind::Sharded => {
                let ids = self.builder()?.build_sharded(1)?;
                if self.pipes.len() == 1 {
                    // One of the two threads finds the shard taken.
                    let (ids, mut reporter) = (ids.clone(), Reporter::new(0));
                    std::thread::spawn(move || {
                        loop {
                            reporter.batch(BATCH, || ids.next_id().ok());
                            std::thread::sleep(Duration::from_millis(1));
                        }
                    });
                }
                self.draw(orders, || ids.next_id(), || format!("{:?}", ids.status()));
                ids.close()
            }
            Kind::Counter => {
                let numbers =
                    Segments::builder(&store()?, &self.name).max_step(MAX_STEP).build()?;
                self.draw(orders, || numbers.next_id(), || format!("{:?}", numbers.status()));
                Ok(())
            }
            Kind::Served => {
                crate::served::relay(&self.name, self.workers).ok();
                Ok(())
            }
        }
    }

    fn builder(&self) -> Result<GeneratorBuilder, Error> {
        let builder = Generator::builder();
        if let Some(layout) = self.epoch_millis.map(own_layout::with_epoch) {
            return Ok(builder.layout(layout).workers(0..self.workers).private(self.private));
        }
        let lease = Lease::new(&store()?, &self.name).pool(0..self.workers);
        let ttl = fastrand::choice([TTL, TTL, LONG_TTL]).unwrap();
        Ok(builder.lease(lease.scatter(fastrand::bool()).ttl(ttl)))
    }

    /// Draws until this member is told to close. The parent replaces each child that ends, as a
    /// pre-forking server does, so this returns in the children too.
    fn draw(
        &self,
        orders: RawFd,
        next: impl Fn() -> Result<Id, Error>,
        status: impl Fn() -> String,
    ) {
        // With no store, a call has nothing to fail for but a crowded tick.
        let may_fail = |error: &Error| {
            if SHOULD_EXPLAIN.swap(false, Relaxed) {
                eprintln!("{error}: {}", status());
            }
            assert!(self.epoch_millis.is_none() || error.kind() == ErrorKind::Exhausted, "{error}");
        };
        let next = || next().inspect_err(may_fail).ok();
        let (mut reporter, mut children) = (Reporter::new(0), vec![None; self.pipes.len() - 1]);
        while !SHOULD_CLOSE.load(Relaxed) {
            // So that a child inherits a shard which has IDs in hand.
            reporter.batch(10, next);
            if let Some(index) = children.iter().position(|child| child.is_none_or(has_ended)) {
                children[index] = fork(orders);
                if children[index].is_none() {
                    children.clear();
                    take_orders(&self.pipes[index + 1]);
                    reporter.member = index + 1;
                }
            }
            reporter.batch(BATCH, next);
            std::thread::sleep(Duration::from_millis(self.pipes.len() as u64));
        }
    }
}

fn store() -> Result<Store, Error> {
    Store::open(&std::env::var("FLAKEGEN_STORE").unwrap())
}

/// The child's process id, or `None` in the child, which lets go of its parent's `orders`.
fn fork(orders: RawFd) -> Option<libc::pid_t> {
    // SAFETY: glibc lets a child allocate and start threads, and the rest is what is being tested.
    let child = unsafe { libc::fork() };
    assert!(child >= 0, "cannot fork");
    if child == 0 {
        // SAFETY: the descriptor belongs to a thread that the child does not have.
        unsafe { libc::close(orders) };
        SHOULD_CLOSE.store(false, Relaxed);
    }
    (child > 0).then_some(child)
}

fn has_ended(child: libc::pid_t) -> bool {
    let mut status = 0;
    // SAFETY: a plain system call.
    let has_ended = unsafe { libc::waitpid(child, &mut status, libc::WNOHANG) } == child;
    let has_crashed = libc::WIFSIGNALED(status) && libc::WTERMSIG(status) != libc::SIGKILL;
    assert!(!has_crashed, "a child died of signal {}", libc::WTERMSIG(status));
    has_ended
}

/// Sets the clock, and starts a thread that obeys each line of `pipe`. A number is the clock's offset.
fn take_orders(pipe: &Path) -> RawFd {
    wall_clock::set_offset(OFFSET_MILLIS.load(Relaxed));
    let pipe = File::open(pipe).unwrap();
    let descriptor = pipe.as_raw_fd();
    std::thread::spawn(move || {
        for line in BufReader::new(pipe).lines().map(Result::unwrap) {
            match line.as_str() {
                "kill" => crate::signal(std::process::id(), libc::SIGKILL),
                "pause" => crate::signal(std::process::id(), libc::SIGSTOP),
                "close" => SHOULD_CLOSE.store(true, Relaxed),
                "explain" => SHOULD_EXPLAIN.store(true, Relaxed),
                "glitch" => {
                    wall_clock::set_offset(86_400_000);
                    std::thread::sleep(GLITCH);
                }
                offset => OFFSET_MILLIS.store(offset.parse().unwrap(), Relaxed),
            }
            wall_clock::set_offset(OFFSET_MILLIS.load(Relaxed));
        }
        std::process::exit(0);
    });
    descriptor
}

pub struct Reporter {
    member: usize,
    output: File,
}

impl Reporter {
    pub fn new(member: usize) -> Self {
        Self { member, output: std::io::stdout().as_fd().try_clone_to_owned().unwrap().into() }
    }

    /// Draws `count` IDs, or up to the first failure. A whole [`BATCH`] is long enough to overlap
    /// that of anyone else who has the same worker id in the same tick.
    pub fn batch(&mut self, count: usize, next: impl FnMut() -> Option<Id>) {
        let ids: Vec<_> = std::iter::from_fn(next).take(count).map(u64::from).collect();
        let record = |run: &[u64]| [run[0], run.len() as u64, self.member as u64];
        let runs = ids.chunk_by(|a, b| a + 1 == *b);
        let records: Vec<Record> = runs.map(|run| record(run).map(u64::to_ne_bytes)).collect();
        // A write of this size is atomic, so neither a kill nor another member splits a record.
        for records in records.chunks(libc::PIPE_BUF / size_of::<Record>()) {
            if self.output.write_all(records.as_flattened().as_flattened()).is_err() {
                std::process::exit(0);
            }
        }
    }
}
