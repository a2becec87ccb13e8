//! A primary that dies, and a replica that lacks its last writes.

use std::net::TcpListener;
use std::time::Instant;

use flakegen::ErrorKind::WorkerInUse;
use flakegen::Store;

use crate::daemons::{Kind, Pair, free_port};
use crate::support::{assert_fails, millis};
use crate::{TTL, counter, lease, leased, wait_for_renewals, without_a_stop};

crate::on_each!([postgres Postgres, mysql MySql, redis Redis]:
    a_holder_whose_acquisition_is_lost_keeps_its_worker_and_a_newcomer_waits,
    a_ttl_of_lost_renewals_does_not_free_a_pool_of_one,
    the_wait_can_be_turned_off,
    a_worker_id_that_was_released_since_serves_a_newcomer_at_once,
    a_reservation_that_meets_a_quarantine_can_be_made_after_it,
    a_durable_server_that_only_restarts_causes_no_wait,
    a_writable_host_is_found_and_followed,
);

/// A pair on which the namespace has been used before.
fn used(kind: Kind) -> Pair {
    let pair = Pair::start(kind);
    leased(lease(&pair.front.url)).unwrap();
    pair
}

fn a_holder_whose_acquisition_is_lost_keeps_its_worker_and_a_newcomer_waits(kind: Kind) {
    let mut pair = used(kind);
    pair.cut_replication();
    let a = leased(lease(&pair.front.url)).unwrap();
    let b = without_a_stop(
        || a.try_next_id(),
        || {
            pair.fail_over();
            let started = Instant::now();
            let b = leased(lease(&pair.front.url)).unwrap();
            assert!(started.elapsed() > TTL * 3 / 4);
            b
        },
    );
    assert_eq!([a, b].map(|ids| ids.status().workers()), [0..1, 1..2]);
}

fn a_ttl_of_lost_renewals_does_not_free_a_pool_of_one(kind: Kind) {
    let mut pair = used(kind);
    let a = leased(lease(&pair.front.url).pool(0..1)).unwrap();
    pair.cut_replication();
    let newcomer = || {
        wait_for_renewals(&a, 5);
        pair.fail_over();
        assert_fails(leased(lease(&pair.front.url).pool(0..1)), WorkerInUse, &["live holders"]);
    };
    without_a_stop(|| a.try_next_id(), newcomer);
}

fn a_worker_id_that_was_released_since_serves_a_newcomer_at_once(kind: Kind) {
    let mut pair = used(kind);
    let url = pair.front.url.clone();
    let start = || leased(lease(&url).scatter(true).ttl(millis(120_000)).max_wait(millis(100)));
    let old = start().unwrap();
    pair.cut_replication();
    let _forgotten = start().unwrap();
    pair.fail_over();
    assert_fails(start(), WorkerInUse, &["quarantine"]);

    let (workers, last) = (old.status().workers(), old.next_id().unwrap());
    old.close().unwrap();
    let new = start().unwrap();
    assert!(new.status().workers() == workers && new.next_id().unwrap() > last);
    assert_fails(start(), WorkerInUse, &["quarantine"]);
}

fn a_reservation_that_meets_a_quarantine_can_be_made_after_it(kind: Kind) {
    let mut pair = used(kind);
    pair.catch_up();
    pair.fail_over();
    let store = Store::open(&pair.front.url).unwrap();
    assert_fails(store.reserve_workers("orders", 9..10, ""), WorkerInUse, &["quarantine"]);
    std::thread::sleep(TTL + millis(1_100));
    store.reserve_workers("orders", 9..10, "").unwrap();
}

fn the_wait_can_be_turned_off(kind: Kind) {
    let mut pair = used(kind);
    pair.catch_up();
    pair.fail_over();
    let impatient = lease(&pair.front.url).max_wait(millis(100));
    assert_fails(leased(impatient.clone()), WorkerInUse, &["quarantine until"]);
    assert!(leased(impatient.quarantine(false)).is_ok());
}

fn a_durable_server_that_only_restarts_causes_no_wait(kind: Kind) {
    let mut server = kind.start("");
    let url = kind.url(&[server.port]);
    for _ in 0..3 {
        leased(lease(&url).max_wait(millis(100))).unwrap();
        server.restart();
        kind.wait_for(server.port);
    }
}

fn a_writable_host_is_found_and_followed(kind: Kind) {
    let mut pair = Pair::start(kind);
    pair.catch_up();
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    let hanging = hanging.local_addr().unwrap().port();
    let url = kind.url(&[hanging, free_port(), pair.replica.port, pair.primary.port]);
    let (ids, numbers) = (
        leased(lease(&url)).unwrap(),
        counter(&url).step(1).skip_after_failover(0).build().unwrap(),
    );
    let numbers_move = || numbers.next_id().map(drop);
    numbers_move().unwrap();
    let promotion = || {
        pair.catch_up();
        pair.fail_over();
        numbers_move().unwrap();
        wait_for_renewals(&ids, 5);
    };
    without_a_stop(|| ids.try_next_id(), promotion);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_start_outlasts_a_store_that_is_away_and_says_once_what_it_waits_for() {
    let server = Kind::Redis.start("");
    let proxy = crate::proxy::Proxy::before(&Kind::Redis.url(&[server.port]));
    crate::command(&proxy.url, "init", &[]);
    proxy.faults().is_down = true;
    let [id, remarks] = std::thread::scope(|scope| {
        let start = scope.spawn(|| crate::command(&proxy.url, "generate", &[]));
        std::thread::sleep(millis(4_000));
        proxy.faults().is_down = false;
        start.join().unwrap()
    });
    assert!(id.trim().parse::<flakegen::Id>().is_ok(), "{remarks}");
    assert!(
        remarks.matches("waiting until").count() == 1 && remarks.contains("redis"),
        "{remarks}"
    );
}
