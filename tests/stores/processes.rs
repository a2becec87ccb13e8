//! Real processes of the command: started together, killed, paused, and with their clocks moved.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};

use flakegen::ErrorKind::WorkerInUse;
use flakegen::{Id, Layout};

use crate::site::{Site, leased};
use crate::support::{assert_distinct, assert_fails, eventually, millis, race, take};

crate::conformance!([file_with_tools postgres mysql redis zookeeper etcd]:
    thirty_two_processes_on_an_empty_store_get_distinct_workers,
    sixteen_worker_ids_serve_a_hundred_crashes_but_not_a_seventeenth_holder,
    a_paused_process_shares_no_cell_with_its_successor_and_recovers,
    a_restart_with_the_clock_set_back_never_repeats,
    sixteen_processes_draw_from_one_counter_and_some_are_killed,
);
crate::conformance!([postgres mysql redis zookeeper etcd]: a_process_that_is_frozen_in_the_middle_of_a_renewal_goes_on);
crate::conformance!([file_with_tools]: five_hundred_holders_recover_from_a_lock_that_is_held_for_a_while);
crate::conformance!([postgres mysql redis zookeeper]: a_host_in_2070_cannot_drain_the_pool);

struct Process {
    child: Child,
    out: BufReader<ChildStdout>,
}

