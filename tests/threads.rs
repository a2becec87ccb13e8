//! What the background threads and the calling thread ask of the system. Each test has a process to itself.
#![cfg(target_os = "linux")]

#[path = "support/child.rs"]
#[allow(dead_code, reason = "shared with the fork tests")]
mod child;
#[path = "support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

use std::sync::Mutex;
use std::time::Instant;

use flakegen::{Clock, ErrorKind, Generator, Lease, Segments, Store};
use support::{assert_fails, eventually, millis};

static STARTED: Mutex<Vec<String>> = Mutex::new(Vec::new());

#[test]
fn each_thread_runs_the_hook() {
    child::alone(|| {
        let hook = |name: &str| {
            assert_eq!(std::thread::current().name(), Some(name));
            STARTED.lock().unwrap().push(name.to_owned());
        };
        flakegen::on_thread_start(hook).unwrap();
        assert_fails(flakegen::on_thread_start(hook), ErrorKind::InvalidConfig, &["once"]);

        let store = Store::open("memory:").unwrap();
        let builder = Generator::builder()
            .clock(Clock::coarse())
            .lease(Lease::new(&store, "orders").create(true));
        let _both = (builder.build(), Segments::builder(&store, "invoice").create(true).build());
        let started = STARTED.lock().unwrap();
        assert!(!started.is_empty() && started.iter().all(|name| name.starts_with("flakegen-")));
    });
}

/// How often the other threads of the process have gone to sleep.
fn background_sleeps() -> u64 {
    let own = std::fs::canonicalize("/proc/thread-self").unwrap();
    let tasks = std::fs::read_dir(own.parent().unwrap()).unwrap().flatten();
    let sleeps = |task: std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status")).ok()?;
        let count = status.lines().find_map(|line| line.strip_prefix("voluntary_ctxt_switches:"));
        count?.trim().parse::<u64>().ok()
    };
    tasks.filter(|task| task.path() != own).filter_map(sleeps).sum()
}

#[test]
fn an_overdue_renewal_is_not_woken_by_each_call() {
    child::alone(|| {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&format!("file:{}", folder.path().display())).unwrap();
        let lease = Lease::new(&store, "orders").create(true).ttl(millis(400));
        let ids = Generator::builder().lease(lease).build().unwrap();
        let lock = std::fs::File::open(folder.path().join("orders.workers.lock")).unwrap();
        lock.lock().unwrap();
        eventually(|| ids.try_next_id().err());

        let (before, started) = (background_sleeps(), Instant::now());
        while started.elapsed() < millis(200) {
            assert_fails(ids.try_next_id(), ErrorKind::LeaseExpired, &[]);
        }
        assert!(
            background_sleeps().saturating_sub(before) < 500,
            "only their own retries wake them"
        );
        lock.unlock().unwrap();
    });
}

/// A child generates across several anchors, under a filter that kills it at any system call.
#[test]
#[cfg(target_arch = "x86_64")]
fn try_next_id_makes_no_system_call() {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter};
    let step = |code: u32, jt, k| sock_filter { code: code as u16, jt, jf: 0, k };
    let mut filter = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, 2, libc::SYS_exit_group as u32),
        // Where the kernel's clock source has no fast path, the C library falls back on this.
        step(BPF_JMP | BPF_JEQ | BPF_K, 1, libc::SYS_clock_gettime as u32),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_KILL_PROCESS),
        step(BPF_RET | BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    let generate = || {
        let (ids, started) = (Generator::new(1).unwrap(), Instant::now());
        // SAFETY: plain system calls with valid arguments.
        let refused = unsafe {
            libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &program)
        };
        let mut issued = 0;
        while started.elapsed() < millis(250) {
            issued += u64::from(ids.try_next_id().is_ok());
        }
        assert!(refused == 0 && issued > 0);
        // Freeing memory may take a system call.
        std::mem::forget(ids);
    };
    child::alone(|| child::in_child(generate));
}
