//! Counters on default settings, on stores that lose writes and on those that only seem to.

use flakegen::ErrorKind::{self, CounterStopped, InvalidConfig};
use flakegen::{Period, Segments, SegmentsBuilder, Store};

use crate::command;
use crate::daemons::{Kind, Pair, folder, hide_timeline, run};
use crate::support::{assert_distinct, assert_fails, eventually, millis, take};

crate::on_each!([postgres Postgres, mysql MySql, redis Redis]:
    a_fail_over_stops_a_counter_until_it_is_resumed,
    a_fail_over_stops_a_year_that_it_has_lost_whole,
    a_stored_skip_lets_every_client_go_on,
    a_restart_of_a_durable_server_stops_nothing,
);
crate::on_each!([postgres Postgres, mysql MySql]:
    a_restored_dump_stops_a_counter,
    a_crash_of_a_server_that_delays_its_writes_stops_a_counter,
    a_row_of_leaf_or_of_an_earlier_format_stops_nothing,
    a_role_with_rights_on_the_counters_alone_is_given_the_grant,
);

fn invoices(url: &str) -> SegmentsBuilder {
    Segments::builder(&Store::open(url).unwrap(), "invoice")
}

/// What `flakegen segment LINE` prints.
fn segment(url: &str, line: &str) -> String {
    command(url, &format!("segment {line}"), &[])[0].trim_end().to_owned()
}

#[track_caller]
fn assert_has_stopped(url: &str, draw: &str) {
    let [numbers, remarks] = command(url, &format!("segment {draw}"), &[]);
    assert!(
        numbers.is_empty() && remarks.contains("segment resume invoice --skip N"),
        "{numbers}{remarks}"
    );
    assert!(segment(url, "list").contains("stopped"));
}

fn a_fail_over_stops_a_counter_until_it_is_resumed(kind: Kind) {
    let mut pair = Pair::start(kind);
    let url = pair.front.url.clone();
    segment(&url, "create invoice --step 1");
    let running = invoices(&url).max_wait(millis(30_000)).build().unwrap();
    pair.cut_replication();
    let mut issued = take(100, || running.next_id());
    pair.fail_over();

    assert_has_stopped(&url, "draw invoice");
    assert_fails(running.next_id(), CounterStopped, &[]);
    assert_eq!(segment(&url, "resume --skip 1000"), "invoice");
    eventually(|| running.status().is_ready().then_some(()));
    issued.extend(take(100, || running.next_id()));
    assert_distinct(issued);
    assert_eq!(segment(&url, "draw invoice"), "1101");
}

fn a_fail_over_stops_a_year_that_it_has_lost_whole(kind: Kind) {
    let mut pair = Pair::start(kind);
    let url = pair.front.url.clone();
    segment(&url, "create invoice");
    pair.cut_replication();
    let running = invoices(&url).max_wait(millis(30_000)).per(Period::Year).build().unwrap();
    running.next_numbers(100).unwrap();
    pair.fail_over();

    assert_has_stopped(&url, "draw invoice --per year");
    assert_fails(running.next_number(), CounterStopped, &[]);
    segment(&url, "resume invoice --skip 1000");
    assert_eq!(running.next_number().unwrap().number(), 1_001);
}

