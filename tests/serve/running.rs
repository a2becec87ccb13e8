//! The server's start and stop, and a store that is away.

use std::io::Write;
use std::net::TcpStream;
use std::os::unix::process::CommandExt;

use flakegen::{Generator, Lease};

use crate::served::{Answer, Served};
use crate::support::eventually;
use crate::{store_with, with_store};

#[test]
fn an_outage_gives_503_with_its_cause_and_passes_by_itself() {
    let (folder, _, server) = with_store(&[], " --ttl 1s");
    let [here, away] = ["store", "away"].map(|name| folder.path().join(name));
    let before = server.get("/ids").list("ids");
    // A link that leads nowhere, so that the folder is not made anew.
    std::fs::rename(&here, &away).unwrap();
    std::os::unix::fs::symlink("nowhere/store", &here).unwrap();
    let answer = eventually(|| Some(server.get("/ids")).filter(|answer| answer.status != 200));
    assert!(answer.status == 503 && answer.head.contains("retry-after: 1"));
    assert!(
        answer.body.contains("file store") && !answer.body.contains("status()"),
        "{}",
        answer.body
    );
    let paths = ["/api/snowflake/get/a", "/health", "/live"];
    assert_eq!(paths.map(|path| server.get(path).status), [500, 503, 200]);
    assert!(server.wait_for_line("not ready: ").contains("file store"));

    std::fs::remove_file(&here).and_then(|()| std::fs::rename(&away, &here)).unwrap();
    server.wait_for_line("ready, with the worker ids");
    assert!(server.get("/ids").list("ids") > before);
}

#[test]
fn a_stuck_counter_delays_no_other() {
    let (folder, _, server) = with_store(&["stuck", "free"], "");
    let (_lock, _waiting) = stuck_request(&folder, &server);
    for number in 1..20 {
        assert_eq!(server.get("/counters/free").list("numbers"), [number]);
    }
}

/// Locks the counter `stuck`, and asks for a number of it.
fn stuck_request(folder: &tempfile::TempDir, server: &Served) -> (std::fs::File, TcpStream) {
    let lock = std::fs::File::open(folder.path().join("store/stuck.counter.lock")).unwrap();
    lock.lock().unwrap();
    let mut waiting = TcpStream::connect(&server.address).unwrap();
    waiting.write_all(b"GET /counters/stuck HTTP/1.1\r\nhost: ids\r\n\r\n").unwrap();
    (lock, waiting)
}

#[test]
fn five_hundred_counters_open_at_once_on_few_threads() {
    let names: Vec<_> = (0..500).map(|number| format!("c{number}")).collect();
    let (_folder, _, server) =
        with_store(&names.iter().map(String::as_str).collect::<Vec<_>>(), " --max-wait 60s");
    let ask = |name| {
        let mut socket = TcpStream::connect(&server.address).unwrap();
        write!(socket, "GET /counters/{name} HTTP/1.0\r\n\r\n").unwrap();
        socket
    };
    let cores = std::thread::available_parallelism().unwrap().get();
    for socket in names.iter().map(ask).collect::<Vec<_>>() {
        assert_eq!(Answer::read(socket).unwrap().list("numbers"), [1]);
        let threads = std::fs::read_dir(format!("/proc/{}/task", server.child.id())).unwrap();
        assert!(threads.count() < 32 + cores);
    }
}

#[test]
fn after_sigterm_it_is_not_ready_and_serves_on() {
    let (_folder, _, mut server) = with_store(&[], " --linger 10m");
    server.signal(libc::SIGTERM);
    server.wait_for_line("stopping");
    assert_eq!(["/health", "/live", "/ids"].map(|path| server.get(path).status), [503, 200, 200]);
    // A client that would keep its connection is told to leave.
    let mut kept = TcpStream::connect(&server.address).unwrap();
    kept.write_all(b"GET /ids HTTP/1.1\r\nhost: ids\r\n\r\n").unwrap();
    assert!(Answer::read(kept).unwrap().head.contains("connection: close"));

    server.signal(libc::SIGTERM);
    assert!(server.child.wait().unwrap().success(), "a second signal ends the lingering");
}

#[test]
fn each_signal_finishes_the_requests_in_hand_and_releases_the_lease() {
    for signal in [libc::SIGTERM, libc::SIGINT, libc::SIGHUP] {
        let (folder, store, options) = store_with(&["stuck"]);
        let mut server = with_sighup(libc::SIG_DFL, &format!("{options} --linger 100ms"));
        let (lock, waiting) = stuck_request(&folder, &server);
        // Connections are accepted in order, so the first is in hand once this one is answered.
        server.get("/live");
        server.signal(signal);
        eventually(|| TcpStream::connect(&server.address).err());
        drop(lock);
        assert_eq!(Answer::read(waiting).unwrap().list("numbers"), [1]);
        assert!(server.child.wait().unwrap().success());
        assert_eq!(store.workers("orders").unwrap()[0].holder_pid(), None);
    }
}

#[test]
fn under_nohup_it_ignores_sighup() {
    let server = with_sighup(libc::SIG_IGN, "--worker 21 --linger 10m");
    server.signal(libc::SIGHUP);
    server.signal(libc::SIGTERM);
    server.wait_for_line("stopping");
    // Two signals would have ended it.
    assert!((0..100).all(|_| server.get("/live").status == 200));
}

fn with_sighup(handler: libc::sighandler_t, options: &str) -> Served {
    let set = move || {
        // SAFETY: a plain system call.
        unsafe { libc::signal(libc::SIGHUP, handler) };
        Ok(())
    };
    let mut command = Served::command(options);
    // SAFETY: the closure neither allocates nor locks.
    Served::spawn(unsafe { command.pre_exec(set) }, "http://")
}

#[test]
fn while_it_waits_for_a_lease_it_is_live_and_sigterm_ends_it() {
    let (_folder, store, options) = store_with(&[]);
    let lease = Lease::new(&store, "orders").pool(0..1).create(true);
    let _holder = Generator::builder().lease(lease).build().unwrap();
    let options = format!("{options} --pool 0..1 --ttl 10m");
    let mut server = Served::spawn(&mut Served::command(&options), "starting on ");
    assert_eq!(["/live", "/health"].map(|path| server.get(path).status), [200, 503]);
    server.signal(libc::SIGTERM);
    // PID 1 gets no signal that it has no handler for, and any other process would be killed by it.
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
}
