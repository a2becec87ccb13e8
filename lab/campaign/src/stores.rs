//! Several generating processes on each store, with a fault every few tenths of a second.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ExitCode, Stdio};
use std::sync::Mutex;
use std::thread::Scope;
use std::time::{Duration, Instant};

use clap::Args;

use crate::checker::Checker;
use crate::generating::{Kind, TTL};
use crate::proxy::Proxy;
use crate::server::Server;

const STORES: [&str; 5] = ["file", "postgres", "mysql", "redis", "zookeeper"];
const HOUR: i64 = 3_600_000;

#[derive(Args)]
pub struct Goals {
    /// Go on until this many Snowflake IDs are checked
    #[arg(long, default_value_t = 1_000_000_000)]
    ids: u64,
    /// and this many faults are injected
    #[arg(long, default_value_t = 1_000)]
    faults: u64,
    /// Fail if that takes longer
    #[arg(long, default_value_t = 1_200)]
    max_seconds: u64,
    /// Make the stores forget: each process gets a namespace and a counter of its own. The run
    /// then succeeds only if the checker finds repeats everywhere
    #[arg(long)]
    plant: bool,
}

#[derive(Default)]
struct Tally {
    snowflakes: Checker,
    segments: Checker,
    faults: BTreeMap<&'static str, u64>,
    panics: u64,
}

impl Goals {
    pub fn run(&self) -> ExitCode {
        let tallies = STORES.map(|_| Mutex::<Tally>::default());
        let total = |count: fn(&Tally) -> u64| {
            tallies.iter().map(|tally| count(&tally.lock().unwrap())).sum::<u64>()
        };
        let is_reached = || {
            total(|t| t.snowflakes.ids) >= self.ids
                && total(|t| t.faults.values().sum()) >= self.faults
        };
        let started = Instant::now();
        let is_over = || is_reached() || started.elapsed().as_secs() > self.max_seconds;
        std::thread::scope(|scope| {
            for (store, tally) in STORES.into_iter().zip(&tallies) {
                scope.spawn(move || Arena::new(scope, store, tally, self.plant).run_until(is_over));
            }
        });

        println!(
            "| store | Snowflake IDs | segment numbers | repeats | faults |\n| --- | --: | --: | --: | --- |"
        );
        let mut passed = is_reached();
        for (store, tally) in STORES.into_iter().zip(&tallies) {
            let Tally { snowflakes, segments, faults, panics } = &*tally.lock().unwrap();
            let faults = faults
                .iter()
                .map(|(fault, count)| format!("{count} {fault}"))
                .collect::<Vec<_>>()
                .join(", ");
            println!(
                "| {store} | {} | {} | {} | {faults} |",
                snowflakes.ids,
                segments.ids,
                snowflakes.repeats + segments.repeats
            );
            passed &= *panics == 0
                && [snowflakes, segments]
                    .iter()
                    .all(|series| series.ids > 0 && (series.repeats > 0) == self.plant);
        }
        let (ids, faults, panics) =
            (total(|t| t.snowflakes.ids), total(|t| t.faults.values().sum()), total(|t| t.panics));
        let verdict = if passed { "as expected" } else { "FAILED" };
        println!(
            "\n{ids} Snowflake IDs, {faults} faults and {panics} panics in {:.0?}: {verdict}",
            started.elapsed()
        );
        if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
    }
}

struct Process {
    child: Child,
    is_segment: bool,
    resume_at: Option<Instant>,
    /// A process whose clock was moved by hours stays useless, so it is replaced after a while.
    retire_at: Option<Instant>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// One store and its processes.
struct Arena<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    tally: &'env Mutex<Tally>,
    /// `None` for the file store.
    network: Option<(Server, Proxy)>,
    folder: tempfile::TempDir,
    /// `None` if each process is to have its own.
    name: Option<String>,
    processes: Vec<Process>,
}

fn fresh_name() -> String {
    format!("campaign_{}", fastrand::u64(..))
}

impl<'scope, 'env> Arena<'scope, 'env> {
    fn new(
        scope: &'scope Scope<'scope, 'env>,
        store: &str,
        tally: &'env Mutex<Tally>,
        forgets: bool,
    ) -> Self {
        let network = (store != "file").then(|| Server::named(store)).map(|server| {
            let proxy = Proxy::before(&server.url);
            (server, proxy)
        });
        let (folder, name) = (tempfile::tempdir().unwrap(), (!forgets).then(fresh_name));
        let mut arena = Self { scope, tally, network, folder, name, processes: Vec::new() };
        arena.processes = [false, false, false, false, true, true]
            .map(|is_segment| arena.start(is_segment, 0))
            .into();
        arena
    }

