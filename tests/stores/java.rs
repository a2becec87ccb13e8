//! Running beside Java Leaf, Baidu's generator and other users of a Redis counter.

use std::time::Duration;

use flakegen::ErrorKind::{ClockSkew, InvalidConfig, StoreData, UnknownCounter, WorkerInUse};
use flakegen::Id;
use zookeeper_client::{Acls, CreateMode};

use crate::servers::{Redis, Sql, block_on, zookeeper_client};
use crate::site::{Site, leased};
use crate::support::{assert_fails, eventually, race, take};

crate::conformance!([postgres mysql]:
    each_start_takes_a_new_worker_node_row,
    leafs_update_on_the_same_row_never_overlaps_ours,
    a_bad_step_in_the_table_is_refused,
    each_fetch_grants_what_java_leaf_got,
    a_missing_worker_node_table_is_not_created_when_that_is_turned_off,
    a_pool_that_auto_increment_was_moved_past_is_never_javas,
    a_locked_row_holds_up_neither_other_counters_nor_a_lease,
    callers_who_give_up_on_a_locked_row_leave_a_small_gap,
);
crate::conformance!([redis]: incr_on_the_same_key_never_overlaps_ours, a_deleted_key_does_not_start_again);
crate::conformance!([zookeeper]: leafs_tree_stays_readable_by_java_leaf, an_address_can_go_back_and_forth_between_java_and_us);

fn each_start_takes_a_new_worker_node_row(site: &Site) {
    let start =
        || leased(site.lease().baidu_worker_node("orders'7", 8080)).unwrap().status().workers();
    let java = Sql::connect(&site.url);
    assert_eq!(start(), 1..2);
    java.run(
        "INSERT INTO WORKER_NODE (HOST_NAME, PORT, TYPE, LAUNCH_DATE, MODIFIED, CREATED)
         VALUES ('java', '1', 2, CURRENT_DATE, NOW(), NOW())",
    );
    assert_eq!(start(), 3..4);
    let rows = java.run("SELECT CONCAT(HOST_NAME, ':', PORT) FROM WORKER_NODE ORDER BY ID");
    assert_eq!(rows, ["orders'7:8080", "java:1", "orders'7:8080"]);
}

/// Draws 300 numbers on each side at once. With no gap and no repeat, they are exactly 1 to 600.
fn share_a_counter(ours: flakegen::SegmentsBuilder, their_three: impl Fn() -> Vec<i64> + Sync) {
    let numbers = ours.step(3).prefetch(false).build().unwrap();
    let all = race(2, |side| match side {
        0 => take(300, || numbers.next_id()),
        _ => (0..100)
            .flat_map(|_| their_three())
            .map(|number| Id::try_from(number).unwrap())
            .collect(),
    });
    assert_eq!(all.into_iter().map(u64::from).max(), Some(600));
}

fn leafs_update_on_the_same_row_never_overlaps_ours(site: &Site) {
    let leaf = Sql::connect(&site.url);
    share_a_counter(site.counter(), || {
        leaf.run("BEGIN");
        leaf.run("UPDATE leaf_alloc SET max_id = max_id + step WHERE biz_tag = 'invoice'");
        let max_id: i64 =
            leaf.run("SELECT max_id FROM leaf_alloc WHERE biz_tag = 'invoice'")[0].parse().unwrap();
        leaf.run("COMMIT");
        (max_id - 3..max_id).collect()
    });
}

fn incr_on_the_same_key_never_overlaps_ours(site: &Site) {
    let other = Redis::connect(&site.url);
    share_a_counter(site.counter().redis_key("app/order no"), || {
        (0..3).map(|_| other.run(&["INCR", "app/order no"])).collect()
    });
}

fn a_deleted_key_does_not_start_again(site: &Site) {
    let numbers = site.counter().redis_key("key").prefetch(false).build().unwrap();
    let other = Redis::connect(&site.url);
    other.run::<()>(&["DEL", "key"]);
    assert_fails(numbers.next_id(), UnknownCounter, &["\"key\""]);
    other.run::<()>(&["SET", "key", "12.5"]);
    assert_fails(site.counter().redis_key("key").build(), StoreData, &["not an integer"]);
}

