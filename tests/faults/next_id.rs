//! `flakegen_next_id()`, alone and beside the library and the server.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use flakegen::{Id, Layout, Store};

use crate::daemons::{Daemon, Kind::Postgres, Pair, pgbouncer, run, try_run};
use crate::served::Served;
use crate::support::{assert_distinct, eventually, millis, race, take};
use crate::{command, lease, leased};

const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT flakegen_next_id(), n int)";
const KEEP: &str = "SELECT flakegen_ids.keep_worker_id();";
/// What databases in the field have installed, for worker id 3.
const PER_SCHEMA: &str = include_str!("../fixtures/next_id_per_schema.sql");

fn script_on(store: &str, options: &str) -> String {
    let [script, remarks] = command(store, &format!("sql postgres --worker {options}"), &[]);
    assert_eq!(remarks, "");
    script
}

/// With `server` as the store.
fn script(server: &Daemon, options: &str) -> String {
    script_on(&Postgres.url(&[server.port]), &format!("{options} --namespace orders"))
}

fn offline_script(options: &str) -> String {
    script_on("", options)
}

fn with_namespace(layout: &str) -> Daemon {
    let server = Postgres.start("");
    let init = format!("init --namespace orders --layout {layout}");
    assert_eq!(command(&Postgres.url(&[server.port]), &init, &[])[1], "");
    server
}

fn installed(options: &str) -> Daemon {
    let server = with_namespace(options.split_once("--layout ").map_or("default", |parts| parts.1));
    ask(&server, "postgres", &(script(&server, options) + TABLE));
    server
}

/// Runs `sql` as psql runs a file: each statement is a transaction of its own.
fn try_ask(server: &Daemon, database: &str, sql: &str) -> Result<String, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, sql).unwrap();
    let psql = format!(
        "psql -XqAt -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {} -U ids {database} -f",
        server.port
    );
    try_run(&psql, &[file.path().to_str().unwrap()])
        .map_err(|output| String::from_utf8(output.stderr).unwrap())
}

#[track_caller]
fn ask(server: &Daemon, database: &str, sql: &str) -> String {
    try_ask(server, database, sql).unwrap()
}

#[track_caller]
fn refusal(server: &Daemon, database: &str, sql: &str) -> String {
    try_ask(server, database, sql).unwrap_err()
}

fn dump(server: &Daemon, options: &str) -> String {
    run(&format!("pg_dump -h 127.0.0.1 -p {} -U ids -d {options}", server.port), &[]) + "\n"
}

#[track_caller]
fn worker_of_a_new_row(server: &Daemon, database: &str, table: &str) -> u64 {
    let id = ask(server, database, &format!("INSERT INTO {table} (n) VALUES (1) RETURNING id"));
    Layout::DEFAULT.decode(id.parse().unwrap()).worker()
}

fn at_once(threads: usize, work: impl Fn() + Sync) {
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(&work)));
}

fn insert(rows: u32) -> String {
    format!("INSERT INTO t (n) SELECT generate_series(1, {rows})")
}

fn ids(port: u16, query: &str) -> Vec<Id> {
    Postgres.ask(port, query).lines().map(|line| line.parse().unwrap()).collect()
}

