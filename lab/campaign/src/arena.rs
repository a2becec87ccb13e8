//! One store and its processes, with a fault every few tenths of a second.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::Mutex;
use std::thread::Scope;
use std::time::{Duration, Instant};

use flakegen::{Generator, Lease, Store};

use crate::checker::Checker;
use crate::generating::{GLITCH, Kind, LONG_TTL, TTL};
use crate::server::SetUp;

const HOUR: i64 = 3_600_000;
/// How long after the last fault IDs may take to come back.
const RECOVERY: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Tally {
    pub snowflakes: Checker,
    pub segments: Checker,
    pub faults: BTreeMap<&'static str, u64>,
    pub panics: u64,
    /// IDs or numbers did not come back after the last fault.
    pub has_stopped: bool,
}

struct Process {
    child: Child,
    is_segment: bool,
    resume_at: Option<Instant>,
    /// When a clock that is off by hours is corrected. The process has to get over that by itself.
    correct_at: Option<Instant>,
}

impl Process {
    fn signal(&self, signal: i32) {
        // SAFETY: a plain system call, on the group of a child that has not been waited for.
        unsafe { libc::killpg(self.child.id() as i32, signal) };
    }

    fn tell(&mut self, line: impl std::fmt::Display) -> Option<()> {
        writeln!(self.child.stdin.as_mut()?, "{line}").ok()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub struct Arena<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    tally: &'env Mutex<Tally>,
    url: String,
    /// `None` if each process is to have its own.
    name: Option<String>,
    processes: Vec<Process>,
    /// What a wall clock may be off by.
    offsets: &'static [i64],
}

fn fresh_name() -> String {
    format!("campaign_{}", fastrand::u64(..))
}

impl Arena<'_, '_> {
    pub fn run(store: &str, tally: &Mutex<Tally>, splits: bool, is_over: impl Fn() -> bool) {
        let mut set_up = SetUp::start(store);
        let offsets: &[i64] = match set_up {
            // A quarantine holds only for clocks within a quarter of the ttl.
            SetUp::Pair(..) => &[0, -5, -40, 40],
            SetUp::Single(..) => &[0, -5, -300, -2_000, -2_000, 500, 2_000, -HOUR, 8 * HOUR],
            // These have no clock of their own to refuse a host that stays hours ahead.
            SetUp::File(_) | SetUp::Etcd(_) => &[0, -5, -300, -2_000, -2_000, 500, 2_000, -HOUR],
        };
        std::thread::scope(|scope| {
            let (url, name) = (set_up.url(), (!splits).then(fresh_name));
            // The first use of a longer ttl is beyond help too, if it is lost whole. This keeps it in use.
            let _keeper = name.as_ref().filter(|_| matches!(set_up, SetUp::Pair(..))).map(|name| {
                let lease = Lease::new(&Store::open(&url).unwrap(), name)
                    .create(true)
                    .worker(4)
                    .ttl(LONG_TTL);
                Generator::builder().lease(lease.max_wait(RECOVERY)).build().unwrap()
            });
            let mut arena = Arena { scope, tally, url, name, processes: Vec::new(), offsets };
            arena.processes = [false, false, false, false, true, true]
                .map(|is_segment| arena.start(is_segment, 0))
                .into();
            // A first use that is lost whole is beyond help.
            crate::daemons::wait_until(|| {
                tally.lock().is_ok_and(|tally| tally.snowflakes.ids.min(tally.segments.ids) > 0)
            });
            // The first crash and the first freeze come early, so that a short run has them.
            for round in (1..).take_while(|&round| round < 24 || !is_over()) {
                std::thread::sleep(Duration::from_millis(fastrand::u64(100..400)));
                arena.tend();
                let fault = match round % 40 {
                    8 => set_up.crash(|| arena.replace_the_holders()),
                    18 => set_up.freeze(2 * TTL),
                    _ => arena.inject(&set_up),
                };
                let faults = &mut tally.lock().unwrap().faults;
                fault.into_iter().for_each(|fault| *faults.entry(fault).or_default() += 1);
                // Counted when they happen, since a reply to lose may never come.
                faults.extend(
                    set_up.proxy().map(|proxy| ("lost replies", proxy.faults().lost_replies)),
                );
            }
            let has_stopped = !arena.recovers();
            tally.lock().unwrap().has_stopped = has_stopped;
        });
    }