fn a_bad_step_in_the_table_is_refused(site: &Site) {
    for step in [0, -5] {
        let leaf = Sql::connect(&site.url);
        let running = site.counter().prefetch(false).build().unwrap();
        leaf.run(&format!("UPDATE leaf_alloc SET step = {step}"));
        assert_fails(running.next_id(), StoreData, &[&format!("step {step}")]);
        assert_fails(site.counter().step(10).build(), StoreData, &[&format!("step {step}")]);
        leaf.run("UPDATE leaf_alloc SET step = 1");
    }
}

/// A row of (1, 2000) gives 1 to 2000 and leaves 2001, and a row at 0 gives the number 0.
fn each_fetch_grants_what_java_leaf_got(site: &Site) {
    site.counter().build().unwrap();
    let leaf = Sql::connect(&site.url);
    for (before, step) in [(1, 2_000), (0, 300_000)] {
        leaf.run(&format!("UPDATE leaf_alloc SET max_id = {before}, step = {step}"));
        let mut range = vec![Id::MIN; step as usize];
        site.counter().prefetch(false).build().unwrap().fill(&mut range).unwrap();
        assert!(range.into_iter().map(i64::from).eq(before..before + step));
        assert_eq!(
            leaf.run("SELECT CONCAT(max_id, ' ', step) FROM leaf_alloc"),
            [format!("{} {step}", before + step)]
        );
    }
}

