//! `flakegen serve`, as its clients and its operators meet it.

#[path = "../support/served.rs"]
mod served;
#[path = "../support/checks.rs"]
#[expect(dead_code, reason = "shared with the main suite")]
mod support;

use std::io::{Read, Write};
use std::net::TcpStream;

use flakegen::{Id, Layout, Segments, Store};
use served::{Answer, Served, flakegen};
use support::eventually;
use tempfile::TempDir;

/// A server on a new store that has these counters.
fn with_store(counters: &[&str], options: &str) -> (TempDir, Store, Served) {
    let folder = TempDir::new().unwrap();
    let url = format!("file:{}/store", folder.path().display());
    let store = Store::open(&url).unwrap();
    counters.iter().for_each(|name| create(&store, name));
    (folder, store, Served::start(&format!("--store {url} --namespace orders --create{options}")))
}

fn create(store: &Store, name: &str) {
    Segments::builder(store, name).create(true).prefetch(false).build().unwrap();
}

#[test]
fn our_routes_give_strings_and_refuse_what_is_past_a_limit() {
    let (_folder, store, server) = with_store(&["a \"b\" 订"], "");
    let ids = [server.get("/ids").list("ids"), server.get("/ids?n=10000").list("ids")].concat();
    assert!(ids.len() == 10_001 && ids.is_sorted_by(|a, b| a < b));
    let odd = "/counters/a%20%22b%22%20%E8%AE%A2";
    assert_eq!(server.ask(&format!("POST {odd}?n=3"), "").unwrap().list("numbers"), [1, 2, 3]);
    assert_eq!(server.get("/health").json()["is_ready"], true);
    assert!(
        server.get("/metrics").body.contains(r#"flakegen_counter_ready{counter="a \"b\" 订"} 1"#)
    );

    let long = format!("/counters/{}", "x".repeat(129));
    for path in ["/ids?n=0", "/ids?n=10001", "/ids?n=1e3", "/ids?n=", "/counters/%ff", &long] {
        assert_eq!(server.get(path).status, 400, "{path}");
    }
    for path in ["/", "/counters/new", "/counters/..%2Fx%0A"] {
        let answer = server.get(path);
        assert!(answer.status == 404 && answer.json()["error"].is_string(), "{path}");
    }
    assert_eq!(server.ask("DELETE /ids", "").unwrap().status, 405);
    assert_eq!(store.counter_names().unwrap().len(), 1, "a request has created a counter");
    create(&store, "new");
    assert_eq!(server.get("/counters/new").list("numbers"), [1]);
}

#[test]
fn leafs_routes_answer_as_leaf_does_but_never_with_0() {
    let (_folder, _, server) = with_store(&["order"], " --pool 7..8 --tz +08:00");
    for (method, number) in [("GET", "1"), ("POST", "2")] {
        let ask = |path| server.ask(&format!("{method} {path}"), "").unwrap();
        let id: Id = ask("/api/snowflake/get/any").body.parse().unwrap();
        assert_eq!(Layout::LEAF.decode(id).worker(), 7);
        assert_eq!(ask("/api/segment/get/order").body, number);
        assert_eq!(ask("/api/segment/get/unknown").status, 500);
    }
    assert_eq!(
        server.get("/decodeSnowflakeId?snowflakeId=1212092628029698048").json(),
        serde_json::json!({"timestamp": "1577820376771(2020-01-01 03:26:16.771)", "workerId": "327", "sequenceId": "0"})
    );
    let bad = server.get("/decodeSnowflakeId?snowflakeId=x");
    assert!(bad.status == 200 && bad.json()["errorMsg"].is_string());

    let fixed = Served::start("--worker 1");
    assert_eq!(
        ["/api/segment/get/order", "/counters/order"].map(|path| fixed.get(path).status),
        [500, 404]
    );
}

#[test]
fn another_address_needs_a_token_which_each_request_must_then_give() {
    // It is refused before anything is bound.
    let refused = flakegen("serve --worker 1 --listen 192.0.2.1:1").output().unwrap();
    assert!(
        refused.status.code() == Some(2)
            && String::from_utf8(refused.stderr).unwrap().contains("--without-token")
    );

    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all("\u{feff}s3cret\r\n".as_bytes()).unwrap();
    let server = Served::start(&format!("--worker 1 --token-file {}", file.path().display()));
    for (given, status) in
        [("", 401), ("Bearer s3cre", 401), ("Basic s3cret", 401), ("bearer s3cret", 200)]
    {
        for path in ["/ids", "/metrics", "/api/snowflake/get/a"] {
            let answer =
                server.ask(&format!("GET {path}"), &format!("authorization: {given}\r\n")).unwrap();
            assert_eq!(answer.status, status, "{given} {path}");
        }
    }
    assert_eq!(server.get("/health").body, r#"{"is_ready":true}"#);
}

#[test]
fn an_outage_gives_503_once_the_lease_has_run_out_and_passes_by_itself() {
    let (folder, _, server) = with_store(&[], " --ttl 300ms");
    let [here, away] = ["store", "away"].map(|name| folder.path().join(name));
    let before = server.get("/ids").list("ids");
    // A link that leads nowhere, so that the folder is not made anew.
    std::fs::rename(&here, &away)
        .and_then(|()| std::os::unix::fs::symlink("nowhere/store", &here))
        .unwrap();
    let answer = eventually(|| Some(server.get("/ids")).filter(|answer| answer.status != 200));
    assert!(answer.status == 503 && answer.head.contains("retry-after: 1"));
    assert_eq!(["/api/snowflake/get/a", "/health"].map(|path| server.get(path).status), [500, 503]);

    std::fs::remove_file(&here).and_then(|()| std::fs::rename(&away, &here)).unwrap();
    assert!(
        eventually(|| Some(server.get("/ids")).filter(|answer| answer.status == 200)).list("ids")
            > before
    );
}

#[test]
fn a_stuck_counter_delays_no_other_and_sigterm_finishes_its_request_and_releases_the_lease() {
    let (folder, store, mut server) = with_store(&["stuck", "free"], "");
    assert_eq!(server.get("/counters/free").list("numbers"), [1]);
    let lock = std::fs::File::open(folder.path().join("store/stuck.counter.lock")).unwrap();
    lock.lock().unwrap();
    let mut waiting = TcpStream::connect(&server.address).unwrap();
    waiting.write_all(b"GET /counters/stuck HTTP/1.1\r\nhost: ids\r\n\r\n").unwrap();
    for number in 2..20 {
        assert_eq!(
            (server.get("/counters/free").list("numbers"), server.get("/ids").status),
            (vec![number], 200)
        );
    }

    // SAFETY: a plain system call, on a child that has not been waited for.
    unsafe { libc::kill(server.child.id() as i32, libc::SIGTERM) };
    eventually(|| TcpStream::connect(&server.address).err());
    drop(lock);
    assert_eq!(Answer::read(waiting).unwrap().list("numbers"), [1]);
    assert!(server.child.wait().unwrap().success());
    assert_eq!(store.workers("orders").unwrap()[0].holder_pid(), None);
}

#[test]
fn connections_past_the_limit_are_refused_until_the_idle_ones_are_closed() {
    let server = Served::start("--worker 1 --max-connections 2 --max-idle 1s");
    let mut idle = [(); 2].map(|()| TcpStream::connect(&server.address).unwrap());
    idle[1].write_all(b"GET /ids HTTP/1.1\r\nhost: never ends").unwrap();
    let refusal = Answer::read(TcpStream::connect(&server.address).unwrap()).unwrap();
    assert!(refusal.status == 503 && refusal.body.contains("--max-connections"));
    assert_eq!(idle.map(|mut socket| socket.read(&mut [0]).unwrap()), [0, 0]);
    eventually(|| server.ask("GET /ids", "").ok().filter(|answer| answer.status == 200));
}