impl Process {
    /// `clock` is an offset in libfaketime's notation, or empty.
    fn start(site: &Site, arguments: &str, clock: &str) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flakegen"));
        command.args(arguments.split(' ')).env("FLAKEGEN_STORE", &site.url);
        if !clock.is_empty() {
            command.env("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1");
            command.env("FAKETIME", clock).env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        }
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { out: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// It goes on until it is killed, blocked on its pipe most of the time.
    fn generating(site: &Site, options: &str, clock: &str) -> Self {
        Self::start(
            site,
            &format!("generate -n 1000000000 --namespace orders --create {options}"),
            clock,
        )
    }

    fn next(&mut self) -> Result<Id, String> {
        let mut text = String::new();
        self.out.read_line(&mut text).unwrap();
        text.trim_end().parse().map_err(|_| {
            self.child.stderr.take().unwrap().read_to_string(&mut text).unwrap();
            text
        })
    }

    fn ids(&mut self, count: usize) -> Vec<Id> {
        (0..count).map(|_| self.next().unwrap()).collect()
    }

    fn signal(&self, signal: i32) {
        // SAFETY: a plain system call, on a child that has not been waited for.
        assert_eq!(unsafe { libc::kill(self.child.id() as i32, signal) }, 0);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

fn cell(id: Id) -> (u64, u64) {
    (Layout::DEFAULT.decode(id).worker(), Layout::DEFAULT.decode(id).unix_millis())
}

fn thirty_two_processes_on_an_empty_store_get_distinct_workers(site: &Site) {
    let mut all: Vec<_> = (0..32).map(|_| Process::generating(site, "--ttl 1m", "")).collect();
    let workers: HashSet<_> =
        all.iter_mut().map(|process| cell(process.next().unwrap()).0).collect();
    assert_eq!(workers.len(), 32);
}

fn sixteen_worker_ids_serve_a_hundred_crashes_but_not_a_seventeenth_holder(site: &Site) {
    let first_id = |_| Process::generating(site, "--pool 0..16 --ttl 1s", "").next().unwrap();
    assert_distinct((0..100).map(first_id).collect());
    let lease = site.lease().pool(0..16).ttl(millis(60_000)).max_wait(millis(1_000));
    let _live: Vec<_> = (0..16).map(|_| leased(lease.clone()).unwrap()).collect();
    assert_fails(leased(lease), WorkerInUse, &["0..16"]);
}

fn a_paused_process_shares_no_cell_with_its_successor_and_recovers(site: &Site) {
    let mut paused = Process::generating(site, "--pool 0..2 --ttl 1s", "");
    let mut issued = paused.ids(1);
    paused.signal(libc::SIGSTOP);
    let successor = leased(site.lease().worker(0)).unwrap();
    let mut theirs = take(5_000, || successor.next_id());

    paused.signal(libc::SIGCONT);
    eventually(|| {
        issued.extend(paused.ids(1_000));
        theirs.extend(take(1_000, || successor.next_id()));
        (cell(issued[issued.len() - 1]).0 == 1).then_some(())
    });
    let cells = |ids: Vec<Id>| ids.into_iter().map(cell).collect::<HashSet<_>>();
    assert!(cells(issued).is_disjoint(&cells(theirs)));
}

fn a_restart_with_the_clock_set_back_never_repeats(site: &Site) {
    let first_after_crash = |options, clock| Process::generating(site, options, clock).next();
    let last = Process::generating(site, "--pool 0..1 --ttl 1s", "").ids(20_000)[19_999];

    let error = first_after_crash("--pool 0..1", "-1h").unwrap_err();
    assert!(error.contains("later time than this clock shows"), "{error}");
    let elsewhere = first_after_crash("--pool 0..2", "-1h").unwrap();
    assert!(cell(elsewhere).0 == 1 && cell(elsewhere).1 < cell(last).1 - 3_000_000);
    assert!(first_after_crash("--pool 0..1", "-2").unwrap() > last);
}

fn a_host_in_2070_cannot_drain_the_pool(site: &Site) {
    let error =
        Process::generating(site, "--pool 0..1", "@2070-01-01 00:00:00").next().unwrap_err();
    assert!(error.contains("2070") && error.contains("ahead of the store's clock"), "{error}");
    assert!(leased(site.lease().worker(0).max_wait(millis(0))).is_ok());
}

fn sixteen_processes_draw_from_one_counter_and_some_are_killed(site: &Site) {
    race(16, |index| {
        assert!(Process::start(site, "segment create invoice", "").child.wait().unwrap().success());
        let count = if index % 2 == 0 { 20_000 } else { 1_000_000_000 };
        Process::start(site, &format!("segment draw invoice -n {count}"), "").ids(20_000)
    });
}

/// The command ends at its first error, and its pipe holds far fewer IDs than are read here.
fn a_process_that_is_frozen_in_the_middle_of_a_renewal_goes_on(site: &Site) {
    let proxy = crate::proxy::Proxy::before(&site.url);
    let mut process = Process::generating(site, &format!("--ttl 2s --store {}", proxy.url), "");
    process.ids(1);
    for is_connecting in [false, true] {
        let before = std::mem::take(&mut proxy.faults().round_trips);
        assert!(before > 0);
        proxy.faults().is_hanging = true;
        let connections = proxy.faults().connections;
        std::thread::sleep(millis(600));
        if is_connecting {
            eventually(|| (proxy.faults().connections > connections).then_some(()));
        }
        process.signal(libc::SIGSTOP);
        std::thread::sleep(millis(4_000));
        let mut faults = proxy.faults();
        (faults.is_hanging, faults.silent_connections) = (false, faults.connections);
        drop(faults);
        process.signal(libc::SIGCONT);
        process.ids(20_000);
    }
}

fn five_hundred_holders_recover_from_a_lock_that_is_held_for_a_while(site: &Site) {
    let holders: Vec<_> =
        (0..500).map(|_| leased(site.lease().ttl(millis(40_000))).unwrap()).collect();
    let lock =
        std::fs::File::open(format!("{}/orders.workers.lock", &site.url["file:".len()..])).unwrap();
    lock.lock().unwrap();
    eventually(|| {
        (holders.iter().filter(|ids| ids.status().failed_renewals() > 0).count() > 450)
            .then_some(())
    });
    lock.unlock().unwrap();
    eventually(|| {
        holders.iter().all(|ids| ids.status().last_store_error().is_none()).then_some(())
    });
    assert!(
        holders.iter().all(|ids| ids.status().is_ready() && ids.status().worker_changes() == 0)
    );
}
