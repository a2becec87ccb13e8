//! Three members of etcd or ZooKeeper, of which one is frozen or killed.

use crate::daemons::Ensemble;
use crate::support::{assert_distinct, millis, take};
use crate::{counter, generate, lease, leased, wait_for_renewals, without_a_stop};

fn every_start_succeeds_and_no_call_fails(mut ensemble: Ensemble) {
    let url = ensemble.url.clone();
    let ids = leased(lease(&url).ttl(millis(20_000))).unwrap();
    let numbers = counter(&url).step(1).prefetch(false).max_wait(millis(20_000)).build().unwrap();
    let mut issued = Vec::new();
    let faults = || {
        let mut start = || {
            issued.extend(take(3, || generate(&url)));
            numbers.next_id().unwrap();
        };
        // Each in turn, so the first in the URL and the leader are among them.
        for member in &ensemble.members {
            member.signal(libc::SIGSTOP);
            start();
            member.signal(libc::SIGCONT);
            ensemble.leader();
        }
        let leader = ensemble.leader();
        ensemble.members[leader].kill();
        start();
        wait_for_renewals(&ids, 1);
        let store = flakegen::Store::open(&url).unwrap();
        assert_eq!(store.quarantine_end_millis("orders").unwrap(), None, "an election is no loss");
    };
    without_a_stop(|| ids.try_next_id(), faults);
    assert_distinct(issued);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn etcd_serves_through_a_frozen_member_and_the_death_of_its_leader() {
    every_start_succeeds_and_no_call_fails(Ensemble::etcd());
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn zookeeper_serves_through_a_frozen_member_and_the_death_of_its_leader() {
    every_start_succeeds_and_no_call_fails(Ensemble::zookeeper());
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_wrong_etcd_password_is_named_as_the_cause() {
    let url = std::env::var("FLAKEGEN_TEST_ETCD").unwrap().replace("s3cr", "wrong");
    let error = flakegen::Store::open(&format!("{url}?connect_wait=1h")).unwrap_err();
    assert!(error.to_string().contains("invalid user ID or password"), "{error}");
}
