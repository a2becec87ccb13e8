//! Fail-overs that are hard to see, and how long their quarantines last.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use flakegen::ErrorKind::WorkerInUse;
use flakegen::{Segments, Store};

use crate::daemons::{Kind, Pair, hide_timeline};
use crate::support::{assert_distinct, assert_fails, eventually, millis, take};
use crate::{command, counter, lease, leased, wait_for_renewals};

crate::on_each!([postgres Postgres, mysql MySql, redis Redis]:
    a_fail_over_and_back_is_seen_and_an_operator_can_end_its_quarantine,
    a_quarantine_is_for_the_longest_ttl_of_those_who_still_hold,
);

const TWO_MINUTES: Duration = Duration::from_secs(120);

fn skipping(url: &str) -> Segments {
    counter(url).step(1).prefetch(false).skip_after_failover(1_000).build().unwrap()
}

fn millis_of_quarantine(url: &str) -> u64 {
    let end = Store::open(url).unwrap().quarantine_end_millis("orders").unwrap();
    end.map_or(0, |end| end.saturating_sub(UNIX_EPOCH.elapsed().unwrap().as_millis() as u64))
}

/// Loses a lease and three numbers in `fail_over`, which nobody watches.
fn assert_is_seen(mut pair: Pair, url: &str, fail_over: fn(&mut Pair)) {
    let lease = || lease(url).ttl(TWO_MINUTES).max_wait(millis(100));
    leased(lease()).unwrap();
    let numbers = skipping(url);
    pair.cut_replication();
    let (_holder, mut issued) = (leased(lease()).unwrap(), take(3, || numbers.next_id()));
    fail_over(&mut pair);

    let newcomer = skipping(url);
    issued.extend(take(3, || newcomer.next_id()));
    issued.extend(take(3, || numbers.next_id()));
    assert!(issued.iter().all(|&number| u64::from(number) < 2_000), "it skipped twice");
    assert_distinct(issued);
    assert_eq!(numbers.status().server_changes(), 1);

    assert!(command(url, "workers", &[])[1].contains("in quarantine until"));
    assert_fails(leased(lease()), WorkerInUse, &["quarantine"]);
    assert!(
        command(url, "workers end-quarantine --namespace orders", &[])[1].contains("IDs repeat")
    );
    assert_eq!(millis_of_quarantine(url), 0);
    assert!(!leased(lease().pool(9..10)).unwrap().status().is_server_unknown());
}

fn a_fail_over_and_back_is_seen_and_an_operator_can_end_its_quarantine(kind: Kind) {
    let pair = Pair::start(kind);
    let url = pair.front.url.clone();
    assert_is_seen(pair, &url, Pair::fail_over_and_back);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_role_that_may_not_see_the_timeline_sees_a_fail_over_or_says_that_it_cannot() {
    let pair = Pair::start(Kind::Postgres);
    hide_timeline(pair.primary.port);
    let url = pair.front.url.replace("ids@", "hidden@");
    assert_is_seen(pair, &url, Pair::fail_over);

    let server = Kind::Postgres.start("");
    hide_timeline(server.port);
    Kind::Postgres
        .ask(server.port, "REVOKE EXECUTE ON FUNCTION pg_postmaster_start_time FROM PUBLIC");
    let url = Kind::Postgres.url(&[server.port]).replace("ids@", "hidden@");
    assert!(Store::open(&url).unwrap().warnings()[0].contains("identity is unknown"));
    let status = leased(lease(&url)).unwrap().status();
    assert!(serde_json::to_string(&status).unwrap().contains(r#""is_server_unknown":true"#));
    assert!(skipping(&url).status().is_server_unknown());
}

fn a_quarantine_is_for_the_longest_ttl_of_those_who_still_hold(kind: Kind) {
    let mut pair = Pair::start(kind);
    let url = pair.front.url.clone();
    let fleet = leased(lease(&url).ttl(millis(400))).unwrap();
    // Near the end of its ceiling, as if it were cut off: it is never renewed or released.
    let cut_off = crate::proxy::Proxy::before(&kind.url(&[pair.primary.port]));
    let slow = leased(lease(&format!("{}?timeout=500ms", cut_off.url)).ttl(millis(4_000))).unwrap();
    cut_off.faults().is_down = true;
    assert_eq!(command(&url, "generate --namespace orders --ttl 1h", &[])[0].len(), 20);
    eventually(|| slow.status().lease_remaining().filter(|left| *left < millis(1_000)));
    leased(lease(&url).ttl(millis(400))).unwrap();
    wait_for_renewals(&fleet, 6);
    pair.catch_up();
    pair.fail_over();

    assert!((3_000..=5_000).contains(&millis_of_quarantine(&url)));
    let [id, remarks] = command(&url, "generate --namespace orders --ttl 400ms", &[]);
    assert!(
        id.len() == 20 && remarks.contains("waiting until") && remarks.contains("quarantine"),
        "{remarks}"
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_proxy_that_keeps_its_clients_through_a_fail_over_causes_one_quarantine() {
    let mut pair = Pair::start(Kind::Redis);
    let (listener, upstream) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU16::new(pair.primary.port)));
    let (url, port) =
        (format!("redis://{}", listener.local_addr().unwrap()), Arc::clone(&upstream));
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let port = Arc::clone(&port);
            std::thread::spawn(move || relay(client, &port));
        }
    });
    // Its next request comes after the fail-over, so its connection never breaks.
    let holder = leased(lease(&url).ttl(millis(2_000))).unwrap();
    pair.catch_up();
    Kind::Redis.ask(pair.replica.port, "REPLICAOF NO ONE");
    upstream.store(pair.replica.port, Relaxed);
    std::mem::swap(&mut pair.primary, &mut pair.replica);

    assert!(millis_of_quarantine(&url) > 0);
    leased(lease(&url).ttl(millis(2_000)).max_wait(millis(10_000))).unwrap();
    wait_for_renewals(&holder, 6);
    assert_eq!(millis_of_quarantine(&url), 0);
}

/// Sends each request to the server of the moment.
fn relay(mut client: TcpStream, port: &AtomicU16) -> std::io::Result<()> {
    let (mut buffer, mut server) = ([0; 1 << 14], None::<TcpStream>);
    while let length @ 1.. = client.read(&mut buffer)? {
        let port = port.load(Relaxed);
        if server.as_ref().is_none_or(|server| server.peer_addr().unwrap().port() != port) {
            let mut from = server.insert(TcpStream::connect(("127.0.0.1", port))?).try_clone()?;
            let mut to = client.try_clone()?;
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        }
        server.as_mut().unwrap().write_all(&buffer[..length])?;
    }
    Ok(())
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_first_replica_is_no_fail_over_though_it_changes_the_replication_id() {
    let primary = Kind::Redis.start("");
    let url = Kind::Redis.url(&[primary.port]);
    let (_holder, numbers) = (leased(lease(&url)).unwrap(), skipping(&url));
    let replica = Kind::Redis.start(&format!("--replicaof 127.0.0.1 {}", primary.port));
    eventually(|| Kind::Redis.ask(replica.port, "INFO").contains("link_status:up").then_some(()));
    assert_eq!((millis_of_quarantine(&url), numbers.next_id().unwrap().get()), (0, 1));
}
