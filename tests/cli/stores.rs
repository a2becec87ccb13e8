use tempfile::TempDir;

use crate::generate::ids;
use crate::{Run, command, finish, run};

fn on(store: &TempDir, line: &str) -> Run {
    finish(command(line).env("FLAKEGEN_STORE", format!("file:{}", store.path().display())), b"")
}

/// A store with these namespaces.
fn made(namespaces: &[&str]) -> TempDir {
    let store = TempDir::new().unwrap();
    namespaces.iter().for_each(|name| _ = on(&store, &format!("init --namespace {name}")).ok());
    store
}

fn cells(table: &str, row: usize) -> Vec<&str> {
    table.lines().nth(row).unwrap().split_whitespace().collect()
}

#[test]
fn generate_leases_a_worker_and_releases_it() {
    let store = made(&["orders"]);
    let first = on(&store, "generate --namespace orders --pool 5..6 --ttl 1h -n 3").ok();
    let second = run(&format!(
        "generate --namespace orders --pool 5..6 --store file:{}",
        store.path().display()
    ))
    .ok();
    assert!(ids(&(first + &second)).is_sorted_by(|a, b| a < b));
    assert_eq!(cells(&on(&store, "workers").ok(), 1)[..3], ["orders", "5", "released"]);

    assert_eq!(on(&store, "workers list --namespace default").ok().lines().count(), 1);
    on(&store, "generate --namespace orders --layout discord").fails(1, "has the layout");
    run("workers").fails(2, "FLAKEGEN_STORE");
}

#[test]
fn a_reset_of_a_worker_that_may_be_live_needs_force() {
    let store = TempDir::new().unwrap();
    std::fs::write(
        store.path().join("orders.workers"),
        include_bytes!("../fixtures/store/orders.workers"),
    )
    .unwrap();
    let listed = on(&store, "workers").ok();
    assert_eq!(
        cells(&listed, 1),
        ["orders", "0", "held", "2070-01-01T00:00:10.000Z", "pid", "4242", "on", "orders-7"]
    );

    on(&store, "workers reset 0 --namespace orders").fails(1, "--force");
    on(&store, "workers reset 1 --namespace orders").ok();
    assert_eq!(on(&store, "workers").ok(), listed, "a worker that is free is left alone");
    on(&store, "workers reset 9 --namespace orders").fails(2, "no record");
    on(&store, "workers reset 0 --namespace orders --force").ok();
    on(&store, "generate --namespace orders --pool 0..1").ok();
}

#[test]
fn segment_creates_lists_and_draws_without_a_gap() {
    let store = TempDir::new().unwrap();
    on(&store, "segment draw invoice").fails(1, "does not exist");
    on(&store, "segment create invoice --step 0").fails(2, "step 0");
    on(&store, "segment create invoice --start 100 --step 50").ok();
    assert_eq!(on(&store, "segment draw invoice -n 2").ok(), "100\n101\n");
    on(&store, "segment create invoice").ok();
    assert_eq!(on(&store, "segment draw invoice -n 2 --stride 10 --offset 3").ok(), "103\n113\n");
    assert_eq!(cells(&on(&store, "segment list").ok(), 1), ["invoice", "122", "50", "-", "ok"]);
}

#[test]
fn a_namespace_that_nobody_made_is_refused() {
    let store = made(&["orders"]);
    for line in
        ["generate --namespace order", "generate", "generate --worker 5", "workers reserve 1..2"]
    {
        on(&store, line).fails(2, "this store has \"orders\"");
    }
    on(&store, "generate --namespace orders").ok();
    on(&store, "generate --namespace order --create").ok();
}

#[test]
fn init_makes_the_folder_and_can_be_run_again() {
    let parent = TempDir::new().unwrap();
    let on = |line| run(&format!("{line} --store file:{}/ids", parent.path().display()));
    on("generate").fails(1, "flakegen init");
    assert_eq!(on("init --layout discord").ok(), "namespace \"default\" was created\n");
    assert_eq!(on("init --layout discord").ok(), "namespace \"default\" exists already\n");
    on("init").fails(1, "has the layout");
    on("generate --layout discord").ok();
}

#[test]
fn a_worker_that_is_given_beside_a_store_is_refused_while_a_lease_has_it() {
    let store = TempDir::new().unwrap();
    let held_until_2070 = include_bytes!("../fixtures/store/orders.workers");
    std::fs::write(store.path().join("orders.workers"), held_until_2070).unwrap();
    on(&store, "generate --namespace orders --worker 0").fails(1, "live holders");
    on(&store, "generate --namespace orders --worker 1").ok();
}

