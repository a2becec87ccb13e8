//! `flakegen_next_id()`, alone and beside the library and the server.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::UNIX_EPOCH;

use flakegen::{Id, Layout, Store};

use crate::daemons::{Daemon, Kind::Postgres, pgbouncer};
use crate::served::Served;
use crate::support::{assert_distinct, eventually, millis, take};
use crate::{command, lease, leased};

const TABLE: &str = "CREATE TABLE t (id bigint PRIMARY KEY DEFAULT flakegen_next_id(), n int)";

fn script(server: &Daemon, options: &str) -> String {
    let line = format!("sql postgres --namespace orders --worker {options}");
    let [script, remarks] = command(&Postgres.url(&[server.port]), &line, &[]);
    assert_eq!(remarks, "");
    script
}

fn installed(options: &str) -> Daemon {
    let server = Postgres.start("");
    Postgres.ask(server.port, &(script(&server, options) + TABLE));
    server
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
        let issued = crate::support::race(6, |thread| match thread {
            0 => {
                let cancelled = format!("SET statement_timeout = 3; {}", insert(9_000_000));
                (0..20).for_each(|_| _ = Postgres.try_ask(server.port, &cancelled).unwrap_err());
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
fn it_has_the_clocks_time_keeps_no_lock_and_serves_a_role_that_may_only_insert() {
    let server = installed("3");
    let ask = |sql: &str| Postgres.ask(server.port, sql);
    let late = "BEGIN; SELECT FROM pg_sleep(0.1); SELECT flakegen_time(flakegen_next_id()) > now() + interval '90 ms',
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    assert_eq!(ask(late), "t|0");
    let spread = "SELECT count(DISTINCT id % 4) FROM (SELECT flakegen_next_id() AS id, pg_sleep(0.002) FROM generate_series(1, 100)) AS s";
    assert_eq!(ask(spread), "4");

    ask("CREATE ROLE clerk; GRANT INSERT ON t TO clerk");
    ask("SET ROLE clerk; SET search_path = ''; INSERT INTO public.t (n) VALUES (1)");
    let refusal = |sql: &str| {
        String::from_utf8(Postgres.try_ask(server.port, sql).unwrap_err().stderr).unwrap()
    };
    assert!(
        refusal("SET ROLE clerk; SELECT setval('flakegen_word', 1)").contains("permission denied")
    );
    assert!(refusal(&script(&server, "3 --layout discord")).contains("has the layout"));
    for (layout, cause) in [
        ("default", "the schema public has"),
        ("baidu", "has ended"),
        ("time=41,worker=2,sequence=9,epoch=2999-01-01", "before the epoch"),
    ] {
        let script = script(&server, &format!("3 --layout {layout}"));
        let call = format!(
            "CREATE SCHEMA other; SET search_path = other; {script} SELECT flakegen_next_id()"
        );
        assert!(refusal(&call).contains(cause));
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_crash_and_a_start_with_the_clock_set_back_repeat_nothing() {
    let mut server = installed("3");
    Postgres.ask(server.port, &insert(20_000));
    server.kill();
    let faked = "env LD_PRELOAD=/usr/$LIB/faketime/libfaketime.so.1 FAKETIME=-4s postgres -D";
    server.line = server.line.replace("postgres -D", faked);
    server.restart();
    Postgres.wait_for(server.port);
    let is_behind = "SELECT clock_timestamp() < flakegen_time(max(id)) FROM t";
    assert_eq!(Postgres.ask(server.port, is_behind), "t");
    let before = ids(server.port, "SELECT max(id) FROM t");
    assert!(ids(server.port, &format!("{} RETURNING id", insert(20_000)))[0] > before[0]);
    assert_eq!(Postgres.ask(server.port, is_behind), "f", "a future tick was borrowed");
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
