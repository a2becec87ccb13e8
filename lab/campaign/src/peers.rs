//! The faults that need no store. Each cell of the table is a process of its own.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};

use crate::contenders::{Contender, Next, Outcome};
use crate::own_layout::{self, OwnLayout};
use crate::wall_clock;

type Scenario = fn(&Probe) -> Outcome<String>;

const SCENARIOS: [(&str, Scenario); 9] = [
    ("clock back 2 s", Probe::step_back),
    ("clock forward 8 h", Probe::step_forward),
    ("crash, restart with the clock set back", Probe::restart),
    ("two processes on one machine id", Probe::twins),
    ("`fork` after first use", Probe::inherit),
    ("built anew for each of 1,000 IDs", Probe::rebuild),
    ("machine id out of range", Probe::bad_machine),
    ("the year 2200", Probe::overflow),
    ("values of `id % 16`, at one ID every 3 ms", Probe::sparse),
];

pub fn report() {
    let all = Contender::value_variants();
    println!(
        "| | {} |",
        all.iter().map(|contender| contender.title()).collect::<Vec<_>>().join(" | ")
    );
    println!("| --- |{}", " --- |".repeat(all.len()));
    for (index, (scenario, _)) in SCENARIOS.iter().enumerate() {
        let cell = |contender: &Contender| {
            let (folder, layout) = (tempfile::tempdir().unwrap(), OwnLayout::new());
            let mut probe = crate::itself("probe");
            probe
                .arg(contender.to_possible_value().unwrap().get_name())
                .arg(index.to_string())
                .arg(folder.path())
                .arg(layout.epoch_millis.to_string());
            String::from_utf8(probe.output().unwrap().stdout).unwrap()
        };
        println!("| {scenario} | {} |", all.iter().map(cell).collect::<Vec<_>>().join(" | "));
    }
}

#[derive(Args)]
pub struct Probe {
    #[arg(value_enum)]
    contender: Contender,
    scenario: usize,
    folder: PathBuf,
    epoch_millis: u64,
}

/// Bursts of 10 for about 0.5 s: more than one tick holds, at a rate that every format has.
fn issue(next: &Next) -> Outcome<Vec<u64>> {
    let pace = |count: u32| {
        if count.is_multiple_of(10) {
            std::thread::sleep(Duration::from_millis(1));
        }
        next()
    };
    (0..5_000).map(pace).collect()
}

fn verdict(ids: &[u64], otherwise: &str) -> String {
    let repeats = ids.iter().collect::<HashSet<_>>().len() < ids.len();
    if repeats { "**repeats**" } else { otherwise }.to_owned()
}

/// Starts `work` in a forked child, which ends with no clean-up. The result is empty on an error.
fn in_child(work: impl FnOnce() -> Outcome<Vec<u64>>) -> impl FnOnce() -> Vec<u64> {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    // SAFETY: the child only generates and writes to its pipe, and leaves by `_exit`.
    unsafe {
        if libc::fork() == 0 {
            libc::alarm(10);
            let bytes: Vec<_> =
                work().unwrap_or_default().into_iter().flat_map(u64::to_ne_bytes).collect();
            libc::_exit(writer.write_all(&bytes).is_err().into());
        }
    }
    move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes.as_chunks().0.iter().map(|id| u64::from_ne_bytes(*id)).collect()
    }
}

impl Probe {
    pub fn run(&self) {
        match catch_unwind(AssertUnwindSafe(|| SCENARIOS[self.scenario].1(self))) {
            Ok(Ok(verdict)) => print!("{verdict}"),
            Ok(Err(_)) => print!("an error"),
            Err(_) => print!("panics"),
        }
    }

    fn build(&self) -> Outcome<Next> {
        self.build_for(1)
    }

    fn build_for(&self, machine: u16) -> Outcome<Next> {
        self.contender.build(machine, &self.folder, own_layout::with_epoch(self.epoch_millis))
    }

    /// Issues and then leaks the generator, as a crash would.
    fn issue_and_crash(&self) -> Outcome<Vec<u64>> {
        issue(Box::leak(Box::new(self.build()?)))
    }

    fn step_back(&self) -> Outcome<String> {
        let next = self.build()?;
        let before = issue(&next)?;
        wall_clock::set_offset(-2_000);
        let started = Instant::now();
        let after = issue(&next)?;
        let pace = if started.elapsed().as_millis() > 1_500 { "blocks" } else { "keeps going" };
        Ok(verdict(&[before, after].concat(), pace))
    }

    fn step_forward(&self) -> Outcome<String> {
        let next = self.build()?;
        let before = self.contender.millis_of(next()?);
        wall_clock::set_offset(8 * 3_600_000);
        let after = self.contender.millis_of(issue(&next)?[4_999]);
        Ok(if after - before > 3_600_000 { "follows" } else { "stays 8 h behind" }.to_owned())
    }

    fn restart(&self) -> Outcome<String> {
        let first_start = wall_clock::now_millis();
        let before = in_child(|| self.issue_and_crash())();
        wall_clock::set_offset(first_start - wall_clock::now_millis());
        let started = Instant::now();
        let next = match self.build() {
            Ok(next) => next,
            Err(_) => return Ok("refused, no repeat".to_owned()),
        };
        next()?;
        let pace =
            if started.elapsed().as_millis() > 300 { "waits, no repeat" } else { "no repeat" };
        Ok(verdict(&[before, issue(&next)?].concat(), pace))
    }

    fn twins(&self) -> Outcome<String> {
        let other = in_child(|| issue(&self.build()?));
        let (own, other) =
            (self.build().and_then(|next| issue(&next)).unwrap_or_default(), other());
        let otherwise = match (&own[..], &other[..]) {
            ([a, .., b], [c, .., d]) if a < d && c < b => "no repeat",
            ([_, ..], [_, ..]) => "one waits, no repeat",
            _ => "one is refused",
        };
        Ok(verdict(&[own, other].concat(), otherwise))
    }

    fn inherit(&self) -> Outcome<String> {
        let next = self.build()?;
        next()?;
        let (started, child) = (Instant::now(), in_child(|| issue(&next)));
        let (parents, childs) = (issue(&next)?, child());
        let otherwise = match (childs.len(), started.elapsed().as_secs()) {
            (0, 9..) => "the child hangs",
            (0, _) => "an error in the child",
            _ => "no repeat",
        };
        Ok(verdict(&[parents, childs].concat(), otherwise))
    }

    fn rebuild(&self) -> Outcome<String> {
        Ok(verdict(&(0..1_000).map(|_| self.build()?()).collect::<Outcome<Vec<_>>>()?, "no repeat"))
    }

    fn bad_machine(&self) -> Outcome<String> {
        let Some(machine) = self.contender.first_bad_machine() else {
            return Ok("ruled out by its type".to_owned());
        };
        self.build_for(machine)?().map(|_| "**accepted**".to_owned())
    }

    fn overflow(&self) -> Outcome<String> {
        wall_clock::set_offset(7_258_118_400_000 - wall_clock::now_millis());
        self.build()?().map(|_| "**wraps around**".to_owned())
    }

    fn sparse(&self) -> Outcome<String> {
        let next = self.build()?;
        let slowly = |_| {
            std::thread::sleep(Duration::from_millis(3));
            Ok(next()? % 16)
        };
        Ok((0..300).map(slowly).collect::<Outcome<HashSet<_>>>()?.len().to_string())
    }
}