    /// The checker sees a gap only when it ends, so one that lasts would go unreported.
    fn recovers(&mut self) -> bool {
        let tally = self.tally;
        let counts = || tally.lock().map(|t| [t.snowflakes.ids, t.segments.ids]).unwrap();
        let (started, before) = (Instant::now(), counts());
        while counts().iter().zip(before).any(|(&now, before)| now == before) {
            if started.elapsed() > RECOVERY {
                return false;
            }
            std::thread::sleep(Duration::from_millis(100));
            self.tend();
        }
        true
    }

    fn start(&self, is_segment: bool, offset_millis: i64) -> Process {
        let kind = if is_segment {
            Kind::Segment
        } else {
            fastrand::choice([Kind::Precise, Kind::Coarse, Kind::Sharded, Kind::Served]).unwrap()
        };
        let name = self.name.clone().unwrap_or_else(fresh_name);
        let mut command = crate::itself("generate");
        command
            .args([format!("{kind:?}").to_lowercase(), name, offset_millis.to_string()])
            .env("FLAKEGEN_STORE", &self.url);
        let mut child = command
            // So that a pause reaches its server too.
            .process_group(0)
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
        Process { child, is_segment, resume_at: None, correct_at: correction_of(offset_millis) }
    }

    /// Ends the faults whose time is up, and starts again what was refused a start.
    fn tend(&mut self) {
        let is_due = |time: &mut Instant| *time <= Instant::now();
        for index in 0..self.processes.len() {
            let process = &mut self.processes[index];
            if process.resume_at.take_if(is_due).is_some() {
                process.signal(libc::SIGCONT);
            }
            if process.correct_at.take_if(is_due).is_some() {
                process.tell(0);
            }
            if process.child.try_wait().unwrap().is_some() {
                self.processes[index] = self.start(self.processes[index].is_segment, 0);
            }
        }
    }

    /// So that acquisitions are among the writes that are lost, and newcomers are waiting.
    fn replace_the_holders(&mut self) {
        for index in 0..4 {
            self.processes[index] = self.start(false, 0);
            std::thread::sleep(TTL / 2);
            self.tend();
        }
    }

    fn inject(&mut self, set_up: &SetUp) -> Option<&'static str> {
        let index = fastrand::usize(..self.processes.len());
        let (process, offset) =
            (&mut self.processes[index], *fastrand::choice(self.offsets).unwrap());
        let (is_segment, is_calm) =
            (process.is_segment, process.resume_at.or(process.correct_at).is_none());
        match fastrand::u8(..5) {
            0 => {
                process.child.kill().unwrap();
                self.processes[index] = self.start(is_segment, offset);
                Some("kills")
            }
            1 if is_calm => {
                process.signal(libc::SIGSTOP);
                process.resume_at = Some(Instant::now() + TTL.mul_f64(3.0 * fastrand::f64()));
                Some("pauses")
            }
            2 if !is_segment && offset != 0 => {
                process.correct_at = process.correct_at.or(correction_of(offset));
                process.tell(offset).map(|()| "clock steps")
            }
            3 if !is_segment && is_calm => {
                process.correct_at = Some(Instant::now() + 2 * GLITCH);
                process.tell("glitch").map(|()| "clock glitches")
            }
            _ => {
                // Every request names its namespace or counter, and only a lease's writes a ceiling.
                set_up.proxy()?.faults().lose_reply_to =
                    fastrand::choice(["ceiling=", "campaign_"]);
                None
            }
        }
    }
}

fn correction_of(offset_millis: i64) -> Option<Instant> {
    (offset_millis.abs() >= HOUR).then(|| Instant::now() + 3 * TTL)
}