fn a_stored_skip_lets_every_client_go_on(kind: Kind) {
    let mut pair = Pair::start(kind);
    let url = pair.front.url.clone();
    segment(&url, "create invoice --step 100");
    segment(&url, "create invoice --skip-after-failover 1000000");
    let start = || invoices(&url).prefetch(false).max_wait(millis(30_000)).build().unwrap();
    let running = start();
    pair.cut_replication();
    let mut issued = take(950, || running.next_id());
    pair.fail_over();

    let newcomer = start();
    issued.extend(take(1_000, || newcomer.next_id()));
    issued.extend(take(1_000, || running.next_id()));
    assert!(issued.iter().all(|number| number.get() < 1_010_000), "it skipped twice");
    assert_distinct(issued);
    assert_eq!(running.status().server_changes(), 1);
    assert!(segment(&url, "list --json").contains(r#""skip":"1000000""#));
}

fn a_restart_of_a_durable_server_stops_nothing(kind: Kind) {
    let mut server = kind.start("");
    let url = kind.url(&[server.port]);
    segment(&url, "create invoice");
    assert_eq!(segment(&url, "draw invoice"), "1");
    server.restart();
    kind.wait_for(server.port);
    assert_eq!(segment(&url, "draw invoice"), "2");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn vacuum_full_stops_nothing() {
    let server = Kind::Postgres.start("");
    let url = Kind::Postgres.url(&[server.port]);
    segment(&url, "create invoice");
    Kind::Postgres.ask(server.port, "VACUUM FULL");
    assert_eq!(segment(&url, "draw invoice"), "1");
}

fn a_restored_dump_stops_a_counter(kind: Kind) {
    let server = kind.start("");
    let (url, port) = (kind.url(&[server.port]), server.port);
    let dump = server.folder.path().join("dump").display().to_string();
    let login = format!("--no-defaults -h 127.0.0.1 -P {port} -u root");
    let [save, restore] = match kind {
        Kind::Postgres => [
            format!("pg_dump --clean -d '{url}' -f {dump}"),
            format!("psql -Xq -d '{url}' -f {dump}"),
        ],
        // MySQL knows when a table was made only to the second.
        _ => [
            format!("mariadb-dump {login} -r {dump} ids"),
            format!("sleep 1; mariadb {login} ids <{dump}"),
        ],
    };
    segment(&url, "create invoice");
    run("sh -c", &[&save]);
    segment(&url, "draw invoice -n 100");
    run("sh -c", &[&restore]);

    assert_has_stopped(&url, "draw invoice");
    segment(&url, "create invoice --start 101");
    assert_eq!(segment(&url, "draw invoice"), "101");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_copied_folder_stops_a_counter() {
    let parent = folder();
    let [ids, copy] = ["ids", "copy"].map(|name| parent.path().join(name).display().to_string());
    segment(&format!("file:{ids}"), "create invoice");
    run("cp -a", &[&ids, &copy]);
    assert_has_stopped(&format!("file:{copy}"), "draw invoice");
    assert_eq!(segment(&format!("file:{ids}"), "draw invoice"), "1");
}

fn a_crash_of_a_server_that_delays_its_writes_stops_a_counter(kind: Kind) {
    let lossy = if kind == Kind::Postgres { "-F" } else { "--innodb-flush-log-at-trx-commit=2" };
    let mut server = kind.start(lossy);
    let url = kind.url(&[server.port]);
    segment(&url, "create invoice");
    // MySQL knows when it started only to the second.
    std::thread::sleep(millis(1_200));
    server.restart();
    kind.wait_for(server.port);
    assert_has_stopped(&url, "draw invoice");
}

fn a_row_of_leaf_or_of_an_earlier_format_stops_nothing(kind: Kind) {
    let server = kind.start("");
    let url = kind.url(&[server.port]);
    segment(&url, "create invoice --start 7");
    let database = if kind == Kind::MySql { "ids." } else { "" };
    kind.ask(server.port, &format!("DROP TABLE {database}flakegen_workers"));
    assert_eq!(segment(&url, "draw invoice"), "7");
}

fn a_role_with_rights_on_the_counters_alone_is_given_the_grant(kind: Kind) {
    let server = kind.start("");
    let owner = kind.url(&[server.port]);
    segment(&owner, "create invoice --stride 2 --offset 0");
    let (database, role, create) = match kind {
        Kind::Postgres => ("", "leaf", "CREATE ROLE leaf LOGIN"),
        _ => ("USE ids; ", "leaf@'127.0.0.1'", "CREATE USER leaf@'127.0.0.1'"),
    };
    kind.ask(server.port, create);
    kind.ask(
        server.port,
        &format!("{database}GRANT SELECT, INSERT, UPDATE ON leaf_alloc TO {role}"),
    );
    let (scheme, place) = (owner.split_once("//").unwrap().0, owner.split_once('@').unwrap().1);
    let url = format!("{scheme}//leaf@{place}");

    let refusal = assert_fails(invoices(&url).build(), ErrorKind::Store, &["GRANT"]).to_string();
    assert_fails(invoices(&url).stride(2).build(), ErrorKind::Store, &["GRANT"]);
    assert_eq!(segment(&url, "draw invoice --stride 2 --skip-after-failover 1000"), "2");
    let grant = refusal.split('`').find(|part| part.starts_with("GRANT")).unwrap();
    kind.ask(server.port, &format!("{database}{grant}"));
    assert_eq!(segment(&url, "draw invoice"), "4");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_role_that_cannot_see_its_server_is_refused() {
    let server = Kind::Postgres.start("");
    hide_timeline(server.port);
    Kind::Postgres
        .ask(server.port, "REVOKE EXECUTE ON FUNCTION pg_postmaster_start_time FROM PUBLIC");
    let url = Kind::Postgres.url(&[server.port]).replace("ids@", "hidden@");
    assert_fails(invoices(&url).create(true).build(), InvalidConfig, &["GRANT EXECUTE"]);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_commands_of_the_manual_run() {
    let folder = folder();
    let url = format!("file:{}", folder.path().display());
    let lines = include_str!("../../docs/segments.md").lines();
    let run_line = |line: &str| {
        let words = line.split('#').next().unwrap().split_whitespace();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_flakegen"));
        let output = command.args(words).env("FLAKEGEN_STORE", &url).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
    };
    assert!(lines.filter_map(|line| line.strip_prefix("flakegen ")).map(run_line).count() > 5);
    assert_eq!(segment(&url, "draw invoice --period FY2026"), "FY2026-0002");
}
