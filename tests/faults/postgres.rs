use flakegen::ErrorKind::{self, InvalidConfig};
use flakegen::{Segments, Store};

use crate::daemons::{Kind::Postgres, Pair, pgbouncer, wait_until};
use crate::support::{assert_fails, eventually, millis, race, take};
use crate::{counter, generate, lease, leased};

#[test]
#[ignore = "needs scripts/with-stores"]
fn behind_a_pooler_each_write_is_durable_at_any_isolation_and_no_setting_leaks() {
    for (commit, isolation) in [("off", "serializable"), ("local", "repeatable read")] {
        let server = Postgres.start(&format!("-c synchronous_commit={commit}"));
        let ask = |sql: &str| Postgres.ask(server.port, sql);
        ask(&format!("ALTER ROLE ids SET default_transaction_isolation = '{isolation}'"));
        let pooler = pgbouncer(server.port);
        let url = Postgres.url(&[pooler.port]);
        generate(&url).unwrap();
        counter(&url).prefetch(false).build().unwrap();
        // A deferred trigger runs at the commit, and sees the setting that the commit uses.
        ask("CREATE TABLE seen (setting text);
             CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
                 $$ BEGIN INSERT INTO seen VALUES (current_setting('synchronous_commit')); RETURN NULL; END $$");
        for table in ["flakegen_workers", "leaf_alloc"] {
            ask(&format!(
                "CREATE CONSTRAINT TRIGGER note AFTER INSERT OR UPDATE ON {table} INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()"
            ));
        }

        let numbers = race(6, |_| {
            let _ids = leased(lease(&url)).unwrap();
            let numbers = counter(&url).step(1).prefetch(false).build().unwrap();
            take(40, || numbers.next_id())
        });
        assert_eq!(numbers.into_iter().map(u64::from).max(), Some(240));
        assert_eq!(ask("SELECT string_agg(DISTINCT setting, ',') FROM seen"), "on");
        let settings =
            "SELECT current_setting('synchronous_commit'), current_setting('lock_timeout')";
        assert_eq!(Postgres.ask(pooler.port, settings), format!("{commit}|0"));
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_second_role_does_not_get_tables_of_its_own_unless_it_chooses_a_schema() {
    let server = Postgres.start("");
    Postgres.ask(server.port, r#"CREATE ROLE shop LOGIN; CREATE SCHEMA AUTHORIZATION shop;
        CREATE ROLE mail LOGIN; CREATE SCHEMA AUTHORIZATION mail; CREATE SCHEMA "Odd""one" AUTHORIZATION mail"#);
    let [shop, mail] = ["shop", "mail"]
        .map(|role| Postgres.url(&[server.port]).replace("ids@", &format!("{role}@")));
    let first = leased(lease(&shop)).unwrap();
    counter(&shop).build().unwrap();
    assert_fails(
        generate(&mail),
        InvalidConfig,
        &["schema \"shop\"", "flakegen_workers", "?schema="],
    );
    assert_fails(counter(&mail).build(), InvalidConfig, &["schema \"shop\""]);

    Postgres.ask(
        server.port,
        "GRANT USAGE ON SCHEMA shop TO mail; GRANT ALL ON ALL TABLES IN SCHEMA shop TO mail",
    );
    let second = leased(lease(&format!("{mail}?schema=shop"))).unwrap();
    assert_eq!([first, second].map(|ids| ids.status().workers()), [0..1, 1..2]);
    generate(&format!("{mail}?schema=Odd%22one")).unwrap();
    generate(&format!("{mail}?options=-c%20search_path%3Dmail")).unwrap();
    assert!(generate(&mail).is_ok(), "a table that exists keeps working");
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn writes_that_wait_for_an_absent_standby_do_not_pile_up() {
    let pair = Pair::start(Postgres);
    outlast_an_absent_standby(&pair, pair.primary.port);
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_pooler_gets_no_cancel_request_and_no_writes_pile_up_behind_it() {
    let pair = Pair::start(Postgres);
    let pooler = pgbouncer(pair.primary.port);
    outlast_an_absent_standby(&pair, pooler.port);
    let log = std::fs::read_to_string(pooler.folder.path().join("log")).unwrap();
    assert!(log.contains("closing because") && !log.contains("cancel"), "{log}");
}

fn outlast_an_absent_standby(pair: &Pair, port: u16) {
    let (ask, url) = (|sql| Postgres.ask(pair.primary.port, sql), Postgres.url(&[port]));
    let store = Store::open(&format!("{url}?timeout=200ms")).unwrap();
    wait_until(|| ask("SELECT count(*) FROM pg_stat_replication") == "1");
    assert!(Store::open(&url).unwrap().warnings()[0].contains("synchronous_standby_names"));
    let ids =
        leased(flakegen::Lease::new(&store, "orders").create(true).ttl(millis(1_000))).unwrap();
    let numbers = Segments::builder(&store, "invoice")
        .create(true)
        .step(1)
        .prefetch(false)
        .max_wait(millis(500))
        .build()
        .unwrap();
    let set_standby = |name| {
        Postgres.ask(
            pair.primary.port,
            &format!("ALTER SYSTEM SET synchronous_standby_names = '{name}'"),
        );
        ask("SELECT pg_reload_conf()");
    };

    set_standby("absent");
    eventually(|| (ids.status().failed_renewals() > 0).then_some(()));
    assert_fails(numbers.next_id(), ErrorKind::Store, &[]);
    eventually(|| {
        (ids.status().failed_renewals() > 10 && numbers.status().failed_loads() > 5).then_some(())
    });
    let connections =
        ask("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'");
    assert!(connections.parse::<u32>().unwrap() <= 5, "{connections}");
    let stale = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND query_start < now() - interval '1.5 s'";
    assert_eq!(ask(stale), "0", "a request that was given up still waits");
    set_standby("");
    eventually(|| (ids.status().is_ready() && numbers.status().is_ready()).then_some(()));
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn lossy_settings_are_warned_of() {
    let server = Postgres.start("-c fsync=off");
    let url = Postgres.url(&[server.port]);
    generate(&url).unwrap();
    Postgres.ask(server.port, "ALTER TABLE flakegen_workers SET UNLOGGED");
    let warnings = Store::open(&url).unwrap().warnings();
    assert!(
        warnings.len() == 2 && warnings[0].contains("fsync") && warnings[1].contains("unlogged"),
        "{warnings:?}"
    );
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn what_psql_and_sqlx_take_works_and_anything_else_is_refused_by_name() {
    let url = std::env::var("FLAKEGEN_TEST_POSTGRES").unwrap();
    let options = "target_session_attrs=primary&gssencmode=disable&client_encoding=UTF8&statement-cache-capacity=0&application_name=a";
    Store::open(&format!("{url}?{options}")).unwrap();
    for option in [
        "gssencmode=require",
        "sslcrl=x",
        "target_session_attrs=standby",
        "connect_timeout=soon",
        "sslmod=require",
        "host=a&host=b",
    ] {
        assert_fails(
            Store::open(&format!("{url}?{option}")),
            InvalidConfig,
            &[option.split_once('=').unwrap().0],
        );
    }
}

#[test]
#[ignore = "needs scripts/with-stores"]
fn a_standby_is_passed_over_by_a_role_that_may_not_see_the_settings() {
    let pair = Pair::start(Postgres);
    let rights = "CREATE ROLE plain LOGIN; GRANT ALL ON SCHEMA public TO plain;
        REVOKE SELECT ON pg_stat_replication FROM PUBLIC";
    Postgres.ask(pair.primary.port, rights);
    pair.catch_up();
    let url = |ports: &[u16]| Postgres.url(ports).replace("ids@", "plain@");
    generate(&url(&[pair.replica.port, pair.primary.port])).unwrap();
    let impatient = lease(&url(&[pair.replica.port])).max_wait(millis(1));
    assert_fails(leased(impatient), ErrorKind::Store, &["standby"]);
}