    fn start(&self, is_segment: bool, offset_millis: i64) -> Process {
        let kind = if is_segment {
            Kind::Segment
        } else {
            fastrand::choice([Kind::Precise, Kind::Coarse, Kind::Sharded]).unwrap()
        };
        let url = match &self.network {
            Some((_, proxy)) => format!("{}?timeout=1s", proxy.url),
            None => format!("file:{}", self.folder.path().display()),
        };
        let name = self.name.clone().unwrap_or_else(fresh_name);
        let mut command = crate::itself("generate");
        command
            .args([format!("{kind:?}").to_lowercase(), name, offset_millis.to_string()])
            .env("FLAKEGEN_STORE", url);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        let (runs, complaints, tally) =
            (child.stdout.take().unwrap(), child.stderr.take().unwrap(), self.tally);
        self.scope.spawn(move || {
            // A batch is one short write, so a kill never leaves half a line.
            for line in BufReader::new(runs).lines().map(Result::unwrap) {
                let (first, count) = line.split_once(' ').unwrap();
                let tally = &mut *tally.lock().unwrap();
                let series = if is_segment { &mut tally.segments } else { &mut tally.snowflakes };
                series.add(first.parse().unwrap(), count.parse().unwrap());
            }
            let complaints = std::io::read_to_string(complaints).unwrap();
            eprint!("{complaints}");
            tally.lock().unwrap().panics += u64::from(!complaints.is_empty());
        });
        Process { child, is_segment, resume_at: None, retire_at: None }
    }

    fn run_until(mut self, is_over: impl Fn() -> bool) {
        for round in 1.. {
            std::thread::sleep(Duration::from_millis(fastrand::u64(100..400)));
            self.tend();
            if is_over() {
                return;
            }
            // The first crash comes early, so that a short run has one.
            let fault = if round % 40 == 8 { self.crash_store() } else { self.inject() };
            let faults = &mut self.tally.lock().unwrap().faults;
            fault.into_iter().for_each(|fault| *faults.entry(fault).or_default() += 1);
            // Counted when they happen, since a reply to lose may never come.
            if let Some((_, proxy)) = &self.network {
                faults.insert("lost replies", proxy.faults().lost_replies);
            }
        }
    }

    /// Ends the faults whose time is up.
    fn tend(&mut self) {
        let is_due = |time: &mut Instant| *time <= Instant::now();
        for index in 0..self.processes.len() {
            let process = &mut self.processes[index];
            if process.resume_at.take_if(is_due).is_some() {
                crate::signal(process.child.id(), libc::SIGCONT);
            }
            if process.retire_at.take_if(is_due).is_some()
                || process.child.try_wait().unwrap().is_some()
            {
                self.processes[index] = self.start(self.processes[index].is_segment, 0);
            }
        }
    }

    fn crash_store(&mut self) -> Option<&'static str> {
        self.network.as_mut()?.0.crash_and_restart();
        Some("store crashes")
    }

    fn inject(&mut self) -> Option<&'static str> {
        let index = fastrand::usize(..self.processes.len());
        let is_segment = self.processes[index].is_segment;
        // The file store has no clock of its own to refuse a host that is hours ahead.
        let far = if self.network.is_some() { 8 * HOUR } else { -HOUR };
        let offset =
            fastrand::choice([0, -5, -300, -2_000, -2_000, 500, 2_000, -HOUR, far]).unwrap();
        let retire_at = (offset.abs() >= HOUR).then(|| Instant::now() + 3 * TTL);
        match fastrand::u8(..4) {
            0 => {
                self.processes[index].child.kill().unwrap();
                self.processes[index] = self.start(is_segment, offset);
                self.processes[index].retire_at = retire_at;
                Some("kills")
            }
            1 => {
                crate::signal(self.processes[index].child.id(), libc::SIGSTOP);
                self.processes[index].resume_at =
                    Some(Instant::now() + TTL.mul_f64(3.0 * fastrand::f64()));
                Some("pauses")
            }
            2 if !is_segment && offset != 0 => {
                let process = &mut self.processes[index];
                process.retire_at = process.retire_at.or(retire_at);
                writeln!(process.child.stdin.as_mut()?, "{offset}").ok().map(|()| "clock steps")
            }
            _ => {
                // Every request names its namespace or counter, and only a lease's writes a ceiling.
                self.network.as_ref()?.1.faults().lose_reply_to =
                    fastrand::choice(["ceiling=", "campaign_"]);
                None
            }
        }
    }
}
