//! HTTP as ordinary clients speak it, and the server's limits.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::process::CommandExt;

use crate::served::{Answer, Served};
use crate::support::eventually;
use crate::{store_with, with_store};

fn send(server: &Served, bytes: &str) -> TcpStream {
    let mut socket = TcpStream::connect(&server.address).unwrap();
    socket.write_all(bytes.as_bytes()).unwrap();
    socket
}

#[test]
fn a_connection_outlasts_a_body_that_comes_late() {
    let server = Served::start("--worker 11");
    let head =
        "POST /ids HTTP/1.1\r\nhost: ids\r\nexpect: 100-continue\r\ncontent-length: 40000\r\n\r\n";
    let mut socket = send(&server, head);
    let mut interim = [0; 25];
    socket.read_exact(&mut interim).unwrap();
    assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
    let next = "GET /ids HTTP/1.1\r\nhost: ids\r\nconnection: close\r\n\r\n";
    socket.write_all(("x".repeat(40_000) + next).as_bytes()).unwrap();
    assert_eq!(std::io::read_to_string(socket).unwrap().matches("200 OK").count(), 2);
}

#[test]
fn a_posted_form_counts_as_parameters() {
    let server = Served::start("--worker 12");
    let post = |form| server.post("/ids", "application/x-www-form-urlencoded", form);
    assert_eq!((post("n=3").list("ids").len(), post("count=3").status), (3, 400));
}

#[test]
fn a_body_past_the_limit_gets_413() {
    let server = Served::start("--worker 13");
    assert_eq!(server.post("/ids", "text/plain", &"x".repeat((64 << 10) + 1)).status, 413);
}

#[test]
fn a_client_that_half_closes_gets_its_answer() {
    // The counter has to be opened first, so the answer comes after the end of the request is seen.
    let (_folder, _, server) = with_store(&["x"], "");
    let socket = send(&server, "GET /counters/x HTTP/1.1\r\nhost: ids\r\n\r\n");
    socket.shutdown(Shutdown::Write).unwrap();
    assert_eq!(Answer::read(socket).unwrap().list("numbers"), [1]);
}

#[test]
fn head_gets_the_status_of_get_and_uses_no_number() {
    let (_folder, _, server) = with_store(&["x"], "");
    for (path, status) in [
        ("/health", 200),
        ("/ids", 200),
        ("/counters/x", 200),
        ("/api/segment/get/x", 200),
        ("/counters/y", 404),
    ] {
        let answer = server.ask(&format!("HEAD {path}"), "").unwrap();
        assert_eq!((answer.status, &*answer.body), (status, ""), "{path}");
        assert!(!answer.head.contains("content-length: 0"), "{path}");
    }
    assert_eq!(server.get("/counters/x").list("numbers"), [1]);
}

#[test]
fn another_method_gets_405() {
    let answer = Served::start("--worker 14").ask("DELETE /ids", "").unwrap();
    assert!(answer.status == 405 && answer.head.contains("allow: get, head, post"));
}

#[test]
fn many_connections_at_once_fit_in_the_backlog() {
    let server = Served::start("--worker 15");
    // While it stands still, a connection that found the backlog full could never be made.
    server.signal(libc::SIGSTOP);
    let (address, patience) = (server.address.parse().unwrap(), std::time::Duration::from_secs(5));
    let connect = |_| TcpStream::connect_timeout(&address, patience).map(drop);
    (0..900).try_for_each(connect).unwrap();
}

#[test]
fn connections_past_the_limit_are_refused_until_the_idle_ones_are_closed() {
    let server = Served::start("--worker 16 --max-connections 2 --max-idle 1s");
    let idle = ["", "GET /ids HTTP/1.1\r\nhost: never ends"].map(|bytes| send(&server, bytes));
    let refusal = Answer::read(send(&server, "")).unwrap();
    assert!(refusal.status == 503 && refusal.body.contains("--max-connections"));
    assert_eq!(idle.map(|mut socket| socket.read(&mut [0]).unwrap()), [0, 0]);
    eventually(|| server.ask("GET /ids", "").ok().filter(|answer| answer.status == 200));
}

#[test]
fn connections_are_refused_before_the_store_runs_out_of_descriptors() {
    let (_folder, store, options) = store_with(&[]);
    let mut command = Served::command(&format!("{options} --ttl 1s"));
    let limit = || {
        let limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
        // SAFETY: a plain system call.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit) };
        Ok(())
    };
    // SAFETY: the closure neither allocates nor locks.
    let server = Served::spawn(unsafe { command.pre_exec(limit) }, "http://");
    let mut idle: Vec<_> = (0..300).map(|_| send(&server, "")).collect();
    let last = idle.pop().unwrap();
    last.set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
    assert_eq!(Answer::read(last).unwrap().status, 503);
    let ceiling = || store.workers("orders").unwrap()[0].ceiling_millis();
    let before = ceiling();
    eventually(|| (ceiling() > before).then_some(()));
}

#[test]
fn long_answers_that_nobody_reads_take_bounded_memory() {
    let server = Served::start("--worker 17");
    let prefix = "a".repeat(32);
    let request =
        format!("GET /ids?n=10000&format=typed&prefix={prefix} HTTP/1.1\r\nhost: ids\r\n\r\n");
    let stalled: Vec<_> = (0..700).map(|_| never_reading(&server, &request)).collect();
    // Its turn comes after all of theirs.
    let answer = server.get("/ids?n=10000");
    assert!(answer.status == 503 && answer.body.contains("long answers"), "{}", answer.status);
    assert_eq!(server.get("/ids?n=100").status, 200);
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.child.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix(" kB"));
    assert!(peak.unwrap().trim().parse::<u32>().unwrap() < 256 << 10, "{peak:?}");
    drop(stalled);
    eventually(|| server.ask("GET /ids?n=10000", "").ok().filter(|answer| answer.status == 200));
}

/// A client with small packets and a small window, so that the system buffers little of its answer.
fn never_reading(server: &Served, request: &str) -> TcpStream {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.set_recv_buffer_size(1024).and_then(|()| socket.set_tcp_mss(536)).unwrap();
    socket.connect(&server.address.parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let mut socket = TcpStream::from(socket);
    socket.write_all(request.as_bytes()).unwrap();
    socket
}
