//! What takes whole processes to measure: CPU time with all threads, a build, and twins on one word.

use std::hint::black_box;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use ferroid::id::SnowflakeTwitterId;
use flakegen::{Clock, Generator};

use crate::generators::wide;
use crate::harness::{SUSTAINED_ROUNDS, interleave, median, sustained};
use crate::peers;
use crate::table::Run;

const SECONDS: u32 = 2;

#[derive(Args)]
pub struct Paced {
    #[arg(value_enum)]
    contender: Contender,
    per_second: u32,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "verbatim")]
enum Contender {
    Precise,
    Coarse,
    Ferroid,
    Snowflaked,
    Snowid,
    SnowflakeMe,
    /// The loop and its sleeps alone.
    Nothing,
}

impl Paced {
    /// Prints the nanoseconds of CPU for each ID, and those that the build took.
    pub fn run(&self) {
        let started = Instant::now();
        match self.contender {
            Contender::Precise | Contender::Coarse => {
                // A worker id for each, since they run side by side.
                let builder = Generator::builder().worker(1000 + self.contender as u64);
                let is_coarse = matches!(self.contender, Contender::Coarse);
                let clock = if is_coarse { Clock::coarse() } else { Clock::precise() };
                let ids = builder.clock(clock).build().unwrap();
                self.pace(started, || ids.next_id().unwrap().into());
            }
            Contender::Ferroid => {
                let ids = peers::ferroid::<SnowflakeTwitterId>(1);
                self.pace(started, || ids.next_id(peers::spin).to_raw());
            }
            Contender::Snowflaked => {
                let ids = snowflaked::sync::Generator::new(1);
                self.pace(started, || ids.generate());
            }
            Contender::Snowid => {
                let ids = snowid::SnowID::new(1).unwrap();
                self.pace(started, || ids.generate());
            }
            Contender::SnowflakeMe => {
                let ids = peers::snowflake_me(1).unwrap();
                self.pace(started, || ids.next_id().unwrap().as_u64());
            }
            Contender::Nothing => self.pace(started, || 0),
        }
    }

    /// Wakes up to a thousand times a second, and takes the IDs that are due.
    fn pace(&self, build_started: Instant, next: impl Fn() -> u64) {
        let (build, wakes) = (build_started.elapsed(), self.per_second.min(1_000));
        let (started, before) = (Instant::now(), cpu_nanos());
        for wake in 1..=wakes * SECONDS {
            let due = started + Duration::from_secs(1) * wake / wakes;
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            (0..self.per_second / wakes).for_each(|_| _ = black_box(next()));
        }
        let each = (cpu_nanos() - before) / f64::from(self.per_second * SECONDS);
        println!("{each} {}", build.as_nanos());
    }
}

fn cpu_nanos() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid timespec that outlives the call.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) }, 0);
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// What each contender's process printed. They run side by side, so that all meet the same machine.
fn paced(per_second: u32) -> Vec<[f64; 2]> {
    let start = |contender: &Contender| {
        // Each build has the machine to itself.
        std::thread::sleep(Duration::from_millis(20));
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["paced", &format!("{contender:?}"), &per_second.to_string()]);
        command.stdout(Stdio::piped()).spawn().unwrap()
    };
    let processes: Vec<_> = Contender::value_variants().iter().map(start).collect();
    let read = |process: std::process::Child| {
        let printed = String::from_utf8(process.wait_with_output().unwrap().stdout).unwrap();
        <[_; 2]>::from(printed.trim().split_once(' ').unwrap()).map(|it| it.parse().unwrap())
    };
    processes.into_iter().map(read).collect()
}

pub fn rows(run: &Run) {
    let mut builds = Vec::new();
    for (per_second, rate) in [(10, "10"), (1_000, "1,000"), (1_000_000, "a million")] {
        let work = format!("CPU for each ID at {rate} a second");
        if run.wants(&work) {
            let all = paced(per_second);
            let cpu = |contender: Contender| all[contender as usize][0];
            for (peer, name) in [
                (Contender::Ferroid, "ferroid atomic"),
                (Contender::Snowflaked, "snowflaked `sync`"),
                (Contender::Snowid, "snowid"),
                (Contender::SnowflakeMe, "snowflake_me"),
                (Contender::Coarse, "our coarse clock"),
                (Contender::Nothing, "the loop alone"),
            ] {
                run.row(&work, name, || [cpu(Contender::Precise), cpu(peer)]);
            }
            builds.push(all[Contender::Precise as usize][1]);
        }
    }
    if !builds.is_empty() {
        run.row("a process's first build", "the limit of 5 ms", || [median(builds), 5e6]);
    }
    run.row("2 processes flat out on one word", "our 2 threads", || {
        let ids = wide(Clock::precise()).build().unwrap();
        let threads = sustained(
            2,
            2 * CALLS,
            #[inline(always)]
            || ids.next_id().unwrap().into(),
        );
        interleave(SUSTAINED_ROUNDS, [Box::new(|| two_processes(&ids)) as _], threads)
    });
}

const CALLS: usize = 3_000_000;

/// The nanoseconds an ID while this process and a forked one each make `CALLS` calls.
fn two_processes(ids: &Generator) -> f64 {
    let work = || (0..CALLS).for_each(|_| _ = black_box(ids.next_id().unwrap()));
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the child only generates and writes to its pipe, and leaves by `_exit`.
    let child = unsafe {
        let child = libc::fork();
        if child == 0 {
            let outcome = writer.write_all(&[0]).map(|()| work());
            libc::_exit(outcome.and_then(|()| writer.write_all(&[0])).is_err().into());
        }
        child
    };
    drop(writer);
    reader.read_exact(&mut [0]).unwrap();
    let started = Instant::now();
    work();
    reader.read_exact(&mut [0]).unwrap();
    let elapsed = started.elapsed();
    // SAFETY: a plain system call, on our own child.
    unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    elapsed.as_nanos() as f64 / (2 * CALLS) as f64
}
