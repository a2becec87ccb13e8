//! Stores that go back to an earlier state, and what must not be taken for that.

use std::time::Duration;

use flakegen::ErrorKind::WorkerInUse;
use flakegen::{Generator, Layout, Lease, Store};

use crate::daemons::{Daemon, Kind, folder, free_port, run, try_run, wait_until};
use crate::leased;
use crate::support::assert_fails;

crate::on_each!([postgres Postgres, mysql MySql]:
    a_restored_dump_begins_a_quarantine,
    a_restart_of_a_server_that_delays_its_writes_begins_a_quarantine,
    a_namespace_of_the_previous_format_begins_no_quarantine,
);

/// On the default settings, but for a start that does not wait.
fn start(url: &str) -> Result<Generator, flakegen::Error> {
    leased(Lease::new(&Store::open(url)?, "orders").max_wait(Duration::ZERO))
}

fn init(url: &str) {
    Store::open(url).unwrap().create_namespace("orders", Layout::DEFAULT).unwrap();
}

#[track_caller]
fn assert_is_in_quarantine(url: &str) {
    assert_fails(start(url), WorkerInUse, &["quarantine until"]);
}

fn a_restored_dump_begins_a_quarantine(kind: Kind) {
    let server = kind.start("");
    let (url, port) = (kind.url(&[server.port]), server.port);
    let dump = server.folder.path().join("dump").display().to_string();
    init(&url);
    match kind {
        Kind::Postgres => run(&format!("pg_dump --clean -d {url} -f {dump}"), &[]),
        _ => run(
            &format!("mariadb-dump --no-defaults -h 127.0.0.1 -P {port} -u root -r {dump} ids"),
            &[],
        ),
    };
    let _holder = start(&url).unwrap();
    match kind {
        Kind::Postgres => run(&format!("psql -Xq -v ON_ERROR_STOP=1 -d {url} -f {dump}"), &[]),
        // MySQL knows when a table was made only to the second.
        _ => run(
            "sh -c",
            &[&format!(
                "sleep 1; mariadb --no-defaults -h 127.0.0.1 -P {port} -u root ids <{dump}"
            )],
        ),
    };
    assert_is_in_quarantine(&url);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_folder_that_is_put_back_from_a_copy_begins_a_quarantine() {
    let parent = folder();
    let [ids, copy] = ["ids", "copy"].map(|name| parent.path().join(name).display().to_string());
    let url = format!("file:{ids}");
    init(&url);
    run("cp -a", &[&ids, &copy]);
    let _holder = start(&url).unwrap();
    run("find", &[&ids, "-type", "f", "-delete"]);
    run("cp -a", &[&format!("{copy}/."), &ids]);
    assert_is_in_quarantine(&url);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_folder_that_is_only_moved_begins_no_quarantine() {
    let parent = folder();
    let [old, new] = ["old", "new"].map(|name| parent.path().join(name));
    init(&format!("file:{}", old.display()));
    std::fs::rename(old, &new).unwrap();
    start(&format!("file:{}", new.display())).unwrap();
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn an_etcd_snapshot_that_is_restored_into_a_new_cluster_begins_a_quarantine() {
    let [port, peer] = [(); 2].map(|()| free_port());
    let [client, peer] = [port, peer].map(|port| format!("http://127.0.0.1:{port}"));
    let member =
        format!("--name m --initial-cluster m={peer} --initial-advertise-peer-urls {peer}");
    let line = format!(
        "etcd {member} --data-dir data --listen-client-urls {client} --advertise-client-urls {client} \
         --listen-peer-urls {peer}"
    );
    let ask = |request: &str| try_run(&format!("etcdctl --endpoints {client} {request}"), &[]);
    let (mut server, url) =
        (Daemon::start(folder(), port, line), format!("etcd://127.0.0.1:{port}"));
    let [data, snapshot] =
        ["data", "snapshot"].map(|name| server.folder.path().join(name).display().to_string());
    wait_until(|| ask("endpoint health").is_ok());
    init(&url);
    ask(&format!("snapshot save {snapshot}")).unwrap();
    let _holder = start(&url).unwrap();

    server.kill();
    std::fs::remove_dir_all(&data).unwrap();
    ask(&format!(
        "snapshot restore {snapshot} {member} --data-dir {data} --initial-cluster-token new"
    ))
    .unwrap();
    server.restart();
    wait_until(|| ask("endpoint health").is_ok());
    assert_is_in_quarantine(&url);
}

fn a_restart_of_a_server_that_delays_its_writes_begins_a_quarantine(kind: Kind) {
    let lossy = if kind == Kind::Postgres { "-F" } else { "--innodb-flush-log-at-trx-commit=2" };
    let mut server = kind.start(lossy);
    let url = kind.url(&[server.port]);
    init(&url);
    // MySQL knows when it started only to the second, and that must not vary while it runs.
    for _ in 0..4 {
        start(&url).unwrap();
        std::thread::sleep(Duration::from_millis(300));
    }
    server.restart();
    kind.wait_for(server.port);
    assert_is_in_quarantine(&url);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn vacuum_full_begins_no_quarantine() {
    let server = Kind::Postgres.start("");
    let url = Kind::Postgres.url(&[server.port]);
    init(&url);
    start(&url).unwrap();
    Kind::Postgres.ask(server.port, "VACUUM FULL flakegen_workers");
    start(&url).unwrap();
}

fn a_namespace_of_the_previous_format_begins_no_quarantine(kind: Kind) {
    let server = kind.start("");
    let url = kind.url(&[server.port]);
    leased(Lease::new(&Store::open(&url).unwrap(), "orders").create(true)).unwrap();
    let table = if kind == Kind::MySql { "ids.flakegen_workers" } else { "flakegen_workers" };
    kind.ask(server.port, &format!("DELETE FROM {table} WHERE worker < -7"));
    start(&url).unwrap();
}