fn leafs_tree_stays_readable_by_java_leaf(site: &Site) {
    const FOREVER: &str = "/snowflake/orders/forever";
    let lease =
        |port| site.lease().leaf_node("orders", format!("10.0.0.1:{port}").parse().unwrap());
    let java = zookeeper_client(&site.url, false);
    let register = |port: u16, timestamp: u64| {
        let data = format!(r#"{{"ip":"10.0.0.1","port":"{port}","timestamp":{timestamp}}}"#);
        let sequential = CreateMode::PersistentSequential.with_acls(Acls::anyone_all());
        block_on(java.create(&format!("{FOREVER}/10.0.0.1:{port}-"), data.as_bytes(), &sequential))
            .unwrap();
    };
    let node = || block_on(java.get_data(&format!("{FOREVER}/10.0.0.1:80-0000000000"))).unwrap().0;

    let first = leased(lease(80).ttl(Duration::from_secs(2))).unwrap();
    let written = node();
    assert!(
        written.starts_with(br#"{"ip":"10.0.0.1","port":"80","timestamp":1"#)
            && written.len() == 55
    );
    eventually(|| (node() != written).then_some(()));
    assert_fails(leased(lease(80).max_wait(Duration::from_millis(100))), WorkerInUse, &[]);
    drop(first);

    let java_wrote = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - 2_500;
    register(8080, java_wrote);
    register(9090, 3_155_760_000_000);
    let taken_over = leased(lease(8080)).unwrap();
    assert!(
        taken_over.layout().decode(taken_over.next_id().unwrap()).unix_millis()
            >= java_wrote + 3_000
    );
    assert_fails(leased(lease(9090)), ClockSkew, &["2070"]);
    assert_eq!([80, 808].map(|port| leased(lease(port)).unwrap().status().workers()), [0..1, 3..4]);
    assert_eq!(taken_over.status().workers(), 1..2);
    assert_eq!(block_on(java.list_children(FOREVER)).unwrap().len(), 4);
}

fn a_missing_worker_node_table_is_not_created_when_that_is_turned_off(site: &Site) {
    let start = |create| leased(site.lease().baidu_worker_node("host", 80).create(create));
    assert_fails(start(false), InvalidConfig, &["WORKER_NODE does not exist"]);
    assert!(site.open().namespaces().unwrap().is_empty());
    start(true).unwrap();
    let other = flakegen::Lease::new(&site.open(), "new").baidu_worker_node("host", 80);
    assert_eq!(leased(other.create(false)).unwrap().status().workers(), 2..3);
}

fn a_pool_that_auto_increment_was_moved_past_is_never_javas(site: &Site) {
    let start_as_java =
        || leased(site.lease().baidu_worker_node("java", 80)).unwrap().status().workers().start;
    start_as_java();
    let mark = if site.url.starts_with("mysql") { "-- MySQL" } else { "-- PostgreSQL" };
    let advice =
        include_str!("../../docs/migrating.md").lines().find(|line| line.ends_with(mark)).unwrap();
    Sql::connect(&site.url).run(advice.split_once(';').unwrap().0);
    assert_eq!(start_as_java(), 1_000);
}

fn callers_who_give_up_on_a_locked_row_leave_a_small_gap(site: &Site) {
    site.counter().prefetch(false).build().unwrap();
    let counters =
        flakegen::Counters::with(&site.open(), |each| each.max_wait(Duration::from_millis(100)));
    let leaf = Sql::connect(&site.url);
    leaf.run("BEGIN");
    leaf.run("UPDATE leaf_alloc SET step = step WHERE biz_tag = 'invoice'");
    race(20, |_| {
        assert!((0..20).all(|_| counters.get("invoice").is_err()));
        Vec::new()
    });
    leaf.run("COMMIT");
    let first = eventually(|| counters.get("invoice").ok()).next_id().unwrap();
    assert!(first.get() <= 7_001, "{first}");
}

/// Java Leaf holds its row in a transaction, and may hang there.
fn a_locked_row_holds_up_neither_other_counters_nor_a_lease(site: &Site) {
    let proxy = crate::proxy::Proxy::before(&site.url);
    let store = flakegen::Store::open(&proxy.url).unwrap();
    let build = |name| {
        flakegen::Segments::builder(&store, name)
            .create(true)
            .step(1)
            .prefetch(false)
            .build()
            .unwrap()
    };
    let (stuck, healthy) = (build("stuck"), build("healthy"));
    let ids =
        leased(flakegen::Lease::new(&store, "orders").create(true).ttl(Duration::from_secs(1)))
            .unwrap();
    let leaf = Sql::connect(&site.url);
    leaf.run("BEGIN");
    leaf.run("UPDATE leaf_alloc SET max_id = max_id + 1 WHERE biz_tag = 'stuck'");

    assert!(stuck.try_next_id().is_err());
    eventually(|| {
        healthy.next_id().and(ids.try_next_id()).unwrap();
        (stuck.status().failed_loads() >= 4).then_some(())
    });
    // On MySQL, the first connection only finds that the proxy offers no TLS.
    assert!(u64::from(healthy.next_id().unwrap()) > 30 && proxy.faults().connections <= 5);
    leaf.run("COMMIT");
    assert_eq!(
        u64::from(stuck.next_id().unwrap()),
        2,
        "a request that failed took a number after all"
    );
}

fn an_address_can_go_back_and_forth_between_java_and_us(site: &Site) {
    const NODE: &str = "/snowflake/orders/forever/10.0.0.1:80-0000000000";
    let lease = site
        .lease()
        .leaf_node("orders", "10.0.0.1:80".parse().unwrap())
        .ttl(Duration::from_secs(600));
    assert_fails(leased(lease.clone().create(false)), InvalidConfig, &["leaf.name"]);
    let java = zookeeper_client(&site.url, false);
    let stamp =
        |ids: &flakegen::Generator| ids.layout().decode(ids.next_id().unwrap()).unix_millis();
    let node_time = || {
        let data: serde_json::Value =
            serde_json::from_slice(&block_on(java.get_data(NODE)).unwrap().0).unwrap();
        data["timestamp"].as_u64().unwrap()
    };

    let ours = leased(lease.clone()).unwrap();
    let last = eventually(|| Some(stamp(&ours)).filter(|&time| time > node_time() + 50));
    ours.close().unwrap();
    assert!(node_time() > last, "Java would start below our IDs");
    let again = stamp(&leased(lease.clone().create(false)).unwrap());
    assert!(again < last + 3_000, "we wrote last, so there is nothing to wait for");

    let java_wrote = again + 500;
    let data = format!(r#"{{"ip":"10.0.0.1","port":"80","timestamp":{java_wrote}}}"#);
    block_on(java.set_data(NODE, data.as_bytes(), None)).unwrap();
    assert!(stamp(&leased(lease).unwrap()) >= java_wrote + 3_000);
}