fn now_millis() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn connections_never_repeat_through_cancels_rollbacks_a_pooler_and_a_second_install() {
    // Ticks of four IDs are full all the time, and so move all the time.
    for (text, rows) in [("default", 40_000), ("time=41,sequence=2,worker=9,epoch=2020-01-01", 300)]
    {
        let (layout, options) = (text.parse::<Layout>().unwrap(), format!("3 --layout {text}"));
        let (server, started) = (installed(&options), now_millis());
        let pooler = pgbouncer(server.port);
        let draw = format!("SELECT flakegen_next_id() FROM generate_series(1, {rows})");
        let issued = race(6, |thread| match thread {
            0 => {
                let cancelled = format!("SET statement_timeout = 3; {}", insert(9_000_000));
                (0..20).for_each(|_| _ = refusal(&server, "postgres", &cancelled));
                Vec::new()
            }
            1 => {
                Postgres.ask(server.port, &script(&server, &options));
                ids(server.port, &format!("BEGIN; {draw}; ROLLBACK"))
            }
            2 | 3 => ids(pooler.port, &draw),
            _ => ids(server.port, &draw),
        });
        let times = started..=now_millis();
        assert_eq!(issued.len(), 5 * rows);
        assert!(
            issued
                .iter()
                .map(|&id| layout.decode(id))
                .all(|id| id.worker() == 3 && times.contains(&id.unix_millis()))
        );
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn it_has_the_clocks_time_keeps_no_lock_and_spreads_its_last_digits() {
    let server = installed("3");
    let late = "BEGIN; SELECT FROM pg_sleep(0.1); SELECT flakegen_time(flakegen_next_id()) > now() + interval '90 ms',
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    assert_eq!(ask(&server, "postgres", late), "t|0");
    let spread = "SELECT count(DISTINCT id % 4) FROM (SELECT flakegen_next_id() AS id, pg_sleep(0.002) FROM generate_series(1, 100)) AS s";
    assert_eq!(ask(&server, "postgres", spread), "4");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn every_preset_that_has_not_ended_gives_its_worker_id_and_the_time() {
    let server = Postgres.start("");
    for (name, layout) in Layout::presets().filter(|preset| preset.1.end_millis() > now_millis()) {
        let (worker, started) = ((1 << layout.worker_bits()) - 1, now_millis());
        let script = offline_script(&format!("{worker} --layout {name}"));
        let draw = "SELECT flakegen_next_id() FROM generate_series(1, 1000)";
        let issued = ids(server.port, &format!("BEGIN; {script} {draw}; ROLLBACK"));
        assert!(issued.len() == 1000 && issued.is_sorted_by(|a, b| a < b), "{name}");
        for parts in issued.into_iter().map(|id| layout.decode(id)) {
            assert_eq!(parts.worker(), worker, "{name}");
            assert!((started..=now_millis()).contains(&parts.unix_millis()), "{name}");
        }
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_restore_over_the_same_database_counts_as_a_copy() {
    let server = installed("3");
    ask(&server, "postgres", &dump(&server, "postgres --clean"));
    assert!(refusal(&server, "postgres", &insert(1)).contains("is a copy"));
    ask(&server, "postgres", KEEP);
    assert_eq!(worker_of_a_new_row(&server, "postgres", "t"), 3);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_copy_refuses_until_it_keeps_the_worker_id_or_gets_another() {
    let server = installed("3");
    ask(&server, "template1", "CREATE DATABASE by_template TEMPLATE postgres");
    ask(&server, "postgres", "CREATE DATABASE by_dump");
    ask(&server, "by_dump", &dump(&server, "postgres --no-comments"));
    for copy in ["by_template", "by_dump"] {
        for sql in [insert(1), offline_script("3"), insert(1)] {
            let refusal = refusal(&server, copy, &sql);
            assert!(refusal.contains(KEEP) && refusal.contains("--worker"), "{refusal}");
        }
    }
    ask(&server, "by_template", KEEP);
    assert_eq!(worker_of_a_new_row(&server, "by_template", "t"), 3);
    ask(&server, "by_dump", &script(&server, "4"));
    assert_eq!(worker_of_a_new_row(&server, "by_dump", "t"), 4);
    assert_eq!(worker_of_a_new_row(&server, "postgres", "t"), 3);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_copy_of_a_copy_refuses_though_new_clusters_give_out_the_same_oids() {
    let mut original = Postgres.start("");
    ask(&original, "postgres", &(offline_script("3") + TABLE));
    for _ in 0..2 {
        let copy = Postgres.start("");
        ask(&copy, "postgres", &dump(&original, "postgres"));
        assert!(refusal(&copy, "postgres", &insert(1)).contains("is a copy"));
        ask(&copy, "postgres", KEEP);
        assert_eq!(worker_of_a_new_row(&copy, "postgres", "t"), 3);
        original = copy;
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_copy_refuses_in_the_very_tick_of_the_originals_last_id() {
    let server = installed("3 --layout time=31,worker=10,sequence=22,epoch=2020-01-01,tick=1s");
    ask(&server, "template1", "CREATE DATABASE copy TEMPLATE postgres");
    let word = ask(&server, "postgres", "SELECT flakegen_ids.take_slowly()");
    let as_copied = format!("SELECT setval('flakegen_ids.word', {word}); {}", insert(1));
    assert!(refusal(&server, "copy", &as_copied).contains("is a copy"));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_promoted_standby_and_a_renamed_database_go_on() {
    let mut pair = Pair::start(Postgres);
    ask(&pair.primary, "postgres", &(offline_script("3") + TABLE));
    ask(&pair.primary, "postgres", &insert(1_000));
    pair.catch_up();
    pair.fail_over();
    ask(&pair.primary, "template1", "ALTER DATABASE postgres RENAME TO shop");
    ask(&pair.primary, "shop", "VACUUM FULL");
    assert_eq!(worker_of_a_new_row(&pair.primary, "shop", "t"), 3);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_second_database_is_refused_the_same_worker_id_until_that_is_freed() {
    let server = installed("3");
    ask(&server, "postgres", "CREATE DATABASE second");
    let again = script(&server, "3");
    assert!(refusal(&server, "second", &again).contains("reserved for another database"));
    assert_eq!(
        ask(&server, "second", "SELECT count(*) FROM pg_proc WHERE proname ~ 'flakegen'"),
        "0"
    );
    ask(&server, "postgres", &again);

    command(&Postgres.url(&[server.port]), "workers unreserve 3..4 --namespace orders", &[]);
    ask(&server, "second", &(script(&server, "3") + TABLE));
    assert_eq!(worker_of_a_new_row(&server, "second", "t"), 3);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn eight_replicas_install_it_at_once() {
    let server = with_namespace("default");
    ask(&server, "postgres", "CREATE DATABASE strict");
    ask(
        &server,
        "strict",
        "ALTER DATABASE strict SET default_transaction_isolation = serializable",
    );
    let offline = offline_script("4");
    at_once(8, || {
        ask(&server, "strict", &offline);
        (0..2).for_each(|_| _ = ask(&server, "postgres", &script(&server, "3")));
    });
    ask(&server, "postgres", TABLE);
    assert_eq!(worker_of_a_new_row(&server, "postgres", "t"), 3);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_cloned_and_a_renamed_schema_share_the_databases_ids() {
    let server = Postgres.start("");
    let in_tenant = "CREATE SCHEMA tenant; SET search_path = tenant;".to_owned();
    ask(&server, "postgres", &(in_tenant + &offline_script("3") + TABLE));
    ask(&server, "postgres", &dump(&server, "postgres -n tenant").replace("tenant", "clone"));
    ask(&server, "postgres", "ALTER SCHEMA tenant RENAME TO renamed");
    let issued = race(2, |thread| {
        let schema = ["clone", "renamed"][thread];
        ids(server.port, &format!("SET search_path = {schema}; {} RETURNING id", insert(30_000)))
    });
    assert_eq!(issued.len(), 60_000);
    ask(&server, "postgres", &offline_script("4"));
    assert_eq!(worker_of_a_new_row(&server, "postgres", "clone.t"), 4);
}

/// Runs `work` while two connections insert, and checks their IDs.
fn under_load(server: &Daemon, layout: Layout, work: impl FnOnce()) {
    let (is_done, started) = (AtomicBool::new(false), now_millis());
    let load = |rows| {
        while !is_done.load(Relaxed) {
            ask(server, "postgres", &format!("{};", insert(rows)).repeat(10));
        }
    };
    let count = || ask(server, "postgres", "SELECT count(*) FROM t");
    let wait_for_rows = || {
        let before = count();
        eventually(|| (count() != before).then_some(()));
    };
    std::thread::scope(|scope| {
        let loads = [scope.spawn(|| load(20)), scope.spawn(|| load(2_000))];
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            wait_for_rows();
            work();
            wait_for_rows();
        }));
        is_done.store(true, Relaxed);
        loads.into_iter().for_each(|load| load.join().unwrap());
        outcome.unwrap();
    });
    // The primary key has seen to it that they are distinct.
    let times = started - layout.tick().as_millis() as u64..=now_millis();
    for id in ids(server.port, "SELECT min(id) FROM t UNION SELECT max(id) FROM t") {
        assert!(times.contains(&layout.decode(id).unix_millis()), "{id} has a wrong time");
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn resetting_every_sequence_under_load_repeats_nothing_and_keeps_the_time() {
    let server = installed("0");
    under_load(&server, Layout::DEFAULT, || {
        for value in ["1", "(SELECT max(id) FROM t)", "9223372036854775807"] {
            let reset = format!("SELECT setval(oid, {value}) FROM pg_class WHERE relkind = 'S';");
            ask(&server, "postgres", &(reset + "SELECT pg_sleep(0.003);").repeat(20));
        }
        ask(&server, "postgres", "ALTER SEQUENCE flakegen_ids.word RESTART CACHE 50");
    });
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn loading_a_dump_of_the_data_under_load_repeats_nothing() {
    // Ticks of 64 IDs are full all the time, so only the pause of a second protects them.
    for (text, pause) in [("default", 0), ("yitter", 1_100)] {
        let server = installed(&format!("3 --layout {text}"));
        under_load(&server, text.parse().unwrap(), || {
            let data = dump(&server, "postgres --data-only -n flakegen_ids");
            assert!(data.contains("word', -"), "{data}");
            std::thread::sleep(millis(pause));
            ask(&server, "postgres", &(data + "SELECT pg_sleep(0.002);").repeat(100));
        });
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn an_installation_with_a_sequence_in_its_schema_is_upgraded_under_load() {
    let server = Postgres.start("");
    for _ in 0..3 {
        let fresh = "DROP SCHEMA IF EXISTS flakegen_ids, public CASCADE; CREATE SCHEMA public;";
        ask(&server, "postgres", &format!("{fresh} {PER_SCHEMA} {TABLE}"));
        let script = offline_script("3");
        under_load(&server, Layout::DEFAULT, || {
            // A statement that is running goes on with the function that it began with.
            std::thread::scope(|scope| {
                let long = scope.spawn(|| ask(&server, "postgres", &insert(100_000)));
                let is_running = "SELECT count(*) FROM pg_stat_activity WHERE query ~ '10{5}'";
                eventually(|| {
                    (long.is_finished() || ask(&server, "postgres", is_running) != "0")
                        .then_some(())
                });
                at_once(3, || _ = ask(&server, "postgres", &script));
            });
        });
    }
    let old_word = "SELECT last_value FROM flakegen_word";
    let before = ask(&server, "postgres", old_word);
    assert_eq!(worker_of_a_new_row(&server, "postgres", "t"), 3);
    assert_eq!(ask(&server, "postgres", old_word), before);
    assert!(refusal(&server, "postgres", PER_SCHEMA).contains("would repeat"));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn an_upgrade_takes_its_own_reservation_and_mends_a_sequence_that_was_reset() {
    let server = with_namespace("default");
    let store = Store::open(&Postgres.url(&[server.port])).unwrap();
    store.reserve_workers("orders", 3..4, "flakegen_next_id() in PostgreSQL").unwrap();
    ask(&server, "postgres", &format!("{PER_SCHEMA} {TABLE}; SELECT setval('flakegen_word', 1)"));
    ask(&server, "postgres", &script(&server, "3"));
    under_load(&server, Layout::DEFAULT, || ());
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_script_that_is_refused_changes_nothing() {
    let server = installed("3");
    ask(&server, "postgres", "CREATE SCHEMA other");
    ask(&server, "postgres", "CREATE DATABASE empty");
    let functions = "SELECT md5(string_agg(prosrc, '' ORDER BY oid)) FROM pg_proc";
    let future = "3 --layout time=41,worker=2,sequence=9,epoch=2999-01-01";
    for (database, script, cause) in [
        ("postgres", offline_script("3 --layout discord"), "has the layout"),
        (
            "postgres",
            command("", "sql postgres --layout discord", &[])[0].clone(),
            "has the layout",
        ),
        (
            "postgres",
            format!("SET search_path = other; {}", offline_script("4 --layout discord")),
            "another layout",
        ),
        ("empty", offline_script("3 --layout baidu"), "has ended"),
        ("empty", offline_script(future), "before the epoch"),
    ] {
        let before = ask(&server, database, functions);
        let refusal = refusal(&server, database, &script);
        assert!(refusal.contains(cause), "{refusal}");
        assert_eq!(ask(&server, database, functions), before);
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn it_needs_no_superuser_and_serves_a_role_that_may_only_insert() {
    let server = Postgres.start("");
    ask(&server, "postgres", "CREATE ROLE app; CREATE ROLE clerk; CREATE SCHEMA data; CREATE SCHEMA own;
        GRANT ALL ON SCHEMA data, own TO app; GRANT USAGE ON SCHEMA data TO clerk;
        ALTER DEFAULT PRIVILEGES FOR ROLE app REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC; CREATE DATABASE restored");
    let install = format!("SET ROLE app; SET search_path = own; {}", offline_script("3"));
    let cure = "CREATE SCHEMA flakegen_ids AUTHORIZATION app";
    assert!(refusal(&server, "postgres", &install).contains(cure));
    let grant = "GRANT USAGE ON SCHEMA data TO clerk; GRANT INSERT ON data.t TO clerk;";
    let table = TABLE.replace(" t ", " data.t ");
    ask(&server, "postgres", &format!("{cure}; {install} {table}; RESET ROLE; {grant}"));
    ask(&server, "restored", &dump(&server, "postgres --no-privileges"));
    ask(&server, "restored", &format!("{grant} {KEEP}"));
    for database in ["postgres", "restored"] {
        ask(
            &server,
            database,
            "SET ROLE clerk; SET search_path = ''; INSERT INTO data.t (n) VALUES (1)",
        );
    }
    let reset = "SET ROLE clerk; SELECT setval('flakegen_ids.word', 1)";
    assert!(refusal(&server, "postgres", reset).contains("permission denied"));
    ask(&server, "template1", "CREATE DATABASE copy TEMPLATE postgres");
    assert!(refusal(&server, "copy", &format!("SET ROLE clerk; {KEEP}")).contains("must be owner"));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_lock_that_is_never_freed_gives_an_error() {
    let server = installed("3");
    let is_held = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'";
    std::thread::scope(|scope| {
        let hold = "SELECT pg_advisory_lock(hashtext('flakegen'), 0), pg_sleep(60)";
        scope.spawn(|| try_ask(&server, "postgres", hold));
        eventually(|| (ask(&server, "postgres", is_held) == "1").then_some(()));
        let outcome = try_ask(&server, "postgres", &insert(1));
        ask(
            &server,
            "postgres",
            "SELECT pg_cancel_backend(pid) FROM pg_locks WHERE locktype = 'advisory'",
        );
        assert!(outcome.unwrap_err().contains("advisory lock"));
    });
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn after_a_crash_a_clock_that_is_far_behind_is_refused_and_one_that_is_near_is_waited_for() {
    let mut server = installed("3");
    ask(&server, "postgres", &insert(20_000));
    let (line, last) = (server.line.clone(), ids(server.port, "SELECT max(id) FROM t")[0]);
    let mut restart_behind = |time: &str| {
        let faked = "env LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1 FAKETIME";
        server.line = line.replace("postgres -D", &format!("{faked}=-{time} postgres -D"));
        server.restart();
        Postgres.wait_for(server.port);
        server.port
    };
    let refusal = Postgres.try_ask(restart_behind("1d"), &insert(1)).unwrap_err().stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("correct the clock"));

    let seconds_since = (now_millis() - Layout::DEFAULT.decode(last).unix_millis()) / 1000;
    let port = restart_behind(&(seconds_since + 6).to_string());
    let near = "DO $$ BEGIN PERFORM pg_sleep_until(flakegen_time(max(id)) - interval '0.9 s') FROM t; END $$";
    let first = ids(port, &format!("{near}; {} RETURNING id", insert(20_000)))[0];
    assert!(first > last);
    let is_behind = "SELECT clock_timestamp() < flakegen_time(max(id)) FROM t";
    assert_eq!(Postgres.ask(port, is_behind), "f", "a future tick was borrowed");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_library_two_servers_and_postgres_make_ten_million_ids_through_kills() {
    const EACH: usize = 3_200_000;
    let mut postgres = installed("0");
    let (port, url) = (postgres.port, Postgres.url(&[postgres.port]));
    let is_up = AtomicBool::new(true);
    let served = || {
        let options =
            format!("--store {url}?connect_wait=60s --namespace orders --pool 0..5 --ttl 2s");
        let (mut server, mut issued) = (Served::start(&options), Vec::new());
        for round in 1..=EACH / 10_000 {
            let answer = eventually(|| {
                Some(server.get("/ids?n=10000")).filter(|answer| answer.status == 200)
            });
            issued.extend(answer.list("ids").into_iter().filter_map(Id::new));
            if round % 100 == 0 {
                eventually(|| is_up.load(Relaxed).then_some(()));
                drop(server);
                server = Served::start(&options);
            }
        }
        issued
    };
    let library = || {
        let lease = lease(&url).pool(0..5).ttl(millis(2_000)).max_wait(millis(60_000));
        let holder = |_| {
            let ids = leased(lease.clone()).unwrap();
            take(EACH / 8, || Ok(eventually(|| ids.next_id().ok())))
        };
        (0..8).flat_map(holder).collect::<Vec<_>>()
    };
    let mut issued = std::thread::scope(|scope| {
        let others = [scope.spawn(served), scope.spawn(served), scope.spawn(library)];
        for round in 0..4 {
            Postgres.ask(port, &insert(100_000));
            if round == 1 {
                is_up.store(false, Relaxed);
                let doomed = scope.spawn(|| Postgres.try_ask(port, &insert(90_000_000)));
                let is_running = "SELECT count(*) FROM pg_locks WHERE relation = 't'::regclass";
                eventually(|| (Postgres.ask(port, is_running) != "0").then_some(()));
                postgres.restart();
                assert!(doomed.join().unwrap().is_err());
                Postgres.wait_for(port);
                is_up.store(true, Relaxed);
            }
        }
        others.map(|thread| thread.join().unwrap()).concat()
    });
    assert!(issued.iter().all(|&id| Layout::DEFAULT.decode(id).worker() != 0));
    issued.extend(ids(port, "SELECT id FROM t"));
    assert_eq!(issued.len(), 10_000_000);
    assert_distinct(issued);
    let reserved = Store::open(&url).unwrap().workers("orders").unwrap()[0].reservation();
    assert!(reserved.unwrap().contains("flakegen_next_id"));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn the_manuals_commands_for_the_default_a_backfill_and_a_move_run_as_written() {
    let (server, folder) = (Postgres.start(""), tempfile::tempdir().unwrap());
    let pages =
        [include_str!("../../docs/other-languages.md"), include_str!("../../docs/migrating.md")];
    let blocks = pages.iter().flat_map(|page| page.split("```sh\n").skip(1));
    let commands: String = blocks.map(|block| block.split_once("```").unwrap().0).collect();
    let programs = Path::new(env!("CARGO_BIN_EXE_flakegen")).parent().unwrap();
    let script = format!(
        "cd '{}'; PATH='{}':$PATH OLD=file:$PWD/old NEW=file:$PWD/new
        export PGHOST=127.0.0.1 PGPORT={} PGUSER=ids FLAKEGEN_STORE=file:$PWD/ids
        createdb shop; createdb restored
        flakegen init --namespace orders --store $OLD; flakegen segment create invoice --store $OLD
        psql shop -c \"CREATE TABLE invoices AS SELECT 7 AS old_id, timestamptz '2020-01-01Z' AS created_at\"
        {commands}",
        folder.path().display(),
        programs.display(),
        server.port
    );
    run("bash -e -o pipefail -c", &[&script]);
    for database in ["shop", "restored", "test_1"] {
        let new = "INSERT INTO orders (item) VALUES ('cake') RETURNING flakegen_worker(id)";
        assert_eq!(ask(&server, database, new), "1023");
    }
    let table = std::fs::read_to_string(folder.path().join("new_ids.csv")).unwrap();
    let id = table.trim().rsplit(',').next().unwrap().parse().unwrap();
    assert_eq!(Layout::DEFAULT.decode(id).unix_millis(), 1_577_836_800_000);
}
