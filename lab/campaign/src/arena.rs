//! One set-up and its processes, with a fault every few tenths of a second.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread::Scope;
use std::time::{Duration, Instant};

use flakegen::{Generator, Lease, Store};

use crate::checker::Checker;
use crate::generating::{GLITCH, Kind, LONG_TTL, TTL};
use crate::operator;
use crate::process::Process;
use crate::server::SetUp;
use crate::wall_clock::now_millis;

const HOUR: i64 = 3_600_000;
/// How long after the last fault IDs may take to come back.
const RECOVERY: Duration = Duration::from_secs(30);
/// This many processes draw Snowflake IDs. On a store, two more draw from a counter.
const GENERATORS: usize = 4;

#[derive(Default)]
pub struct Tally {
    pub snowflakes: Checker,
    pub numbers: Checker,
    pub faults: BTreeMap<&'static str, u64>,
    /// All that went wrong, apart from repeats.
    pub failures: Vec<String>,
}

pub struct Arena<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    tally: &'env Mutex<Tally>,
    /// `None` for twins, which have no store.
    url: Option<String>,
    /// The epoch of the twins' layout.
    epoch_millis: Option<u64>,
    /// The name of both the namespace and the counter. With a planted bug there are two.
    names: Vec<String>,
    processes: Vec<Process<'scope>>,
    /// What a wall clock may be off by.
    offsets: &'static [i64],
}