#[test]
fn a_url_in_the_wrong_place_is_never_printed() {
    let url = "postgres://u:hunter2@h/db";
    for line in [
        "generate ",
        "",
        "generate --layout ",
        "generate --namespace=",
        "decode ",
        "segment draw ",
        "range now ",
    ] {
        let run = run(&format!("{line}{url}"));
        run.fails(2, "--store");
        assert!(!run.err.contains("hunter2"));
    }
    let run = finish(&mut command("decode"), url.as_bytes());
    assert!(run.code == 1 && !run.err.contains("hunter2"), "{}", run.err);
}

#[test]
fn workers_and_counters_are_listed_as_json_and_an_unused_worker_has_no_ceiling() {
    let store = made(&["default"]);
    on(&store, "generate --pool 0..1 -n 0").ok();
    on(&store, "generate --pool 1..2").ok();
    assert_eq!(cells(&on(&store, "workers").ok(), 1), ["default", "0", "released", "-", "-"]);
    let objects = |line| -> Vec<serde_json::Value> {
        on(&store, line).ok().lines().map(|line| line.parse().unwrap()).collect()
    };
    let workers = objects("workers --json");
    assert!(
        workers[0]["ceiling"].is_null()
            && workers[1]["ceiling_unix_ms"].is_u64()
            && workers[1]["state"] == "released"
    );
    on(&store, "segment create a\"b --start 7").ok();
    assert_eq!(
        objects("segment list --json"),
        [
            serde_json::json!({"name": "a\"b", "next": "7", "step": 1000, "skip": null, "stopped": false, "error": null})
        ]
    );
}

#[test]
fn workers_are_reserved_with_a_note_and_freed() {
    let store = made(&["default"]);
    on(&store, "workers reserve 0..2 --note backfill").ok();
    assert_eq!(
        cells(&on(&store, "workers").ok(), 2),
        ["default", "1", "reserved", "-", "backfill"]
    );
    assert!(on(&store, "workers --json").ok().contains(r#""note":"backfill""#));
    on(&store, "generate --pool 0..2").fails(1, "reserved");
    on(&store, "workers reset 1 --force").fails(1, "unreserve");
    on(&store, "workers reserve 1000..1025").fails(2, "does not fit");
    on(&store, "workers reserve 0..99999999 --namespace new").fails(2, "65536");
    on(&store, "sql postgres --worker 1").fails(1, "backfill");
    on(&store, "sql postgres --worker 5 --layout discord").fails(1, "has the layout");
    on(&store, "workers unreserve 0..2").ok();
    assert_eq!(cells(&on(&store, "workers").ok(), 2)[2], "released");
}

#[test]
fn a_misspelt_folder_is_no_store_and_is_not_made() {
    let parent = TempDir::new().unwrap();
    for line in ["workers", "segment list", "segment draw a", "workers retire"] {
        run(&format!("{line} --store file:{}/idz", parent.path().display())).fails(1, "no store");
    }
    assert_eq!(parent.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_counter_keeps_its_stride_starts_again_each_period_and_is_retired() {
    let store = TempDir::new().unwrap();
    on(&store, "segment draw bill --per day").fails(1, "does not exist");
    on(&store, "segment create bill").ok();
    let today = on(&store, "segment draw bill --per day --tz -05:00").ok();
    assert!(today.len() == 14 && today.ends_with("-0001\n"), "{today}");
    assert_eq!(&on(&store, "segment draw bill --per year --width 6").ok()[4..], "-000001\n");
    on(&store, "segment draw bill --width 6").fails(2, "--per");

    on(&store, "segment create odd --start 200007 --stride 2 --offset 1").ok();
    assert_eq!(on(&store, "segment draw odd -n 2").ok(), "200007\n200009\n");
    on(&store, "segment draw odd --stride 2").fails(2, "offset 1");
    on(&store, "segment retire bill").fails(0, "bill@");
    on(&store, "init --namespace odd").ok();
    on(&store, "workers reserve 3..4 --namespace odd").ok();
    assert_eq!(cells(&on(&store, "workers").ok(), 1)[..3], ["odd", "3", "reserved"]);
    assert_eq!(on(&store, "segment retire odd").ok(), "200011\n");
    on(&store, "segment draw odd").fails(1, "retired");
}

#[test]
fn retiring_a_namespace_lists_who_still_holds_a_lease() {
    let store = TempDir::new().unwrap();
    std::fs::write(
        store.path().join("orders.workers"),
        include_bytes!("../fixtures/store/orders.workers"),
    )
    .unwrap();
    let run = on(&store, "workers retire --namespace orders");
    assert!(
        run.code == 0 && run.err.contains("still hold") && run.out.contains("pid 4242 on orders-7")
    );
    assert_eq!(cells(&on(&store, "workers").ok(), 2)[2], "retired");
    on(&store, "generate --namespace orders").fails(1, "retired");
}