impl<'scope> Arena<'scope, '_> {
    pub fn run(name: &str, tally: &Mutex<Tally>, is_planted: bool, is_over: impl Fn() -> bool) {
        let mut set_up = SetUp::start(name);
        let offsets: &[i64] = match set_up {
            // A quarantine holds only for clocks within a quarter of the ttl.
            _ if set_up.loses_writes() => &[0, -5, -40, 40],
            // A word that is over a minute ahead is refused.
            SetUp::Twins(_) => &[0, -5, -300, -2_000, 500, 2_000, -25_000, 25_000],
            // A folder has no clock of its own to refuse a host that stays hours ahead.
            SetUp::Folder(_) => &[0, -5, -300, -2_000, -2_000, 500, 2_000, -HOUR],
            _ => &[0, -5, -300, -2_000, -2_000, 500, 2_000, -HOUR, 8 * HOUR],
        };
        let fresh_name = |_| format!("campaign_{}", fastrand::u64(..));
        let names: Vec<_> = (0..=usize::from(is_planted)).map(fresh_name).collect();
        let (url, epoch_millis) = (set_up.url(), set_up.epoch_millis());
        if let Some(url) = &url {
            names.iter().for_each(|name| operator::init(url, name));
        }
        // A quarantine cannot cover a longer ttl whose first use was lost whole. This keeps it in use.
        let _keeper = url.as_ref().filter(|_| set_up.loses_writes()).map(|url| {
            let lease = Lease::new(&Store::open(url).unwrap(), &names[0]).worker(4).ttl(LONG_TTL);
            Generator::builder().lease(lease.max_wait(RECOVERY)).build().unwrap()
        });
        std::thread::scope(|scope| {
            let count = if url.is_some() { GENERATORS + 2 } else { GENERATORS };
            let processes = Vec::new();
            let mut arena = Arena { scope, tally, url, epoch_millis, names, processes, offsets };
            arena.processes = (0..count).map(|index| arena.start(index, 0)).collect();
            // The first of each fault of the store comes early, so that a short run has it.
            for round in (1..).take_while(|&round| round < 22 || !is_over()) {
                arena.wait(Duration::from_millis(fastrand::u64(100..400)));
                let fault = match round % 40 {
                    6 => arena.crash(&mut set_up),
                    12 => set_up.freeze(2 * TTL),
                    18 => arena.restore(&mut set_up),
                    _ => arena.inject(&set_up),
                };
                let faults = &mut tally.lock().unwrap().faults;
                fault.into_iter().for_each(|fault| *faults.entry(fault).or_default() += 1);
                // Counted when they happen, since a reply to lose may never come.
                faults.extend(
                    set_up.proxy().map(|proxy| ("lost replies", proxy.faults().lost_replies)),
                );
            }
            arena.check_recovery();
        });
    }

    fn start(&self, index: usize, offset_millis: i64) -> Process<'scope> {
        let kinds = match index {
            GENERATORS.. => &[Kind::Counter][..],
            1.. if self.url.is_some() => {
                &[Kind::Precise, Kind::Coarse, Kind::Sharded, Kind::Served]
            }
            _ => &[Kind::Precise, Kind::Coarse, Kind::Sharded],
        };
        let kind = *fastrand::choice(kinds).unwrap();
        // A child cannot reach ZooKeeper once its parent has, so it could never take over.
        let is_zookeeper = self.url.as_ref().is_some_and(|url| url.starts_with("zk:"));
        let forks = kind != Kind::Served && !is_zookeeper && (index == 0 || fastrand::u8(..4) == 0);
        let is_planted = self.names.len() > 1;

        let mut command = crate::itself("generate");
        // A pool has fewer worker ids than the processes would like, so they change hands all the time.
        command.args(["--workers", if is_planted || self.url.is_none() { "2" } else { "4" }]);
        command.args(["--name", &self.names[index % self.names.len()]]);
        command.args(self.epoch_millis.map(|epoch| format!("--epoch-millis={epoch}")));
        command.args(is_planted.then_some("--private"));
        command.args([format!("{kind:?}").to_lowercase(), offset_millis.to_string()]);
        command.envs(self.url.iter().map(|url| ("FLAKEGEN_STORE", url)));
        let members = if forks { 3 } else { 1 };
        let mut process = Process::start(self.scope, self.tally, command, kind, members);
        (process.offset_millis, process.correct_at) = (offset_millis, correction_of(offset_millis));
        process
    }

    /// Sleeps, and then ends the faults whose time is up and starts again what has ended.
    fn wait(&mut self, time: Duration) {
        std::thread::sleep(time);
        for index in 0..self.processes.len() {
            self.processes[index].tend();
            if self.processes[index].has_ended() {
                self.processes[index] = self.start(index, 0);
            }
        }
    }

    fn inject(&mut self, set_up: &SetUp) -> Option<&'static str> {
        let index = fastrand::usize(..self.processes.len());
        let (process, offset) =
            (&mut self.processes[index], *fastrand::choice(self.offsets).unwrap());
        let (has_clock, is_calm) =
            (process.kind != Kind::Counter, process.resume_at.or(process.correct_at).is_none());
        match fastrand::u8(..7) {
            0 => {
                process.signal(libc::SIGKILL);
                self.processes[index] = self.start(index, offset);
                Some("kills")
            }
            1 if is_calm => {
                process.signal(libc::SIGSTOP);
                process.resume_at = Some(end_of_pause());
                Some("pauses")
            }
            2 if has_clock && offset != 0 => {
                process.offset_millis = offset;
                process.correct_at = process.correct_at.or(correction_of(offset));
                process.tell_all(offset).then_some("clock steps")
            }
            // A process that is still starting has no earlier time by which to doubt a glitch.
            3 if has_clock && is_calm && self.url.is_some() && process.has_issued() => {
                process.correct_at = Some(Instant::now() + 2 * GLITCH);
                process.tell_all("glitch").then_some("clock glitches")
            }
            4 | 5 => self.strike_one_member(),
            _ => {
                // Every request names its namespace or counter, and only a lease's writes a ceiling.
                set_up.proxy()?.faults().lose_reply_to =
                    fastrand::choice(["ceiling=", "campaign_"]);
                None
            }
        }
    }

    /// Kills, pauses or closes a parent or one of its children, while the others draw on.
    fn strike_one_member(&mut self) -> Option<&'static str> {
        let is_ready = |process: &&mut Process| {
            let is_calm = process.resume_at.or(process.correct_at).is_none();
            process.members() > 1 && process.has_issued() && is_calm
        };
        let families: Vec<_> = self.processes.iter_mut().filter(is_ready).collect();
        let (family, member) = (fastrand::choice(families)?, fastrand::choice([0, 0, 1, 2])?);
        let (order, of_parent, of_child) = fastrand::choice([
            ("kill", "parents killed", "children killed"),
            ("pause", "parents paused", "children paused"),
            ("close", "parents closed", "children closed"),
        ])?;
        family.resume_at = (order == "pause").then(end_of_pause);
        family.tell(member, order).then_some(if member == 0 { of_parent } else { of_child })
    }

    fn crash(&mut self, set_up: &mut SetUp) -> Option<&'static str> {
        let fault = set_up.crash(|| self.replace_the_holders())?;
        self.check_counters(fault, matches!(set_up, SetUp::Pair(..)));
        Some(fault)
    }

    fn restore(&mut self, set_up: &mut SetUp) -> Option<&'static str> {
        let backup = set_up.back_up()?;
        self.replace_the_holders();
        set_up.restore(&backup, || self.wait(TTL / 8));
        self.check_counters("restores", true);
        Some("restores")
    }

    /// So that acquisitions are among the writes that are lost, and newcomers are waiting.
    fn replace_the_holders(&mut self) {
        // The first stays, so that a parent and its children live through the loss.
        for index in 1..GENERATORS {
            self.processes[index] = self.start(index, 0);
            self.wait(TTL / 2);
        }
    }

    /// A counter must stop after a fault that loses writes, and after no other. It is then resumed.
    fn check_counters(&mut self, fault: &str, is_lossy: bool) {
        // A newcomer knows nothing of the lost numbers, and gets time to repeat them.
        self.processes[GENERATORS] = self.start(GENERATORS, 0);
        self.wait(TTL);
        // One that is paused may hold a folder's lock, which the operator needs.
        self.processes[GENERATORS..].iter_mut().for_each(|process| process.resume_at = None);
        self.wait(Duration::ZERO);
        let url = self.url.as_ref().unwrap();
        for name in &self.names {
            let has_stopped = operator::has_stopped(url, name);
            if has_stopped != is_lossy {
                let verb = if has_stopped { "stopped" } else { "went on" };
                self.fail(format!("the counter {verb} after one of the {fault}"));
            }
            if has_stopped {
                let highest = self.tally.lock().unwrap().numbers.highest();
                operator::resume(url, name, highest);
            }
        }
    }

    /// Every member must issue again with no restart, since the checker sees a gap only when it
    /// ends. A process whose members all have is ended, which frees its worker ids for the rest.
    fn check_recovery(&mut self) {
        for process in &mut self.processes {
            (process.resume_at, process.correct_at) = (None, Some(Instant::now()));
            process.forget_issued();
        }
        let mut waiting: Vec<_> = self.processes.drain(..).enumerate().collect();
        let started = Instant::now();
        while !waiting.is_empty() && started.elapsed() < RECOVERY {
            for (index, process) in &mut waiting {
                process.tend();
                if process.has_ended() {
                    *process = self.start(*index, 0);
                }
            }
            std::thread::sleep(Duration::from_millis(50));
            waiting.retain(|(_, it)| !it.has_issued() || !it.silent_members().is_empty());
        }
        for (_, process) in &waiting {
            let (kind, silent, all) = (process.kind, process.silent_members(), process.members());
            self.fail(format!("{kind:?}: of {all} members, {silent:?} stopped for good"));
            process.tell_all("explain");
        }
        if !waiting.is_empty() {
            std::thread::sleep(Duration::from_secs(6));
            let records = |url: &String| Store::open(url)?.workers(&self.names[0]);
            self.fail(format!("at {}: {:?}", now_millis(), self.url.as_ref().map(records)));
        }
    }

    fn fail(&self, failure: String) {
        self.tally.lock().unwrap().failures.push(failure);
    }
}

fn end_of_pause() -> Instant {
    Instant::now() + TTL.mul_f64(3.0 * fastrand::f64())
}

fn correction_of(offset_millis: i64) -> Option<Instant> {
    (offset_millis.abs() >= HOUR).then(|| Instant::now() + 3 * TTL)
}
